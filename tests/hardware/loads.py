"""Loads whose limit is known, for a GPU that PyTorch drives through CUDA or ROCm.

Each load is a function that sets itself up and returns one step. `start_load.py` runs them. They
have their full size on a card with 30 GiB free, and shrink to fit a smaller one.
"""

from __future__ import annotations

import time
from typing import Any, Callable

import torch

MIB = 1 << 20
GIB = 1 << 30

Step = Callable[[], object]

# A load notes here what it has measured of itself, for comparison with gputop's figures.
measured: dict[str, float] = {}


def build() -> tuple[str, str | None]:
    """Returns PyTorch's version and the vendor that it was built for, without touching a GPU."""
    vendor = "amd" if torch.version.hip else "nvidia" if torch.version.cuda else None
    return str(torch.__version__), vendor


def has_gpu() -> bool:
    return bool(torch.cuda.is_available())


def free_bytes() -> int:
    return int(torch.cuda.mem_get_info()[0])


def fitting(count: int, size: int) -> int:
    """Returns how many of `count` parts of this size fit into half of the free memory."""
    return max(1, min(count, free_bytes() // 2 // size))


def half_precision() -> Any:
    """NVIDIA's cards before Ampere only emulate BF16."""
    return torch.bfloat16 if torch.cuda.get_device_properties(0).major >= 8 else torch.float16


def product(dtype: Any) -> Step:
    # A small card is also slow, and one product must be much shorter than a burst.
    size = 8192 if free_bytes() >= 12 * GIB else 4096
    a, b, c = (torch.randn(size, size, device="cuda", dtype=dtype) for _ in range(3))
    return lambda: torch.matmul(a, b, out=c)


def repeated(work: Step, times: int) -> Step:
    """Does the work once to warm it up, and returns a step that does it many times."""
    work()
    torch.cuda.synchronize()

    def step() -> None:
        for _ in range(times):
            work()
        torch.cuda.synchronize()

    return step


def in_bursts(on: float, off: float) -> Step:
    work = repeated(product(half_precision()), 2)

    def step() -> None:
        end = time.monotonic() + on
        while time.monotonic() < end:
            work()
        time.sleep(off)

    return step


def matrix_product() -> Step:
    return repeated(product(half_precision()), 100)


def fp32_product() -> Step:
    return repeated(product(torch.float32), 10)


def memory_copy() -> Step:
    size = fitting(8, GIB // 2) * GIB // 4
    source, target = (torch.randn(size // 4, device="cuda") for _ in range(2))
    step = repeated(lambda: target.copy_(source), 100)
    start = time.monotonic()
    step()
    measured["bytes_per_second"] = 100 * 2 * size / (time.monotonic() - start)
    return step


def matrix_vector() -> Step:
    """What a language model does for each token, at a batch of one."""
    count, dtype = fitting(16, GIB // 2), half_precision()
    layers = [torch.randn(16384, 16384, device="cuda", dtype=dtype) for _ in range(count)]
    vector = torch.randn(1, 16384, device="cuda", dtype=dtype)
    return repeated(lambda: [vector @ layer.T for layer in layers], 30)


def host_copy() -> Step:
    source = torch.randn(GIB // 4).pin_memory()
    target = torch.empty_like(source, device="cuda")
    return repeated(lambda: target.copy_(source, non_blocking=True), 10)


def pageable_copy() -> Step:
    source = torch.randn(GIB // 4)
    target = torch.empty_like(source, device="cuda")
    return repeated(lambda: target.copy_(source), 3)


def polling(blocks: int) -> Step:
    """Waits on a flag that nobody sets, as a collective does for a rank that has died."""
    import cupy

    source = """
    extern "C" __global__ void poll(volatile int *flag) {
        for (long long start = clock64(); !*flag && clock64() - start < 1000000000LL;) {}
    }"""
    kernel, flag = cupy.RawKernel(source, "poll"), cupy.zeros(1, dtype=cupy.int32)
    return repeated(lambda: kernel((blocks,), (512,), (flag,)), 2)


def spin() -> Step:
    return polling(16)


def spin_everywhere() -> Step:
    return polling(torch.cuda.get_device_properties(0).multi_processor_count)


def tiny_kernels() -> Step:
    values = torch.randn(1024, device="cuda")
    return repeated(lambda: values.mul_(1.0), 1000)


def slow_bursts() -> Step:
    return in_bursts(0.5, 3.0)


def bursts() -> Step:
    return in_bursts(0.5, 0.6)


def quick_bursts() -> Step:
    return in_bursts(0.04, 0.08)


def training() -> Step:
    layer = torch.nn.TransformerEncoderLayer(2048, 16, 8192, dropout=0.0, batch_first=True)
    # Twelve layers took 14.7 GiB on an H200.
    count, dtype = fitting(12, 5 * GIB // 4), half_precision()
    model = torch.nn.TransformerEncoder(layer, count).to("cuda", dtype)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    batch = torch.randn(16, 1024, 2048, device="cuda", dtype=dtype)

    def work() -> None:
        optimizer.zero_grad()
        model(batch).float().square().mean().backward()
        optimizer.step()

    return repeated(work, 2)


def small_model() -> Step:
    """Python cannot launch this model's kernels as fast as the GPU runs them."""
    layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 12).to("cuda", half_precision())
    token = torch.randn(1, 1, 768, device="cuda", dtype=half_precision())
    return repeated(torch.no_grad()(lambda: model(token)), 10)


def slow_loader() -> Step:
    """One worker computes for 1 s on each batch, which the GPU is done with in 0.4 s."""

    def prepare(batch: object) -> object:
        end = time.monotonic() + 1.0
        while time.monotonic() < end:
            pass
        return batch

    # Python 3.14 no longer forks by default, and cannot send a local function to a worker.
    samples: Any = range(10**6)
    loader = torch.utils.data.DataLoader(
        samples, num_workers=1, collate_fn=prepare, multiprocessing_context="fork"
    )
    batches, work = iter(loader), in_bursts(0.4, 0.0)
    return lambda: (next(batches), work())


def leak(seconds_to_fill: float) -> Step:
    """Works, and keeps more memory at a rate that would use up all that is free in this time."""
    work, kept = in_bursts(0.2, 0.0), list[object]()
    rate, start = free_bytes() / seconds_to_fill, time.monotonic()
    # PyTorch's allocator takes 10 MiB or more from the driver as it is, in multiples of 2 MiB.
    size = max(5, int(rate / 20 / (2 * MIB))) * 2 * MIB

    def step() -> None:
        work()
        while len(kept) * size < (time.monotonic() - start) * rate:
            kept.append(torch.empty(size, device="cuda", dtype=torch.uint8))

    return step


def out_of_memory() -> Step:
    """Takes most of the memory at once, and the rest slowly enough for gputop's samples."""
    size = 128 * MIB
    count = max(0, int(free_bytes() * 0.88) - GIB) // size
    held = [torch.empty(size, device="cuda", dtype=torch.uint8) for _ in range(count)]
    step = leak(6.0)
    return lambda: (held, step())


def holding() -> Step:
    held = torch.zeros(fitting(16, GIB // 4) * GIB // 16, device="cuda")

    def step() -> object:
        time.sleep(0.5)
        return held

    return step
