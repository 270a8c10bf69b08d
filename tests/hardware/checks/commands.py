"""The commands that work on any card, with or without a load."""

from __future__ import annotations

from . import require
from .trial import Trial

RECORDED_SAMPLES = 5


def doctor(trial: Trial) -> str:
    child = trial.gputop("doctor", "--json")
    answer = trial.answer(child)
    trial.kept.keep_answer("doctor", answer)
    findings = [finding for subject in answer["subjects"] for finding in subject["findings"]]
    problems = [finding["text"] for finding in findings if finding["level"] == "problem"]
    require(not problems, "; ".join(problems))
    trial.succeed(child)
    own = [subject for subject in answer["subjects"] if subject.get("id") == trial.card["id"]]
    require(own, "it says nothing of the card")
    return f"no problem; {own[0]['findings'][0]['text']}"


def health(trial: Trial) -> str:
    """A card that someone tests is taken to be fit, so a failure is put down to gputop."""
    child = trial.on_card("health", "--json", "--expect", "1")
    answer = trial.answer(child)
    trial.kept.keep_answer("health", answer)
    findings = trial.kept.privacy.document(answer)["findings"]
    failures = [it["text"] for it in findings if it["level"] == "fail"]
    warnings = [it["text"] for it in findings if it["level"] == "warning"]
    require(answer["healthy"], f"gputop is wrong, or the card is unfit: {'; '.join(failures)}")
    require(answer["gpus"] == 1, f"it checked {answer['gpus']} GPUs, and not one")
    trial.succeed(child)
    unchecked = ", ".join(it["check"] for it in findings if it["level"] == "unchecked")
    return "; ".join(["healthy", *warnings, f"not checked: {unchecked or 'nothing'}"])


def capture(trial: Trial) -> str:
    card, archive = trial.card, trial.folder / "capture.tar.gz"
    child = trial.finish(trial.gputop("doctor", "--json", "--capture", archive.name))
    require(archive.exists(), child.ending())
    trial.kept.write(archive.name, archive.read_bytes())
    trial.succeed(trial.start("tar", ["tar", "-xf", archive]))
    readers = [["replay", "snapshot.json", "--json"]]
    # A capture has no file for what NVML answered.
    if card["vendor"] != "nvidia":
        readers.append(["--root", ".", "--once", "--json"])
    for arguments in readers:
        title = " ".join(["gputop", *arguments])
        snapshot = trial.answer(trial.start(title, [trial.bench.gputop, *arguments]))
        require(card["id"] in [gpu["id"] for gpu in snapshot["gpus"]], f"{title} lacks the card")
    return f"gputop finds the card again in its {archive.stat().st_size} bytes"


def recording(trial: Trial) -> str:
    trial.succeed(trial.on_card("record", "samples.jsonl.gz", "--count", str(RECORDED_SAMPLES)))
    replay, report = (
        trial.succeed(trial.start(name, [trial.bench.gputop, name, "samples.jsonl.gz", "--json"]))
        for name in ("replay", "report")
    )
    trial.kept.keep_recording("record", replay.documents())
    states = [sample["gpus"][0]["state"] for sample in replay.documents()]
    require(states == ["active"] * RECORDED_SAMPLES, f"in the replay, the card is {states}")
    count = trial.answer(report)["samples"]
    require(count == RECORDED_SAMPLES, f"the report has {count} of {RECORDED_SAMPLES} samples")
    return f"replay and report read all {count} samples"
