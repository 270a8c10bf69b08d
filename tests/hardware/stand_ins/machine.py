"""A folder from which a copy of `check` runs, on a stand-in card or on a tree of sysfs files."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from .card import UUID, Card, Json

TESTS = Path(__file__).resolve().parents[2]
ROW = re.compile(r"(right|WRONG|skipped) +(.+?) +\d+ s  (.*)")


@dataclass
class Outcome:
    status: int
    output: str
    folder: Path

    def rows(self) -> dict[str, tuple[str, str]]:
        lines = (self.folder / "table.txt").read_text().splitlines()
        return {row[2]: (row[1], row[3]) for row in map(ROW.fullmatch, lines) if row}

    def names(self, result: str) -> set[str]:
        return {name for name, row in self.rows().items() if row[0] == result}


class Machine:
    def __init__(self, gputop: Path, libraries: Path) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self.folder = Path(self._folder.name).resolve()
        self.gputop, self.libraries = gputop, libraries
        self.card: Card | None = None
        self.process: subprocess.Popen[bytes] | None = None
        for name in ("hardware", "python"):
            shutil.copytree(TESTS / name, self.folder / "tests" / name)
        shutil.copy(TESTS / "hardware/stand_ins/loads.py", self.folder / "tests/hardware")
        self.environment = {
            "PATH": f"{TESTS}/hardware/stand_ins:{os.environ['PATH']}",
            "HOME": str(self.folder / "home"),
            "DRIVEN_GPUS": str(self.folder),
            "STAND_IN_LOADS": "{}",
            "STAND_IN_SMI": "{}",
        }

    def put(self, name: str, text: object) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
        return path

    def link(self, name: str, target: Path) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).symlink_to(target)

    def add_nvidia(self, idle: Json) -> Card:
        self.put("dev/nvidia0", "")
        self.link("driver/libnvidia-ml.so.1", self.libraries / "libstand_in_nvml.so")
        for name in ("driver/libcuda.so.1", "cuda/lib64/libcupti.so.12"):
            self.link(name, self.libraries / "libstand_in_cupti.so")
        self.set_cupti_level(88)
        self.environment.update(
            LD_LIBRARY_PATH=str(self.folder / "driver"),
            CUDA_HOME=str(self.folder / "cuda"),
            STAND_IN_NVML=str(self.folder / "nvml.json"),
            STAND_IN_CUPTI=str(self.folder / "cupti.json"),
        )
        self.card = Card(self.folder, idle)
        return self.card

    def set_cupti_level(self, level: float) -> None:
        gpu = {"uuid": UUID, "chip": "GH100", "level": level, "virtualized": False}
        self.put("cupti.json", json.dumps({"gpus": [gpu], "fault": None, "overflow": False}))

    def use_tree(self) -> None:
        """Has gputop read the host under `root/`, which has no card yet."""
        self.put("root/proc/meminfo", "MemTotal: 67108864 kB\nMemAvailable: 33554432 kB")
        self.put("root/proc/stat", "cpu  100 0 100 800 0 0 0 0 0 0\nbtime 1700000000")
        self.put("root/proc/sys/kernel/hostname", "testhost")
        (self.folder / "root/sys/bus/pci/devices").mkdir(parents=True)
        script = f'''#!/bin/sh
            [ "$1" != --wake ] || set -- --root '{self.folder}/root' "$@"
            exec '{self.gputop}' "$@"'''
        self.gputop = self.put("bin/gputop", script)
        self.gputop.chmod(0o755)

    def add_to_tree(self, driver: str, pci_id: str, files: dict[str, object]) -> None:
        address, (vendor, device) = "0000:03:00.0", pci_id.split(":")
        card = f"root/sys/devices/pci0000:00/{address}"
        uevent = f"DRIVER={driver}\nPCI_CLASS=30000\nPCI_ID={pci_id}\nPCI_SLOT_NAME={address}"
        ids = {
            "uevent": uevent,
            "class": "0x030000",
            "vendor": f"0x{vendor}",
            "device": f"0x{device}",
        }
        for name, text in {**ids, "power/runtime_status": "active", **files}.items():
            self.put(f"{card}/{name}", text)
        self.link(f"{card}/driver", self.folder / "root/sys/bus/pci/drivers" / driver)
        self.link(f"root/sys/bus/pci/devices/{address}", self.folder / card)
        for node in ("card0", "renderD128"):
            self.link(f"{card}/drm/{node}/device", self.folder / card)
            self.link(f"root/sys/class/drm/{node}", self.folder / card / "drm" / node)

    def check(self, *only: str, meanwhile: Callable[[str], None] = lambda _: None) -> Outcome:
        """Runs `check`, and keeps giving its output so far to `meanwhile`."""
        output, results = self.folder / "output", self.folder / "results"
        script = self.folder / "tests/hardware/check"
        command = [sys.executable, str(script), "--gputop", str(self.gputop), str(results)]
        with output.open("w") as file:
            command += [f"--only={text}" for text in only]
            self.process = subprocess.Popen(command, env=self.environment, stdout=file, stderr=file)
        while (status := self.process.poll()) is None:
            if self.card:
                self.card.update()
            meanwhile(output.read_text())
            time.sleep(0.1)
        return Outcome(status, output.read_text(), results)

    def survivors(self) -> list[str]:
        """Returns the processes that `check` started and that still run, by their environment."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if f"DRIVEN_GPUS={self.folder}\0".encode() in (process / "environ").read_bytes():
                    found.append((process / "cmdline").read_text())
            except OSError:
                continue
        return found
