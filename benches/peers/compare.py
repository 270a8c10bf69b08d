#!/usr/bin/env python3
"""Measures gputop and its peers in turn on a simulated host. Needs root, cc, unshare, nvtop and nvitop."""

import argparse
import ctypes
import operator
import os
import pty
import select
import signal
import statistics
import struct
import sys
import termios
import time
from pathlib import Path

import hosts

# What each kind of call costs on an H200 and on a GeForce. docs/performance.md has the sources.
PRICES_MS = {
    "gauge": (0.01, 0.0),
    "memory in use": (0.04, 0.0),
    "link width": (0.18, 0.0),
    "compute list": (0.3, 4.5),
    "other list": (0.05, 4.5),
    "process loads": (2.3, 1.7),
    "samples": (2.3, 0.0),
    "GPM sample": (0.3, 0.0),
    "GPM metrics": (1.8, 0.0),
}
NVTOP = ["nvtop", "--delay", "10"]
NVITOP = ["nvitop", "--monitor", "full", "--interval", "1"]
WARM_UP_SECONDS = 2


def read_for(terminal: int, seconds: float, until: bytes | None = None) -> bytes:
    written, deadline = b"", time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0 and not (until and until in written):
        if select.select([terminal], [], [], left)[0]:
            written += os.read(terminal, 1 << 16)
    return written


def spent(pid: int) -> tuple[float, int, float, float]:
    """Returns the milliseconds of CPU in all threads so far, the calls, and their two prices."""
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    counts = struct.unpack_from(f"{len(PRICES_MS)}Q", hosts.COUNTS.read_bytes())
    h200, geforce = (sum(map(operator.mul, counts, prices)) for prices in zip(*PRICES_MS.values()))
    return time.clock_gettime(clock.value) * 1e3, sum(counts), h200, geforce


def measure(command: list[str], seconds: float) -> dict[str, float]:
    started = time.monotonic()
    pid, terminal = pty.fork()
    if pid == 0:
        termios.tcsetwinsize(0, (50, 200))
        settings = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LANG": "C.UTF-8"}
        os.execvpe(command[0], command, {**os.environ, **settings, "XDG_CONFIG_HOME": str(hosts.WORK)})
    if hosts.JOB.encode() not in read_for(terminal, 20, until=hosts.JOB.encode()):
        sys.exit(f"{command[0]} showed no process")
    first_frame = time.monotonic() - started
    read_for(terminal, WARM_UP_SECONDS)
    before = spent(pid)
    written = read_for(terminal, seconds)
    cpu, calls, h200, geforce = ((now - then) / seconds for now, then in zip(spent(pid), before))
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    os.close(terminal)
    return {
        "CPU, ms/s": cpu,
        "NVML calls/s": calls,
        "as on an H200, ms/s": h200,
        "as on a GeForce, ms/s": geforce,
        "first frame, ms": first_frame * 1e3,
        "terminal, kB/s": len(written) / seconds / 1e3,
        "peak memory, MiB": int(status["VmHWM"].split()[0]) / 1024,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("host", choices=hosts.HOSTS)
    parser.add_argument("--gputop", default="target/release/gputop")
    parser.add_argument("--seconds", type=float, default=60, help="of each run")
    parser.add_argument("--runs", type=int, default=1, help="of which the medians are given")
    args = parser.parse_args()
    hosts.enter()
    hosts.HOSTS[args.host]()
    hosts.write(hosts.WORK / "nvtop/interface.ini", "[GeneralOption]\nShowInfoMessages = false")
    # nvitop reads only NVIDIA's GPUs.
    peers = [NVTOP, NVITOP] if "BENCH_PIDS" in os.environ else [NVTOP]
    commands = [[args.gputop], *peers]
    runs = [[measure(command, args.seconds) for command in commands] for _ in range(args.runs)]
    print(f"{args.host:22}{'gputop':>10}", *(f"{peer[0]:>10}{'ratio':>8}" for peer in peers))
    for figure in runs[0][0]:
        ours, *theirs = (statistics.median(run[figure] for run in each) for each in zip(*runs))
        if all(theirs):
            print(f"{figure:22}{ours:10.1f}", *(f"{peer:10.1f}{ours / peer:8.3f}" for peer in theirs))


if __name__ == "__main__":
    main()
