//! The rules for a GPU's verdict, in their order of precedence. `docs/verdicts.md` says what each
//! threshold rests on.

mod bottleneck;
mod health;
mod transfer;
mod waiting;

use super::window::{GpuWindow, clauses};
use super::{IDLE_PERCENT, spill};
use crate::snapshot::reading::Explained;
use crate::snapshot::{Reading, Throttle, Verdict, VerdictKind};

pub use self::health::reported_fault;
pub use self::waiting::held_without_work;

type Rule = fn(&GpuWindow<'_>) -> Option<Verdict>;

const RULES: [Rule; 17] = [
    health::slowed_by_hardware,
    health::thermal,
    |window| spill::of_gpu(window.gpu),
    transfer::spilling,
    transfer::link_bound,
    waiting::holding,
    waiting::starved,
    waiting::idle,
    bottleneck::slowed_far_by_power,
    bottleneck::by_counters,
    waiting::stalled,
    transfer::only_copies,
    transfer::communication_bound,
    bottleneck::by_memory_load_and_power,
    bottleneck::power_capped,
    held_by_clock_setting,
    waiting::underused,
];

pub fn decide(window: &GpuWindow<'_>) -> Reading<Verdict> {
    let found = RULES.iter().find_map(|rule| rule(window));
    match (found, window.gpu.busy_percent.partial().cloned()) {
        // The visible processes do no work, but hidden processes may, so no verdict is given.
        (None, Some(hidden)) if window.work < IDLE_PERCENT => Reading::Missing(hidden),
        (found, caveat) => Reading::with_caveat(found.unwrap_or_else(|| busy(window)), caveat),
    }
}

/// Matches a GPU whose clock is held down by a setting. Such a GPU draws little power, which would
/// otherwise read as too little work.
fn held_by_clock_setting(window: &GpuWindow<'_>) -> Option<Verdict> {
    let below_max = window.gpu.clock_mhz.get() < window.gpu.max_clock_mhz.get();
    if !below_max || !window.is_throttled(VerdictKind::Busy, &[Throttle::Setting]) {
        return None;
    }
    let setting = Some("held down by a clock setting".into());
    let evidence = clauses([window.busy_text(), setting, window.clock_text()]);
    Some(
        Verdict::new(VerdictKind::Busy, evidence)
            .advising("if the low clock is not meant, reset the locked or application clocks"),
    )
}

fn busy(window: &GpuWindow<'_>) -> Verdict {
    let side_engine = window.gpu.busiest_side_engine().filter(|&(_, load)| load >= window.busy);
    let evidence = match side_engine {
        Some((name, load)) if load >= IDLE_PERCENT => format!("{name} engine at {load:.0}%"),
        _ if let Some(awake) = window.gpu.unexplained_media_percent() => {
            format!("its media GT is awake {awake:.0}% of the time")
        }
        _ if window.gpu.busy_percent.partial().is_some() => {
            format!("at least {:.0}% busy", window.work)
        }
        _ => clauses([
            Some(window.work_text()),
            window.busiest_pipe_text(),
            window.memory_text(),
            window.power_text(),
        ]),
    };
    Verdict::new(VerdictKind::Busy, evidence)
}
