//! Rules for a GPU that has no work, has too little, or only appears to work.

use jiff::Timestamp;

use super::transfer::COPYING_PERCENT;
use crate::diagnosis::judge::IDLE_PERCENT;
use crate::diagnosis::judge::sample::Pipe;
use crate::diagnosis::judge::window::{GpuWindow, clauses};
use crate::snapshot::gpu::AwakeCause;
use crate::snapshot::moment::Moment;
use crate::snapshot::reading::Explained;
use crate::snapshot::text::join;
use crate::snapshot::units::{MIB, span};
use crate::snapshot::verdict::Figure;
use crate::snapshot::{Gpu, Process, Verdict, VerdictKind as Kind};

const HOLDING_SECONDS: f64 = 60.0;
const HELD_BYTES: u64 = 256 * MIB;
/// Where processes are hidden, a GPU that is awake for up to this share of the time still counts as
/// idle.
const IDLE_AWAKE_PERCENT: f64 = 20.0;
const MAX_NAMED_PROCESSES: usize = 3;

/// The thresholds of load: a step is a burst from `burst` upwards, and a gap up to `gap`.
#[derive(Clone, Copy)]
struct Levels {
    burst: f64,
    gap: f64,
    /// The least share of the steps that must be bursts.
    burst_percent: f64,
}

const FULL_BURSTS: Levels = Levels { burst: 60.0, gap: 20.0, burst_percent: 5.0 };
/// Lower levels for bursts shorter than a step, which read as a lower load. They apply only to
/// compute jobs, as a desktop's blips look the same.
const SHORT_BURSTS: Levels = Levels { burst: 20.0, gap: IDLE_PERCENT, burst_percent: 2.0 };
const STARVED_SWINGS: usize = 5;
/// A load that has not swung between burst and gap for this long is not bursty any more.
const STARVED_PAUSE_SECONDS: f64 = 15.0;
const STARVED_GAP_PERCENT: f64 = 20.0;

const STALLED_BUSY_PERCENT: f64 = 90.0;
const STALLED_MEMORY_PERCENT: f64 = 5.0;
const STALLED_POWER_PERCENT: f64 = 65.0;
const STALLED_ARITHMETIC_PERCENT: f64 = 2.0;
const STALLED_NVLINK_BYTES_PER_SECOND: f64 = 1e9;

const UNDERUSED_BUSY_PERCENT: f64 = 40.0;
const UNDERUSED_SM_PERCENT: f64 = 35.0;
const UNDERUSED_MEMORY_PERCENT: f64 = 30.0;
const UNDERUSED_POWER_PERCENT: f64 = 45.0;

pub fn holding(window: &GpuWindow<'_>) -> Option<Verdict> {
    let gpu = window.gpu;
    if !gpu.has_compute_job() {
        return None;
    }
    let sizes = gpu.compute_processes().filter_map(|process| process.memory_bytes.get());
    // Fall back on the GPU's used memory, as under WSL2 a process has no size.
    let held = sizes.reduce(u64::saturating_add).or(gpu.memory.used_bytes.get())?;
    held_without_work(held, window.quiet_since, window.now)
}

pub fn held_without_work(held: u64, since: f64, now: f64) -> Option<Verdict> {
    let quiet_seconds = now - since;
    let since = Timestamp::from_millisecond((since * 1e3).round() as i64).ok().map(Moment);
    (held >= HELD_BYTES && quiet_seconds >= HOLDING_SECONDS).then(|| {
        Verdict { since, ..Verdict::new(Kind::Holding, "") }
            .quoting(Figure::bytes(held))
            .saying(format_args!(" held, and no work for {}", span(quiet_seconds)))
            .advising("end the job or unload its model, if nobody is using it")
    })
}

pub fn idle(window: &GpuWindow<'_>) -> Option<Verdict> {
    let at_most = window.mean(|sample| Some(sample.work_at_most))?;
    if !window.is_under(Kind::Idle, window.work, IDLE_PERCENT) || at_most > IDLE_AWAKE_PERCENT {
        return None;
    }
    let partial = window.gpu.busy_percent.partial().is_some();
    let seen = if partial { " with the processes in view" } else { "" };
    let load = format!("{}{seen}", window.work_text());
    Some(Verdict::new(Kind::Idle, clauses([Some(load), awake_text(window.gpu)])))
}

