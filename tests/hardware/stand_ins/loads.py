"""Takes the place of `tests/hardware/loads.py`, with readings like an H200's.

The JSON object in STAND_IN_LOADS gives a load another's behaviour, as in {"spin": "hang"}.
"""

from __future__ import annotations

import json
import multiprocessing
import os
import sys
import time
from pathlib import Path
from typing import Any, Callable

Step = Callable[[], object]
# These are the load, the activity of the SMs, the tensor cores and DRAM, and the milliwatts.
Readings = tuple[int, int, int, int, int]

GIB = 1 << 30
PRODUCT = (99, 96, 93, 18, 620_000)
FOLDER = Path(os.environ["DRIVEN_GPUS"])
# CUDA takes about this long to start.
START_SECONDS = 1.5

measured: dict[str, float] = {}


def build() -> tuple[str, str]:
    return "0.0", "nvidia"


def has_gpu() -> bool:
    return True


def hold(size: float, pcie_gb_per_second: float = 0) -> None:
    draft = FOLDER / f"draft{os.getpid()}"
    draft.write_text(f"{int(size)} {pcie_gb_per_second}")
    draft.rename(FOLDER / f"held{os.getpid()}")


def start(size: float = GIB, pcie_gb_per_second: float = 0) -> Any:
    time.sleep(START_SECONDS)
    # `gpu` ties a process to its parent, which for a forked load is settled only by now.
    sys.path.append(str(Path(__file__).parents[1] / "python"))
    import gpu

    hold(size, pcie_gb_per_second)
    return gpu.Gpu()


def free_bytes() -> int:
    memory = json.loads((FOLDER / "nvml.json").read_text())["gpus"][0]["memory"]
    return int(memory["total"] - memory["reserved"] - memory["used"])


def synchronize() -> None:
    time.sleep(0.2)


def compute(seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def steady(readings: Readings, step: Step = synchronize, pcie_gb_per_second: float = 0) -> Step:
    start(GIB, pcie_gb_per_second).set(readings)
    return step


def in_bursts(on: float, wait: Step) -> Step:
    card = start()

    def step() -> None:
        with card.at(PRODUCT):
            time.sleep(on)
        wait()

    return step


def memory_copy() -> Step:
    # The stand-in CUPTI gives one value for all metrics, so this rate must also be a percentage.
    measured["bytes_per_second"] = 88
    return steady((99, 99, 0, 88, 520_000))


def slow_loader() -> Step:
    step = in_bursts(0.4, lambda: time.sleep(0.6))
    multiprocessing.get_context("fork").Process(target=compute, args=[1e6], daemon=True).start()
    return step


def leak(seconds_to_fill: float, first_share: float = 0.0) -> Step:
    free = free_bytes() - GIB
    start(GIB + first_share * free).set(PRODUCT)
    began = time.monotonic()

    def step() -> None:
        share = first_share + (1 - first_share) * (time.monotonic() - began) / seconds_to_fill
        if share > 1:
            raise MemoryError("CUDA out of memory. Tried to allocate 20.00 MiB.")
        hold(GIB + share * free)
        time.sleep(0.2)

    return step


def hang() -> Step:
    while True:
        synchronize()


def crash() -> Step:
    raise RuntimeError("the stand-in crashed")


def without_cupy() -> Step:
    raise ModuleNotFoundError("No module named 'cupy'", name="cupy")


LOADS: dict[str, Callable[..., Step]] = {
    "matrix_product": lambda: steady(PRODUCT),
    "fp32_product": lambda: steady((99, 97, 0, 5, 600_000)),
    "training": lambda: steady((99, 94, 58, 30, 620_000)),
    "matrix_vector": lambda: steady((98, 87, 4, 89, 500_000)),
    "host_copy": lambda: steady((99, 0, 0, 1, 58_000), pcie_gb_per_second=41),
    "pageable_copy": lambda: steady((95, 0, 0, 0, 50_000), pcie_gb_per_second=12),
    "spin": lambda: steady((99, 12, 0, 0, 58_000)),
    "spin_everywhere": lambda: steady((99, 100, 0, 0, 69_000)),
    "tiny_kernels": lambda: steady((17, 0, 0, 0, 50_000), lambda: compute(0.2)),
    "small_model": lambda: steady((7, 1, 0, 0, 53_000)),
    "quick_bursts": lambda: steady((30, 26, 24, 6, 307_000)),
    "bursts": lambda: in_bursts(0.5, lambda: time.sleep(0.6)),
    "slow_bursts": lambda: in_bursts(0.5, lambda: time.sleep(3.0)),
    "holding": lambda: steady((0, 0, 0, 0, 50_000)),
    "out_of_memory": lambda: leak(6.0, 0.88),
    "memory_copy": memory_copy,
    "slow_loader": slow_loader,
    "leak": leak,
    "hang": hang,
    "crash": crash,
    "without_cupy": without_cupy,
}
swaps = json.loads(os.environ["STAND_IN_LOADS"])
globals().update({name: LOADS[swaps.get(name, name)] for name in LOADS})
