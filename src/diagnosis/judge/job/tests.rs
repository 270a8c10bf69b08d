//! Tests of jobs whose ranks read as a real H200 did under the loads of `tests/hardware/loads.py`.

use jiff::Timestamp;

use crate::diagnosis::judge::Judge;
use crate::snapshot::Reading::Value;
use crate::snapshot::VerdictKind::*;
use crate::snapshot::process::Waits;
use crate::snapshot::verdict::Cause;
use crate::snapshot::*;
use crate::testing::h200::recording;

const LAUNCHER: u32 = 10;
const WORKER: u32 = 20;

/// Simulates a torchrun job with a rank for each load and one loader worker, and returns its last
/// snapshot.
fn after(seconds: usize, loads: &[&str], change: impl Fn(&mut Snapshot, usize)) -> Snapshot {
    let recordings: Vec<_> = loads.iter().map(|load| recording(load)).collect();
    let process = |pid, parent, command: &'static str| Process {
        command: Value(command.into()),
        parent_pid: Value(parent),
        ..Process::new(pid)
    };
    let mut judge = Judge::default();
    let second = |t: usize| {
        let time = Timestamp::from_second(t as i64).unwrap();
        let mut snapshot = Snapshot::new(time, Host::default());
        snapshot.tree.insert(process(LAUNCHER, 1, "torchrun train.py"));
        snapshot.tree.insert(process(WORKER, 100, "python train.py"));
        for (index, samples) in (0..).zip(&recordings) {
            let gpu = samples[t % samples.len()].gpus[0].clone();
            let rank = Process {
                compute: true,
                rank: Some(index + 4),
                busy_percent: gpu.busy_percent.clone(),
                memory_bytes: Value(1 << 30),
                ..process(100 + index, LAUNCHER, "python train.py")
            };
            snapshot.tree.insert(rank.clone());
            let id = index.to_string().into();
            snapshot.gpus.push(Gpu { id, index, processes: Value(vec![rank]), ..gpu });
        }
        change(&mut snapshot, t);
        judge.judge(&mut snapshot);
        snapshot
    };
    (0..seconds).map(second).collect::<Vec<_>>().pop().unwrap()
}

fn verdict(loads: &[&str], change: impl Fn(&mut Snapshot, usize)) -> Verdict {
    after(41, loads, change).jobs[0].verdict.value().unwrap().clone()
}

fn in_bursts(gpu: &mut Gpu, t: usize) {
    gpu.busy_percent = Value(if t % 4 < 2 { 99.0 } else { 0.0 });
}

#[test]
fn ranks_that_all_work_or_all_spin_blame_nobody_and_a_stall_says_for_how_long() {
    let healthy = verdict(&["training"; 3], |_, _| ());
    assert_eq!((healthy.kind, healthy.lagging), (ComputeBound, false));
    let hung = verdict(&["spin"; 3], |_, _| ());
    assert_eq!((hung.kind, hung.lagging), (Stalled, false));
    assert!(hung.evidence.contains("no work for 40s"), "{}", hung.evidence);
}

#[test]
fn the_rank_that_the_others_wait_for_is_named() {
    for (loads, kind, evidence) in [
        (["spin", "idle", "spin"], Stalled, "rank 5 is idle while the others spin, for 40s"),
        (
            ["spin", "spin", "training"],
            Stalled,
            "rank 6 works while the others wait for it, for 40s",
        ),
        (["training", "idle", "idle"], Underused, "rank 4 works while the others wait for it"),
    ] {
        let found = verdict(&loads, |_, _| ());
        assert_eq!((found.kind, &*found.evidence, found.lagging), (kind, evidence, true));
    }
}

#[test]
fn a_hot_or_starved_rank_is_named_and_without_ranks_its_gpu() {
    let heat = |snapshot: &mut Snapshot| snapshot.gpus[1].throttle = Value(vec![Throttle::Thermal]);
    let hot = verdict(&["training"; 3], |snapshot, _| heat(snapshot));
    assert!(hot.kind == Thermal && hot.evidence == "rank 5 is hot, on GPU 1", "{hot:?}");
    let starved = verdict(&["spin", "spin", "training"], |it, t| in_bursts(&mut it.gpus[2], t));
    assert!(starved.kind == Starved && starved.evidence == "rank 6 is starved, on GPU 2");
    let unranked = verdict(&["training"; 3], |snapshot, _| {
        heat(snapshot);
        snapshot.gpus[1].processes.items_mut()[0].rank = None;
    });
    assert_eq!(unranked.evidence, "GPU 1 is hot");
}

#[test]
fn a_notebook_beside_a_working_job_is_holding() {
    let snapshot = after(70, &["training"], |snapshot, _| {
        let notebook = Process {
            compute: true,
            busy_percent: Value(0.0),
            memory_bytes: Value(40 << 30),
            ..Process::new(500)
        };
        snapshot.gpus[0].processes.value_mut().unwrap().push(notebook);
    });
    let kinds = snapshot.jobs.iter().map(|job| job.verdict.value().unwrap().kind);
    assert_eq!(kinds.collect::<Vec<_>>(), [ComputeBound, Holding]);
}

