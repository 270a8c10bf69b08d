//! Tests the verdicts that come from comparing the GPUs of a job.

use super::*;
use crate::snapshot::process::Environment;
use crate::snapshot::verdict::Cause;

#[test]
fn the_slow_gpu_of_a_job_is_pointed_out_but_not_that_of_another_job() {
    let lagging = |script: &dyn Fn(&mut Gpu)| {
        let last = run(4, 20, |gpu, n, _| {
            if n == 2 {
                script(gpu)
            }
        })
        .pop()
        .unwrap();
        last.iter().map(|verdict| verdict.lagging).collect::<Vec<_>>()
    };
    assert_eq!(lagging(&|gpu| gpu.clock_mhz = Value(1200)), [false, false, true, false]);
    assert_eq!(lagging(&|gpu| gpu.busy_percent = Value(55.0)), [false, false, true, false]);
    assert_eq!(lagging(&|gpu| gpu.clock_mhz = Value(1900)), [false; 4]);
    let other_job = |gpu: &mut Gpu| {
        gpu.clock_mhz = Value(1200);
        gpu.processes.items_mut()[0].pid = 2;
    };
    assert_eq!(lagging(&other_job), [false; 4]);
}

#[test]
fn a_laggard_does_not_flicker_at_its_threshold() {
    let verdicts = run(4, 200, |gpu, n, t| {
        let share = if n == 2 { 0.845 + 0.02 * (t as f64 / 5.0).sin() } else { 1.0 };
        gpu.clock_mhz = Value((1980.0 * share) as u64);
    });
    assert!(verdicts.iter().all(|gpus| gpus[2].lagging));
}

/// Gives a GPU a process of its own, which meets the others' at one address.
fn as_rank(gpu: &mut Gpu, n: usize) {
    let process = &mut gpu.processes.items_mut()[0];
    (process.pid, process.rank) = (100 + n as u32, Some(n as u32));
    let rendezvous = Some("localhost:29500".into());
    process.environment =
        Value(Environment { rendezvous, rank: process.rank, ..Environment::default() }.into());
    process.uid = Some(1000);
}

fn serving(gpu: &mut Gpu) {
    gpu.processes.items_mut()[0].command = Value("llama-server -m model.gguf".into());
}

fn last(count: usize, script: impl Fn(&mut Gpu, usize, i64)) -> Vec<Verdict> {
    run(count, 40, script).pop().unwrap()
}

fn taking_turns(count: usize, script: impl Fn(&mut Gpu, usize, i64) -> f64) -> Vec<bool> {
    let verdicts = last(count, |gpu, n, t| gpu.busy_percent = Value(script(gpu, n, t)));
    verdicts.iter().map(|it| (it.kind, it.cause) == (Underused, Some(Cause::Turns))).collect()
}

#[test]
fn gpus_take_turns_slowly_in_any_job_and_quickly_under_one_server() {
    let slowly = |gpu: &mut Gpu, n: usize, t: i64| {
        as_rank(gpu, n);
        if t as usize % 4 == n { 95.0 } else { 0.0 }
    };
    assert_eq!(taking_turns(4, slowly), [true; 4]);
    let between_requests = |gpu: &mut Gpu, n, t: i64| {
        serving(gpu);
        if n < 3 && t % 8 < 4 { 32.0 } else { 0.0 }
    };
    assert_eq!(taking_turns(4, between_requests), [true, true, true, false]);
}

