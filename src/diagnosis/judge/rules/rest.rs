//! Rules for a GPU that has no work.

use jiff::Timestamp;

use crate::diagnosis::judge::IDLE_PERCENT;
use crate::diagnosis::judge::quiet::Quiet;
use crate::diagnosis::judge::sample::only_seems_busy;
use crate::diagnosis::judge::window::{GpuWindow, clauses};
use crate::snapshot::moment::Moment;
use crate::snapshot::reading::Explained;
use crate::snapshot::units::{MIB, span};
use crate::snapshot::verdict::Figure;
use crate::snapshot::{Verdict, VerdictKind as Kind};

const HOLDING_SECONDS: f64 = 60.0;
const HELD_BYTES: u64 = 256 * MIB;
/// Where processes are hidden, a GPU that is awake for up to this share of the time still counts as
/// idle.
const IDLE_AWAKE_PERCENT: f64 = 20.0;

pub fn holding(window: &GpuWindow<'_>) -> Option<Verdict> {
    let gpu = window.gpu;
    if !gpu.has_compute_job() {
        return None;
    }
    let sizes = gpu.compute_processes().filter_map(|process| process.memory_bytes.get());
    // Fall back on the GPU's used memory, as under WSL2 a process has no size.
    let held = sizes.reduce(u64::saturating_add).or(gpu.memory.used_bytes.get())?;
    let verdict = held_without_work(held, window.quiet?, window.now)?;
    Some(match only_seems_busy(gpu, window.subject) {
        true => verdict.saying(format_args!("; {}", false_load_text(window))).likely_if(true),
        false => verdict,
    })
}

pub fn held_without_work(held: u64, quiet: Quiet, now: f64) -> Option<Verdict> {
    let Quiet { since, is_exact } = quiet;
    let (quiet_seconds, bound) = (now - since, if is_exact { "" } else { " or more" });
    let since = Timestamp::from_millisecond((since * 1e3).round() as i64).ok().map(Moment);
    (held >= HELD_BYTES && quiet_seconds >= HOLDING_SECONDS).then(|| {
        Verdict { since, since_at_latest: !is_exact, ..Verdict::new(Kind::Holding, "") }
            .quoting(Figure::bytes(held))
            .saying(format_args!(" held, and no work for {}{bound}", span(quiet_seconds)))
            .advising("end the job or unload its model, if nobody is using it")
    })
}

pub fn idle(window: &GpuWindow<'_>) -> Option<Verdict> {
    let at_most = window.mean(|sample| Some(sample.work_at_most))?;
    if !window.is_under(Kind::Idle, window.work, IDLE_PERCENT) || at_most > IDLE_AWAKE_PERCENT {
        return None;
    }
    if only_seems_busy(window.gpu, window.subject) {
        let advice = "to let the card rest, start the program with GPU_MAX_HW_QUEUES=1";
        return Some(
            Verdict::new(Kind::Idle, false_load_text(window)).likely_if(true).advising(advice),
        );
    }
    let partial = window.gpu.busy_percent.partial().is_some();
    let seen = if partial { " with the processes in view" } else { "" };
    let load = format!("{}{seen}", window.work_text());
    Some(Verdict::new(Kind::Idle, clauses([Some(load), window.gpu.awake_text()])))
}

fn false_load_text(window: &GpuWindow<'_>) -> String {
    format!("reads {:.0}% busy, but at idle power and its lowest memory clock", window.busy)
}
