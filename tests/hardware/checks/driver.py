"""What gputop takes for granted of NVIDIA's driver."""

from __future__ import annotations

import sys
from statistics import median

from . import TESTS, Json, Skipped, nvml, require
from .trial import Trial

# The slowest call on an H200 is that for PCIe traffic, which waits for 21 ms.
MOST_CALL_MS = 50.0
# Any driver should answer these calls, so another answer means that no real work was timed.
CORE_CALLS = ("UtilizationRates", "MemoryInfo_v2", "RunningProcesses", "Samples", "nvmlGpm")
CORE_ANSWERS = {nvml.SUCCESS, nvml.NOT_SUPPORTED, nvml.NOT_FOUND, nvml.FUNCTION_NOT_FOUND}
# gputop trusts the driver's samples to cover this time.
LEAST_KEPT_SECONDS = 12.0
# On an H200, DRAM's activity was 0.73 to 0.89 of the memory load.
DRAM_SHARES = (0.7, 0.9)
# One of the driver's samples is about a twentieth of the time that is compared.
TOLERANCE_POINTS = 6.0


def probe(trial: Trial, subject: str) -> Json:
    trial.require_nvidia()
    trial.environment["PYTHONPATH"] = str(TESTS / "hardware")
    command = [sys.executable, "-m", "checks.nvml_probe", subject, trial.card["id"]]
    return trial.answer(trial.start(f"the probe of NVML's {subject}", command))


def call_times(trial: Trial, state: str) -> str:
    calls = sorted(probe(trial, "times").items(), key=lambda call: -call[1]["median_ms"])
    answers = {name: ", ".join(map(nvml.answer, call["codes"])) for name, call in calls}
    lines = [f"{'MEDIAN':>8} {'LONGEST':>8} {'CPU':>8}  CALL (times in ms); ANSWER"]
    for name, call in calls:
        figures = " ".join(f"{call[key]:8.3f}" for key in ("median_ms", "longest_ms", "cpu_ms"))
        lines.append(f"{figures}  {name}; {answers[name]}")
    trial.kept.write(f"calls/{state}.txt", "\n".join([*lines, ""]).encode())
    for name, call in calls:
        is_core = any(part in name for part in CORE_CALLS)
        require(not is_core or CORE_ANSWERS >= set(call["codes"]), f"{name}: {answers[name]}")
        require(call["median_ms"] <= MOST_CALL_MS, f"{name} takes {call['median_ms']:.0f} ms")
    dearest = (
        f"{name.removeprefix('nvmlDeviceGet')} {it['median_ms']:.2f}" for name, it in calls[:6]
    )
    return f"of {len(calls)} calls, the dearest in ms: {', '.join(dearest)}"


def call_times_at_rest(trial: Trial) -> str:
    return call_times(trial, "at_rest")


def call_times_under_load(trial: Trial) -> str:
    return call_times(trial, f"under_{trial.load.name}")


def samples_kept(trial: Trial) -> str:
    """A driver starts to keep samples when its first client comes, which is the lasting stream."""
    trial.require_nvidia()
    watch = trial.bench.watch
    assert watch
    trial.wait_for("the driver's samples to fill", lambda: len(watch.documents()) >= 40, watch)
    parts, spans = [], []
    for name, ages in probe(trial, "kept").items():
        if len(ages) < 2:
            raise Skipped(f"the driver keeps no samples of the {name}")
        step = median(older - newer for older, newer in zip(ages, ages[1:]))
        parts.append(f"{ages[0]:.1f} s of the {name}, {step * 1000:.0f} ms apart")
        spans.append(ages[0])
        require(abs(ages[-1]) <= 1, f"the newest sample of the {name} is {ages[-1]:.1f} s old")
    detail = "; ".join(parts)
    require(min(spans) >= LEAST_KEPT_SECONDS, f"gputop counts on {LEAST_KEPT_SECONDS} s: {detail}")
    return detail


def samples_against_gpm(trial: Trial) -> str:
    name = trial.load.name
    found = probe(trial, "loads")
    if not found.pop("has_gpm"):
        raise Skipped("the card has no GPM")
    absent = [key for key, value in found.items() if value is None]
    require(not absent, f"the card has GPM, and under {name} gives no figure for {absent}")
    detail = (
        "load {load:.1f}, metric 1 {graphics:.1f}; memory load {memory:.1f}, metric 10 {dram:.1f}"
    )
    detail = detail.format(**found)
    require(abs(found["load"] - found["graphics"]) <= TOLERANCE_POINTS, detail)
    least, most = (share * found["memory"] for share in DRAM_SHARES)
    require(least - TOLERANCE_POINTS <= found["dram"] <= most + TOLERANCE_POINTS, detail)
    return detail
