"""The live view: what it shows, and what it costs."""

from __future__ import annotations

import os
import re
import time

from . import Skipped, require
from .children import stat_of
from .terminal import Terminal
from .trial import Trial

PAGES = {"d": "details", "b": "specs", "n": "counters"}
ESCAPE = "\x1b"
# A page is given this long to fill, as some figures need a second sample.
PAGE_SECONDS = 1.5
CELSIUS_TOLERANCE = 5
# A page has at least this many words that the main screen lacks.
LEAST_NEW_WORDS = 3

# The live view has made provisional readings by the first of these times, and settled them.
VERDICT_SECONDS = (7.0, 17.0)

WARM_UP_SECONDS = 5.0
MEASURED_SECONDS = 30.0
# On an H200, gputop's worst case was 1.05% of a core in NVML, and the rest takes 0.3%.
MOST_CPU_PERCENT = 2.5


def look(trial: Trial, terminal: Terminal, seconds: float) -> str:
    """Returns the screen after this time, through which the live view must last."""
    end = time.monotonic() + seconds

    def screen() -> list[str]:
        text = terminal.text()
        return [text] if time.monotonic() >= end else []

    return trial.wait_for("the screen", screen, terminal.child)[0]


def words(screen: str) -> set[str]:
    return set(re.findall(r"[A-Za-z]{3,}", screen))


def pages(trial: Trial) -> str:
    """Only the load's process is listed, as the screens are kept."""
    load, screens = trial.running_load, {}
    keys = {**PAGES, "y": "why"} if load else PAGES
    with Terminal(trial, *(["--pid", str(load.child.pid)] if load else ["-P"])) as terminal:
        try:
            trial.wait_for("the first frame", terminal.text, terminal.child)
            main = screens["main"] = look(trial, terminal, 2 * PAGE_SECONDS)
            celsius = trial.next_sample()["gpus"][0]["temperature_celsius"]
            for key, name in keys.items():
                terminal.press(key)
                screens[name] = look(trial, terminal, PAGE_SECONDS)
                terminal.press(ESCAPE)
                look(trial, terminal, 0.3)
            terminal.press("q")
            trial.wait_for("q to end the live view", terminal.has_ended)
        finally:
            shown = screens or {"first": terminal.text()}
            trial.kept.keep_text(
                "screen.txt", "".join(f"== {k}\n{v}\n\n" for k, v in shown.items())
            )
        trial.succeed(terminal.child)
    require(terminal.is_restored, "it left the terminal on its alternate screen")
    # The screen shortens a name, and keeps the model's number.
    models = re.findall(r"\w*\d\w*", trial.card["name"]) or trial.card["name"].split()
    require(any(word in main for word in models), "the screen does not name the card")
    if celsius is not None:
        found = [int(number) for number in re.findall(r"(\d+) ?°C", main)]
        is_shown = any(abs(number - celsius) <= CELSIUS_TOLERANCE for number in found)
        require(is_shown, f"the card is at {celsius:.0f}°C, and the screen has {found}")
    if load:
        trial.require_pids_in_view()
        require(str(load.child.pid) in main, "the screen does not list the load")
    for key, name in keys.items():
        is_new = len(words(screens[name]) - words(main)) >= LEAST_NEW_WORDS
        require(is_new, f"{key} did not open the page {name}")
    return f"it shows the card{' and the load' if load else ''}, and {', '.join(keys.values())}"


def same_verdict(trial: Trial) -> str:
    """The live view asks the driver less than a stream does, and must come to the same verdict."""
    stream = trial.on_card("--format", "{verdict}")
    earliest, latest = (time.monotonic() + seconds for seconds in VERDICT_SECONDS)
    with Terminal(trial, "-P") as terminal:
        screen = look(trial, terminal, earliest - time.monotonic())
        while True:
            word = trial.wait_for("a verdict", lambda: stream.text().splitlines(), stream)[-1]
            is_shown = bool(word) and re.search(rf"^\W*{re.escape(word)} ", screen, re.M)
            if is_shown or time.monotonic() > latest:
                break
            screen = look(trial, terminal, 0.5)
    require(is_shown, f"a stream says {word!r}, and the screen: {screen.splitlines()[2:3]}")
    return f"the screen says {word}, as a stream does"


def cpu_seconds(pid: int) -> float:
    """Returns the user and system time of all of a process's threads."""
    return sum(map(int, stat_of(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def cpu_time(trial: Trial) -> str:
    with Terminal(trial) as terminal:
        trial.wait_for("the first frame", terminal.text, terminal.child)
        look(trial, terminal, WARM_UP_SECONDS)
        before = cpu_seconds(terminal.child.pid)
        look(trial, terminal, MEASURED_SECONDS)
        percent = (cpu_seconds(terminal.child.pid) - before) / MEASURED_SECONDS * 100
    state = "a busy" if trial.running_load else "the"
    detail = f"the live view of {state} card takes {percent:.2f}% of a core"
    if percent > MOST_CPU_PERCENT and trial.bench.gputop.parent.name == "debug":
        raise Skipped(f"{detail}, but this is a debug build")
    require(percent <= MOST_CPU_PERCENT, f"{detail}, which is over {MOST_CPU_PERCENT}%")
    return detail
