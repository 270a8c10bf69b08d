"""Tests gputop on one of this machine's GPUs, within eight minutes.

It prints a row for each check, and exits with 1 if any is wrong. It leaves the table, recordings
and a capture in FOLDER, with an archive of them to send. It changes none of the card's settings,
and puts no load on a card that is in use. The loads need PyTorch, and a few of them CuPy.
"""

from __future__ import annotations

import argparse
import dataclasses
import os
import re
import shutil
import signal
import tempfile
import time
from pathlib import Path

from . import TESTS, children, plan, verdicts
from .folder import Folder, show
from .privacy import Privacy
from .runner import Runner, Stage
from .scope import Scope, interrupted
from .trial import Bench

# The rest of the eight minutes is for ending the last processes, and for the archive.
CHECKING_SECONDS = 455.0


def find_gputop(given: str | None) -> str | None:
    """Takes the given program, or else the repository's newest build, or else the one on PATH."""
    if given:
        return shutil.which(os.path.abspath(given)) or shutil.which(given)
    builds = [TESTS.parent / "target" / profile / "gputop" for profile in ("release", "debug")]
    newest = max(filter(Path.is_file, builds), key=os.path.getmtime, default=None)
    return str(newest) if newest else shutil.which("gputop")


def narrowed(stages: list[Stage], texts: list[str]) -> list[Stage]:
    """Keeps the checks whose names have one of the texts as whole words, or with no text all."""
    kept, wanted = [], re.compile(rf"\b({'|'.join(map(re.escape, texts))})\b")
    for stage in stages:
        lanes = [[it for it in lane if wanted.search(it.name)] for lane in stage.lanes]
        if any(lanes):
            kept.append(dataclasses.replace(stage, lanes=lanes))
    return kept


def parse_arguments() -> tuple[Path, Path, list[str]]:
    parser = argparse.ArgumentParser(
        prog="check", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--gputop", metavar="FILE", help="default: the newest build, or from PATH")
    parser.add_argument(
        "--only", metavar="WORDS", action="append", help="only rows named so; it may be repeated"
    )
    parser.add_argument("folder", metavar="FOLDER", nargs="?", help="default: gputop-check-TIME")
    arguments = parser.parse_args()

    gputop = find_gputop(arguments.gputop)
    if gputop is None:
        parser.error(f"{arguments.gputop or 'gputop'} was not found; give it as --gputop FILE")
    for text in arguments.only or []:
        if not narrowed(plan.STAGES, [text]):
            parser.error(f"no row has {text!r} in its name")
    folder = Path(arguments.folder or time.strftime("gputop-check-%Y%m%d-%H%M%S"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            parser.error(f"{folder} is not empty, and all that it holds would go into the archive")
    except OSError as error:
        parser.error(str(error))
    return Path(gputop).absolute(), folder, arguments.only or []


def environment(scratch: Path) -> dict[str, str]:
    """gputop gets its default settings, and torchrun's ranks meet on loopback."""
    own = {"XDG_CONFIG_HOME": str(scratch), "PYTHONDONTWRITEBYTECODE": "1"}
    return {**os.environ, **own, "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


def main() -> int:
    started = time.monotonic()
    gputop, path, only = parse_arguments()
    children.adopt_orphans()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: interrupted.set())
    show(f"Testing {gputop}, for eight minutes at most. Ctrl-C stops.\n")

    scratch = Path(tempfile.mkdtemp(prefix="gputop-check-")).resolve()
    try:
        folder = Folder(path, Privacy(scratch, gputop))
        deadline = started + CHECKING_SECONDS
        bench = Bench(gputop, folder, scratch, Scope(scratch, environment(scratch), deadline))
        for stage in plan.PREPARATION + narrowed(plan.STAGES, only):
            Runner(bench, deadline).run(stage)
        for kind, reason in {} if only else verdicts.CANNOT_BE_MADE.items():
            folder.add(f"verdict: {kind}", "skipped", 0, reason)
    finally:
        children.end_all(children.descendants(os.getpid()))
        shutil.rmtree(scratch, ignore_errors=True)
    # Python takes its handlers back as it exits, and a second Ctrl-C would then change the status.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    folder.close(time.monotonic() - started)
    return 130 if interrupted.is_set() else int(folder.has("WRONG"))
