"""Loads whose limit is known, for a CUDA GPU with 40 GiB. Needs PyTorch and CuPy.

Usage: loads.py NAME. Prints "ready" once the load is warm, and runs until it is ended.
Each load is a function that sets itself up and returns one step.
"""

import sys
import time

import cupy
import torch

GIB = 1 << 30


def product(dtype, size):
    a, b, c = (torch.randn(size, size, device="cuda", dtype=dtype) for _ in range(3))
    return lambda: torch.matmul(a, b, out=c)


def repeated(work, times):
    def step():
        for _ in range(times):
            work()
        torch.cuda.synchronize()

    return step


def in_bursts(on, off):
    work = repeated(product(torch.bfloat16, 8192), 2)

    def step():
        end = time.monotonic() + on
        while time.monotonic() < end:
            work()
        time.sleep(off)

    return step


def matrix_product():
    return repeated(product(torch.bfloat16, 8192), 100)


def fp32_product():
    return repeated(product(torch.float32, 8192), 10)


def memory_copy():
    source, target = (torch.randn(GIB // 2, device="cuda") for _ in range(2))
    return repeated(lambda: target.copy_(source), 100)


def matrix_vector():
    """What a language model does for each token, at a batch of one."""
    layers = [torch.randn(16384, 16384, device="cuda", dtype=torch.bfloat16) for _ in range(16)]
    vector = torch.randn(1, 16384, device="cuda", dtype=torch.bfloat16)
    return repeated(lambda: [vector @ layer.T for layer in layers], 30)


def host_copy():
    source = torch.randn(GIB // 4).pin_memory()
    target = torch.empty_like(source, device="cuda")
    return repeated(lambda: target.copy_(source, non_blocking=True), 10)


def pageable_copy():
    source = torch.randn(GIB // 4)
    target = torch.empty_like(source, device="cuda")
    return repeated(lambda: target.copy_(source), 3)


def polling(blocks):
    """Waits on a flag that nobody sets, as a collective does for a rank that has died."""
    source = """
    extern "C" __global__ void poll(volatile int *flag) {
        for (long long start = clock64(); !*flag && clock64() - start < 1000000000LL;) {}
    }"""
    kernel, flag = cupy.RawKernel(source, "poll"), cupy.zeros(1, dtype=cupy.int32)
    return repeated(lambda: kernel((blocks,), (512,), (flag,)), 2)


def spin():
    return polling(16)


def spin_everywhere():
    return polling(torch.cuda.get_device_properties(0).multi_processor_count)


def tiny_kernels():
    values = torch.randn(1024, device="cuda")
    return repeated(lambda: values.mul_(1.0), 1000)


def slow_bursts():
    return in_bursts(0.5, 3.0)


def bursts():
    return in_bursts(0.5, 0.6)


def quick_bursts():
    return in_bursts(0.04, 0.08)


def training():
    layer = torch.nn.TransformerEncoderLayer(2048, 16, 8192, dropout=0.0, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 12).to("cuda", torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    batch = torch.randn(16, 1024, 2048, device="cuda", dtype=torch.bfloat16)

    def work():
        optimizer.zero_grad()
        model(batch).float().square().mean().backward()
        optimizer.step()

    return repeated(work, 2)


def small_model():
    """Python cannot launch this model's kernels as fast as the GPU runs them."""
    layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 12).to("cuda", torch.bfloat16)
    token = torch.randn(1, 1, 768, device="cuda", dtype=torch.bfloat16)
    return repeated(torch.no_grad()(lambda: model(token)), 10)


def slow_loader():
    """One worker computes for 1 s on each batch, which the GPU is done with in 0.4 s."""

    def prepare(batch):
        end = time.monotonic() + 1.0
        while time.monotonic() < end:
            pass
        return batch

    loader = torch.utils.data.DataLoader(range(10**6), num_workers=1, collate_fn=prepare)
    batches, work = iter(loader), in_bursts(0.4, 0.0)
    return lambda: (next(batches), work())


def leak():
    """Keeps 100 MiB more in each second."""
    work, kept = in_bursts(0.2, 0.0), []
    return lambda: (work(), kept.append(torch.zeros(5 << 20, device="cuda")))


def holding():
    held = torch.zeros(GIB, device="cuda")
    return lambda: (held, time.sleep(0.5))


if __name__ == "__main__":
    step = globals()[sys.argv[1]]()
    step()
    print("ready", flush=True)
    while True:
        step()
