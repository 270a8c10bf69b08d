//! Tests the verdicts of a first snapshot, with the driver's past and without, and those after
//! provisional readings.

use super::*;
use crate::snapshot::gpu::PastLoads;
use crate::snapshot::moment::Moment;

/// Gives the GPU 13 s of past. `load` takes the seconds before now.
fn remember(gpu: &mut Gpu, load: impl Fn(u32) -> f64) {
    let second = |ago: u32| PastLoads {
        seconds_ago: ago.into(),
        busy_steps: vec![load(ago); 5],
        memory_busy_percent: Some(load(ago) / 2.5),
    };
    gpu.past = (1..14).rev().map(second).collect();
    gpu.busy_percent = Value(load(0));
}

fn bursts(ago: u32) -> f64 {
    if ago % 3 == 1 { 99.0 } else { 0.0 }
}

#[test]
fn the_past_counts_only_for_a_job_that_was_there() {
    let first = |change: fn(&mut Gpu)| {
        after(1, |gpu, _| {
            remember(gpu, bursts);
            change(gpu);
        })
    };
    assert_eq!(first(|_| ()).kind, Starved);
    assert_eq!(first(|gpu| gpu.processes = Value(Vec::new())).kind, Idle);
    let newcomer = first(|gpu| {
        gpu.processes.items_mut()[0].started = Value(Moment(Timestamp::from_second(-1).unwrap()));
    });
    assert_eq!(newcomer.evidence, "0% busy; watched for 1s, too short to be sure");
}

#[test]
fn a_short_watch_is_admitted_until_it_is_long_enough() {
    let admits = |verdict: Verdict| verdict.evidence.ends_with("too short to be sure");
    assert!(admits(after(3, |_, _| ())) && !admits(after(7, |_, _| ())));
    assert!(!admits(after(1, |gpu, _| remember(gpu, |_| 99.0))));
    // A single gap in 14 s may be a slow loader's, or the end of an epoch.
    assert!(admits(after(1, |gpu, _| remember(gpu, |ago| if ago < 5 { 99.0 } else { 0.0 }))));
}

#[test]
fn a_job_that_has_just_stopped_is_idle() {
    assert_eq!(after(1, |gpu, _| remember(gpu, |ago| if ago > 2 { 99.0 } else { 0.0 })).kind, Idle);
}

#[test]
fn a_hang_that_has_just_begun_is_not_blended_with_the_work_before_it() {
    let verdict = after(1, |gpu, _| {
        remember(gpu, |_| 100.0);
        gpu.past[8..].iter_mut().for_each(|second| second.memory_busy_percent = Some(0.0));
        (gpu.memory_busy_percent, gpu.power_watts) = (Value(0.0), Value(150.0));
    });
    assert_eq!(verdict.kind, Stalled);
}

#[test]
fn the_past_does_not_dilute_what_only_the_present_tells() {
    let hot = after(1, |gpu, _| {
        remember(gpu, |_| 99.0);
        gpu.throttle = Value(vec![Throttle::Thermal]);
    });
    assert_eq!(hot.kind, Thermal);
    let transcoding = after(1, |gpu, _| {
        remember(gpu, |_| 2.0);
        gpu.engines = Value(vec![Engine::new("encode", EngineClass::Video, Ok(30.0))]);
    });
    assert_eq!(transcoding.evidence, "encode engine at 30%");
}

fn last_three_seconds(load: f64) -> Vec<PastLoads> {
    let second =
        |seconds_ago| PastLoads { seconds_ago, busy_steps: vec![load; 5], ..PastLoads::default() };
    [3.0, 2.0, 1.0].map(second).into()
}

#[test]
fn settling_keeps_the_video_load_of_the_provisional_readings() {
    let verdict = after(13, |gpu, t| {
        (gpu.is_provisional, gpu.busy_percent) = (t % 4 != 0, Value(0.0));
        let decoding = if gpu.is_provisional { 40.0 } else { 0.0 };
        gpu.engines = Value(vec![Engine::new("decode", EngineClass::Video, Ok(decoding))]);
        gpu.settled = if gpu.is_provisional { Vec::new() } else { last_three_seconds(0.0) };
    });
    assert_ne!(verdict.kind, Idle);
}

#[test]
fn provisional_readings_give_way_to_what_the_driver_kept_of_their_seconds() {
    // The gauge and the old counters suggest a matrix product.
    let settled_to = |load: f64, dram: f64| {
        after(13, |gpu, t| {
            gpu.is_provisional = t % 4 != 0;
            counters(gpu, 10.0, 90.0);
            if !gpu.is_provisional {
                (gpu.busy_percent, gpu.settled) = (Value(load), last_three_seconds(load));
                counters(gpu, dram, 1.0);
            }
        })
    };
    assert_eq!(settled_to(99.0, 88.0).evidence, "DRAM at 88% of 3.35 TB/s, tensor cores at 1%");
    let light = settled_to(45.0, 10.0);
    assert!(light.kind == Underused && light.evidence.starts_with("45% busy"), "{light:?}");
}

#[test]
fn steps_that_early_readings_repeat_count_once() {
    let kind_with = |step_ends: fn(i64) -> [i64; 2]| {
        let verdict = after(4, |gpu, t| {
            (gpu.busy_percent, gpu.busy_steps) = (Value(49.5), vec![99.0, 0.0]);
            gpu.busy_step_ends = step_ends(t).map(|it| Timestamp::from_second(it).unwrap()).into();
        });
        verdict.kind
    };
    assert_eq!(kind_with(|t| [t * 2, t * 2 + 1]), Starved);
    assert_eq!(kind_with(|_| [0, 1]), Busy);
}
