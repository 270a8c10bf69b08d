//! Rules for a GPU that is broken, or slowed by its board or by heat.

use crate::diagnosis::judge::IDLE_PERCENT;
use crate::diagnosis::judge::window::{GpuWindow, clauses};
use crate::snapshot::gpu::Temperature;
use crate::snapshot::reading::Explained;
use crate::snapshot::verdict::Figure;
use crate::snapshot::{Gpu, GpuState, Throttle, Verdict, VerdictKind as Kind};

/// If every sensor is further than this from its limit, the hot part must be one that has no
/// sensor.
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
    // Two samples are needed, as a single one may have caught a passing dip.
    let measured = window.samples.iter().filter(|sample| !sample.is_recalled).count();
    if measured < 2 || !window.is_throttled(Kind::Fault, &[Throttle::Hardware]) {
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
    let verdict = Verdict::new(Kind::Thermal, "slowed by heat");
    let verdict = match (nearest_its_limit(window.gpu), window.gpu.temperature_celsius.get()) {
        (Some(sensor), _) => {
            let is_far = sensor.headroom() > FAR_FROM_LIMIT_CELSIUS;
            let place = if is_far { " elsewhere on the board" } else { "" };
            verdict
                .saying(format_args!("{place}, {} at ", sensor.name))
                .quoting(Figure::celsius(sensor.celsius))
        }
        (None, Some(celsius)) => verdict.saying(" at ").quoting(Figure::celsius(celsius)),
        (None, None) => verdict,
    };
    let clock = window.clock_text().map(|clock| format!(", {clock}"));
    Some(
        verdict
            .saying(clock.unwrap_or_default())
            .advising("check its fans and airflow, or lower its power limit"),
    )
}

fn nearest_its_limit(gpu: &Gpu) -> Option<&Temperature> {
    gpu.temperatures.iter().min_by(|a, b| a.headroom().total_cmp(&b.headroom()))
}
