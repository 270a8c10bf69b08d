"""Chooses the card, and starts what the other checks share."""

from __future__ import annotations

import subprocess
import sys

from . import Json, Skipped, Wrong, require
from .trial import START_LOAD, Trial

# PyTorch drives these vendors' cards through `torch.cuda`.
VENDORS = {"nvidia": "CUDA", "amd": "ROCm"}


def pick(trial: Trial, vendor: str, count: int) -> list[str]:
    """Returns the names of free cards. `gputop pick` heeds reservations and visible devices."""
    picker = trial.finish(trial.gputop("pick", f"--{vendor}", "--number", str(count)))
    if picker.status() == 1:
        lines = picker.errors().removeprefix("gputop: ").splitlines()
        raise Skipped(
            f"no card is free for a load: {'; '.join(map(str.strip, lines[1:] or lines))}"
        )
    return trial.succeed(picker).text().strip().split(",")


def visible(vendor: str, names: list[str]) -> dict[str, str]:
    """Returns the variables that give a program only these cards, as `gputop run` sets them."""
    if vendor == "nvidia":
        return {"CUDA_VISIBLE_DEVICES": ",".join(names)}
    places = ",".join(map(str, range(len(names))))
    within = {"HIP_VISIBLE_DEVICES": places, "CUDA_VISIBLE_DEVICES": places}
    return {"ROCR_VISIBLE_DEVICES": ",".join(names), **within}


def is_called(gpu: Json, name: str) -> bool:
    return name in (gpu["uuid"], *(str(gpu["hardware"].get(k)) for k in ("rocm_id", "rocm_index")))


def choose_free_card(trial: Trial, gpus: list[Json]) -> None:
    """Moves the bench to a free card of the same vendor, or notes why there is none."""
    bench, vendor = trial.bench, trial.card["vendor"]
    own = [gpu for gpu in gpus if gpu["vendor"] == vendor]
    bench.why_not_free = "no free card was found"
    try:
        if vendor not in VENDORS:
            raise Skipped("the loads run only on NVIDIA's and AMD's cards")
        names = pick(trial, vendor, 1)
    except Skipped as reason:
        bench.why_not_free = str(reason)
        return
    named = [gpu for gpu in own if is_called(gpu, names[0])]
    require(named, f"gputop pick gave {names[0]}, which is no card's name")
    bench.card, bench.cards_of_vendor, bench.why_not_free = named[0], len(own), None
    bench.given_environment = dict(bench.lasting.environment)
    bench.lasting.environment.update(visible(vendor, names))


def find_card(trial: Trial) -> str:
    bench = trial.bench
    version = trial.succeed(trial.start("gputop --version", [bench.gputop, "--version"])).text()
    snapshot = trial.answer(trial.gputop("--once", "--json"))
    trial.kept.keep_recording("start", [snapshot])
    gpus = snapshot["gpus"]
    if not gpus:
        raise Wrong("gputop found no GPU; answers/doctor.json says why")
    bench.card = min(gpus, key=lambda gpu: (gpu["vendor"] != "nvidia", gpu["kind"] != "discrete"))
    try:
        choose_free_card(trial, gpus)
    finally:
        stream = trial.gputop_command("--gpu", str(trial.card["index"]), "--json", "-d", "5")
        bench.watch = bench.lasting.start("the lasting stream of gputop", stream)
    card = trial.card
    require(card["state"] == "active", f"{card['name']} is {card['state']}")
    versions = [
        it["driver_version"] for it in snapshot["backends"] if it["vendor"] == card["vendor"]
    ]
    driver = " ".join(filter(None, [card["driver"], *versions]))
    return f"{card['name']}, GPU {card['index']} of {len(gpus)}, with {driver} and {version}"


def start_pytorch(trial: Trial) -> str:
    bench = trial.bench
    if bench.why_not_free:
        raise Skipped(bench.why_not_free)
    bench.starter = bench.lasting.start("PyTorch", [sys.executable, START_LOAD], subprocess.PIPE)
    # The trial lists the process only until it is ready, so that a failure ends it and has its log.
    trial.children.append(bench.starter)
    try:
        build, vendor = trial.readiness(bench.starter), trial.card["vendor"]
        if build["vendor"] != vendor:
            raise Skipped(f"it needs PyTorch for {VENDORS[vendor]}, and not {build['version']}")
    except Skipped as reason:
        bench.why_no_loads = str(reason)
        raise
    trial.children.remove(bench.starter)
    bench.why_no_loads, bench.cupti_of_pytorch = None, build["cupti"]
    return f"version {build['version']}, on Python {sys.version.split()[0]}"
