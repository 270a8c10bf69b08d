//! The verdict for a GPU that works, and on which no one limit shows.

use crate::diagnosis::judge::IDLE_PERCENT;
use crate::diagnosis::judge::window::{GpuWindow, LOADED_PERCENT, clauses};
use crate::snapshot::reading::Explained;
use crate::snapshot::{Verdict, VerdictKind};

/// From this load on, closing the gaps in a GPU's work would gain little.
pub const NEARLY_FULL_PERCENT: f64 = 80.0;

pub fn busy(window: &GpuWindow<'_>) -> Verdict {
    let side_engine = window.gpu.busiest_side_engine();
    let side_engine = side_engine.filter(|&(_, load)| load >= window.busy.max(IDLE_PERCENT));
    let media_awake = window.gpu.unexplained_media_percent();
    let evidence = match (side_engine, media_awake) {
        (Some((name, load)), _) => format!("{name} engine at {load:.0}%"),
        (_, Some(awake)) => format!("its media GT is awake {awake:.0}% of the time"),
        _ if window.gpu.busy_percent.partial().is_some() => {
            format!("at least {:.0}% busy", window.work)
        }
        _ => figures(window),
    };
    let is_nearly_full = window.work >= NEARLY_FULL_PERCENT;
    let advice = match (side_engine, media_awake) {
        _ if window.work < LOADED_PERCENT => None,
        (Some(_), _) if is_nearly_full => Some("that engine is the limit, and not the GPU's cores"),
        (Some(_), _) => Some("that engine has room for more"),
        (_, Some(_)) => Some("run as root to see which video engine works, and how hard"),
        _ if is_nearly_full => {
            Some("the GPU is the limit; a profile of its kernels would tell which part of it")
        }
        _ if !window.is_steady() => Some("its load varies, so the GPU is the limit only at times"),
        _ if window.subject.is_compute_job() => Some(window.subject.purpose.if_waiting()),
        _ => Some("the GPU has time to spare, so it is not the limit"),
    };
    Verdict { advice: advice.map(Into::into), ..Verdict::new(VerdictKind::Busy, evidence) }
}

/// The figures from which a reader can judge a GPU's work.
pub fn figures(window: &GpuWindow<'_>) -> String {
    clauses([
        Some(window.work_text()),
        window.busiest_pipe_text(),
        window.memory_text(),
        window.power_text(),
    ])
}
