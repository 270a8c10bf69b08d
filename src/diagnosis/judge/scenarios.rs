//! Tests each verdict with a scenario that earns it, and a near miss that must not.

mod cards;
mod games;
mod groups;
mod purposes;
mod short_watch;

use jiff::Timestamp;

use super::Judge;
use crate::snapshot::Reading::Value;
use crate::snapshot::VerdictKind::*;
use crate::snapshot::units::GIB;
use crate::snapshot::*;

fn working() -> Gpu {
    let mut gpu = Gpu {
        busy_percent: Value(99.0),
        temperature_celsius: Value(70.0),
        power_watts: Value(690.0),
        power_limit_watts: Value(700.0),
        clock_mhz: Value(1980),
        max_clock_mhz: Value(1980),
        pcie: Pcie {
            generation: Value(5),
            width: Value(16),
            max_generation: Value(5),
            max_width: Value(16),
            ..Pcie::default()
        },
        hardware: Hardware {
            memory_bus_bits: Some(5120),
            memory_megatransfers_per_second: Some(5238),
            ..Hardware::default()
        },
        processes: Value(vec![Process {
            compute: true,
            memory_bytes: Value(60 * GIB),
            command: Value("python train.py".into()),
            ..Process::new(1)
        }]),
        ..Gpu::default()
    };
    gpu.memory.set_pool(Ok(80 * GIB), Value(60 * GIB));
    gpu
}

/// Returns the verdicts of `count` GPUs at each second. `script` changes GPU `n` at second `t`.
fn run(count: usize, seconds: i64, script: impl Fn(&mut Gpu, usize, i64)) -> Vec<Vec<Verdict>> {
    let mut judge = Judge::default();
    let second = |t| {
        let mut snapshot = Snapshot::new(Timestamp::from_second(t).unwrap(), Host::default());
        for n in 0..count {
            let mut gpu = Gpu { id: n.to_string().into(), ..working() };
            script(&mut gpu, n, t);
            snapshot.gpus.push(gpu);
        }
        judge.judge(&mut snapshot);
        snapshot.gpus.iter().map(|gpu| gpu.verdict.value().unwrap().clone()).collect()
    };
    (0..seconds).map(second).collect()
}

fn after(seconds: i64, script: impl Fn(&mut Gpu, i64)) -> Verdict {
    run(1, seconds, |gpu, _, t| script(gpu, t)).pop().unwrap().remove(0)
}

fn kind(script: impl Fn(&mut Gpu, i64)) -> VerdictKind {
    after(40, script).kind
}

fn counters(gpu: &mut Gpu, dram: f64, tensor: f64) {
    let all = [("dram_utilization", dram), ("tensor_activity", tensor), ("sm_activity", 95.0)];
    gpu.counters =
        Value(all.into_iter().map(|(name, value)| (name.into(), Value(value))).collect());
}

#[test]
fn idle_and_busy() {
    assert_eq!(kind(|gpu, _| gpu.busy_percent = Value(1.0)), Idle);
    assert_eq!(kind(|gpu, _| gpu.busy_percent = Value(75.0)), Busy);
    assert_eq!(after(9, |_, _| ()).evidence, "99% busy, 690 of 700 W");
}

#[test]
fn no_work_in_view_is_idle_only_if_the_gpu_mostly_sleeps() {
    let hidden = Reason::Permission.because("other users' processes are hidden");
    let after_two_minutes = |asleep: Option<f64>| {
        let mut gpu =
            Gpu { busy_percent: Reading::Partial(0.0, hidden.clone().into()), ..working() };
        gpu.counters =
            Value(asleep.map(|n| ("idle_residency".into(), Value(n))).into_iter().collect());
        let mut judge = Judge::default();
        let verdicts = (0..120).map(|t| {
            let mut snapshot = Snapshot::new(Timestamp::from_second(t).unwrap(), Host::default());
            snapshot.gpus.push(gpu.clone());
            judge.judge(&mut snapshot);
            snapshot.gpus[0].verdict.attempt().map(|verdict| verdict.kind).map_err(Why::clone)
        });
        verdicts.collect::<Vec<_>>().pop().unwrap()
    };
    assert_eq!(after_two_minutes(None), Err(hidden.clone()));
    assert_eq!(after_two_minutes(Some(50.0)), Err(hidden.clone()));
    assert_eq!(after_two_minutes(Some(90.0)), Ok(Idle));
    assert_eq!(after_two_minutes(Some(99.0)), Ok(Holding));
}

