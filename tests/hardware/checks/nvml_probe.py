"""Measures NVML itself, in a process of its own, as a driver can hang or crash.

Usage: python3 -m checks.nvml_probe times|kept|loads ADDRESS. It prints a line of JSON.
"""

from __future__ import annotations

import json
import sys
import time
from statistics import mean, median

from . import Json, nvml
from .nvml import Nvml
from .nvml_calls import Calls

ROUNDS = 15
# The pause between rounds keeps the driver from answering with what it has just read.
PAUSE_SECONDS = 0.25
# This is four whole rounds of the load `bursts`, so that it matters little where the window starts.
WINDOW_SECONDS = 4.4
# The driver's sample that covers a moment appears up to this long after it.
SAMPLE_LAG_SECONDS = 0.3


def microseconds() -> int:
    return time.time_ns() // 1000


def times(library: Nvml) -> Json:
    calls, seen = Calls(library), dict[str, list[tuple[int, float, float]]]()
    for _ in range(ROUNDS):
        time.sleep(PAUSE_SECONDS)
        for name, note, arguments in calls.next_round():
            cpu, start = time.thread_time(), time.perf_counter()
            code = library.call(name, *arguments)
            taken = (code, time.perf_counter() - start, time.thread_time() - cpu)
            seen.setdefault(f"{name} ({note})" if note else name, []).append(taken)
    return {
        name: {
            "codes": sorted({code for code, _, _ in taken}),
            "median_ms": 1000 * median(seconds for _, seconds, _ in taken),
            "longest_ms": 1000 * max(seconds for _, seconds, _ in taken),
            "cpu_ms": 1000 * median(cpu for _, _, cpu in taken),
        }
        for name, taken in seen.items()
    }


def kept(library: Nvml) -> Json:
    """Returns the age in seconds of each sample that the driver still has, the oldest first."""
    kinds = {"load": nvml.GPU_SAMPLES, "memory load": nvml.MEMORY_SAMPLES}
    found = {name: library.samples(kind, 0) for name, kind in kinds.items()}
    now = microseconds()
    return {name: [(now - stamp) / 1e6 for stamp, _ in samples] for name, samples in found.items()}


def loads(library: Nvml) -> Json:
    """Returns the means of the driver's samples and GPM's metrics, over the same seconds."""
    if not library.has_gpm():
        return {"has_gpm": False}
    earlier, start = library.gpm_sample(), microseconds()
    time.sleep(WINDOW_SECONDS)
    later, end = library.gpm_sample(), microseconds()
    time.sleep(SAMPLE_LAG_SECONDS)

    def sampled(kind: int) -> float | None:
        percents = [percent for stamp, percent in library.samples(kind, start) if stamp <= end]
        return mean(percents) if percents else None

    metrics = library.gpm_metrics(earlier, later)
    return {
        "has_gpm": True,
        "load": sampled(nvml.GPU_SAMPLES),
        "memory": sampled(nvml.MEMORY_SAMPLES),
        "graphics": metrics.get(nvml.GPM_GRAPHICS),
        "dram": metrics.get(nvml.GPM_DRAM),
    }


if __name__ == "__main__":
    measure = {"times": times, "kept": kept, "loads": loads}[sys.argv[1]]
    print(json.dumps(measure(Nvml(sys.argv[2]))))
