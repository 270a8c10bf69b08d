#!/usr/bin/env python3
"""Times each command that ends by itself, on a simulated server. Needs root, cc and unshare."""

import argparse
import os
import statistics
import subprocess
import time

import hosts

RECORDING = str(hosts.WORK / "recording.gz")
COMMANDS = [
    ["--once"],
    ["--once", "--json"],
    ["--once", "--csv"],
    ["--brief"],
    ["doctor"],
    ["health"],
    ["specs"],
    ["counters", "--count", "1"],
    ["why", "--for", "1s"],
    ["pick"],
    ["run", "--", "true"],
    ["run", "--gpu", "0", "--", "true"],
    ["record", "--count", "2", "--interval", "1s", RECORDING],
    ["report", RECORDING],
    ["replay", "--json", RECORDING],
]


def measure(command: list[str]) -> tuple[float, float, int]:
    """Returns the seconds until the command has ended, its seconds of CPU, and its exit status."""
    started = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    return time.monotonic() - started, usage.ru_utime + usage.ru_stime, os.waitstatus_to_exitcode(status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gputop", default="target/release/gputop")
    parser.add_argument("--gpus", type=int, default=8)
    parser.add_argument("--jobs", type=int, default=4, help="on each GPU")
    parser.add_argument("--hung", action="store_true", help="the last GPU never answers")
    parser.add_argument("--runs", type=int, default=5, help="of which the medians are given")
    args = parser.parse_args()
    hosts.enter()
    hosts.server(args.gpus, args.jobs)
    if args.hung:
        os.environ["BENCH_HUNG"] = "1"
    print(f"{'seconds':>8}{'CPU':>8}{'status':>8}")
    for command in COMMANDS:
        seconds, cpu, statuses = zip(*(measure([args.gputop, *command]) for _ in range(args.runs)))
        print(f"{statistics.median(seconds):8.2f}{statistics.median(cpu):8.2f}{max(statuses):8} ", *command)


if __name__ == "__main__":
    main()
