//! Jobs whose stacks and loads are scripted, step by step.

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;

use super::*;
use crate::diagnosis::jobs::find_jobs;
use crate::diagnosis::jobs::ids::JobIds;
use crate::platform::stacks::{Found, PythonThread};
use crate::snapshot::reading::Explained;
use crate::snapshot::stack::ThreadState::{self, *};
use crate::snapshot::stack::WaitsOf;
use crate::snapshot::verdict::Cause;
use crate::snapshot::{Gpu, Host, Verdict, VerdictKind, Workload, WorkloadKind};
use crate::testing::{frames, seeded};

/// The ticks of 50 ms in the usual window. A step of the driver has four.
const TICKS: usize = 200;

type Threads = Vec<(&'static str, ThreadState)>;

/// Explains a job of `ranks` processes, each on its own GPU. `load` gives a rank's load at a tick,
/// and `threads` its threads, the main thread first. No threads are a refusal.
fn explained(
    ranks: u32,
    verdict: Verdict,
    load: impl Fn(u32, usize) -> f64,
    threads: impl Fn(u32, usize) -> Threads,
) -> Job {
    let time = |tick: usize| Timestamp::UNIX_EPOCH + SignedDuration::from_millis(50 * tick as i64);
    let mut profile = Profile::default();
    let gpu = |rank: u32| {
        for tick in 1..=TICKS {
            let thread = |(id, (stack, state)): (u64, (&str, _))| PythonThread {
                id,
                state,
                frames: frames(stack),
                ..PythonThread::default()
            };
            let found = match Vec::from_iter((0..).zip(threads(rank, tick)).map(thread)) {
                threads if threads.is_empty() => {
                    let (own, of_helpers) = Default::default();
                    Found::Threads { why: Reason::Permission.because("refused"), own, of_helpers }
                }
                threads => Found::Stacks(threads),
            };
            profile.add(Sample { pid: 100 + rank, time: time(tick), found });
        }
        let workload = Some(Workload::new(WorkloadKind::Slurm, "1".into()));
        let process = Process {
            rank: (ranks > 1).then_some(rank),
            compute: true,
            workload,
            ..Process::new(100 + rank)
        };
        let ends = (4..=TICKS).step_by(4);
        let mean = |end: usize| (end - 3..=end).map(|tick| load(rank, tick)).sum::<f64>() / 4.0;
        Gpu {
            id: rank.to_string().into(),
            index: rank,
            processes: Reading::Value(vec![process]),
            busy_percent: Reading::Value(ends.clone().map(mean).sum::<f64>() / (TICKS / 4) as f64),
            busy_steps: ends.clone().map(mean).collect(),
            busy_step_ends: ends.map(time).collect(),
            ..Gpu::default()
        }
    };
    let gpus = (0..ranks).map(gpu).collect();
    let mut snapshot = Snapshot { gpus, ..Snapshot::new(time(TICKS), Host::default()) };
    find_jobs(&mut snapshot, &mut JobIds::default());
    snapshot.jobs[0].verdict = Reading::Value(verdict);
    profile.advance(&snapshot, USUAL_WINDOW);
    profile.explain(&mut snapshot, 0, None, |_, _| {});
    snapshot.jobs.remove(0)
}

fn verdict(kind: VerdictKind, lagging_rank: Option<u32>) -> Verdict {
    let lagging_pids = Vec::from_iter(lagging_rank.map(|rank| 100 + rank));
    let lagging = lagging_rank.is_some();
    Verdict { lagging, lagging_pids, ..Verdict::new(kind, "so it is").advising("as before") }
}

fn groups(job: &Job) -> Vec<(Vec<u32>, &str, bool)> {
    let groups = job.stack_groups().iter();
    groups.map(|it| (it.ranks.clone(), &*it.frames[0].function, it.lagging)).collect()
}

fn waits(job: &Job) -> Vec<(String, f64)> {
    job.wait_places().iter().map(|wait| (wait.frame.label(), wait.percent)).collect()
}

fn advice(job: &Job) -> &str {
    job.verdict.value().unwrap().advice.as_ref().unwrap()
}

#[test]
fn the_odd_rank_comes_first_and_is_blamed_only_if_the_gpus_agree() {
    let stacks = |rank, _| match rank {
        2 => vec![("save t.py:9, main t.py:20", Sleeping)],
        _ => vec![("backward pkg/torch/a.py, main t.py:16", Running)],
    };
    for (lagging, is_blamed, expected) in [
        (Some(2), true, "see what keeps rank 2 in save (t.py:9)"),
        (Some(1), false, "as before"),
        (None, false, "unless rank 2 should differ, start at save (t.py:9)"),
    ] {
        let job = explained(4, verdict(VerdictKind::Stalled, lagging), |_, _| 100.0, stacks);
        assert_eq!(
            groups(&job),
            [(vec![2], "save", is_blamed), (vec![0, 1, 3], "backward", false)]
        );
        assert_eq!(advice(&job), expected);
    }
}

#[test]
fn ranks_under_one_line_of_the_users_differ_by_the_librarys_frames() {
    let stacks = |rank, _| match rank {
        0 | 1 => vec![("save pkg/trainer.py:9, main t.py:20", Sleeping)],
        _ => vec![("gather pkg/trainer.py:5, main t.py:20", Running)],
    };
    let job = explained(4, verdict(VerdictKind::Stalled, None), |_, _| 100.0, stacks);
    assert_eq!(groups(&job), [(vec![0, 1], "save", false), (vec![2, 3], "gather", false)]);
}

#[test]
fn a_rank_that_dawdles_is_shown_where_it_differs_and_not_where_it_mostly_is() {
    let stacks = |rank, tick: usize| match (rank, tick % 5) {
        (1, 0) => vec![("log t.py:3, main t.py:15", Sleeping)],
        (_, 0) => vec![("reduce t.py:6, main t.py:17", Running)],
        _ => vec![("compute t.py:9, main t.py:16", Running)],
    };
    let job = explained(4, verdict(VerdictKind::ComputeBound, Some(1)), |_, _| 90.0, stacks);
    assert_eq!(groups(&job), [(vec![1], "log", true), (vec![0, 2, 3], "reduce", false)]);
    assert_eq!(advice(&job), "see what keeps rank 1 longer than the others in log (t.py:3)");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..seeded() })]

    #[test]
    fn ranks_that_move_alike_are_one_group(picks in prop::collection::vec(0..8_usize, 8 * TICKS)) {
        let places = ["a t.py", "a t.py", "a t.py", "b t.py", "b t.py", "c t.py", "d t.py", "e t.py"];
        let stacks = |rank, tick| vec![(places[picks[rank as usize * TICKS + tick - 1]], Running)];
        let job = explained(8, verdict(VerdictKind::ComputeBound, None), |_, _| 100.0, stacks);
        prop_assert_eq!(groups(&job), [((0..8).collect(), "a", false)]);
        prop_assert_eq!(waits(&job), []);
    }
}

