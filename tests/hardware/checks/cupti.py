"""`gputop counters --cupti`, under a copy whose rate is known."""

from __future__ import annotations

from . import Json, Skipped, require
from .trial import Trial

# CUPTI may hold the clocks down while it samples.
RATE_TOLERANCE = 0.25
OTHER_SUITES = ["occupancy", "cache_hit_rate", "shared_access", "atomic_access"]


def sample(trial: Trial, suite: str, count: int, *library: str) -> dict[str, float]:
    """Returns the counters of the report that covers the most time."""
    trial.require_nvidia()
    arguments = ["--cupti", *library, "--suite", suite, "--json", "--count", str(count)]
    reports = trial.succeed(trial.on_card("counters", *arguments)).documents()
    best = max(reports, key=lambda report: report["gpus"][0].get("cupti_seconds", 0))
    trial.kept.keep_answer(f"cupti_{suite}", best)
    gpu: Json = best["gpus"][0]
    reasons = {why["reason"]: why["detail"] for why in gpu.get("missing", {}).values()}
    if "no_driver" in reasons and trial.bench.cupti_of_pytorch and not library:
        return sample(trial, suite, count, "--cupti-library", trial.bench.cupti_of_pytorch)
    for reason, detail in reasons.items():
        require(reason in ("no_driver", "permission", "unsupported"), f"{suite}: {detail}")
    values = {name: value for name, value in gpu["counters"].items() if value is not None}
    if not values:
        raise Skipped("; ".join(reasons.values()))
    return values


def memory_traffic(trial: Trial) -> str:
    known = trial.load.measured["bytes_per_second"]
    values = sample(trial, "global_access", 3)
    if "dram_bytes_throughput" not in values:
        raise Skipped("this chip has no counter of its memory's traffic")
    found = values["dram_bytes_throughput"]
    detail = f"the copy moves {known / 1e9:.4g} GB/s, and CUPTI counts {found / 1e9:.4g}"
    require(abs(found / known - 1) <= RATE_TOLERANCE, detail)
    return detail


def utilization(trial: Trial) -> str:
    name = trial.load.name
    values = sample(trial, "device_utilization", 2)
    detail = ", ".join(f"{counter} {value:.0f}%" for counter, value in values.items())
    require(all(0 <= value <= 100 for value in values.values()), detail)
    require(values.get("dram_throughput", 100) >= 50, f"{name} fills the memory's bus: {detail}")
    require(values.get("sm_throughput", 100) >= 50, f"{name} keeps the SMs active: {detail}")
    return detail


def other_suites(trial: Trial) -> str:
    """The true values are unknown, so this only shows that each suite gives possible ones."""
    name, values, reasons = trial.load.name, {}, []
    for suite in OTHER_SUITES:
        try:
            values.update(sample(trial, suite, 2))
        except Skipped as reason:
            reasons.append(str(reason))
    if not values:
        raise Skipped(reasons[0])
    for counter, value in values.items():
        is_percent = counter.endswith(("_rate", "_occupancy"))
        require(0 <= value and (value <= 100 or not is_percent), f"{counter} is {value}")
    require(values.get("achieved_occupancy") != 0, f"{name} is said to occupy no warps")
    return f"{len(values)} counters of {len(OTHER_SUITES) - len(reasons)} suites are in range"