#[test]
fn gpus_that_wait_together_or_leave_the_work_to_one_do_not_take_turns() {
    let ranks_at = |load: fn(usize, i64) -> f64| {
        taking_turns(4, |gpu, n, t| {
            as_rank(gpu, n);
            load(n, t)
        })
    };
    assert_eq!(ranks_at(|_, _| 25.0), [false; 4]);
    assert_eq!(ranks_at(|_, t| if t % 4 == 0 { 100.0 } else { 0.0 }), [false; 4]);
    assert_eq!(ranks_at(|n, t| if n == 0 || t < 10 { 100.0 } else { 0.0 }), [false; 4]);
    assert_eq!(taking_turns(4, |_, _, _| 25.0), [false; 4], "one process that trains");
    let one_process = |command: &'static str, load: fn(i64) -> f64| {
        taking_turns(2, |gpu, _, t| {
            gpu.processes.items_mut()[0].command = Value(command.into());
            load(t)
        })
    };
    assert_eq!(one_process("python generate.py", |_| 48.0), [true; 2]);
    assert_eq!(one_process("python glue.py", |t| if t % 2 == 0 { 60.0 } else { 0.0 }), [false; 2]);
    assert_eq!(one_process("llama-server -sm row", |_| 48.0), [false; 2]);
    assert_eq!(one_process("vllm serve m --tensor-parallel-size 2", |_| 48.0), [false; 2]);
    let server_at = |load: f64| {
        taking_turns(2, |gpu, _, _| {
            serving(gpu);
            load
        })
    };
    assert_eq!([server_at(12.0), server_at(90.0)], [[false; 2]; 2]);
}

#[test]
fn a_pipeline_that_hangs_no_longer_takes_turns() {
    let verdicts = run(4, 45, |gpu, n, t| {
        as_rank(gpu, n);
        let works = if t < 30 { t as usize % 4 == n } else { n == 1 };
        gpu.busy_percent = Value(if works { 100.0 } else { 0.0 });
        gpu.memory_busy_percent = Value(if works && t < 30 { 40.0 } else { 0.0 });
        gpu.power_watts = Value(150.0);
    });
    assert_eq!(Vec::from_iter(verdicts[44].iter().map(|it| it.kind)), [Idle, Stalled, Idle, Idle]);
}

#[test]
fn gpus_that_need_not_keep_in_step_are_not_compared() {
    for (command, loads) in [
        ("t-rex -a kawpow", [99.0; 2]),
        ("blender -b a.blend", [99.0; 2]),
        ("vllm serve m", [96.0, 70.0]),
    ] {
        let verdicts = last(2, |gpu, n, _| {
            gpu.processes.items_mut()[0].command = Value(command.into());
            (gpu.busy_percent, gpu.memory_busy_percent) = (Value(loads[n]), Value(35.0));
            gpu.power_watts = Value(350.0);
        });
        assert!(verdicts.iter().all(|it| it.kind == Busy && !it.lagging), "{verdicts:?}");
    }
}

#[test]
fn a_rank_that_is_the_slowest_only_for_a_while_is_not_blamed() {
    let verdicts = run(4, 120, |gpu, n, t| {
        as_rank(gpu, n);
        let is_slowest = t >= 30 && (t as usize / 10) % 4 == n;
        gpu.memory_busy_percent = Value(if is_slowest { 48.0 } else { 32.0 });
        gpu.power_watts = Value(600.0);
    });
    assert!(verdicts.iter().flatten().all(|verdict| !verdict.lagging));
}

#[test]
fn ranks_that_are_the_slowest_by_turns_are_not_blamed_though_one_has_more_work_so_far() {
    let is_blamed = |loads_of_first: [f64; 3], loads_of_second: [f64; 3]| {
        let verdicts = run(2, 40, |gpu, n, t| {
            as_rank(gpu, n);
            gpu.memory_busy_percent = Value([loads_of_first, loads_of_second][n][t as usize % 3]);
            gpu.power_watts = Value(600.0);
        });
        verdicts.iter().flatten().any(|verdict| verdict.lagging)
    };
    // The means are 40 and 26 in both jobs.
    assert!(!is_blamed([48.0, 24.0, 48.0], [15.0, 48.0, 15.0]));
    assert!(is_blamed([48.0, 24.0, 48.0], [27.0, 24.0, 27.0]));
}

#[test]
fn two_ranks_that_both_have_more_work_do_not_excuse_each_other() {
    let verdicts = last(8, |gpu, n, t| {
        as_rank(gpu, n);
        let noise = [0.0, 4.0][(n + t as usize) % 2];
        gpu.memory_busy_percent = Value(if n < 2 { 46.0 } else { 30.0 } + noise);
        gpu.power_watts = Value(600.0);
    });
    assert!(verdicts[0].lagging || verdicts[1].lagging, "{verdicts:?}");
}

