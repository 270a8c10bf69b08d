"""Trains with PyTorch's DDP and DataLoader, with a known fault. Start it with torchrun.

Usage: train.py healthy|hung_rank|slow_worker

With DRIVEN_GPUS set it runs on the CPU, and drives the stand-in NVML. Otherwise it runs on CUDA.
Each rank writes the file `readyRANK` once its load is under way.
"""

import contextlib
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

import gpu

FAULT = sys.argv[1]
RANK = int(os.environ["RANK"])
STEP_SECONDS = 0.4
HUNG_RANK = 1
# With one worker and batches of one sample, this is the sample of the seventh step.
HUNG_SAMPLE = 6


def decode_image():
    end = time.monotonic() + 3 * STEP_SECONDS
    while time.monotonic() < end:
        pass


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        if FAULT == "slow_worker":
            decode_image()
        if FAULT == "hung_rank" and RANK == HUNG_RANK and index == HUNG_SAMPLE:
            os.mkfifo("never_written")
            open("never_written").read()
        return torch.randn(16)


class StandIn:
    device, backend = "cpu", "gloo"

    def __init__(self):
        self.gpu = gpu.Gpu(RANK)

    def compute(self):
        self.gpu.work(STEP_SECONDS)

    def in_collective(self):
        return self.gpu.at(gpu.SPINNING)


class Cuda:
    def __init__(self):
        count = torch.cuda.device_count()
        # NCCL refuses two ranks on one GPU.
        self.backend = "nccl" if count >= int(os.environ["WORLD_SIZE"]) else "gloo"
        self.device = f"cuda:{RANK % count}"
        torch.cuda.set_device(self.device)
        # Every card has FP16, and a slow one still ends a product well within a step.
        self.matrix = torch.randn(8192, 8192, device=self.device, dtype=torch.float16)

    def compute(self):
        end = time.monotonic() + STEP_SECONDS
        while time.monotonic() < end:
            self.matrix @ self.matrix
            torch.cuda.synchronize()

    def in_collective(self):
        return contextlib.nullcontext()


def train():
    machine = StandIn() if "DRIVEN_GPUS" in os.environ else Cuda()
    dist.init_process_group(machine.backend)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 1).to(machine.device))
    loader = torch.utils.data.DataLoader(Images(), num_workers=1)
    ready_at = HUNG_SAMPLE - 1 if FAULT == "hung_rank" else 2
    for step, batch in enumerate(loader):
        machine.compute()
        loss = model(batch.to(machine.device)).sum()
        with machine.in_collective():
            loss.backward()
            loss.item()
        if step == ready_at:
            Path(f"ready{RANK}").write_text(f"{os.getpid()}\n")


if __name__ == "__main__":
    train()
