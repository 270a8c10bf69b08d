"""Compares gputop's readings with nvidia-smi's."""

from __future__ import annotations

import shutil
from typing import Any

from . import MIB, Json, Skipped, require
from .trial import Trial

# A busy card's gauges jump, so each has to agree in only one of this many rounds.
ROUNDS = 8
PROCESS_TOLERANCE_MIB = 32

# Each entry is a field of nvidia-smi, with gputop's path to the same text.
TEXTS = {"name": "name", "uuid": "uuid", "driver_version": "driver_version"}

# Each entry is a field of nvidia-smi, with gputop's path, how many of gputop's units make one of
# nvidia-smi's, and the tolerance in nvidia-smi's unit.
NUMBERS: dict[str, tuple[str, int, float]] = {
    "index": ("index", 1, 0),
    "utilization.gpu": ("busy_percent", 1, 15),
    "utilization.memory": ("memory_busy_percent", 1, 15),
    "memory.total": ("memory.total_bytes", MIB, 1),
    "memory.used": ("memory.used_bytes", MIB, 32),
    "memory.free": ("memory.free_bytes", MIB, 32),
    "temperature.gpu": ("temperature_celsius", 1, 3),
    "temperature.memory": ("memory_temperature_celsius", 1, 3),
    "power.draw": ("power_watts", 1, 15),
    "enforced.power.limit": ("power_limit_watts", 1, 0.01),
    "fan.speed": ("fan_percent", 1, 10),
    "clocks.current.graphics": ("clock_mhz", 1, 100),
    "clocks.max.graphics": ("max_clock_mhz", 1, 0),
    "clocks.current.memory": ("memory_clock_mhz", 1, 0),
    "pcie.link.gen.current": ("pcie.generation", 1, 0),
    "pcie.link.gen.max": ("pcie.max_generation", 1, 0),
    "pcie.link.width.current": ("pcie.width", 1, 0),
    "pcie.link.width.max": ("pcie.max_width", 1, 0),
    "ecc.errors.corrected.volatile.total": ("health.counts.ecc_corrected", 1, 0),
    "ecc.errors.uncorrected.volatile.total": ("health.counts.ecc_uncorrected", 1, 0),
}


def query(trial: Trial, subject: str, fields: list[str]) -> list[list[str]]:
    """Returns a row of cells for each GPU or process. The first is the GPU's address."""
    command = [
        "nvidia-smi",
        f"--query-{subject}={','.join(fields)}",
        "--format=csv,noheader,nounits",
    ]
    text = trial.succeed(trial.start(" ".join(command), command)).text()
    rows = [line.split(", ") for line in text.splitlines()]
    # nvidia-smi spells the domain with eight digits, and gputop with four.
    return [[row[0][-12:].lower(), *row[1:]] for row in rows if len(row) == len(fields)]


def of_nvidia_smi(trial: Trial) -> dict[tuple[str, str], str]:
    """Returns each value by its GPU's address and its field, or for a process its PID."""
    fields, values = [*TEXTS, *NUMBERS], {}
    for address, *cells in query(trial, "gpu", ["pci.bus_id", *fields]):
        values.update({(address, field): cell for field, cell in zip(fields, cells)})
    for address, pid, size in query(
        trial, "compute-apps", ["gpu_bus_id", "pid", "used_gpu_memory"]
    ):
        values[address, pid] = size
    return values


def at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = (value or {}).get(key)
    return value


def number(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None


def compare(gpu: Json, field: str, cells: list[str]) -> tuple[bool, object] | None:
    """Returns whether gputop agrees, and its value; or nothing if there is nothing to compare."""
    if field in TEXTS:
        return gpu[TEXTS[field]] == cells[0], gpu[TEXTS[field]]
    if field.isdigit():
        listed = [it for it in gpu["processes"] or [] if it["pid"] == int(field)]
        if not listed:
            return False, "no such process"
        ours, scale, tolerance = listed[0]["memory_bytes"], MIB, float(PROCESS_TOLERANCE_MIB)
    else:
        path, scale, tolerance = NUMBERS[field]
        ours = at(gpu, path)
        # nvidia-smi gives an integrated GPU a link and a memory load that it does not have.
        if gpu["kind"] == "integrated" and path.startswith(("pcie", "memory_busy")):
            return None
    theirs = [value for value in map(number, cells) if value is not None]
    if not theirs:
        return None
    if ours is None:
        return False, "none"
    return min(theirs) - tolerance <= ours / scale <= max(theirs) + tolerance, round(
        ours / scale, 1
    )


def one_round(trial: Trial) -> dict[str, str | None]:
    """Returns each value that was compared, with how it differs if it does.

    nvidia-smi is asked before and after gputop, whose value must lie between the two answers.
    """
    before = of_nvidia_smi(trial)
    snapshot = trial.answer(trial.gputop("--nvidia", "--once", "--json"))
    after = of_nvidia_smi(trial)
    require(before, "nvidia-smi lists no GPU")
    backend = next(it for it in snapshot["backends"] if it["vendor"] == "nvidia")
    gpus = {
        it["id"]: {**it, "driver_version": backend["driver_version"]} for it in snapshot["gpus"]
    }
    compared: dict[str, str | None] = {}
    for address, field in filter(after.__contains__, before):
        require(address in gpus, f"nvidia-smi lists {address}, and gputop does not")
        cells = [before[address, field], after[address, field]]
        if found := compare(gpus[address], field, cells):
            what = f"the memory of PID {field}" if field.isdigit() else field
            theirs = " to ".join(dict.fromkeys(cells))
            difference = None if found[0] else f"nvidia-smi {theirs}, gputop {found[1]}"
            compared[f"GPU {gpus[address]['index']} {what}"] = difference
    return compared


def agree(trial: Trial) -> str:
    trial.require_nvidia()
    if not shutil.which("nvidia-smi"):
        raise Skipped("it needs nvidia-smi")
    compared = one_round(trial)
    lasting = {what: difference for what, difference in compared.items() if difference}
    for _ in range(1, ROUNDS):
        if lasting:
            again = one_round(trial)
            lasting = {what: still for what in lasting if (still := again.get(what))}
    require(not lasting, "; ".join(f"{what}: {how}" for what, how in lasting.items()))
    return f"{len(compared)} values agree with nvidia-smi's"


def under_load(trial: Trial) -> str:
    name = trial.load.name
    return f"{agree(trial)}, under the load {name}"
