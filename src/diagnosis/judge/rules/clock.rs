//! Rules for a GPU whose clock is held down: by a power limit, by a setting, or for no known
//! reason.

use crate::diagnosis::judge::purpose::Purpose;
use crate::diagnosis::judge::sample::FULL_LOAD_PERCENT;
use crate::diagnosis::judge::window::{GpuWindow, LOADED_PERCENT, clauses};
use crate::snapshot::{Gpu, GpuKind, Throttle, Vendor, Verdict, VerdictKind as Kind};

/// A power limit under this share of the stock limit was lowered.
const LOWERED_PERCENT: f64 = 98.0;
/// Under this share of the highest clock, a clock is low. At their stock power limit, healthy cards
/// keep 54% or more.
const LOW_CLOCK_PERCENT: f64 = 45.0;
/// From this load on, a discrete card raises its clock for a compute job.
const BOOSTING_PERCENT: f64 = 75.0;

/// Matches a GPU at a power limit that was lowered. Where the stock limit is unknown, a low clock
/// stands in for that.
pub fn power_limit_is_low(window: &GpuWindow<'_>) -> Option<Verdict> {
    let gpu = window.gpu;
    let Some(stock) = gpu.hardware.stock_power_limit_watts else {
        return at_unknown_power_limit(window).filter(|_| is_low(window, Kind::PowerCapped));
    };
    let limit =
        gpu.power_limit_watts.get().filter(|limit| limit / stock * 100.0 < LOWERED_PERCENT)?;
    let remedy = remedy(gpu, stock);
    let advice = format!("its limit is {limit:.0} W, and {stock:.0} W at stock: {remedy}");
    Some(at_power_limit(window)?.advising(advice))
}

/// Matches a GPU that the driver says is at its power limit, if that limit may have been lowered.
pub fn at_unknown_power_limit(window: &GpuWindow<'_>) -> Option<Verdict> {
    if window.gpu.hardware.stock_power_limit_watts.is_some() || !window.is_power_capped() {
        return None;
    }
    let advice = "raise its power limit if it was lowered; else this is the card's full speed";
    Some(at_power_limit(window)?.advising(advice))
}

fn at_power_limit(window: &GpuWindow<'_>) -> Option<Verdict> {
    let kind = Kind::PowerCapped;
    let is_at_limit =
        window.draws_its_limit() || (window.is_power_capped() && window.is_steady_for(kind));
    (is_at_limit && window.reaches(kind, window.busy, LOADED_PERCENT))
        .then(|| Verdict::new(kind, clauses([window.power_text(), window.clock_text()])))
}

/// Says how to get the stock limit back. A laptop's firmware sets the limit, and nvidia-smi cannot.
fn remedy(gpu: &Gpu, stock: f64) -> String {
    match gpu.nvml_index {
        _ if gpu.name.contains("Laptop") => "plug in, or pick a faster profile".into(),
        Some(index) => format!("`nvidia-smi -i {index} -pl {stock:.0}`"),
        None if gpu.vendor == Vendor::Amd => "raise power1_cap, as LACT does".into(),
        None => "raise it".into(),
    }
}

/// Matches a GPU whose clock is held down by a setting, or for no known reason. Such a GPU draws
/// little power, which would otherwise read as too little work.
pub fn held_down(window: &GpuWindow<'_>) -> Option<Verdict> {
    let (cause, advice) = if is_set_down(window) {
        (
            "held down by a clock setting",
            "if the low clock is not meant, reset the locked or application clocks",
        )
    } else if is_stuck_low(window) {
        (
            "its clock is low",
            "check for locked clocks, a weak supply or a saving mode; else power it off",
        )
    } else {
        return None;
    };
    let evidence = clauses([window.busy_text(), Some(cause.into()), window.clock_text()]);
    Some(Verdict::new(Kind::Busy, evidence).advising(advice))
}

fn is_set_down(window: &GpuWindow<'_>) -> bool {
    window.gpu.clock_mhz.get() < window.gpu.max_clock_mhz.get()
        && window.is_throttled(Kind::Busy, &[Throttle::Setting])
}

/// Whether the clock is low under a load that should raise it. At a lighter load a GPU lowers its
/// clock by choice, and an Apple GPU does so at any load.
fn is_stuck_low(window: &GpuWindow<'_>) -> bool {
    let boosts_early = window.subject.is_compute_job() && window.gpu.kind == GpuKind::Discrete;
    is_low(window, Kind::Busy)
        && window.busy >= if boosts_early { BOOSTING_PERCENT } else { FULL_LOAD_PERCENT }
        && window.gpu.pace().is_none()
        && !window.has_side_work()
        && !window.draws_its_limit()
}

/// Whether the clock is low enough for a verdict of this kind.
pub fn is_low(window: &GpuWindow<'_>, kind: Kind) -> bool {
    window.clock_percent().is_some_and(|share| window.is_under(kind, share, LOW_CLOCK_PERCENT))
}

/// Adds a low clock to a verdict that names a bottleneck. The clock is then the thing to mend,
/// unless the stock power limit explains it, or a miner has lowered it to save power.
pub fn noting_low_clock(mut verdict: Verdict, window: &GpuWindow<'_>) -> Verdict {
    let is_bound = match verdict.kind {
        Kind::ComputeBound | Kind::MemoryBound => true,
        kind => kind == Kind::Busy && verdict.game,
    };
    // A game's rule comes before that for a clock setting, so any such setting is named here.
    let is_noted =
        is_bound && (is_low(window, verdict.kind) || (verdict.game && is_set_down(window)));
    let Some(clock) = window.clock_text().filter(|_| is_noted) else { return verdict };
    match held_down(window).filter(|_| window.subject.purpose != Purpose::Mining) {
        Some(held) => {
            verdict.lead_with(&held.evidence);
            Verdict { advice: held.advice, ..verdict }
        }
        None => verdict.saying(format_args!(", {clock}")),
    }
}
