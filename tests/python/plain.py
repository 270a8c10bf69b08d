"""Jobs in plain Python, on one GPU of the stand-in NVML.

Usage: plain.py NAME. Each job is a function, and writes the file `ready0` once it is under way.
"""

import asyncio
import http.server
import multiprocessing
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


class Writer:
    def __init__(self, hangs):
        if hangs:
            hang()


def in_constructor():
    for count in range(1000):
        Writer(count == 999)


def hostile():
    name = "/tmp/\x1b[2Jgone\n.py"
    exec(compile("def wait(): hang()\nwait()", name, "exec"), {"hang": lambda: (ready(), time.sleep(3600))})


def serve():
    GPU.work(2)
    ready()
    http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler).serve_forever()


async def wait_for_ever(with_port):
    if with_port:
        await asyncio.start_server(print, "127.0.0.1", 0)
    ready()
    await asyncio.Event().wait()


def serve_async():
    asyncio.run(wait_for_ever(True))


def hang_async():
    asyncio.run(wait_for_ever(False))


def decode(_):
    time.sleep(0.7)


def new_pools():
    while True:
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(decode, [0])
        GPU.work(0.4)
        ready()


globals()[sys.argv[1]]()