#[test]
fn a_rank_that_starts_before_the_others_is_not_blamed() {
    let verdicts = run(2, 40, |gpu, n, t| {
        as_rank(gpu, n);
        let loads = if t >= [2, 6][n] { [99.0, 45.0, 600.0] } else { [0.0, 0.0, 100.0] };
        [gpu.busy_percent, gpu.memory_busy_percent, gpu.power_watts] = loads.map(Value);
    });
    assert!(verdicts.iter().flatten().all(|verdict| !verdict.lagging));
}

#[test]
fn a_straggler_is_found_at_any_interval() {
    for interval in [2, 5, 15] {
        let mut judge = Judge::default();
        let lagging = (0..6).map(|count| {
            let mut snapshot =
                Snapshot::new(Timestamp::from_second(count * interval).unwrap(), Host::default());
            snapshot.interval_seconds = interval as f64;
            let gpu = |(id, busy): (&'static str, f64)| Gpu {
                id: id.into(),
                busy_percent: Value(busy),
                ..working()
            };
            snapshot.gpus.extend([("a", 100.0), ("b", 80.0)].map(gpu));
            judge.judge(&mut snapshot);
            snapshot.gpus[1].verdict.value().unwrap().lagging
        });
        assert!(Vec::from_iter(lagging)[5], "{interval}");
    }
}

#[test]
fn cards_that_are_all_busy_at_low_power_are_told_to_try_one_unless_they_have_nvlink() {
    let pair = |has_nvlink, second_watts: f64| {
        let verdicts = last(2, |gpu, n, _| {
            gpu.hardware.has_nvlink = has_nvlink;
            (gpu.busy_percent, gpu.memory_busy_percent) = (Value(90.0), Value(19.0));
            gpu.power_watts = Value([230.0, second_watts][n]);
        });
        (verdicts[0].kind, verdicts[0].advice.as_ref().unwrap().starts_with("one card may be"))
    };
    assert_eq!(pair(false, 230.0), (CommunicationBound, true));
    assert_eq!([pair(true, 230.0), pair(false, 600.0)], [(Underused, false); 2]);
}

#[test]
fn the_power_that_shows_prefill_on_one_card_may_be_waiting_on_two() {
    let prefill = |count| {
        last(count, |gpu, _, _| {
            (gpu.memory_busy_percent, gpu.power_watts) = (Value(30.0), Value(470.0))
        })[0]
            .kind
    };
    assert_eq!([prefill(1), prefill(2)], [ComputeBound, Busy]);
}

#[test]
fn the_rank_with_more_work_or_with_time_off_its_gpu_lags_and_none_is_well_used() {
    let lagging = |count: usize, busy: [f64; 4], memory: [f64; 4]| {
        let verdicts = last(count, |gpu, n, _| {
            as_rank(gpu, n);
            (gpu.busy_percent, gpu.memory_busy_percent) = (Value(busy[n]), Value(memory[n]));
            gpu.power_watts = Value(600.0);
        });
        let lagging = verdicts.iter().position(|verdict| verdict.lagging);
        let is_praised = |it: &Verdict| it.advice.as_ref().unwrap().contains("well used");
        assert_eq!(verdicts.iter().any(is_praised), lagging.is_none(), "{verdicts:?}");
        lagging
    };
    assert_eq!(lagging(4, [100.0; 4], [32.0, 32.0, 48.0, 32.0]), Some(2));
    assert_eq!(lagging(4, [100.0, 80.0, 100.0, 100.0], [38.0; 4]), Some(1));
    assert_eq!(lagging(2, [100.0, 80.0, 0.0, 0.0], [38.0; 4]), Some(1));
    // A rank that waits on the host leaves its GPU idle, and is not the one to blame.
    assert_eq!(lagging(2, [100.0, 67.0, 0.0, 0.0], [48.0, 32.0, 0.0, 0.0]), Some(0));
    assert_eq!(lagging(4, [99.0, 94.0, 100.0, 97.0], [41.0, 47.0, 41.0, 42.0]), None);
}