#[test]
fn holding_takes_a_minute_and_a_compute_job() {
    let stop = |gpu: &mut Gpu, _| gpu.busy_percent = Value(0.0);
    assert_eq!(after(61, stop).evidence, "60.0 GiB held, and no work for 1m or more");
    let later = after(71, |gpu, second| {
        if second >= 10 {
            stop(gpu, second)
        }
    });
    assert_eq!(
        (&*later.evidence, later.since_at_latest),
        ("60.0 GiB held, and no work for 1m", false)
    );
    assert_eq!(after(59, stop).kind, Idle);
    let desktop = |gpu: &mut Gpu, _| {
        gpu.busy_percent = Value(0.0);
        gpu.processes = Value(Vec::new());
    };
    assert_eq!(after(90, desktop).kind, Idle);
}

#[test]
fn starved_is_bursts_and_gaps_not_a_start_or_a_half_load() {
    assert_eq!(
        kind(|gpu, t| gpu.busy_percent = Value(if t % 5 < 2 { 98.0 } else { 3.0 })),
        Starved
    );
    assert_eq!(kind(|gpu, t| gpu.busy_percent = Value(if t < 25 { 0.0 } else { 98.0 })), Busy);
    assert_eq!(kind(|gpu, t| gpu.busy_percent = Value(40.0 + (t % 7) as f64)), Underused);
}

#[test]
fn thermal_needs_lasting_throttling_not_just_heat() {
    let hot = after(20, |gpu, _| {
        gpu.throttle = Value(vec![Throttle::Thermal]);
        gpu.clock_mhz = Value(900);
    });
    assert_eq!((hot.kind, &*hot.evidence), (Thermal, "slowed by heat at 70°C, 900 of 1980 MHz"));
    assert_eq!(kind(|gpu, _| gpu.temperature_celsius = Value(88.0)), Busy);
    assert_eq!(
        kind(|gpu, t| gpu.throttle = Value(if t == 39 { vec![Throttle::Thermal] } else { vec![] })),
        Busy
    );
}

#[test]
fn power_capped_needs_load_and_a_draw_near_the_limit() {
    let flagged = |busy: f64, watts: f64| {
        kind(|gpu, _| {
            gpu.throttle = Value(vec![Throttle::Power]);
            gpu.busy_percent = Value(busy);
            gpu.power_watts = Value(watts);
        })
    };
    assert_eq!(flagged(99.0, 695.0), PowerCapped);
    assert_eq!(flagged(0.0, 39.0), Idle);
    assert_eq!(flagged(99.0, 200.0), Busy);
}

#[test]
fn memory_bound_is_sure_from_bandwidth_and_likely_from_busy_time() {
    let bound = after(20, |gpu, _| counters(gpu, 91.0, 12.0));
    assert_eq!(
        (bound.kind, &*bound.evidence),
        (MemoryBound, "DRAM at 91% of 3.35 TB/s, tensor cores at 12%")
    );
    let inferred = after(20, |gpu, _| gpu.memory_busy_percent = Value(100.0));
    assert_eq!((inferred.kind, inferred.likely, bound.likely), (MemoryBound, true, false));
    assert_eq!(kind(|gpu, _| gpu.memory_busy_percent = Value(0.0)), Busy);
}

#[test]
fn compute_bound_needs_full_pipes_not_active_sms() {
    assert_eq!(kind(|gpu, _| counters(gpu, 30.0, 78.0)), ComputeBound);
    assert_eq!(kind(|gpu, _| counters(gpu, 30.0, 35.0)), Busy);
}

#[test]
fn link_bound_needs_traffic_however_narrow_the_link() {
    assert_eq!(kind(|gpu, _| gpu.pcie.rx_bytes_per_second = Value(55_000_000_000)), LinkBound);
    assert_eq!(kind(|gpu, _| gpu.pcie.rx_bytes_per_second = Value(20_000_000_000)), Busy);
    let narrow = |bytes: Option<u64>| {
        kind(|gpu, _| {
            gpu.pcie.width = Value(4);
            gpu.pcie.rx_bytes_per_second = bytes.map_or_else(Reading::default, Value);
        })
    };
    assert_eq!([Some(9_000_000_000), Some(20_000_000), None].map(narrow), [LinkBound, Busy, Busy]);
}

#[test]
fn fault_is_the_gpus_own_not_an_applications() {
    let with = |serious| {
        kind(|gpu, _| {
            gpu.faults = Reading::Value(vec![gpu::Fault { detail: "Xid".into(), serious }])
        })
    };
    assert_eq!([with(true), with(false)], [VerdictKind::Fault, Busy]);
    assert_eq!(
        kind(|gpu, _| *gpu = gpu.identity().unread(GpuState::Lost, &Reason::Lost.because("gone"))),
        VerdictKind::Fault
    );
}

