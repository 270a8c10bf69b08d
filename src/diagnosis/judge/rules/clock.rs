//! Rules for a GPU whose clock is held down: by a power limit, by a setting, or for no known reason.

use crate::diagnosis::judge::sample::FULL_LOAD_PERCENT;
use crate::diagnosis::judge::window::{GpuWindow, LOADED_PERCENT, clauses};
use crate::snapshot::{Gpu, Throttle, Vendor, Verdict, VerdictKind as Kind};

/// A power limit under this share of the stock limit was lowered.
const LOWERED_PERCENT: f64 = 98.0;
/// From this share of its limit on, a card is at that limit even if it raises no flag.
const AT_LIMIT_PERCENT: f64 = 90.0;
/// Under this share of the highest clock, a clock is low. At their stock power limit, healthy cards
/// keep 54% or more.
const LOW_CLOCK_PERCENT: f64 = 45.0;

/// Matches a GPU at a power limit that was lowered. Where the stock limit is unknown, a low clock
/// stands in for that.
pub fn power_limit_is_low(window: &GpuWindow<'_>) -> Option<Verdict> {
    let gpu = window.gpu;
    let Some((limit, stock)) =
        gpu.power_limit_watts.get().zip(gpu.hardware.stock_power_limit_watts)
    else {
        let is_low = window.is_under(Kind::PowerCapped, window.clock_percent()?, LOW_CLOCK_PERCENT);
        return at_unknown_power_limit(window).filter(|_| is_low);
    };
    let is_held = limit / stock * 100.0 < LOWERED_PERCENT
        && (window.is_power_capped() || draws_its_limit(window));
    let advice =
        || format!("its limit is {limit:.0} W, and {stock:.0} W at stock: {}", remedy(gpu, stock));
    is_held.then(|| Some(power_capped(window)?.advising(advice())))?
}

/// Matches a GPU that the driver says is at its power limit, if that limit may have been lowered.
pub fn at_unknown_power_limit(window: &GpuWindow<'_>) -> Option<Verdict> {
    if window.gpu.hardware.stock_power_limit_watts.is_some() || !window.is_power_capped() {
        return None;
    }
    let advice = "raise its power limit if it was lowered; else this is the card's full speed";
    Some(power_capped(window)?.advising(advice))
}

fn power_capped(window: &GpuWindow<'_>) -> Option<Verdict> {
    let kind = Kind::PowerCapped;
    (window.reaches(kind, window.busy, LOADED_PERCENT) && window.is_steady_for(kind))
        .then(|| Verdict::new(kind, clauses([window.power_text(), window.clock_text()])))
}

fn draws_its_limit(window: &GpuWindow<'_>) -> bool {
    let share = window.power_percent();
    share.is_some_and(|share| window.reaches(Kind::PowerCapped, share, AT_LIMIT_PERCENT))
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

/// Matches a GPU whose clock is held down, though not by heat or power. Such a GPU draws little
/// power, which would otherwise read as too little work.
pub fn held_down(window: &GpuWindow<'_>) -> Option<Verdict> {
    let (cause, advice) = if is_set_down(window) {
        (
            "held down by a clock setting",
            "if the low clock is not meant, reset the locked or application clocks",
        )
    } else if is_stuck_low(window) {
        (
            "its clock is low for no reason that the driver gives",
            "check its power supply and power mode; if it stays low, power it off fully",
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

/// Whether the clock is low under full load with no cause in view. At a partial load, a GPU lowers
/// its clock by choice, and an Apple GPU does so at any load.
fn is_stuck_low(window: &GpuWindow<'_>) -> bool {
    is_low(window)
        && window.busy >= FULL_LOAD_PERCENT
        && window.gpu.pace().is_none()
        && !window.has_side_work()
        && !window.is_power_capped()
        && !draws_its_limit(window)
}

pub fn is_low(window: &GpuWindow<'_>) -> bool {
    window
        .clock_percent()
        .is_some_and(|share| window.is_under(Kind::Busy, share, LOW_CLOCK_PERCENT))
}

/// Adds a low clock to a verdict that names a bottleneck, as the clock is then the thing to mend.
pub fn noting_low_clock(mut verdict: Verdict, window: &GpuWindow<'_>) -> Verdict {
    if let Some(held) = held_down(window).filter(|_| is_low(window)) {
        verdict.lead_with(&held.evidence);
        verdict.advice = held.advice;
    }
    verdict
}
