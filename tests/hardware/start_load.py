"""Runs the loads of `loads.py`.

Usage: start_load.py NAME SECONDS [NUMBER...]

It prints a line of JSON once the load is warm, with what the load has measured of itself as
`ready`, or with a reason as `skipped`. The load then runs for the given time.

With no argument, it imports PyTorch once, as that takes seconds, and prints a line about it. For
each line on stdin, a JSON list of the files for stdout and stderr and then the arguments above, it
forks a load and prints its PID.
"""

from __future__ import annotations

import ctypes
import json
import os
import signal
import sys
import time
import traceback
from pathlib import Path

PR_SET_PTRACER = 0x59616D61
# A load that hangs ends itself this long after its time, in case nobody is left to end it.
GRACE_SECONDS = 60


def say(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def run(name: str, seconds: str, *numbers: str) -> None:
    import loads

    signal.alarm(int(seconds) + GRACE_SECONDS)
    if not loads.has_gpu():
        return say(skipped="PyTorch cannot use this GPU: torch.cuda.is_available() is false")
    try:
        step = getattr(loads, name)(*map(float, numbers))
    except ModuleNotFoundError as error:
        if error.name != "cupy":
            raise
        return say(skipped="it needs the Python package CuPy")
    say(ready=loads.measured)
    end = time.monotonic() + int(seconds)
    while time.monotonic() < end:
        step()


def run_detached(reader: int, stdout: str, stderr: str, *arguments: str) -> None:
    os.setsid()
    files = [os.open(os.devnull, os.O_RDONLY)]
    files += [os.open(path, os.O_WRONLY | os.O_APPEND) for path in (stdout, stderr)]
    for number, file in enumerate(files):
        os.dup2(file, number)
    # Under Yama, this lets the descendants of `reader` read the load's stacks.
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(reader), 0, 0, 0)
    try:
        run(*arguments)
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
        os._exit(1)
    os._exit(0)


def fork(request: list[str]) -> None:
    """Forks twice, as gputop would take all of this process's children for one job."""
    reader, (from_between, to_parent) = os.getppid(), os.pipe()
    between = os.fork()
    if between == 0:
        pid = os.fork()
        if pid == 0:
            run_detached(reader, *request)
        os.write(to_parent, str(pid).encode())
        os._exit(0)
    os.close(to_parent)
    os.waitpid(between, 0)
    say(pid=int(os.read(from_between, 32)), stdout=request[0])
    os.close(from_between)


def serve() -> None:
    try:
        import loads
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        return say(skipped="it needs the Python package PyTorch")
    version, vendor = loads.build()
    mapped = Path("/proc/self/maps").read_text().split()
    cupti = next((path for path in mapped if "/libcupti.so" in path), None)
    say(ready={"version": version, "vendor": vendor, "cupti": cupti})
    for line in sys.stdin:
        fork(json.loads(line))


if __name__ == "__main__":
    if sys.argv[1:]:
        run(*sys.argv[1:])
    else:
        serve()