/// A loop of 2 s whose GPU waits in its first second. `ticks` says where the job is then.
fn starved(in_gap: impl Fn(usize) -> (&'static str, ThreadState)) -> Job {
    let tick_of_loop = |tick: usize| (tick - 1) % 40;
    let stacks = |_, tick| match tick_of_loop(tick) {
        tick @ 0..20 => vec![in_gap(tick), ("beat t.py:2", Sleeping)],
        _ => vec![("main t.py:30", Running), ("beat t.py:2", Sleeping)],
    };
    let load = |_, tick| if tick_of_loop(tick) < 20 { 0.0 } else { 100.0 };
    explained(1, verdict(VerdictKind::Starved, None), load, stacks)
}

#[test]
fn a_function_is_one_place_and_each_line_of_the_loop_is_its_own() {
    let job = starved(|tick| match tick {
        0..8 => ("decode d.py:5, main t.py:20", Running),
        8..12 => ("decode d.py:6, main t.py:20", Running),
        12..17 => ("main t.py:21", Running),
        _ => ("main t.py:22", Running),
    });
    let expected = [("decode (d.py:5)", 60.0), ("main (t.py:21)", 25.0), ("main (t.py:22)", 15.0)];
    assert_eq!(waits(&job), expected.map(|(label, percent)| (label.to_owned(), percent)));
    assert_eq!(job.waits_of, Some(WaitsOf::Gaps));
}

#[test]
fn the_leading_place_decides_the_cause_and_the_advice() {
    const IN_LOADER: &str = "get d.py, fetch pkg/torch/utils/data/_utils/fetch.py, main t.py";
    for (stack, state, cause, start) in [
        ("decode d.py, main t.py", Running, Some(Cause::Cpu), "run decode ahead of the GPU"),
        ("save d.py, main t.py", Disk, Some(Cause::Disk), "save waits for the disk: use a faster"),
        ("post d.py, main t.py", Sleeping, None, "post sleeps while the GPU waits"),
        (IN_LOADER, Running, Some(Cause::Cpu), "the loader runs get between steps"),
        ("forward pkg/torch/nn/a.py, main t.py:3", Running, None, "as before"),
        ("get std/multiprocessing/queues.py, main t.py:3", Sleeping, None, "as before"),
        (
            "<module> t.py, spawn_main std/multiprocessing/spawn.py",
            Running,
            Some(Cause::Cpu),
            "its workers are slow",
        ),
        ("wait std/subprocess.py, unpack t.py", Sleeping, None, "unpack waits for a child process"),
        (
            "_try_get_data pkg/torch/utils/data/dataloader.py, main t.py",
            Sleeping,
            None,
            "it waits for its loader",
        ),
    ] {
        let job = starved(|_| (stack, state));
        assert!(advice(&job).starts_with(start), "{}", advice(&job));
        assert_eq!(job.verdict.value().unwrap().cause, cause, "{stack}");
    }
}

#[test]
fn under_a_trainers_single_line_the_librarys_function_is_named() {
    let job = starved(|tick| match tick {
        0..7 => {
            ("write std/io.py, a pkg/hf.py:1, save pkg/hf.py:7, fit pkg/hf.py, main t.py:9", Disk)
        }
        7..14 => ("b pkg/hf.py:2, save pkg/hf.py:7, fit pkg/hf.py, main t.py:9", Disk),
        _ => ("log pkg/hf.py:3, fit pkg/hf.py, main t.py:9", Disk),
    });
    assert_eq!(job.wait_places()[0].inside.as_ref().unwrap().label(), "save (hf.py:7)");
}

#[test]
fn gaps_shorter_than_a_step_give_plain_shares_and_blame_no_wait_for_the_gpu() {
    let with_idle_ticks = |count: usize| {
        let is_idle = move |tick: usize| tick % 4 < count;
        let stacks = |_, tick| match is_idle(tick) {
            true => vec![("decode d.py, main t.py:1", Running)],
            false => vec![("sync d.py, main t.py:2", Running)],
        };
        let load = |_, tick| if is_idle(tick) { 0.0 } else { 100.0 };
        explained(1, verdict(VerdictKind::Underused, None), load, stacks)
    };
    let (mostly_fed, mostly_waiting) = (with_idle_ticks(1), with_idle_ticks(3));
    assert_eq!([mostly_fed.waits_of, mostly_waiting.waits_of], [Some(WaitsOf::Time); 2]);
    assert_eq!(
        (&waits(&mostly_fed)[0], advice(&mostly_fed)),
        (&("sync (d.py:1)".into(), 75.0), "as before")
    );
    assert!(advice(&mostly_waiting).starts_with("run decode"));
}

#[test]
fn a_main_thread_that_has_handed_over_gives_way_and_one_that_hangs_does_not() {
    for (main, expected) in [
        ("main_loop pkg/ray/worker.py", "step"),
        ("join std/threading.py, main t.py", "step"),
        ("save t.py, main t.py", "save"),
    ] {
        let stacks = |_, _| {
            vec![(main, Sleeping), ("beat t.py", Sleeping), ("step t.py, train t.py", Sleeping)]
        };
        let job = explained(1, verdict(VerdictKind::Idle, None), |_, _| 0.0, stacks);
        assert_eq!(groups(&job)[0].1, expected);
    }
}

#[test]
fn a_helper_that_moves_is_not_taken_for_a_thread_that_hangs() {
    let with_threads = |hung: &'static str, helper: [&'static str; 2]| {
        let main = ("join std/threading.py, main t.py", Sleeping);
        let stacks = |_, tick: usize| vec![main, (helper[tick % 2], Sleeping), (hung, Sleeping)];
        groups(&explained(1, verdict(VerdictKind::Idle, None), |_, _| 0.0, stacks))[0].1.to_owned()
    };
    assert_eq!(with_threads("work t.py", ["heartbeat t.py:1", "heartbeat t.py:2"]), "work");
    assert_eq!(with_threads("sync pkg/torch/a.py, a t.py", ["b t.py:1", "b t.py:2"]), "sync");
    assert_eq!(with_threads("a t.py", ["b t.py:1", "b t.py:2"]), "join");
}

