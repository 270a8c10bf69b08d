"""The table, and the folder that keeps it with the evidence."""

from __future__ import annotations

import gzip
import os
import re
import tarfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from . import Json
from .privacy import Privacy

Result = Literal["right", "WRONG", "skipped"]
RESULTS: tuple[Result, ...] = ("right", "WRONG", "skipped")

ARCHIVE = "gputop-check.tar.gz"
CONTENTS = """\
table.txt          the table
recordings/        gputop's samples under each load
capture.tar.gz     the kernel's files that gputop read, from `gputop doctor --capture`
calls/             the time of each NVML call
screen.txt         the live view's pages, showing only the test's own process
answers/           what doctor, health, run, why and counters answered
logs/              for each wrong row, the output of the programs that it ran

Host names, user names, UUIDs, the home folder's path, and the names and command lines of other
programs are replaced. No environment variable is kept. The models and PCI addresses of the GPUs,
the versions of the kernel and the driver, and PIDs are kept.
"""


@dataclass(frozen=True)
class Row:
    name: str
    result: Result
    seconds: float
    detail: str

    def __str__(self) -> str:
        return f"{self.result:<8} {self.name:<34} {self.seconds:3.0f} s  {self.detail}"


class Folder:
    def __init__(self, path: Path, privacy: Privacy) -> None:
        self.path = path
        self.privacy = privacy
        self.rows: list[Row] = []
        self._adding = threading.Lock()
        self.write("README.txt", CONTENTS.encode())

    def write(self, name: str, content: bytes) -> None:
        """Keeps a file as it is, so it must hold nothing personal."""
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_bytes(content)

    def keep_text(self, name: str, text: str) -> None:
        self.write(name, self.privacy.text(text).encode())

    def keep_answer(self, name: str, document: Json) -> None:
        self.write(f"answers/{name}.json", self.privacy.line(document).encode())

    def keep_recording(self, name: str, samples: list[Json]) -> None:
        if samples:
            lines = "".join(map(self.privacy.line, samples))
            self.write(f"recordings/{name}.jsonl.gz", gzip.compress(lines.encode(), mtime=0))

    def keep_log(self, row: str, parts: list[tuple[str, str]]) -> None:
        log = "".join(f"== {title}\n{text.rstrip()}\n\n" for title, text in parts if text.strip())
        name = re.sub(r"\W+", "_", row)
        self.write(f"logs/{name}.txt", self.privacy.output(log).encode())

    def add(self, name: str, result: Result, seconds: float, detail: str) -> None:
        """Shows a row, and writes the table so far, in case the machine does not last."""
        with self._adding:
            row = Row(name, result, seconds, " ".join(self.privacy.text(detail).split()))
            self.rows.append(row)
            self.write("table.txt", "".join(f"{row}\n" for row in self.rows).encode())
            show(str(row))

    def has(self, result: Result) -> bool:
        return any(row.result == result for row in self.rows)

    def close(self, seconds: float) -> None:
        results = [row.result for row in self.rows]
        counts = ", ".join(f"{results.count(result)} {result.lower()}" for result in RESULTS)
        summary = f"\n{counts}, in {seconds:.0f} s"
        self.write("table.txt", "\n".join([*map(str, self.rows), summary, ""]).encode())
        entries = sorted(self.path.iterdir())
        with tarfile.open(self.path / ARCHIVE, "w:gz") as archive:
            for entry in entries:
                archive.add(entry, f"gputop-check/{entry.name}", filter=without_owner)
        show(f"{summary}\nTo tell us, attach {self.path / ARCHIVE}; README.txt says what it holds.")


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def show(text: str) -> None:
    """Prints a line. The run and its clean-up go on if the terminal or the pipe has gone."""
    try:
        os.write(1, f"{text}\n".encode(errors="replace"))
    except OSError:
        pass
