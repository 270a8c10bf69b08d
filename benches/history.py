#!/usr/bin/env python3
"""Measures reports on a history folder against `gzip -dc`: their time and their peak memory.

    benches/history.py target/release/gputop FOLDER [--nodes 1] [--days 30] [--job-hours 6]

The history is written into FOLDER unless that exists. Each node has eight GPUs and 32 processes,
each of them a job of its own, and a sample every 10 s up to now. A node's month takes 1 GB.
"""

import argparse
import copy
import json
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
import zlib
from multiprocessing import Pool
from pathlib import Path
from typing import Any

Json = dict[str, Any]

GPUS, PROCESSES = 8, 32
INTERVAL, DAY = 10, 86_400
# A day repeats this many different samples.
SAMPLES = 97
FIRST_PID = 7_000_000
RUNS = 3
REPORTS = [
    "--since 30d --by user",
    "--since 30d --by job",
    "--since 30d --by host",
    "--since 30d --by day",
    "--since 30d --json",
    "--since 30d --html /dev/null",
]


def random_sample(demo: Json, host: str) -> Json:
    """Fills a host with copies of the demo's first GPU, process and job, with random readings."""
    gpus, jobs = [], []
    for index in range(GPUS):
        gpu = copy.deepcopy(demo["gpus"][0])
        gpu.update(index=index, id=f"0000:{index + 16:02x}:00.0", uuid=f"GPU-{host}-{index}", processes=[])
        gpu.update(busy_percent=random.randint(600, 1000) / 10, power_watts=random.randint(400_000, 700_000) / 1000)
        gpu["counters"] = {name: round(value * random.random(), 1) for name, value in gpu["counters"].items() if value}
        for slot in range(index, PROCESSES, GPUS):
            pid, user = FIRST_PID + slot, f"user{slot % 5}"
            own = {"pid": pid, "user": user, "workload": None, "busy_percent": random.randint(0, 25)}
            own["memory_bytes"] = random.randint(10_000, 19_000) << 20
            command = f"python train.py --config configs/llm-70b.yaml --bf16 --seed {pid}"
            gpu["processes"].append(demo["gpus"][0]["processes"][0] | own | {"command": command, "job": f"process-{pid}-1"})
            jobs.append(demo["jobs"][0] | own | {"id": f"process-{pid}-1", "program": "python train.py"})
            jobs[-1].update(gpus=[gpu["id"]], pids=[pid])
        gpus.append(gpu)
    own = {"time": "TIME", "interval_seconds": INTERVAL, "demo": False, "gpus": gpus, "jobs": jobs}
    return demo | own | {"host": demo["host"] | {"name": host}}


def write_day(folder: Path, demo: Json, host: str, start: int, end: int, job_seconds: int) -> None:
    random.seed(f"{host} {start}")
    samples = [json.dumps(random_sample(demo, host), separators=(",", ":")) for _ in range(SAMPLES)]
    samples = [sample.replace("%", "%%").replace("TIME", "%(time)s") for sample in samples]
    for slot in range(PROCESSES):
        samples = [sample.replace(str(FIRST_PID + slot), f"%({slot})s") for sample in samples]
    with open(folder / f"gputop-{host}-{time.strftime('%F', time.gmtime(start))}.jsonl.gz", "wb") as file:
        for now in range(start + 3, end, INTERVAL):
            ages = ((now + slot * job_seconds // PROCESSES) // job_seconds for slot in range(PROCESSES))
            values = {str(slot): str(1000 + age % 100_000 * PROCESSES + slot) for slot, age in enumerate(ages)}
            values["time"] = time.strftime("%FT%T.000Z", time.gmtime(now))
            file.write(zlib.compress((samples[now % SAMPLES] % values + "\n").encode(), 4, wbits=31))


def write_history(args: argparse.Namespace) -> None:
    args.folder.mkdir(parents=True)
    demo, now = json.loads(subprocess.check_output([args.gputop, "--demo", "--once", "--json"])), int(time.time())
    starts = range((now // DAY - args.days) * DAY, now, DAY)
    days = [(f"node{node}", start, min(start + DAY, now)) for node in range(args.nodes) for start in starts]
    with Pool() as pool:
        pool.starmap(write_day, [(args.folder, demo, *day, int(args.job_hours * 3600)) for day in days])


def measure(command: list[str], cache: str) -> tuple[float, float]:
    """Returns the seconds that a command took, and its peak memory in MiB."""
    with tempfile.NamedTemporaryFile("r") as peak:
        started = time.monotonic()
        timed = [shutil.which("time") or "time", "-f", "%M", "-o", peak.name, *command]
        subprocess.check_call(timed, stdout=subprocess.DEVNULL, env=os.environ | {"XDG_CACHE_HOME": cache})
        return time.monotonic() - started, int(peak.read()) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("gputop")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nodes", type=int, default=1)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--job-hours", type=float, default=6, help="how long each job runs")
    args = parser.parse_args()
    if not args.folder.exists():
        write_history(args)
    for summary in args.folder.glob(".*.summary"):
        summary.unlink()
    with tempfile.TemporaryDirectory() as cache:
        unzipping, _ = measure(["gzip", "-dc", *map(str, args.folder.glob("*.gz"))], cache)
        print(f"{'gzip -dc':<40}{unzipping:8.2f} s", flush=True)
        for label, words, runs in [("the first read", REPORTS[0], 1), *((words, words, RUNS) for words in REPORTS)]:
            command = [args.gputop, "report", str(args.folder), *words.split()]
            seconds, memory = map(statistics.median, zip(*(measure(command, cache) for _ in range(runs))))
            print(f"{label:<40}{seconds:8.2f} s{seconds / unzipping:8.3f} of gzip{memory:6.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