#[test]
fn a_slowdown_by_the_board_is_a_fault_once_it_lasts() {
    let braked = |gpu: &mut Gpu, _| gpu.throttle = Value(vec![Throttle::Hardware]);
    assert_eq!([after(1, braked).kind, after(2, braked).kind], [Busy, VerdictKind::Fault]);
}

#[test]
fn an_apus_memory_traffic_is_set_against_its_peak_but_only_while_the_gpu_works() {
    let streaming = |busy: f64| {
        kind(|gpu, _| {
            let rates = [("dram_read_throughput", 2e12), ("dram_write_throughput", 5e11)];
            gpu.counters = Value(rates.map(|(name, rate)| (name.into(), Value(rate))).into());
            gpu.busy_percent = Value(busy);
        })
    };
    assert_eq!([streaming(95.0), streaming(20.0)], [MemoryBound, Underused]);
}

#[test]
fn a_verdict_does_not_flicker_at_its_threshold() {
    let verdicts =
        run(1, 300, |gpu, _, t| counters(gpu, 55.0 + 4.0 * (t as f64 / 5.0).sin(), 10.0));
    assert!(verdicts.iter().all(|gpus| gpus[0].kind == MemoryBound));
}

/// A workload's means: busy, memory load and watts, and where there are counters, SM, tensor and
/// DRAM activity and NVLink's GB/s.
struct Means([f64; 3], Option<[f64; 4]>);

impl Means {
    fn verdict(&self, scale: f64) -> Verdict {
        let Self([busy, memory, watts], counted) = *self;
        after(20, |gpu, _| {
            gpu.busy_percent = Value(busy);
            gpu.memory_busy_percent = Value((memory * scale).min(100.0));
            gpu.power_watts = Value(watts * scale);
            if watts > 680.0 {
                gpu.throttle = Value(vec![Throttle::Power]);
                gpu.clock_mhz = Value((1700.0 * scale) as u64);
            }
            if let Some([sm, tensor, dram, nvlink]) = counted {
                let all = [
                    ("sm_activity", sm),
                    ("tensor_activity", tensor),
                    ("dram_utilization", dram),
                    ("nvlink_rx", nvlink * 1e9),
                ];
                gpu.counters = Value(all.map(|(name, n)| (name.into(), Value(n * scale))).into());
            }
        })
    }
}

/// The workloads of `docs/verdicts.md`.
#[test]
fn measured_workloads_keep_their_verdicts_when_their_figures_are_a_tenth_off() {
    let workloads = [
        (Means([100.0, 48.0, 692.0], Some([88.0, 59.0, 37.0, 1.4])), ComputeBound, ComputeBound),
        (Means([100.0, 7.0, 627.0], None), ComputeBound, ComputeBound),
        (Means([84.0, 42.0, 556.0], Some([63.0, 19.0, 32.0, 9.0])), Busy, Busy),
        (Means([99.0, 44.0, 450.0], Some([46.0, 13.0, 34.0, 50.0])), CommunicationBound, Busy),
        (Means([69.0, 18.0, 206.0], Some([24.0, 4.0, 15.0, 0.0])), Underused, Underused),
        (Means([100.0, 0.0, 152.0], Some([12.0, 0.0, 0.0, 0.0])), Stalled, Stalled),
        (Means([100.0, 90.0, 690.0], Some([85.0, 12.0, 70.0, 0.0])), MemoryBound, MemoryBound),
    ];
    for (means, with_counters, without) in workloads {
        for scale in [0.9, 1.0, 1.1] {
            let (sure, inferred) = (means.verdict(scale), Means(means.0, None).verdict(scale));
            assert_eq!([sure.kind, inferred.kind], [with_counters, without], "{:?}", means.0);
            assert_eq!([sure.likely, inferred.likely], [means.1.is_none(), without != Busy]);
            assert!(sure.advice.is_some() && inferred.advice.is_some());
        }
    }
}

#[test]
fn a_limit_that_may_be_the_stock_one_is_only_evidence_until_the_clock_is_low() {
    let capped = |mhz| {
        after(20, |gpu, _| {
            counters(gpu, 37.0, 59.0);
            gpu.throttle = Value(vec![Throttle::Power]);
            gpu.clock_mhz = Value(mhz);
        })
    };
    assert_eq!([capped(1700).kind, capped(800).kind], [ComputeBound, PowerCapped]);
    assert!(capped(1700).evidence.ends_with("at its power limit, 690 of 700 W"));
}