#[test]
fn the_cause_is_what_the_jobs_processes_wait_for() {
    let cause = |load, busy: Option<f64>, main: Waits, worker: Waits| {
        let snapshot = after(20, &[load], |snapshot, _| {
            busy.into_iter().for_each(|busy| snapshot.gpus[0].busy_percent = Value(busy));
            for (pid, waits) in [(100, main), (WORKER, worker)] {
                let process = snapshot.tree.get(pid).unwrap().clone();
                snapshot.tree.insert(Process { waits: Some(waits), ..process });
            }
        });
        let (of_job, of_gpu) = (&snapshot.jobs[0].verdict, &snapshot.gpus[0].verdict);
        assert_eq!(of_job, of_gpu);
        assert_eq!(of_job.value().unwrap().kind, Underused);
        of_job.value().unwrap().cause
    };
    let calm = Waits { core_percent: 30.0, ..Waits::default() };
    let saturated = Waits { core_percent: 99.0, ..calm };
    let (reading, limited) =
        (Waits { on_disk: true, ..calm }, Waits { throttled_percent: 90.0, ..saturated });
    assert_eq!(cause("tiny_kernels", None, saturated, calm), Some(Cause::Cpu));
    assert_eq!(cause("quick_bursts", None, calm, saturated), Some(Cause::Cpu));
    assert_eq!(cause("quick_bursts", None, saturated, reading), Some(Cause::Disk));
    assert_eq!(cause("quick_bursts", None, limited, limited), Some(Cause::CpuQuota));
    assert_eq!(cause("quick_bursts", None, calm, calm), None);
    // A thread may sleep while the GPU works and fill the gaps, or spin then and sleep in the gaps.
    let running = |core_percent| Waits { core_percent, ..calm };
    assert_eq!(cause("quick_bursts", Some(40.0), running(60.0), calm), Some(Cause::Cpu));
    assert_eq!(cause("quick_bursts", Some(50.0), running(52.0), calm), None);
    // A thread that waits for a busy GPU spins too.
    assert_eq!(cause("small_model", Some(88.0), saturated, calm), None);
}

#[test]
fn ranks_that_spin_while_they_wait_are_not_why_another_is_starved() {
    let found = verdict(&["spin", "training"], |snapshot, t| {
        in_bursts(&mut snapshot.gpus[1], t);
        for (pid, core_percent) in [(100, 100.0), (101, 40.0)] {
            let waits = Some(Waits { core_percent, ..Waits::default() });
            snapshot.tree.insert(Process { waits, ..snapshot.tree.get(pid).unwrap().clone() });
        }
    });
    assert_eq!((found.kind, found.cause), (Starved, None));
}

#[test]
fn a_jobs_verdict_says_when_its_memory_will_be_full() {
    let snapshot = after(71, &["training"], |snapshot, t| {
        snapshot.gpus[0].memory.set_pool(Ok(61_000 << 20), Value((t as u64 * 100) << 20));
    });
    assert_eq!(snapshot.gpus[0].memory.full_in_seconds, Some(540));
    let evidence = &snapshot.jobs[0].verdict.value().unwrap().evidence;
    assert!(evidence.starts_with("memory full in about 9m; "), "{evidence}");
}

#[test]
fn no_gpu_of_a_job_whose_memory_runs_out_is_well_used() {
    let snapshot = after(71, &["training"; 3], |snapshot, t| {
        snapshot.gpus[1].memory.set_pool(Ok(61_000 << 20), Value((t as u64 * 100) << 20));
    });
    let advice = |verdict: &Reading<Verdict>| verdict.value().unwrap().advice.clone().unwrap();
    assert!(advice(&snapshot.jobs[0].verdict).starts_with("it will run out of memory"));
    assert_eq!(advice(&snapshot.gpus[1].verdict), advice(&snapshot.jobs[0].verdict));
    assert_eq!(advice(&snapshot.gpus[0].verdict), "its job will run out of memory on GPU 1");
}

#[test]
fn a_straggler_is_named_with_what_it_does() {
    let with = |change: fn(&mut Gpu, usize)| {
        let each =
            |it: &mut Snapshot, _| it.gpus.iter_mut().zip(0..).for_each(|(g, n)| change(g, n));
        verdict(&["training"; 3], each).evidence
    };
    let heavy = with(|gpu, n| {
        [gpu.memory_busy_percent, gpu.power_watts] =
            if n == 2 { [48.0, 670.0] } else { [32.0, 500.0] }.map(Value);
    });
    assert_eq!(heavy, "rank 6 has more work than the others, which wait for it, on GPU 2");
    let slow = with(|gpu, n| gpu.busy_percent = Value(if n == 1 { 80.0 } else { 100.0 }));
    assert_eq!(slow, "rank 5 spends time off its GPU, and the others wait for it, on GPU 1");
}

#[test]
fn a_lagging_gpu_gives_its_own_load_once() {
    let evidence = |loads: [&str; 3], percents: [f64; 3]| {
        let snapshot = after(41, &loads, |it, _| {
            it.gpus.iter_mut().zip(percents).for_each(|(gpu, load)| gpu.busy_percent = Value(load));
        });
        snapshot.gpus[1].verdict.value().unwrap().evidence.clone()
    };
    let slow = evidence(["training"; 3], [100.0, 50.0, 100.0]);
    assert!(slow.ends_with("; lags its job, 50% busy where its other GPUs are 100%"), "{slow}");
    let idle = evidence(["spin", "idle", "spin"], [100.0, 0.0, 100.0]);
    assert_eq!(idle, "0% busy; lags its job, whose other GPUs are 100% busy");
}

#[test]
fn gpus_of_one_rank_are_named_by_their_numbers() {
    let found = verdict(&["spin", "idle", "idle"], |snapshot, _| {
        snapshot.gpus[2].processes = snapshot.gpus[1].processes.clone();
    });
    assert!(found.evidence.starts_with("GPUs 1, 2 are idle"), "{}", found.evidence);
}
