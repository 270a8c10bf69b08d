"""A deadline, and the processes that must end by it."""

from __future__ import annotations

import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import Callable, Mapping, Sequence, TypeVar

from . import Json, Skipped, Wrong
from .children import Child, end_all

T = TypeVar("T")

POLL_SECONDS = 0.05

# A signal sets this, and every wait then gives up.
interrupted = threading.Event()


class Scope:
    def __init__(self, scratch: Path, environment: Mapping[str, str], deadline: float) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self.environment = dict(environment)
        self.started = time.monotonic()
        self.deadline = deadline
        self.children: list[Child] = []

    def expect(self, title: str) -> Child:
        """Returns a child without a PID, which the caller sets once the process exists."""
        self.children.append(Child(title, self.folder / str(len(self.children))))
        return self.children[-1]

    def start(
        self,
        title: str,
        command: Sequence[object],
        stdin: int = subprocess.DEVNULL,
        stdout: int | None = None,
    ) -> Child:
        """Starts a command in a session of its own, where Ctrl-C does not reach it."""
        child = self.expect(title)
        with child.stdout.open("ab") as output, child.stderr.open("ab") as errors:
            child.process = subprocess.Popen(
                list(map(str, command)),
                stdin=stdin,
                stdout=output if stdout is None else stdout,
                stderr=errors,
                cwd=self.folder,
                env=self.environment,
                start_new_session=True,
            )
        child.pid = child.process.pid
        return child

    def wait_for(self, what: str, find: Callable[[], T | None], source: Child | None = None) -> T:
        """Returns the first true value of `find`. It fails if `source` ends before that."""
        while True:
            has_ended = source is not None and source.status() is not None
            if interrupted.is_set():
                raise Skipped("interrupted")
            if found := find():
                return found
            if source and has_ended:
                raise Wrong(source.ending())
            if time.monotonic() >= self.deadline:
                seconds = time.monotonic() - self.started
                raise Wrong(f"cut off after {seconds:.0f} s, while waiting for {what}")
            time.sleep(POLL_SECONDS)

    def finish(self, child: Child) -> Child:
        self.wait_for(f"{child.title} to end", lambda: child.status() is not None)
        return child

    def succeed(self, child: Child) -> Child:
        if self.finish(child).status() != 0:
            raise Wrong(child.ending())
        return child

    def answer(self, child: Child) -> Json:
        """Waits for a child to end, with any status, and returns its last line of JSON."""
        if not self.finish(child).documents():
            raise Wrong(child.ending())
        return child.documents()[-1]

    def close(self) -> None:
        end_all([pid for child in self.children for pid in child.family_to_end()])
