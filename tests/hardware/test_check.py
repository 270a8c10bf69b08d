"""Tests `check` from end to end, against stand-ins.

Usage: test_check.py GPUTOP LIBRARIES [TEST...]

LIBRARIES is the folder with libstand_in_nvml.so and libstand_in_cupti.so. The tests mostly wait,
so they run side by side. The test `whole_run` runs only if it is named, as it takes six minutes
and a Python with PyTorch.
"""

from __future__ import annotations

import gzip
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable

from stand_ins.card import MIB, UUID, geforce, h100, listed
from stand_ins.machine import Machine, Outcome

FOR_ANY_CARD = ["doctor", "health", "capture", "recording", "screen"]
# gputop makes these calls only as it starts and ends, so they are not timed.
NOT_TIMED = re.compile(r"nvml(Shutdown|System|GpmSampleFree|EventSetFree|DeviceGetHandleByIndex)")


def expect(outcome: Outcome, wrong: dict[str, str], skipped: dict[str, str]) -> None:
    """Each of these rows must have the text in its detail, and every other row must be right."""
    assert outcome.names("WRONG") == wrong.keys(), outcome.output
    assert outcome.names("skipped") == skipped.keys(), outcome.output
    for name, text in {**wrong, **skipped}.items():
        assert text in outcome.rows()[name][1], outcome.output
    assert outcome.status == int(bool(wrong)), outcome.output
    assert len(list(outcome.folder.glob("logs/*"))) == len(wrong)


def archived(outcome: Outcome) -> dict[str, str]:
    """Returns the text of each file in the archive, with what is zipped inside it unzipped."""
    texts = {}
    with tarfile.open(outcome.folder / "gputop-check.tar.gz") as archive:
        for entry in archive:
            if file := archive.extractfile(entry):
                content = (
                    gzip.decompress(file.read()) if entry.name.endswith(".gz") else file.read()
                )
                texts[entry.name.removeprefix("gputop-check/")] = content.decode(errors="replace")
    return texts


def a_sound_card_is_right_and_its_recordings_replay(machine: Machine) -> None:
    machine.add_nvidia(h100())
    outcome = machine.check("readings", "listed", "screen", "spin", "stuck", "memory traffic")
    expect(outcome, {}, {})
    assert len(outcome.rows()) == 9, outcome.output
    replay = [str(machine.gputop), "replay", f"{outcome.folder}/recordings/spin.jsonl.gz", "--json"]
    last = subprocess.run(replay, capture_output=True, check=True).stdout.splitlines()[-1]
    assert json.loads(last)["gpus"][0]["verdict"]["kind"] == "stalled"


def jobs_are_run_and_one_runs_out_of_memory(machine: Machine) -> None:
    machine.add_nvidia(h100())
    outcome = machine.check("jobs: run", "replaces", "live view: bursts")
    expect(outcome, {}, {})
    assert "nearly full" in outcome.rows()["jobs: run out of memory"][1]


def every_call_that_gputop_makes_is_timed(machine: Machine) -> None:
    card = machine.add_nvidia({**h100(), "fans": [[30, 1000]], "nvlinks": [True]})
    expect(machine.check("readings: at rest", "health", "recording"), {}, {})
    log = machine.folder / "nvml.log"
    of_gputop = set(re.findall(r"nvml\w+", log.read_text()))
    log.unlink()
    probe = [sys.executable, "-m", "checks.nvml_probe", "times", card.idle["address"]]
    folder = machine.folder / "tests/hardware"
    subprocess.run(probe, cwd=folder, env=machine.environment, check=True, capture_output=True)
    untimed = of_gputop - set(re.findall(r"nvml\w+", log.read_text()))
    assert not [name for name in untimed if not NOT_TIMED.match(name)], untimed


