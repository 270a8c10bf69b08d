//! The rules for a GPU's verdict, in their order of precedence. `docs/verdicts.md` says what each
//! threshold rests on.

mod bottleneck;
mod busy;
mod clock;
mod game;
mod health;
mod rest;
mod stall;
mod transfer;
mod waiting;

use super::sample::LONG_WINDOW;
use super::window::GpuWindow;
use super::{IDLE_PERCENT, spill};
use crate::snapshot::reading::Explained;
use crate::snapshot::units::rough_span;
use crate::snapshot::{Reading, Verdict, VerdictKind};

pub use self::clock::held_down;
pub use self::game::processes_to_time;
pub use self::health::reported_fault;
pub use self::rest::held_without_work;

/// A shorter watch than this may have caught only one burst of a job, or one gap.
const LEAST_WATCH_SECONDS: f64 = 5.0;

type Rule = fn(&GpuWindow<'_>) -> Option<Verdict>;

const RULES: [Rule; 18] = [
    health::slowed_by_hardware,
    health::thermal,
    |window| spill::of_gpu(window.gpu),
    transfer::spilling,
    transfer::link_bound,
    rest::holding,
    waiting::starved,
    rest::idle,
    clock::power_limit_is_low,
    game::frame_rate,
    bottleneck::by_counters,
    stall::stalled,
    transfer::only_copies,
    transfer::communication_bound,
    bottleneck::by_memory_load_and_power,
    clock::at_unknown_power_limit,
    clock::held_down,
    waiting::underused,
];

pub fn decide(window: &GpuWindow<'_>) -> Reading<Verdict> {
    let found = RULES.iter().find_map(|rule| rule(window));
    match (found, window.gpu.busy_percent.partial().cloned()) {
        // The visible processes do no work, but hidden processes may, so no verdict is given.
        (None, Some(hidden)) if window.work < IDLE_PERCENT => Reading::Missing(hidden),
        (found, caveat) => {
            let verdict = found.unwrap_or_else(|| busy::busy(window));
            let verdict = clock::noting_low_clock(verdict, window);
            Reading::with_caveat(admit_short_watch(verdict, window), caveat)
        }
    }
}

/// Says in the evidence if a verdict rests on a job's load, and that load was not watched for long
/// enough. A load that swings needs the long window, in which slow bursts show as such.
fn admit_short_watch(verdict: Verdict, window: &GpuWindow<'_>) -> Verdict {
    use VerdictKind::*;
    let needed = match verdict.kind {
        Busy | ComputeBound | MemoryBound if !window.is_steady() => {
            LONG_WINDOW - LEAST_WATCH_SECONDS
        }
        Idle | Busy | Underused | Stalled | ComputeBound | MemoryBound | FrameCapped => {
            LEAST_WATCH_SECONDS
        }
        _ => return verdict,
    };
    let watched = window.watched_seconds();
    match window.subject.process(window.gpu) {
        Some(_) if watched < needed => verdict.saying(format_args!(
            "; watched for {}, too short to be sure",
            rough_span(watched.max(1.0))
        )),
        _ => verdict,
    }
}
