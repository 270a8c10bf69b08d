"""Runs the stages in turn, within the time that the whole run has."""

from __future__ import annotations

import threading
import time
import traceback
from dataclasses import dataclass
from typing import Callable, Sequence

from . import Skipped, Wrong
from .children import END_SECONDS
from .folder import Result
from .scope import interrupted
from .trial import Bench, Load, Trial

LOAD_START_SECONDS = 40.0
# gputop's first sample looks a second back.
SETTLING_SECONDS = 1.5
LOG_CHARACTERS = 400_000


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[Trial], str]
    limit_seconds: float = 25.0


@dataclass(frozen=True)
class Stage:
    """Checks under one load. The lanes run side by side, and the checks of a lane in turn."""

    # The stage is skipped if less time than this is left.
    usual_seconds: float
    lanes: Sequence[Sequence[Check]]
    load: str | None = None
    numbers: Sequence[float] = ()


class Runner:
    def __init__(self, bench: Bench, deadline: float) -> None:
        self.bench = bench
        self.deadline = deadline

    def run(self, stage: Stage) -> None:
        if interrupted.is_set() or self._left() < stage.usual_seconds:
            return self._skip([check for lane in stage.lanes for check in lane])
        holder = Trial(self.bench, self._within(LOAD_START_SECONDS))
        try:
            load = self._start_load(holder, stage)
            lanes = [in_thread(self._run_lane, lane, load, holder) for lane in stage.lanes]
            for lane in lanes:
                lane.join()
        finally:
            holder.close()

    def _left(self) -> float:
        return self.deadline - time.monotonic()

    def _within(self, seconds: float) -> float:
        return min(self.deadline, time.monotonic() + seconds)

    def _skip(self, checks: Sequence[Check]) -> None:
        reason = "interrupted" if interrupted.is_set() else "no time was left; try it with --only"
        for check in checks:
            self.bench.folder.add(check.name, "skipped", 0, reason)

    def _start_load(self, holder: Trial, stage: Stage) -> Load | Exception | None:
        if stage.load is None:
            return None
        try:
            load = holder.start_load(stage.load, *stage.numbers)
            time.sleep(SETTLING_SECONDS)
            return load
        except Exception as error:
            holder.close()
            return error if isinstance(error, (Skipped, Wrong)) else Wrong(repr(error))

    def _run_lane(
        self, lane: Sequence[Check], load: Load | Exception | None, holder: Trial
    ) -> None:
        for place, check in enumerate(lane):
            if interrupted.is_set() or self._left() <= 0:
                return self._skip(lane[place:])
            trial = Trial(self.bench, self._within(check.limit_seconds), load)
            result, detail, trace = outcome(check, trial)
            trial.close()
            if result != "skipped" and isinstance(load, Load) and load.child.status() is not None:
                result, detail = "WRONG", f"{load.child.ending()}; {detail}"
            self.bench.folder.add(check.name, result, time.monotonic() - trial.started, detail)
            if result == "WRONG":
                parts = [(check.name, detail), ("traceback", trace), *logs_of(holder)]
                self.bench.folder.keep_log(check.name, parts + logs_of(trial))


def in_thread(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def outcome(check: Check, trial: Trial) -> tuple[Result, str, str]:
    """Returns a check's result, its detail, and the traceback if it has crashed."""
    outcomes: list[tuple[Result, str, str]] = []

    def attempt() -> None:
        try:
            outcomes.append(("right", check.run(trial), ""))
        except Skipped as reason:
            outcomes.append(("skipped", str(reason), ""))
        except Wrong as fault:
            outcomes.append(("WRONG", str(fault), ""))
        except Exception as error:
            outcomes.append(("WRONG", f"the check crashed: {error!r}", traceback.format_exc()))

    # A check keeps its own deadline as it waits. The thread is for one that blocks elsewhere.
    in_thread(attempt).join(trial.deadline - time.monotonic() + END_SECONDS)
    return outcomes[0] if outcomes else ("WRONG", "cut off, as it did not return in time", "")


def logs_of(trial: Trial) -> list[tuple[str, str]]:
    parts = []
    for child in trial.children:
        parts += [(f"{child.title}: stdout", child.text())]
        parts += [(f"{child.title}: stderr", child.errors())]
    if trial.debug_log.exists():
        parts += [("gputop's log", trial.debug_log.read_text(errors="replace"))]
    return [(title, last_lines(text)) for title, text in parts]


def last_lines(text: str) -> str:
    """Cuts only between lines, as a part of a line of JSON would pass for harmless text."""
    return text if len(text) <= LOG_CHARACTERS else text[-LOG_CHARACTERS:].partition("\n")[2]