#[test]
fn a_wait_for_a_thread_is_followed_into_the_one_that_feeds() {
    const ON_QUEUE: &str = "get std/queue.py, main t.py:3";
    const ON_POOL: &str = "result std/concurrent/futures/_base.py, main t.py:3";
    const IN_POOL: &str = "fetch t.py, run std/concurrent/futures/thread.py";
    let (beat, fetch) = (("beat t.py", Sleeping), ("fetch t.py", Sleeping));
    for (main, others, expected) in [
        (ON_QUEUE, vec![fetch], "fetch"),
        (ON_QUEUE, vec![fetch, ("decode t.py", Running)], "decode"),
        (ON_QUEUE, vec![beat], "main"),
        (ON_QUEUE, vec![("poll t.py", Sleeping), fetch], "main"),
        (ON_POOL, vec![beat, (IN_POOL, Sleeping)], "fetch"),
        (ON_POOL, vec![beat], "main"),
        ("_run_once std/asyncio/base_events.py, main t.py", vec![(IN_POOL, Sleeping); 2], "fetch"),
    ] {
        let stacks = |_, _| [vec![(main, Sleeping)], others.clone()].concat();
        let job = explained(1, verdict(VerdictKind::Idle, None), |_, _| 0.0, stacks);
        assert_eq!(job.main_group().unwrap().deepest_own_frame().unwrap().function, expected);
    }
}

