"""Jobs in plain Python, on one GPU of the stand-in NVML.

Usage: plain.py NAME. Each job is a function, and writes the file `ready0` once it is under way.
"""

import http.server
import os
import sys
import threading
import time
from pathlib import Path

import gpu

GPU = gpu.Gpu()


def ready():
    Path("ready0").write_text(f"{os.getpid()}\n")


def send_heartbeats():
    while True:
        time.sleep(0.1)


def fetch_shard():
    time.sleep(1.2)


def starved():
    threading.Thread(target=send_heartbeats, daemon=True).start()
    for step in range(1000):
        fetch_shard()
        GPU.work(0.6)
        if step == 2:
            ready()


def in_a_thread():
    thread = threading.Thread(target=starved)
    thread.start()
    thread.join()


def save_checkpoint():
    time.sleep(3600)


def hang():
    GPU.work(2)
    ready()
    save_checkpoint()


def deep(depth=300):
    deep(depth - 1) if depth else hang()


def hostile():
    name = "/tmp/\x1b[2Jgone\n.py"
    exec(compile("def wait(): hang()\nwait()", name, "exec"), {"hang": lambda: (ready(), time.sleep(3600))})


def serve():
    GPU.work(2)
    ready()
    http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler).serve_forever()


globals()[sys.argv[1]]()
