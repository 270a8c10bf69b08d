"""Runs the live view on a pseudo-terminal, and keeps the text that a person would see."""

from __future__ import annotations

import codecs
import contextlib
import fcntl
import os
import re
import struct
import termios

from .trial import Trial

ROWS, COLUMNS = 50, 160
# A piece is a control sequence, a string such as a query for a colour, or one character.
PIECE = re.compile(
    r"\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\].*?(?:\x07|\x1b\\)|\x1b[^[\]]|([^\x1b])", re.S
)
ALTERNATE_SCREEN = "?1049"


class Terminal:
    def __init__(self, trial: Trial, *arguments: str) -> None:
        self._master, slave = os.openpty()
        os.set_blocking(self._master, False)
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
        trial.environment.update(TERM="xterm-256color", COLORTERM="truecolor", LC_ALL="C.UTF-8")
        command = trial.gputop_command("--gpu", str(trial.card["index"]), "--read-only", *arguments)
        try:
            self.child = trial.start("the live view", command, slave, slave)
        finally:
            os.close(slave)
        self.is_restored = True
        self._cells = [[" "] * COLUMNS for _ in range(ROWS)]
        self._row = self._column = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unread = ""

    def __enter__(self) -> Terminal:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._master)

    def press(self, key: str) -> None:
        os.write(self._master, key.encode())

    def has_ended(self) -> bool:
        status = self.child.status()
        self.text()
        return status is not None

    def text(self) -> str:
        """Takes in what has been drawn since the last call, and returns the screen."""
        with contextlib.suppress(OSError):
            while written := os.read(self._master, 1 << 16):
                self._unread += self._decoder.decode(written)
        place = 0
        while piece := PIECE.match(self._unread, place):
            self._draw(*piece.groups())
            place = piece.end()
        self._unread = self._unread[place:]
        return "\n".join("".join(row).rstrip() for row in self._cells).rstrip()

    def _draw(self, parameters: str, command: str | None, character: str | None) -> None:
        if command == "H":
            row, _, column = parameters.partition(";")
            self._row, self._column = int(row or 1) - 1, int(column or 1) - 1
        elif command == "C":
            self._column += int(parameters or 1)
        elif command == "J":
            self._cells = [[" "] * COLUMNS for _ in range(ROWS)]
        elif command in ("h", "l") and parameters == ALTERNATE_SCREEN:
            self.is_restored = command == "l"
        elif character and character >= " ":
            if self._row < ROWS and self._column < COLUMNS:
                self._cells[self._row][self._column] = character
            self._column += 1
