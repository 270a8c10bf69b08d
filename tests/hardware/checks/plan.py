"""Every check, in its order. What tells the most comes first, in case time runs out."""

from __future__ import annotations

from . import commands, cupti, driver, jobs, preparation, readings, screen, verdicts, why
from .runner import Check, Stage

# Starting a load and ending it usually takes this long.
LOAD_OVERHEAD_SECONDS = 6


def verdict(load: str) -> Check:
    expected = verdicts.EXPECTED[load]
    subject = "verdict" if expected.cause == verdicts.UNCHECKED else "verdict and cause"
    limit = expected.seconds + verdicts.SPARE_SECONDS + 15
    return Check(f"{subject}: {load}", verdicts.of_load, limit)


def under(load: str, *beside: Check) -> Stage:
    """Returns a stage with a load's verdict, and beside it checks that do not disturb that."""
    seconds = verdicts.EXPECTED[load].seconds + LOAD_OVERHEAD_SECONDS
    return Stage(seconds, [[verdict(load)], *([check] for check in beside)], load)


def against_gpm(load: str) -> Check:
    return Check(f"samples and GPM: {load}", driver.samples_against_gpm)


def on_screen(load: str) -> Check:
    return Check(f"live view: {load}", screen.same_verdict, 30)


def alone(usual_seconds: float, check: Check) -> Stage:
    return Stage(usual_seconds, [[check]])


PREPARATION = [
    alone(0, Check("card", preparation.find_card, 45)),
    alone(0, Check("PyTorch", preparation.start_pytorch, 90)),
]

STAGES = [
    Stage(
        7,
        [
            [Check("verdict: idle", verdicts.idle, 35)],
            [Check("readings: at rest", readings.agree, 40)],
            [Check("doctor", commands.doctor), Check("health", commands.health)],
        ],
    ),
    # The forecast takes a minute, in which the checks that only watch run too. Those that need no
    # load run even if the leak cannot.
    Stage(
        70,
        [
            [Check("memory forecast", verdicts.forecast, 85)],
            [Check("CPU time", screen.cpu_time, 55), Check("capture", commands.capture)],
            [
                Check("call times: under load", driver.call_times_under_load),
                Check("jobs: a job is listed", jobs.listed, 30),
                Check("readings: under load", readings.under_load, 40),
                Check("screen", screen.pages, 30),
                Check("recording", commands.recording),
                Check("samples kept", driver.samples_kept, 35),
            ],
        ],
        "leak",
        [verdicts.LEAK_FILLS_IN_SECONDS],
    ),
    under("training", against_gpm("training"), on_screen("training")),
    under("bursts", against_gpm("bursts"), on_screen("bursts")),
    under("tiny_kernels", against_gpm("tiny_kernels")),
    under("spin", Check("why: a stuck kernel", why.stuck_kernel)),
    alone(10, Check("jobs: one replaces another", jobs.replacement, 45)),
    alone(22, Check("jobs: run", jobs.run_that_succeeds, 45)),
    alone(18, Check("jobs: run out of memory", jobs.run_out_of_memory, 45)),
    alone(25, Check("why: a slow worker", why.slow_worker, 55)),
    alone(23, Check("why: a hung rank", why.hung_rank, 55)),
    alone(23, Check("why: a healthy run", why.healthy, 55)),
    # CUPTI may hold the clocks down, so it comes after the verdict.
    Stage(
        25,
        [
            [
                verdict("memory_copy"),
                against_gpm("memory_copy"),
                Check("CUPTI: memory traffic", cupti.memory_traffic),
                Check("CUPTI: utilization", cupti.utilization),
                Check("CUPTI: other suites", cupti.other_suites, 30),
            ]
        ],
        "memory_copy",
    ),
    under("holding", Check("call times: at rest", driver.call_times_at_rest)),
    under("slow_loader"),
    under("pageable_copy"),
    under("host_copy"),
    under("matrix_product"),
    under("slow_bursts"),
    under("matrix_vector"),
    under("small_model"),
    under("fp32_product"),
    under("spin_everywhere"),
    under("quick_bursts"),
]