#[test]
fn only_a_compute_job_is_stalled_or_underused() {
    for (busy, of_job) in [(100.0, Stalled), (30.0, Underused)] {
        let kinds = [true, false].map(|compute| {
            kind(|gpu, _| {
                gpu.busy_percent = Value(busy);
                gpu.memory_busy_percent = Value(0.0);
                gpu.power_watts = Value(150.0);
                gpu.processes.items_mut()[0].compute = compute;
            })
        });
        assert_eq!(kinds, [of_job, Busy]);
    }
}

#[test]
fn a_job_that_starts_or_ends_is_not_underused_on_the_way() {
    let load = |t| if (15..30).contains(&t) { 99.0 } else { 0.0 };
    let verdicts = run(1, 45, |gpu, _, t| gpu.busy_percent = Value(load(t)));
    assert!(verdicts.iter().all(|gpus| matches!(gpus[0].kind, Idle | Busy)));
}

#[test]
fn bursts_shorter_than_a_sample_read_starved_steadily_but_a_desktops_blips_do_not() {
    // Half a second of work in every three and a half.
    let load = |t: i64| [48.0, 0.0, 0.0, 24.0, 24.0, 0.0, 0.0][t as usize % 7];
    for compute in [true, false] {
        let verdicts = run(1, 120, |gpu, _, t| {
            gpu.busy_percent = Value(load(t));
            gpu.processes.items_mut()[0].compute = compute;
        });
        assert!(verdicts[15..].iter().all(|gpus| (gpus[0].kind == Starved) == compute));
    }
}

#[test]
fn slow_bursts_read_starved_steadily_until_they_stop() {
    for (on, period) in [(10, 20), (3, 15), (1, 14)] {
        let works = |t: i64| t >= 200 || t % period < on;
        let verdicts =
            run(1, 220, |gpu, _, t| gpu.busy_percent = Value(if works(t) { 99.0 } else { 0.0 }));
        assert!(verdicts[60..200].iter().all(|gpus| gpus[0].kind == Starved), "{on} of {period}");
        assert_eq!(verdicts[219][0].kind, Busy);
    }
}

#[test]
fn training_that_starts_and_then_hangs_gets_no_wrong_advice_on_the_way() {
    let verdicts = run(1, 80, |gpu, _, t| {
        let [busy, memory, watts, mhz] = match t {
            ..20 => [0.0, 0.0, 121.0, 345.0],
            20..50 => [100.0, 48.0, 692.0, 1700.0],
            _ => [100.0, 0.0, 152.0, 1980.0],
        };
        gpu.busy_percent = Value(busy);
        gpu.memory_busy_percent = Value(memory);
        gpu.power_watts = Value(watts);
        gpu.clock_mhz = Value(mhz as u64);
        gpu.throttle = Value(if watts > 680.0 { vec![Throttle::Power] } else { vec![] });
    });
    let mut kinds: Vec<_> = verdicts.iter().map(|gpus| gpus[0].kind).collect();
    kinds.dedup();
    assert_eq!(kinds, [Idle, Busy, ComputeBound, Busy, Stalled]);
}

#[test]
fn a_card_with_a_low_power_limit_is_judged_as_a_large_one_is() {
    let small = |memory, watts: f64, mhz| {
        kind(|gpu, _| {
            gpu.power_limit_watts = Value(72.0);
            gpu.power_watts = Value(watts);
            gpu.memory_busy_percent = Value(memory);
            gpu.clock_mhz = Value(mhz);
            gpu.throttle = Value(if watts > 70.0 { vec![Throttle::Power] } else { vec![] });
        })
    };
    assert_eq!([small(0.0, 40.0, 1980), small(97.0, 72.0, 1260)], [Stalled, MemoryBound]);
}

#[test]
fn a_power_flag_that_comes_and_goes_does_not_make_the_verdict_flicker() {
    let verdicts = run(1, 100, |gpu, _, t| {
        gpu.throttle = Value(if t % 7 < 3 { vec![Throttle::Power] } else { vec![] });
    });
    assert!(verdicts.iter().all(|gpus| gpus[0].kind == PowerCapped));
}

#[test]
fn forgotten_samples_count_towards_no_verdict() {
    let last_verdicts = |seconds, forgets: bool| {
        let (mut judge, mut run) = (super::Judge::default(), crate::testing::demo_run(seconds));
        let mut last = run.pop().unwrap();
        run.iter_mut().for_each(|snapshot| judge.judge(snapshot));
        if forgets {
            judge.forget_samples();
        }
        judge.judge(&mut last);
        Vec::from_iter(last.gpus.into_iter().map(|gpu| gpu.verdict))
    };
    assert_eq!(last_verdicts(0..30, true), last_verdicts(29..30, false));
    assert_ne!(last_verdicts(0..30, false), last_verdicts(29..30, false));
}
