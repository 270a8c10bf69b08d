"""Takes names, identifiers and other programs' command lines out of what is kept."""

from __future__ import annotations

import json
import os
import pwd
import re
import socket
import sys
from pathlib import Path
from typing import Any

from . import TESTS, Json

OTHER = "other"
ZEROS = "00000000-0000-0000-0000-000000000000"
# ROCm's UUID is a card's serial number, in 16 digits.
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<=GPU-)[0-9a-f]{16}", re.IGNORECASE)

# These fields of gputop's JSON get a fixed value, or are left out.
FIXED = {"user": "user", "uuid": f"GPU-{ZEROS}", "workload": None}
LEFT_OUT = {"uid", "rocm_id", "queue", "reservation", "kept_for", "inference"}
LEFT_OUT |= {"hosts", "slurm_job", "rendezvous"}
# These fields of a process or a job are kept only if it runs one of the tests' own scripts.
OF_PROGRAM = {"name", "program", "command", "arguments"}
# Only these fields hold sentences. In others, a host called `amd` must not replace a vendor.
SENTENCES = {"evidence", "advice", "detail", "text", "title", "action", "note", "fix"}
SENTENCES |= {"command", "file"}

# Advice such as "run it as root" must stay as it is.
HARMLESS = {"", "root"}


class Privacy:
    def __init__(self, scratch: Path, gputop: Path) -> None:
        folders = {Path.home(): "~", gputop.parent: "BIN", TESTS: "tests", scratch: "TMP"}
        folders.update({Path(sys.prefix): "PYTHON", Path(sys.base_prefix): "PYTHON"})
        self._folders = {str(path): name for path, name in folders.items() if path.name}
        self._folders.pop("/usr", None)
        host = socket.gethostname()
        self._words = {host: "host", host.partition(".")[0]: "host"}
        self._words.update({name: "user" for name in own_names()})

    def document(self, document: Json) -> Json:
        self._learn(document)
        cleaned: Json = self._value("", document)
        return cleaned

    def line(self, document: Json) -> str:
        return json.dumps(self.document(document), ensure_ascii=False, separators=(",", ":")) + "\n"

    def text(self, text: str) -> str:
        words = {word: other for word, other in dict(self._words).items() if word not in HARMLESS}
        choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
        whole_word = rf"(?<![\w-])({choices})(?![\w-])"
        return re.sub(whole_word, lambda it: words.get(it[0], ""), self._without_paths(text))

    def output(self, output: str) -> str:
        """Cleans a program's output. A line of JSON that is torn cannot be cleaned, and is lost."""
        kept = []
        for line in output.splitlines(keepends=True):
            try:
                kept.append(self.line(json.loads(line)) if line[:1] == "{" else self.text(line))
            except ValueError:
                kept.append("(a torn line of JSON)\n")
        return "".join(kept)

    def _without_paths(self, text: str) -> str:
        for folder in sorted(self._folders, key=len, reverse=True):
            text = re.sub(rf"{re.escape(folder)}(?![\w.-])", self._folders[folder], text)
        return UUID.sub(ZEROS, text)

    def _learn(self, value: Any) -> None:
        """Notes the names in a document, so that sentences and logs lose them too."""
        if isinstance(value, dict):
            secret = {"user": "user", "uuid": FIXED["uuid"], "rocm_id": FIXED["uuid"]}
            if is_other_program(value):
                secret.update(dict.fromkeys(OF_PROGRAM, OTHER))
            for key, stand_in in secret.items():
                if isinstance(value.get(key), str) and not value[key].isdigit():
                    self._words[value[key]] = str(stand_in)
            value = list(value.values())
        for item in value if isinstance(value, list) else []:
            self._learn(item)

    def _value(self, key: str, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value) if key in SENTENCES else self._without_paths(value)
        if isinstance(value, list):
            return [self._value(key, item) for item in value]
        if not isinstance(value, dict):
            return value
        fixed: Json = {"name": "host"} if key == "host" else {}
        if key not in ("missing", "partial"):
            fixed.update(FIXED)
        if is_other_program(value):
            fixed.update(dict.fromkeys(OF_PROGRAM, OTHER))
        if value.get("check") == "leftovers":
            fixed.update(text="workers have outlived their launcher", action=None)
        return {
            name: fixed[name] if name in fixed and item else self._value(name, item)
            for name, item in value.items()
            if name not in LEFT_OUT
        }


def is_other_program(fields: Json) -> bool:
    # A job of one process has no `command`.
    is_load = "command" not in fields and str(fields.get("program")).endswith(" start_load.py")
    return "pid" in fields and str(TESTS) not in str(fields.get("command")) and not is_load


def own_names() -> list[str]:
    names = [os.environ.get(variable, "") for variable in ("USER", "LOGNAME", "SUDO_USER")]
    try:
        return [*names, pwd.getpwuid(os.getuid()).pw_name]
    except KeyError:
        return names
