//! Rules for a GPU that has too little work.

use crate::diagnosis::judge::IDLE_PERCENT;
use crate::diagnosis::judge::sample::RESTING_POWER_PERCENT;
use crate::diagnosis::judge::window::{GpuWindow, MOSTLY_BUSY_PERCENT, clauses};
use crate::snapshot::gpu::GAP_PERCENT;
use crate::snapshot::reading::Explained;
use crate::snapshot::{Verdict, VerdictKind as Kind};

/// The thresholds of load: a step is a burst from `burst` upwards, and a gap up to `gap`.
#[derive(Clone, Copy)]
struct Levels {
    burst: f64,
    gap: f64,
    /// The least share of the steps that must be bursts.
    burst_percent: f64,
}

const FULL_BURSTS: Levels = Levels { burst: 60.0, gap: GAP_PERCENT, burst_percent: 5.0 };
/// Lower levels for bursts shorter than a step, which read as a lower load. They apply only to
/// compute jobs, as a desktop's blips look the same.
const SHORT_BURSTS: Levels = Levels { burst: 20.0, gap: IDLE_PERCENT, burst_percent: 2.0 };
const STARVED_SWINGS: usize = 5;
/// A load that has not swung between burst and gap for this long is not bursty any more.
const STARVED_PAUSE_SECONDS: f64 = 15.0;
const STARVED_GAP_PERCENT: f64 = 20.0;

const UNDERUSED_SM_PERCENT: f64 = 35.0;
const UNDERUSED_MEMORY_PERCENT: f64 = 30.0;

pub fn starved(window: &GpuWindow<'_>) -> Option<Verdict> {
    let computes = window.subject.is_compute_job();
    let waiting = share_between_bursts(window, FULL_BURSTS)
        .or_else(|| share_between_bursts(window, SHORT_BURSTS).filter(|_| computes))?;
    let advice = window.subject.purpose.if_waiting();
    let evidence = format!("works in bursts, and waits {waiting:.0}% of the time");
    Some(Verdict::new(Kind::Starved, evidence).advising(advice))
}

/// Returns the percentage of steps that are gaps, if the load keeps swinging between bursts and
/// gaps. A job that merely starts or ends swings only once.
fn share_between_bursts(window: &GpuWindow<'_>, levels: Levels) -> Option<f64> {
    let (mut steps, mut bursts, mut gaps, mut swings) = (0.0, 0.0, 0.0, 0);
    let mut was_burst = None;
    let mut last_swing = f64::NEG_INFINITY;
    let timed_steps =
        window.samples.iter().flat_map(|s| s.steps.iter().map(|&load| (s.time, load)));
    for (time, load) in timed_steps {
        steps += 1.0;
        let is_burst = load >= levels.burst;
        if is_burst {
            bursts += 1.0;
        } else if load <= levels.gap {
            gaps += 1.0;
        } else {
            continue;
        }
        if was_burst.replace(is_burst) == Some(!is_burst) {
            swings += 1;
            last_swing = time;
        }
    }
    let kind = Kind::Starved;
    // A starved GPU needs one swing fewer to stay so, as a swing leaves the window before the next
    // comes in.
    let least_swings = STARVED_SWINGS - usize::from(window.previous_verdict == Some(kind));
    let gap_percent = gaps / steps * 100.0;
    let starved = swings >= least_swings
        && window.samples.last()?.time - last_swing < STARVED_PAUSE_SECONDS
        && window.reaches(kind, bursts / steps * 100.0, levels.burst_percent)
        && window.reaches(kind, gap_percent, STARVED_GAP_PERCENT);
    starved.then_some(gap_percent)
}

/// Matches a job that leaves its GPU idle for a good part of the time, or that fills little of it.
pub fn underused(window: &GpuWindow<'_>) -> Option<Verdict> {
    let kind = Kind::Underused;
    let under = |value: Option<f64>, threshold| value.map(|v| window.is_under(kind, v, threshold));
    let sm = window.mean(|sample| sample.sm);
    let low_memory = under(window.memory_percent(), UNDERUSED_MEMORY_PERCENT);
    let low_power = under(window.power_percent(), RESTING_POWER_PERCENT);
    let is_mostly_empty = match under(sm, UNDERUSED_SM_PERCENT) {
        Some(few_sms) => few_sms && low_memory != Some(false),
        None => low_memory == Some(true) && low_power == Some(true),
    };
    let underused = (is_mostly_empty || window.is_under(kind, window.work, MOSTLY_BUSY_PERCENT))
        && window.subject.is_compute_job()
        && window.gpu.busy_percent.partial().is_none()
        && !window.has_side_work()
        && window.is_steady_for(kind);
    underused.then(|| {
        let parts =
            [window.busy_text(), window.sm_text(), window.memory_text(), window.power_text()];
        let advice = match window.has_small_kernels() {
            true => window.subject.purpose.if_kernels_are_small(),
            false => window.subject.purpose.if_waiting(),
        };
        Verdict::new(kind, clauses(parts)).likely_if(sm.is_none()).advising(advice)
    })
}
