"""Jobs as gputop lists them, and as `gputop run` reports them."""

from __future__ import annotations

import json
import os
import signal
import sys
import time

from . import MIB, Json, Skipped, require
from .children import Child
from .trial import START_LOAD, Trial

# The load `matrix_product` holds at least its three matrices.
LEAST_BYTES = 96 * MIB
RUN_SECONDS = 10
OUT_OF_MEMORY_SECONDS = 9
REPLACED_WITHIN_SECONDS = 10.0


def listed(trial: Trial) -> str:
    pid = trial.load.child.pid
    sample = trial.answer(trial.on_card("--json", "--count", "5"))
    trial.require_pids_in_view()
    found = [job["pids"] for job in sample["jobs"]]
    require(found == [[pid]], f"the load is PID {pid}, and the jobs have the PIDs {found}")
    job, gpu = sample["jobs"][0], sample["gpus"][0]
    require(job["gpus"] == [gpu["id"]], f"the job is on {job['gpus']}")
    require(START_LOAD.name in job["program"], f"its program is {job['program']}")
    # ROCm counts no load for a process, and WSL2 no memory.
    busy, size = job["busy_percent"], job["memory_bytes"]
    require(busy is None or busy >= 50, f"the job is only {busy}% busy")
    require(size is None or size >= LEAST_BYTES, f"the job holds only {size} bytes")
    kinds = [(it["verdict"] or {}).get("kind") for it in (job, gpu)]
    require(kinds[0] == kinds[1], f"the job is {kinds[0]}, and its GPU {kinds[1]}")
    return f"one job, {kinds[0]}; load {busy}%, memory {size and size // MIB} MiB"


def replacement(trial: Trial) -> str:
    """gputop is paused during the swap, so that it never sees the memory in use change."""
    first = trial.start_load("matrix_product").child
    stream = trial.on_card("--json")

    def latest() -> Json:
        gpu: Json = trial.wait_for("a sample", stream.documents, stream)[-1]["gpus"][0]
        return gpu

    def pids() -> list[int]:
        return [process["pid"] for process in latest()["processes"] or [] if process["compute"]]

    trial.wait_for("three samples", lambda: len(stream.documents()) >= 3, stream)
    os.kill(stream.pid, signal.SIGSTOP)
    # The PIDs may be those of another namespace, in which gputop cannot see a process end.
    before, used = pids(), latest()["memory"]["used_bytes"]
    if not before:
        trial.require_pids_in_view()
    require(len(before) == 1, f"there is one load, and gputop lists {before}")

    def is_swapped() -> bool:
        return len(now := pids()) == 1 and now != before

    first.end()
    trial.start_load("matrix_product")
    os.kill(stream.pid, signal.SIGCONT)
    resumed = time.monotonic()
    end = resumed + REPLACED_WITHIN_SECONDS
    trial.wait_for("the swap", lambda: is_swapped() or time.monotonic() > end, stream)
    seconds, change = time.monotonic() - resumed, latest()["memory"]["used_bytes"] - used
    require(is_swapped(), f"after {seconds:.0f} s it lists {pids()}, where it listed {before}")
    return f"it shows after {seconds:.1f} s; the memory in use differs by {change / MIB:g} MiB"


def run(trial: Trial, load: str, seconds: int) -> tuple[Child, Json]:
    """Runs a load under `gputop run`, which reserves the card, and returns the report."""
    trial.require_loads()
    flags = ["--json", "--output", "report.json", "--record", "run.jsonl"]
    child = trial.on_card("run", *flags, "--", sys.executable, str(START_LOAD), load, str(seconds))
    trial.readiness(child)
    trial.finish(child)
    text = (trial.folder / "report.json").read_text()
    require(text, child.ending())
    report: Json = json.loads(text)
    trial.kept.keep_answer(f"run_{load}", report)
    lines = (trial.folder / "run.jsonl").read_text().splitlines()
    trial.kept.keep_recording(f"run_{load}", list(map(json.loads, lines)))
    later = trial.answer(
        trial.start("report", [trial.bench.gputop, "report", "run.jsonl", "--json"])
    )
    require(later["outcome"] == report["outcome"], "a report on its recording has another outcome")
    trial.require_pids_in_view()
    return child, report


def run_that_succeeds(trial: Trial) -> str:
    child, report = run(trial, "matrix_product", RUN_SECONDS)
    trial.succeed(child)
    outcome, total = report["outcome"], report["total"]
    require(outcome["exit_status"] == 0, f"the outcome has the status {outcome['exit_status']}")
    require(outcome["job"], "the outcome names no job")
    require(outcome["seconds"] >= RUN_SECONDS, f"it is said to have run for {outcome['seconds']} s")
    require(not outcome["ending"]["nearly_full"], "the card is said to have been nearly full")
    used = total["gpus_held"] == [trial.card["index"]] and not total["gpus_unused"]
    require(used, f"it held {total['gpus_held']}, and left {total['gpus_unused']} unused")
    peak, energy = total["peak_memory_bytes"], total["energy_watt_hours"]
    require(peak is None or peak >= LEAST_BYTES, f"its peak of memory is only {peak} bytes")
    if trial.card["power_watts"] is not None:
        least = trial.card["power_watts"] * RUN_SECONDS / 3600
        require((energy or 0) >= least, f"its energy, {energy} Wh, is less than an idle card's")
    verdicts = total["verdict_seconds"]
    working = verdicts.keys() & {"compute_bound", "busy", "power_capped", "thermal"}
    require(working, f"it multiplied matrices, and its verdicts are {verdicts}")
    return f"{energy} Wh, a peak of {peak and peak // MIB} MiB, and the verdicts {verdicts}"


def run_out_of_memory(trial: Trial) -> str:
    trial.require_loads()
    if trial.card["memory"]["kind"] != "dedicated":
        raise Skipped("the card's memory is the host's, which other programs need")
    if trial.next_sample()["gpus"][0]["processes"]:
        raise Skipped("a desktop is on the card, and would run out of memory too")
    child, report = run(trial, "out_of_memory", OUT_OF_MEMORY_SECONDS)
    if child.status() == 0:
        raise Skipped("the driver lends the host's memory, so the load did not run out")
    # PyTorch's message starts with "CUDA out of memory" or "HIP out of memory".
    require("out of memory" in child.errors(), child.ending())
    outcome = report["outcome"]
    statuses = [child.status(), outcome["exit_status"]]
    require(statuses == [1, 1], f"Python ended with 1; gputop's status and outcome are {statuses}")
    require(outcome["ending"]["nearly_full"], "the outcome does not say that the card was full")
    require("GPU memory" in (outcome["note"] or ""), f"the note is: {outcome['note']}")
    return str(outcome["note"])