#[test]
fn a_server_awaits_requests_and_a_job_that_hangs_beside_a_metrics_server_does_not() {
    const SERVER: &str = "select std/selectors.py, serve_forever std/socketserver.py, serve t.py";
    const ON_QUEUE: &str = "get std/queue.py, main t.py";
    const ON_PIPE: &str = "get std/multiprocessing/queues.py, main t.py";
    const IDLE_WORKER: &str =
        "get std/multiprocessing/queues.py, _bootstrap std/multiprocessing/process.py";
    for (ranks, threads, expected) in [
        (1, vec![SERVER], true),
        (1, vec![ON_QUEUE, SERVER], true),
        (1, vec!["wait std/threading.py, main t.py", SERVER], true),
        (1, vec![IDLE_WORKER], true),
        (1, vec![ON_QUEUE, SERVER, "prefetch t.py"], false),
        (1, vec!["save pkg/torch/a.py, main t.py", SERVER], false),
        (2, vec!["main t.py", SERVER], false),
        (1, vec![ON_PIPE], false),
    ] {
        let stacks = |_, _| threads.iter().map(|&stack| (stack, Sleeping)).collect();
        let job = explained(ranks, verdict(VerdictKind::Idle, None), |_, _| 0.0, stacks);
        assert_eq!(job.awaits_requests, expected, "{threads:?}");
    }
}

#[test]
fn too_few_samples_in_long_gaps_are_no_shares_of_all_time() {
    let is_idle = |tick: usize| (tick - 1) % 40 < 16;
    let stacks = |_, tick| match tick % 25 {
        1 => vec![(if is_idle(tick) { "load t.py" } else { "step t.py" }, Sleeping)],
        _ => vec![],
    };
    let load = |_, tick| if is_idle(tick) { 0.0 } else { 100.0 };
    let job = explained(1, verdict(VerdictKind::Starved, None), load, stacks);
    assert!(job.awaits_stacks() && job.waits_of.is_none() && advice(&job) == "as before");
}

#[test]
fn a_rank_that_cannot_be_read_makes_the_stacks_partial() {
    let stacks = |rank, _| if rank == 1 { vec![] } else { vec![("main t.py", Running)] };
    let job = explained(2, verdict(VerdictKind::Busy, None), |_, _| 100.0, stacks);
    let why = job.stacks.as_ref().unwrap().partial().unwrap();
    assert_eq!(
        (why.reason, &*why.detail),
        (Reason::Permission, "process 101 is left out: refused")
    );
    assert_eq!(groups(&job), [(vec![0], "main", false)]);
}
