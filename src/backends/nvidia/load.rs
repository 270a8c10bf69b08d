//! Reads the load of the GPU and of its memory over the whole interval. NVML's plain figure covers
//! as little as a sixth of a second, so it misses most bursts.

use std::time::Duration;

use jiff::Timestamp;
use nvml_wrapper::enum_wrappers::device::Sampling;
use nvml_wrapper::struct_wrappers::device::Utilization;

use super::raw::Handle;
use crate::snapshot::reading::{tenths, within};
use crate::snapshot::{Attempt, Gpu, GpuKind, Reading, Reason, Why};

/// The longest interval that the driver's samples are trusted to cover. On an H200 it keeps 14 s of
/// them, five to a second.
const SAMPLES_KEPT: Duration = Duration::from_secs(12);
const STUCK: Why = Why::new(Reason::Unsupported, "on this chip NVML's memory load stays at 0");

/// Sets the loads of the GPU and of its memory. `gpu` must already have its counters.
pub fn read(handle: &Handle, latest: Attempt<Utilization>, interval: Duration, gpu: &mut Gpu) {
    let latest = match latest {
        Ok(latest) => latest,
        Err(why) => {
            gpu.busy_percent = Reading::Missing(why.clone());
            gpu.memory_busy_percent = Reading::Missing(why);
            return;
        }
    };
    gpu.busy_steps = steps(handle, Sampling::GpuUtilization, interval);
    let sampled = mean(&gpu.busy_steps);
    // A counter at zero is ignored, so that it cannot override another reading that saw work.
    let counted = gpu.counter("graphics_activity").filter(|&percent| percent > 0.0);
    let whole = if interval <= SAMPLES_KEPT { sampled.or(counted) } else { counted.or(sampled) };
    gpu.busy_percent = whole.map_or_else(|| percent(latest.gpu), Ok).into();

    let memory = mean(&steps(handle, Sampling::MemoryUtilization, interval));
    gpu.memory_busy_percent = match memory.map_or_else(|| percent(latest.memory), Ok) {
        Ok(0.0) if gpu.kind == GpuKind::Integrated => Reading::Missing(STUCK),
        load => load.into(),
    };
}

/// The driver's samples of the last interval, oldest first.
fn steps(handle: &Handle, kind: Sampling, interval: Duration) -> Vec<f64> {
    let microseconds = || Timestamp::now().as_microsecond() as u64;
    let since = microseconds().saturating_sub(interval.as_micros() as u64);
    let mut samples = handle.load_samples(kind, since).unwrap_or_default();
    let until = microseconds();
    samples.retain(|&(time, percent)| time > since && time <= until && percent <= 100);
    samples.sort_unstable();
    samples.into_iter().map(|(_, percent)| percent as f64).collect()
}

fn mean(steps: &[f64]) -> Option<f64> {
    (!steps.is_empty()).then(|| tenths(steps.iter().sum::<f64>() / steps.len() as f64))
}

pub fn percent(value: u32) -> Attempt<f64> {
    within(value, 0, 100).map(f64::from)
}
