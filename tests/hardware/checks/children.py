"""Starts, follows and ends processes. Their output goes to files, so nothing blocks on them."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

from . import Json

PR_SET_CHILD_SUBREAPER = 36
# A process that is stuck in a driver outlives SIGKILL, and is waited for only this long.
END_SECONDS = 5.0


def adopt_orphans() -> None:
    """Makes this process the parent of any descendant whose own parent ends, so none is lost."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)


def stat_of(pid: int) -> list[str]:
    """Returns the fields of /proc/PID/stat from the third on, or none if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    except OSError:
        return []


def descendants(ancestor: int) -> list[int]:
    by_parent: dict[int, list[int]] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if stat := stat_of(pid):
            by_parent.setdefault(int(stat[1]), []).append(pid)
    family = [ancestor]
    for pid in family:
        family += by_parent.pop(pid, [])
    return family[1:]


def end_all(pids: list[int]) -> None:
    """Kills these descendants of this process, and waits until they are gone."""
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    deadline = time.monotonic() + END_SECONDS
    while pids and time.monotonic() < deadline:
        time.sleep(0.02)
        for pid in pids:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
        pids = [pid for pid in pids if stat_of(pid)]


class Child:
    """A child of this process, with the files that take its stdout and stderr."""

    def __init__(self, title: str, stem: Path) -> None:
        self.title = title
        self.stdout, self.stderr = stem.with_suffix(".out"), stem.with_suffix(".err")
        self.stdout.touch()
        self.stderr.touch()
        self.pid = 0
        self.process: subprocess.Popen[bytes] | None = None
        self._status: int | None = None
        self._parsed: list[Json] = []
        self._parsed_bytes = 0
        self._reading = threading.Lock()

    def status(self) -> int | None:
        """Returns the exit status, or minus the signal, once the process has ended."""
        if self._status is None and self.pid:
            with contextlib.suppress(ChildProcessError):
                pid, status = os.waitpid(self.pid, os.WNOHANG)
                if pid:
                    self._status = os.waitstatus_to_exitcode(status)
        return self._status

    def family_to_end(self) -> list[int]:
        """Returns the PIDs for `end_all`, and counts the process as killed from now on."""
        if not self.pid or self.status() is not None:
            return []
        self._status = -signal.SIGKILL
        return [self.pid, *descendants(self.pid)]

    def end(self) -> None:
        end_all(self.family_to_end())

    def text(self) -> str:
        return self.stdout.read_text(errors="replace")

    def errors(self) -> str:
        return self.stderr.read_text(errors="replace")

    def documents(self) -> list[Json]:
        """Returns the objects of all whole lines of JSON on stdout so far."""
        with self._reading, self.stdout.open("rb") as file:
            file.seek(self._parsed_bytes)
            new = file.read()
            new = new[: new.rfind(b"\n") + 1]
            self._parsed += [json.loads(line) for line in new.splitlines() if line[:1] == b"{"]
            self._parsed_bytes += len(new)
            return list(self._parsed)

    def ending(self) -> str:
        """Says how the process ended, with its last words."""
        lines = self.errors().strip().splitlines() or self.text().strip().splitlines()
        last = f": {lines[-1].strip()[:300]}" if lines and lines[-1][:1] != "{" else ""
        return f"{self.title} ended with status {self.status()}{last}"
