"""`gputop why` on jobs whose threads really wait for the GPU."""

from __future__ import annotations

import sys

from . import TESTS, Json, Skipped, require
from .preparation import pick, visible
from .trial import LOAD_SECONDS, Trial
from .verdicts import EXPECTED, allowed_kinds, described

TRAIN = TESTS / "python/train.py"
TORCHRUN = ["-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]


def ask(trial: Trial, name: str, pid: int, seconds: int) -> Json:
    trial.require_pids_in_view()
    child = trial.gputop("why", "--json", "--pid", str(pid), "--for", str(seconds))
    answer = trial.answer(trial.succeed(child))
    trial.kept.keep_answer(f"why_{name}", answer)
    require(len(answer["jobs"]) == 1, f"it found {len(answer['jobs'])} jobs, and not one")
    job: Json = answer["jobs"][0]
    if missing := job.get("missing", {}).get("stacks"):
        require(missing["reason"] in ("permission", "unsupported"), f"no stacks: {missing}")
        raise Skipped(f"no stacks: {missing['detail']}")
    require(job.get("stacks"), "it gave no stacks")
    return job


def spread_over_cards(trial: Trial, ranks: int) -> None:
    """Gives each rank a free card, so that they meet over NCCL. Else they share one, over gloo."""
    if 1 < ranks <= trial.bench.cards_of_vendor:
        vendor, one_card = trial.card["vendor"], trial.environment
        trial.environment = dict(trial.bench.given_environment)
        try:
            trial.environment.update(visible(vendor, pick(trial, vendor, ranks)))
        except Skipped:
            trial.environment = one_card


def train(trial: Trial, fault: str, ranks: int, seconds: int) -> Json:
    """Starts `tests/python/train.py` under torchrun, and returns the job that `why` finds."""
    trial.require_loads()
    if not TRAIN.exists():
        raise Skipped("it needs tests/python/train.py, from gputop's repository")
    spread_over_cards(trial, ranks)
    options = ["--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    # `timeout` ends the training if this process is killed.
    command = ["timeout", LOAD_SECONDS, sys.executable, *TORCHRUN, *options, TRAIN, fault]
    torchrun = trial.start("torchrun", command)
    files = [trial.folder / f"ready{rank}" for rank in range(ranks)]
    trial.wait_for("the ranks", lambda: all(f.exists() and f.read_text() for f in files), torchrun)
    return ask(trial, fault, int(files[0].read_text()), seconds)


def own_frame(group: Json) -> Json:
    """Returns the innermost frame of `train.py` in a group's stack."""
    own: list[Json] = [frame for frame in group["frames"] if frame["file"].endswith(TRAIN.name)]
    require(own, f"the stack of the PIDs {group['pids']} has no line of {TRAIN.name}")
    return own[0]


def require_line(who: str, group: Json, *lines: str) -> None:
    line = own_frame(group).get("source")
    require(line in lines, f"{who} should be at {' or '.join(lines)}, and not at {line}")


def stuck_kernel(trial: Trial) -> str:
    [group, *_] = ask(trial, "spin", trial.load.child.pid, 4)["stacks"]
    functions = [frame["function"] for frame in group["frames"]]
    require(functions[:1] == ["synchronize"], f"it should be in synchronize, and is in {functions}")
    return f"in synchronize for {group['percent']}% of the time, and {group['state']}"


def slow_worker(trial: Trial) -> str:
    job = train(trial, "slow_worker", 1, 8)
    verdict = job["verdict"]
    require([verdict["kind"], verdict["cause"]] == ["starved", "cpu"], described(verdict))
    require(job.get("waits_of") == "gaps", f"its waits are of {job.get('waits_of')}, not of gaps")
    top = job["waits"][0]
    detail = f"{top['percent']}% of the gaps in {top['function']}, {top['state']}"
    require([top["function"], top["state"]] == ["decode_image", "running"], detail)
    require(
        top.get("in_worker") and top["percent"] > 70, f"{detail}; a worker should have over 70%"
    )
    require("decode_image" in verdict["advice"], f"the advice is: {verdict['advice']}")
    return f"starved by cpu; {detail} in a worker"


def hung_rank(trial: Trial) -> str:
    groups = train(trial, "hung_rank", 3, 6)["stacks"]
    ranks = [group["ranks"] for group in groups]
    require(ranks == [[1], [0, 2]], f"rank 1 hangs, and the groups are {ranks}")
    hung, others = groups
    require_line("rank 1", hung, "for step, batch in enumerate(loader):")
    require(hung.get("workers"), "rank 1 is not followed into its worker")
    require_line("its worker", hung["workers"][0], 'open("never_written").read()')
    require_line("the others", others, "loss.backward()", "loss.item()")
    require(not others.get("lagging"), "the ranks that wait are blamed")
    return f"rank 1 waits for its worker; the others at {own_frame(others)['source']}"


def healthy(trial: Trial) -> str:
    job = train(trial, "healthy", 2, 8)
    ranks = [group["ranks"] for group in job["stacks"]]
    require(ranks == [[0, 1]], f"the ranks are alike, and the groups are {ranks}")
    require(not job["stacks"][0].get("lagging"), "the ranks are said to hold the job back")
    kinds = allowed_kinds(EXPECTED["matrix_product"], trial.next_sample()["gpus"][0])
    require(job["verdict"]["kind"] in kinds, described(job["verdict"]))
    require(not job["waits"], f"it keeps the card fed, and is said to wait: {job['waits'][:1]}")
    function = own_frame(job["stacks"][0])["function"]
    return f"one group in {function}, no waits, {job['verdict']['kind']}"
