"""The verdicts, their causes and the memory forecast, under loads whose limit is known."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Callable

from . import Json, Skipped, Wrong, require
from .trial import Trial

# A verdict that is not yet right gets this much more time. gputop makes some calls only every few
# seconds, and may take the set-up of a load for bursts until 15 s have passed.
SPARE_SECONDS = 12
LEAK_FILLS_IN_SECONDS = 300.0
FORECAST_TOLERANCE = 0.1
UNCHECKED = "unchecked"


@dataclass(frozen=True)
class Expected:
    kind: str
    # The verdict takes this many seconds to form.
    seconds: int = 5
    cause: str | None = UNCHECKED
    # docs/verdicts.md allows these too on a card without counters.
    without_counters: tuple[str, ...] = ()


EXPECTED = {
    "idle": Expected("idle"),
    "holding": Expected("holding", 63),
    "matrix_product": Expected("compute_bound"),
    "fp32_product": Expected("compute_bound"),
    "training": Expected("compute_bound", without_counters=("memory_bound", "busy")),
    "memory_copy": Expected("memory_bound"),
    "matrix_vector": Expected("memory_bound"),
    "host_copy": Expected("link_bound"),
    "pageable_copy": Expected("link_bound"),
    "spin": Expected("stalled"),
    "spin_everywhere": Expected("stalled"),
    "tiny_kernels": Expected("underused", 7, cause="cpu"),
    "small_model": Expected("underused"),
    "quick_bursts": Expected("underused"),
    "bursts": Expected("starved", 8, cause=None),
    "slow_bursts": Expected("starved", 11),
    "slow_loader": Expected("starved", 8, cause="cpu"),
}

CANNOT_BE_MADE = {
    "fault": "it takes a card that is broken",
    "thermal": "it takes a card that overheats",
    "power_capped": "it takes a lowered power limit, and no setting is changed",
    "spilling": "it takes an inference server with a model that does not fit",
    "communication_bound": "it takes several GPUs, as do a laggard and GPUs that take turns",
    "frame_capped": "it takes a game",
    "busy": "it stands where no limit shows, and every load here has one",
}


def power_share(gpu: Json) -> float:
    return float(gpu["power_watts"] or 0) / float(gpu["power_limit_watts"] or "inf")


def allowed_kinds(expected: Expected, gpu: Json) -> set[str]:
    kinds = {expected.kind}
    if (gpu["counters"] or {}).get("sm_activity") is None:
        kinds.update(expected.without_counters)
        # Without counters, only the power shows that arithmetic is the limit.
        if expected.kind == "compute_bound" and power_share(gpu) < 0.8:
            kinds.add("busy")
    return kinds


def require_fair_trial(name: str, gpu: Json) -> None:
    """Skips a verdict that this card cannot give, by docs/verdicts.md, or not as it is set up."""
    kind, found = EXPECTED[name].kind, (gpu["verdict"] or {}).get("kind")
    stock, limit = gpu["hardware"].get("stock_power_limit_watts"), gpu["power_limit_watts"]
    if found == "thermal" and "thermal" in (gpu["throttle"] or []):
        raise Skipped(f"the card overheats, which hides {kind}")
    if found == "power_capped" and stock and limit and limit < 0.98 * stock:
        raise Skipped(f"the power limit is lowered to {limit:.0f} W, which hides {kind}")
    if kind in ("memory_bound", "stalled") and gpu["memory_busy_percent"] is None:
        raise Skipped(f"the card gives no memory load, without which it is never {kind}")
    if kind == "link_bound" and gpu["pcie"]["rx_bytes_per_second"] is None:
        if gpu["missing"]["pcie.rx_bytes_per_second"]["reason"] == "unsupported":
            raise Skipped(f"the card gives no PCIe traffic, without which it is never {kind}")
    if name == "quick_bursts" and gpu["vendor"] != "nvidia":
        raise Skipped("only NVIDIA's driver keeps samples that cover such bursts")


def is_as_expected(expected: Expected, gpu: Json) -> bool:
    verdict = gpu["verdict"] or {}
    has_cause = expected.cause in (UNCHECKED, verdict.get("cause"))
    return verdict.get("kind") in allowed_kinds(expected, gpu) and has_cause


def watch(trial: Trial, name: str, seconds: int, is_right: Callable[[Json], bool]) -> list[Json]:
    """Records the card until its last two samples are right, or the spare time is used up."""
    # Without NVIDIA's samples between refreshes, a burst must span several of gputop's own.
    rate = 4 if trial.card["vendor"] != "nvidia" and name.endswith(("bursts", "loader")) else 1
    stream = trial.on_card("--json", *(["--interval", str(1 / rate)] if rate > 1 else []))

    def is_done() -> bool:
        gpus = [sample["gpus"][0] for sample in stream.documents()]
        if len(gpus) >= (seconds + SPARE_SECONDS) * rate:
            return True
        return len(gpus) >= seconds * rate and all(map(is_right, gpus[-2:]))

    try:
        trial.wait_for(f"{seconds} s of samples", is_done, stream)
        stream.end()
    finally:
        trial.kept.keep_recording(name, stream.documents())
    return [sample["gpus"][0] for sample in stream.documents()[-2:]]


def described(verdict: Json | None) -> str:
    if verdict is None:
        return "no verdict"
    cause = f" by {verdict['cause']}" if verdict.get("cause") else ""
    likely = " (likely)" if verdict.get("likely") else ""
    return f"{verdict['kind']}{cause}{likely}: {verdict['evidence']}"


def judge(trial: Trial, name: str) -> str:
    expected = EXPECTED[name]
    gpus = watch(trial, name, expected.seconds, lambda gpu: is_as_expected(expected, gpu))
    for gpu in gpus:
        if not is_as_expected(expected, gpu):
            require_fair_trial(name, gpu)
            if expected.cause != UNCHECKED:
                trial.require_pids_in_view()
            wanted = " or ".join(sorted(allowed_kinds(expected, gpu)))
            cause = "" if expected.cause == UNCHECKED else f" with the cause {expected.cause}"
            raise Wrong(f"expected {wanted}{cause}, and got {described(gpu['verdict'])}")
    return described(gpus[-1]["verdict"])


def of_load(trial: Trial) -> str:
    return judge(trial, trial.load.name)


def idle(trial: Trial) -> str:
    trial.require_free_card()
    return judge(trial, "idle")


def forecast(trial: Trial) -> str:
    began = trial.load.ready_at
    gpu = watch(trial, "leak", 64, lambda gpu: gpu["memory"]["full_in_seconds"] is not None)[-1]
    seconds, left = (
        gpu["memory"]["full_in_seconds"],
        LEAK_FILLS_IN_SECONDS + began - time.monotonic(),
    )
    truth = f"the leak fills the memory in {left:.0f} s"
    require(seconds is not None, f"{truth}, and gputop gives no forecast")
    detail = f"{truth}, and gputop says {seconds} s"
    require(abs(seconds / left - 1) <= FORECAST_TOLERANCE, detail)
    return detail
