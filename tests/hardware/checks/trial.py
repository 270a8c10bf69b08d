"""What a check works with: gputop, the card, the loads, and a scope for its processes."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass, field
from pathlib import Path

from . import TESTS, Json, Skipped, require
from .children import Child
from .folder import Folder
from .scope import Scope

START_LOAD = TESTS / "hardware/start_load.py"
# No stage needs its load for longer than this.
LOAD_SECONDS = 120
# The last load's process and memory take a moment to leave gputop's samples.
CLEARING_SECONDS = 8.0
# In a container, the memory in use may be the only sign of someone else's job.
STRANGER_BYTES = 512 << 20


@dataclass
class Bench:
    """What all checks share. The first checks fill it in."""

    gputop: Path
    folder: Folder
    scratch: Path
    # The processes of this scope serve the whole run.
    lasting: Scope
    # This is the card as it was before any load.
    card: Json | None = None
    cards_of_vendor: int = 0
    # This is the environment before it was narrowed to the card.
    given_environment: dict[str, str] = field(default_factory=dict)
    why_not_free: str | None = "no GPU was found"
    why_no_loads: str | None = "PyTorch did not start"
    # This is a stream of gputop's samples of the card.
    watch: Child | None = None
    # This is `start_load.py`, which forks the loads.
    starter: Child | None = None
    cupti_of_pytorch: str | None = None


@dataclass(frozen=True)
class Load:
    name: str
    child: Child
    measured: Json
    ready_at: float


class Trial(Scope):
    def __init__(self, bench: Bench, deadline: float, load: Load | Exception | None = None) -> None:
        super().__init__(bench.scratch, bench.lasting.environment, deadline)
        self.bench = bench
        self.kept = bench.folder
        self.debug_log = self.folder / "gputop.log"
        self.running_load = load if isinstance(load, Load) else None
        self._no_load = load if isinstance(load, Exception) else Skipped("no load runs")

    @property
    def load(self) -> Load:
        """The stage's load. A check that asks for one that did not start shares its fate."""
        if self.running_load is None:
            raise type(self._no_load)(*self._no_load.args)
        return self.running_load

    @property
    def card(self) -> Json:
        if self.bench.card is None:
            raise Skipped("no GPU was found")
        return self.bench.card

    def require_nvidia(self) -> None:
        if self.card["vendor"] != "nvidia":
            raise Skipped("it is only for NVIDIA's cards")

    def gputop_command(self, *arguments: str) -> list[object]:
        """Reads a sleeping card too, and allows for a driver that is slow to start."""
        common = ["--wake", "--timeout", "15", "--log", self.debug_log]
        return [self.bench.gputop, *common, *arguments]

    def gputop(self, *arguments: str) -> Child:
        return self.start(" ".join(["gputop", *arguments]), self.gputop_command(*arguments))

    def on_card(self, *arguments: str) -> Child:
        return self.gputop("--gpu", str(self.card["index"]), *arguments)

    def next_sample(self) -> Json:
        """Returns the next sample of the stream that runs throughout."""
        watch = self.bench.watch
        if watch is None:
            raise Skipped("no GPU was found")
        seen = len(watch.documents())
        return self.wait_for("a sample of the card", lambda: watch.documents()[seen:], watch)[-1]

    def require_pids_in_view(self) -> None:
        samples = self.bench.watch.documents() if self.bench.watch else []
        listed = (process for it in samples for process in it["gpus"][0]["processes"] or [])
        if any(process["state"] == "foreign" for process in listed):
            raise Skipped("the driver gives the host's PIDs; start the container with --pid=host")

    def require_free_card(self) -> None:
        """Waits for the last load to leave, and makes sure that nobody else has come since."""
        if self.bench.why_not_free:
            raise Skipped(self.bench.why_not_free)
        most = (self.card["memory"]["used_bytes"] or 0) + STRANGER_BYTES
        deadline = time.monotonic() + CLEARING_SECONDS
        while True:
            gpu = self.next_sample()["gpus"][0]
            has_job = any(process["compute"] for process in gpu["processes"] or [])
            is_used = has_job or (gpu["memory"]["used_bytes"] or 0) > most or "reservation" in gpu
            if gpu["state"] == "active" and not is_used:
                return
            if time.monotonic() >= deadline:
                require(gpu["state"] == "active", f"the card is {gpu['state']}")
                raise Skipped("another program has begun to use the card")

    def require_loads(self) -> None:
        if reason := self.bench.why_not_free or self.bench.why_no_loads:
            raise Skipped(reason)
        self.require_free_card()

    def start_load(self, name: str, *numbers: float) -> Load:
        self.require_loads()
        starter = self.bench.starter
        assert starter and starter.process and starter.process.stdin
        child = self.expect(f"the load {name}")
        request = list(map(str, [child.stdout, child.stderr, name, LOAD_SECONDS, *numbers]))
        starter.process.stdin.write(json.dumps(request).encode() + b"\n")
        starter.process.stdin.flush()

        def forked() -> Json | None:
            return next((it for it in starter.documents() if it.get("stdout") == request[0]), None)

        child.pid = self.wait_for(f"{child.title} to be forked", forked, starter)["pid"]
        return Load(name, child, self.readiness(child), time.monotonic())

    def readiness(self, child: Child) -> Json:
        """Waits for the first line of `start_load.py`, and returns what it says."""
        line = self.wait_for(f"{child.title} to be ready", child.documents, child)[0]
        if "skipped" in line:
            raise Skipped(line["skipped"])
        ready: Json = line["ready"]
        return ready
