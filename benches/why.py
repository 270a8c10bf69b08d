#!/usr/bin/env python3
"""Measures what `gputop why` costs the machine, and how much it slows the job that it reads.

Usage: why.py GPUTOP [RANKS] [ROUNDS]

Each rank has the threads and the depth of stack of a training process, and imports PyTorch if this Python has it.
Rank 0 computes, and counts its steps. The others mostly sleep, so that the job needs only one core.
"""

import ctypes
import importlib.util
import json
import mmap
import os
import signal
import statistics
import struct
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

GPUS = 8
SECONDS = 10
DEPTH = 30
PYTHON_THREADS = 2
NATIVE_THREADS = 40


def step(rank: int, depth: int) -> None:
    if depth:
        step(rank, depth - 1)
    elif rank == 0:
        sum(number * number for number in range(20_000))
    else:
        time.sleep(0.3)


def be_rank(rank: int) -> None:
    if importlib.util.find_spec("torch"):
        importlib.import_module("torch")
    libc = ctypes.CDLL(None)
    for _ in range(NATIVE_THREADS):
        libc.pthread_create(ctypes.byref(ctypes.c_void_p()), None, libc.pause, None)
    for _ in range(PYTHON_THREADS):
        threading.Thread(target=threading.Event().wait).start()
    with open("nvidia0"), open("steps", "r+b") as file, mmap.mmap(file.fileno(), 8) as counter:
        print(flush=True)
        for count in range(sys.maxsize):
            step(rank, DEPTH)
            if rank == 0:
                counter[:] = struct.pack("q", count)


def measure(command: list[str], env: dict[str, str]) -> tuple[float, float, float, str]:
    """Returns the command's share of a core and its peak MiB, the job's steps a second meanwhile, and the output."""
    def steps() -> int:
        return struct.unpack("q", Path("steps").read_bytes())[0]

    before, start = steps(), time.monotonic()
    child = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)
    # The peak in wait4's figures would be this script's, which the child had until its exec.
    time.sleep(SECONDS - 0.5)
    peak_kib = int(Path(f"/proc/{child.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    output = child.stdout.read()
    _, _, usage = os.wait4(child.pid, 0)
    seconds = time.monotonic() - start
    return (usage.ru_utime + usage.ru_stime) / seconds * 100, peak_kib / 1024, (steps() - before) / seconds, output


def compare(gputop: str, ranks: list[subprocess.Popen[bytes]], rounds: int) -> None:
    source = Path(__file__).with_name("peers") / "nvml.c"
    flags = [f"-DJOBS={len(ranks) // GPUS}", "-O2", "-fPIC", "-shared"]
    subprocess.check_call(["cc", *flags, source, "-o", "nvml.so"])
    env = os.environ | {"BENCH_COUNTS": "counts", "BENCH_PIDS": " ".join(str(rank.pid) for rank in ranks)}
    watch = [gputop, "--nvidia", "--nvml-library", "./nvml.so"]
    commands = {
        "nothing": ["sleep", str(SECONDS)],
        "a plain stream": [*watch, "--format", "{busy}", "--count", str(SECONDS + 1)],
        "gputop why": [*watch, "why", "--json"],
    }
    results: dict[str, list[tuple[float, float, float, str]]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            results[name].append(measure(command, env))
    for *_, output in results["gputop why"]:
        read = [pid for job in json.loads(output)["jobs"] for group in job["stacks"] for pid in group["pids"]]
        assert len(read) == len(ranks), "some ranks were not read"
    print(f"{len(ranks)} ranks, beside   % of a core    MiB   the job's steps a second (least, most)")
    for name, runs in results.items():
        cpu, memory, rates = ([run[column] for run in runs] for column in range(3))
        figures = f"{statistics.median(cpu):12.2f} {statistics.median(memory):6.1f} {statistics.median(rates):7.0f}"
        print(f"{name:16}{figures} ({min(rates):.0f}, {max(rates):.0f})")


def main(gputop: str, count: str = "8", rounds: str = "5") -> None:
    gputop, ranks = os.path.abspath(gputop), []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in "counts", "steps", "nvidia0":
            Path(name).write_bytes(bytes(128 if name == "counts" else 8))
        try:
            for rank in range(int(count)):
                env = os.environ | {"RANK": str(rank), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
                ranks.append(subprocess.Popen([sys.executable, __file__, "--rank"], env=env, stdout=subprocess.PIPE))
                ranks[-1].stdout.readline()
            compare(gputop, ranks, int(rounds))
        finally:
            for rank in ranks:
                rank.send_signal(signal.SIGKILL)


if __name__ == "__main__":
    if sys.argv[1] == "--rank":
        be_rank(int(os.environ["RANK"]))
    else:
        main(*sys.argv[1:])
