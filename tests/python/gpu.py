"""Lets a real process set the readings of a GPU of the stand-in NVML.

The files lie in the folder that DRIVEN_GPUS names. tests/stand-in-nvml/src/driven.rs has their format.
"""

import contextlib
import ctypes
import os
import signal
import time

IDLE = (0, 0, 0, 0, 0)
# The means of an H200 that trains a transformer, and of one whose kernel polls a flag.
WORKING = (100, 88, 59, 37, 550_000)
SPINNING = (100, 12, 0, 0, 60_000)
PR_SET_PDEATHSIG = 1
PR_SET_PTRACER = 0x59616D61


def prepare_process():
    prctl = ctypes.CDLL(None).prctl
    # The same user may then read this process under Yama too, although gputop did not start it.
    prctl(PR_SET_PTRACER, ctypes.c_ulong(-1), 0, 0, 0)
    # torchrun gives each rank a session of its own, which a signal to torchrun's group misses.
    prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL), 0, 0, 0)


prepare_process()
os.register_at_fork(after_in_child=prepare_process)


class Gpu:
    def __init__(self, index=0):
        folder = os.environ["DRIVEN_GPUS"]
        self.device = open(f"{folder}/dev/nvidia0")
        self.file = os.open(f"{folder}/gpu{index}", os.O_CREAT | os.O_WRONLY | os.O_APPEND, 0o644)
        self.set(IDLE)

    def set(self, readings):
        numbers = (time.time_ns() // 1000, os.getpid(), *readings)
        os.write(self.file, " ".join(map(str, numbers)).encode() + b"\n")

    @contextlib.contextmanager
    def at(self, readings):
        self.set(readings)
        yield
        self.set(IDLE)

    def work(self, seconds):
        with self.at(WORKING):
            time.sleep(seconds)