def wrong_figures_give_wrong_rows(machine: Machine) -> None:
    card = h100()
    card["gpm"][10] = 70.0
    card["faults"] = {"nvmlDeviceGetNumFans": {"Slow": 60}}
    machine.add_nvidia(card)
    machine.set_cupti_level(40)
    machine.environment["STAND_IN_SMI"] = json.dumps({"temperature.gpu": 60})
    rows = ["readings: at rest", "GPM: tiny_kernels", "memory traffic", "call times: at rest"]
    wrong = {
        "readings: at rest": "temperature.gpu: nvidia-smi 60, gputop 41",
        "samples and GPM: tiny_kernels": "memory load 0.0, metric 10 70.0",
        "CUPTI: memory traffic": "and CUPTI counts",
        "call times: at rest": "nvmlDeviceGetNumFans takes",
    }
    expect(machine.check(*rows), wrong, {})


def a_wrong_verdict_or_a_crash_stops_no_other_check(machine: Machine) -> None:
    machine.add_nvidia(geforce())
    loads = {"training": "crash", "spin": "without_cupy", "host_copy": "matrix_product"}
    machine.environment["STAND_IN_LOADS"] = json.dumps(loads)
    outcome = machine.check("verdict: training", "spin", "host_copy", "matrix_vector")
    wrong = {
        "verdict: training": "the stand-in crashed",
        "verdict: host_copy": "expected link_bound, and got compute_bound",
    }
    expect(outcome, wrong, {"verdict: spin": "CuPy"})
    assert "Traceback" in archived(outcome)["logs/verdict_training.txt"]


def a_hung_load_is_cut_off(machine: Machine) -> None:
    machine.add_nvidia(h100())
    machine.environment["STAND_IN_LOADS"] = json.dumps({"spin": "hang"})
    expect(machine.check("spin"), {"verdict: spin": "cut off after 40 s"}, {})


def a_hung_driver_is_cut_off(machine: Machine) -> None:
    machine.add_nvidia({**h100(), "faults": {"nvmlDeviceGetPcieThroughput": "Hang"}})
    expect(machine.check("call times: at rest"), {"call times: at rest": "cut off after 25 s"}, {})


def ctrl_c_ends_everything_and_keeps_the_table(machine: Machine) -> None:
    machine.add_nvidia(h100())

    def interrupt(output: str) -> None:
        if machine.process and "a job is listed" in output:
            machine.process.send_signal(signal.SIGINT)

    outcome = machine.check("forecast", "listed", "holding", meanwhile=interrupt)
    assert outcome.status == 130, outcome.output
    assert outcome.names("skipped") == {"memory forecast", "verdict: holding"}, outcome.output
    assert "interrupted" in archived(outcome)["table.txt"]