fn awake_text(gpu: &Gpu) -> Option<String> {
    Some(match gpu.awake_cause.as_ref()? {
        AwakeCause::Display(connector) => format!("kept awake by the display on {connector}"),
        AwakeCause::Policy => "kept awake as runtime power management is off".into(),
        AwakeCause::Driver => "kept awake as the driver's runtime D3 is off".into(),
        AwakeCause::WakeFlag => "kept awake by --wake".into(),
        AwakeCause::Clients => {
            let mut processes: Vec<&Process> = gpu.processes.items().iter().collect();
            processes.sort_by_key(|process| std::cmp::Reverse(process.memory_bytes.get()));
            let name = |process: &&Process| match process.name.value() {
                Some(name) => name.to_string(),
                None => format!("PID {}", process.pid),
            };
            let names = join(processes.iter().take(MAX_NAMED_PROCESSES).map(name), " and ");
            if names.is_empty() {
                return None;
            }
            format!("awake and held open by {names}")
        }
    })
}

pub fn starved(window: &GpuWindow<'_>) -> Option<Verdict> {
    let computes = window.gpu.has_compute_job();
    let waiting = share_between_bursts(window, FULL_BURSTS)
        .or_else(|| share_between_bursts(window, SHORT_BURSTS).filter(|_| computes))?;
    let advice = match computes {
        true => "check what feeds it: the data loader, the CPU, the disk or the network",
        false => "check whether the CPU or the disk holds the program up",
    };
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

/// Matches a GPU that is busy but does no work: a kernel that spins on a flag is always running,
/// and moves and computes nothing.
pub fn stalled(window: &GpuWindow<'_>) -> Option<Verdict> {
    let kind = Kind::Stalled;
    let under = |value: Option<f64>, threshold| value.map(|v| window.is_under(kind, v, threshold));
    // The integer units are left out, as the spinning itself keeps them active.
    let floating = window.pipes().filter(|&(pipe, _)| pipe != Pipe::Integer);
    let arithmetic = floating.map(|(_, percent)| percent).reduce(f64::max);
    let no_arithmetic = under(arithmetic, STALLED_ARITHMETIC_PERCENT);
    let low_power = under(window.power_percent(), STALLED_POWER_PERCENT);
    let nvlink = window.mean(|sample| sample.nvlink_bytes_per_second);
    let signs = [
        no_arithmetic,
        low_power,
        under(window.mean(|sample| sample.pcie), COPYING_PERCENT),
        under(nvlink, STALLED_NVLINK_BYTES_PER_SECOND),
    ];
    let processes = &window.gpu.processes;
    let is_out_of_view = processes.items().is_empty() && processes.partial().is_some();
    let stalled = (window.gpu.has_compute_job() || is_out_of_view)
        && window.reaches(kind, window.busy, STALLED_BUSY_PERCENT)
        && under(window.memory_percent(), STALLED_MEMORY_PERCENT)?
        && no_arithmetic.or(low_power)?
        && !signs.contains(&Some(false));
    stalled.then(|| {
        let load = Some(match window.verdict_seconds.floor() {
            seconds @ 1.0.. if window.previous_verdict == Some(kind) => {
                format!("{:.0}% busy but no work for {}", window.busy, span(seconds))
            }
            _ => format!("{:.0}% busy but does no work", window.busy),
        });
        let parts = [load, window.sm_text(), window.memory_text(), window.power_text()];
        Verdict::new(kind, clauses(parts))
            .likely_if(arithmetic.is_none())
            .advising("look for a hung or crashed rank: read each one's log and stack")
    })
}

pub fn underused(window: &GpuWindow<'_>) -> Option<Verdict> {
    let kind = Kind::Underused;
    let under = |value: Option<f64>, threshold| value.map(|v| window.is_under(kind, v, threshold));
    let sm = window.mean(|sample| sample.sm);
    let low_memory = under(window.memory_percent(), UNDERUSED_MEMORY_PERCENT);
    let low_power = under(window.power_percent(), UNDERUSED_POWER_PERCENT);
    // A busy video engine rules this verdict out: a transcode has a compute context, but little use
    // for the cores.
    let side_work = window.gpu.busiest_side_engine().map_or(0.0, |(_, percent)| percent);
    let has_room = window.is_under(kind, window.work, UNDERUSED_BUSY_PERCENT)
        || under(sm, UNDERUSED_SM_PERCENT)
            .unwrap_or(low_memory == Some(true) && low_power == Some(true));
    let underused = has_room
        && window.gpu.has_compute_job()
        && window.gpu.busy_percent.partial().is_none()
        && low_memory != Some(false)
        && side_work < (window.busy / 2.0).max(IDLE_PERCENT)
        && window.is_steady(kind);
    underused.then(|| {
        let parts =
            [window.busy_text(), window.sm_text(), window.memory_text(), window.power_text()];
        Verdict::new(kind, clauses(parts))
            .likely_if(sm.is_none())
            .advising("give it more at once: a larger batch, more requests, or a second job")
    })
}
