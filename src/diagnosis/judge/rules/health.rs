//! A GPU that is broken, or slowed by its board or by heat.

use crate::diagnosis::judge::IDLE_PERCENT;
use crate::diagnosis::judge::window::{GpuWindow, clauses};
use crate::snapshot::gpu::Temperature;
use crate::snapshot::reading::Explained;
use crate::snapshot::verdict::Figure;
use crate::snapshot::{Gpu, GpuState, Throttle, Verdict, VerdictKind as Kind};

/// With every sensor further from its limit, the hot part is one that has none.
const FAR_FROM_LIMIT_CELSIUS: f64 = 20.0;

pub fn reported_fault(gpu: &Gpu) -> Option<Verdict> {
    let serious = gpu.faults.items().iter().find(|fault| fault.serious).map(|fault| &fault.detail);
    let lost =
        gpu.busy_percent.missing().filter(|_| gpu.state == GpuState::Lost).map(|why| &why.detail);
    Some(
        Verdict::new(Kind::Fault, serious.or(lost)?.clone())
            .advising("move its jobs elsewhere, read `dmesg`, then reset the GPU or reboot"),
    )
}

pub fn slowed_by_hardware(window: &GpuWindow<'_>) -> Option<Verdict> {
    // One sample may have caught a passing dip.
    if window.samples.len() < 2 || !window.is_throttled(Kind::Fault, &[Throttle::Hardware]) {
        return None;
    }
    let cause = Some("slowed by the board or its power supply".into());
    Some(
        Verdict::new(Kind::Fault, clauses([cause, window.clock_text()]))
            .advising("check its power cables and the power supply"),
    )
}

pub fn thermal(window: &GpuWindow<'_>) -> Option<Verdict> {
    if window.work < IDLE_PERCENT || !window.is_throttled(Kind::Thermal, &[Throttle::Thermal]) {
        return None;
    }
    let (cause, figure) =
        match (nearest_its_limit(window.gpu), window.gpu.temperature_celsius.get()) {
            (Some(sensor), _) => {
                let figure = Figure::celsius(sensor.celsius);
                let place = if sensor.headroom() > FAR_FROM_LIMIT_CELSIUS {
                    " elsewhere on the board"
                } else {
                    ""
                };
                (format!("slowed by heat{place}, {} at {figure}", sensor.name), Some(figure))
            }
            (None, Some(celsius)) => {
                let figure = Figure::celsius(celsius);
                (format!("slowed by heat at {figure}"), Some(figure))
            }
            (None, None) => ("slowed by heat".into(), None),
        };
    Some(
        Verdict::new(Kind::Thermal, clauses([Some(cause), window.clock_text()]))
            .quoting(figure)
            .advising("check its fans and airflow, or lower its power limit"),
    )
}

fn nearest_its_limit(gpu: &Gpu) -> Option<&Temperature> {
    gpu.temperatures.iter().min_by(|a, b| a.headroom().total_cmp(&b.headroom()))
}