def a_card_in_use_gets_no_load_and_its_user_is_not_named(machine: Machine) -> None:
    command = [sys.executable, "-c", "input()", "--project=private-project"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as stranger:
        machine.add_nvidia({**h100(), "compute": [listed(stranger.pid, 4096 * MIB)]})
        machine.environment.update(STAND_IN_SMI='{"index": 1}', HF_TOKEN="private-token")
        outcome = machine.check(*FOR_ANY_CARD, "readings: at rest", "idle", "spin", "jobs: run")
    loads = ["PyTorch", "verdict: idle", "verdict: spin", "jobs: run", "jobs: run out of memory"]
    expect(outcome, {"readings: at rest": "index"}, dict.fromkeys(loads, "in use by PID"))
    assert not list(machine.folder.glob("held*"))
    texts = archived(outcome)
    assert f'"pid":{stranger.pid}' in texts["logs/readings_at_rest.txt"]
    for name, text in texts.items():
        for secret in ("private-", UUID, f'"{socket.gethostname()}"', str(machine.folder)):
            assert secret not in text, f"{name} has {secret}"


def a_job_that_comes_later_stops_the_loads(machine: Machine) -> None:
    card = machine.add_nvidia(h100())

    def arrive(output: str) -> None:
        if "PyTorch" in output:
            card.idle["compute"] = [listed(1, 4096 * MIB)]

    outcome = machine.check("recording", "spin", meanwhile=arrive)
    expect(outcome, {}, {"verdict: spin": "another program"})


def the_real_loads_name_pytorch_if_it_is_missing(machine: Machine) -> None:
    machine.add_nvidia(h100())
    shutil.copy(Path(__file__).with_name("loads.py"), machine.folder / "tests/hardware")
    machine.put("tests/hardware/torch.py", "raise ModuleNotFoundError(name='torch')")
    expect(
        machine.check("spin"), {}, dict.fromkeys(["PyTorch", "verdict: spin"], "package PyTorch")
    )


def a_radeon_gets_what_works_on_any_card(machine: Machine) -> None:
    machine.use_tree()
    files = {"gpu_busy_percent": 0, "mem_info_vram_used": MIB, "mem_info_vram_total": 24576 * MIB}
    machine.add_to_tree("amdgpu", "1002:744C", {**files, "hwmon/hwmon2/temp1_input": 61000})
    node = "root/sys/class/kfd/kfd/topology/nodes/1"
    machine.put(f"{node}/gpu_id", 1234)
    machine.put(
        f"{node}/properties", "simd_count 192\ndomain 0\nlocation_id 768\ndrm_render_minor 128"
    )
    # The stand-in loads are built for CUDA, and would run on some other card.
    skipped = dict.fromkeys(["PyTorch", "verdict: spin"], "PyTorch for ROCm")
    outcome = machine.check(*FOR_ANY_CARD, "readings: at rest", "idle", "spin")
    expect(outcome, {}, {**skipped, "readings: at rest": "NVIDIA"})


def an_intel_card_gets_what_works_on_any_card(machine: Machine) -> None:
    machine.use_tree()
    machine.add_to_tree("i915", "8086:56A0", {})
    skipped = dict.fromkeys(["PyTorch", "verdict: spin"], "only on NVIDIA's and AMD's")
    expect(machine.check(*FOR_ANY_CARD, "spin"), {}, skipped)


def no_gpu_is_wrong(machine: Machine) -> None:
    machine.use_tree()
    outcome = machine.check()
    assert outcome.names("WRONG") == {"card", "doctor"}, outcome.output
    assert not outcome.names("right") and outcome.status == 1, outcome.output


def whole_run(machine: Machine) -> None:
    machine.add_nvidia(h100())
    started, outcome = time.monotonic(), machine.check()
    print(outcome.output)
    assert outcome.status == 0 and time.monotonic() - started < 480
    assert "no time was left" not in outcome.output


TESTS: list[Callable[[Machine], None]] = [
    a_hung_load_is_cut_off,
    a_hung_driver_is_cut_off,
    a_sound_card_is_right_and_its_recordings_replay,
    jobs_are_run_and_one_runs_out_of_memory,
    every_call_that_gputop_makes_is_timed,
    wrong_figures_give_wrong_rows,
    a_wrong_verdict_or_a_crash_stops_no_other_check,
    ctrl_c_ends_everything_and_keeps_the_table,
    a_card_in_use_gets_no_load_and_its_user_is_not_named,
    a_job_that_comes_later_stops_the_loads,
    the_real_loads_name_pytorch_if_it_is_missing,
    a_radeon_gets_what_works_on_any_card,
    an_intel_card_gets_what_works_on_any_card,
    no_gpu_is_wrong,
]


def passes(test: Callable[[Machine], None]) -> bool:
    started, machine = time.monotonic(), Machine(*(Path(it).resolve() for it in sys.argv[1:3]))
    try:
        test(machine)
        assert not machine.survivors(), machine.survivors()
    except Exception:
        print(f"FAILED {test.__name__}\n{traceback.format_exc()}", flush=True)
        return False
    print(f"ok     {test.__name__} ({time.monotonic() - started:.0f} s)", flush=True)
    return True


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    by_name = {test.__name__: test for test in [*TESTS, whole_run]}
    chosen = [by_name[name] for name in sys.argv[3:]] or TESTS
    with ThreadPoolExecutor(len(chosen)) as pool:
        sys.exit(not all(list(pool.map(passes, chosen))))
