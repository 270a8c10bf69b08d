//! Reads the load of the GPU and of its memory over the whole interval. NVML's plain figure covers
//! as little as a sixth of a second, so it misses most bursts.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use nvml_wrapper::enum_wrappers::device::Sampling;
use nvml_wrapper::struct_wrappers::device::Utilization;

use super::raw::Handle;
use crate::snapshot::gpu::PastSecond;
use crate::snapshot::reading::{tenths, within};
use crate::snapshot::{Attempt, Gpu, GpuKind, Reading, Reason, Why};

/// The longest interval that the driver's samples are trusted to cover. On an H200 it keeps 14 s of
/// them, five to a second.
const SAMPLES_KEPT: Duration = Duration::from_secs(12);
/// How far the first reading looks back.
const PAST: Duration = Duration::from_secs(14);
const NO_SAMPLES: Why = Why::new(Reason::Unsupported, "the driver gave no shorter samples");
const TOO_LONG: Why =
    Why::new(Reason::Unsupported, "the driver's samples cover an interval of at most 12 s");
const STUCK: Why = Why::new(Reason::Unsupported, "on this chip NVML's memory load stays at 0");

/// The driver's samples, the oldest first.
struct Samples(Vec<Sample>);

struct Sample {
    /// The end of the time that the sample covers.
    time: Timestamp,
    age: Duration,
    percent: f64,
}

/// Sets the loads of the GPU and of its memory. `gpu` must already have its counters. The first
/// reading also takes the driver's older samples, which the same two calls give.
pub fn read(
    handle: &Handle,
    latest: Attempt<Utilization>,
    interval: Duration,
    is_first: bool,
    gpu: &mut Gpu,
) {
    let latest = match latest {
        Ok(latest) => latest,
        Err(why) => {
            gpu.busy_percent = Reading::Missing(why.clone());
            gpu.busy_min_percent = Reading::Missing(why.clone());
            gpu.memory_busy_percent = Reading::Missing(why);
            return;
        }
    };
    let reach = if is_first { interval.max(PAST) } else { interval };
    let [busy, memory] = [Sampling::GpuUtilization, Sampling::MemoryUtilization]
        .map(|kind| Samples::read(handle, kind, reach));
    let present = Duration::ZERO..interval;
    gpu.busy_steps = busy.aged(&present);
    gpu.busy_step_ends = busy.within(&present).map(|sample| sample.time).collect();
    let sampled = mean(&gpu.busy_steps);
    // A counter at zero is ignored, so that it cannot override another reading that saw work.
    let counted = gpu.counter("graphics_activity").filter(|&percent| percent > 0.0);
    let whole = if interval <= SAMPLES_KEPT { sampled.or(counted) } else { counted.or(sampled) };
    gpu.busy_percent = whole.map_or_else(|| percent(latest.gpu), Ok).into();
    let lowest = gpu.busy_steps.iter().copied().reduce(f64::min).ok_or(NO_SAMPLES);
    gpu.busy_min_percent = if interval <= SAMPLES_KEPT { lowest } else { Err(TOO_LONG) }.into();

    let memory_load = mean(&memory.aged(&present)).map_or_else(|| percent(latest.memory), Ok);
    gpu.memory_busy_percent = match memory_load {
        Ok(0.0) if gpu.kind == GpuKind::Integrated => Reading::Missing(STUCK),
        load => load.into(),
    };

    let has_memory_load = gpu.memory_busy_percent.get().is_some();
    let past_second = |count: u64| {
        let age = interval + Duration::from_secs(count);
        let ages = age..age + Duration::from_secs(1);
        Some(PastSecond {
            seconds_ago: age.as_secs_f64(),
            busy_steps: Some(busy.aged(&ages)).filter(|steps| !steps.is_empty())?,
            memory_busy_percent: mean(&memory.aged(&ages)).filter(|_| has_memory_load),
        })
    };
    gpu.past = (0..(reach - interval).as_secs()).rev().filter_map(past_second).collect();
}

impl Samples {
    /// Reads the samples that are younger than `reach`.
    fn read(handle: &Handle, kind: Sampling, reach: Duration) -> Self {
        let microseconds = || Timestamp::now().as_microsecond() as u64;
        let asked = microseconds();
        let since = asked.saturating_sub(reach.as_micros() as u64);
        let mut samples = handle.load_samples(kind, since).unwrap_or_default();
        let until = microseconds();
        samples.retain(|&(time, percent)| time > since && time <= until && percent <= 100);
        samples.sort_unstable();
        let sample = |(time, percent): (u64, _)| {
            Some(Sample {
                time: Timestamp::from_microsecond(time as i64).ok()?,
                age: Duration::from_micros(asked.saturating_sub(time)),
                percent: percent as f64,
            })
        };
        Self(samples.into_iter().filter_map(sample).collect())
    }

    fn within(&self, ages: &Range<Duration>) -> impl Iterator<Item = &Sample> {
        self.0.iter().filter(|sample| ages.contains(&sample.age))
    }

    fn aged(&self, ages: &Range<Duration>) -> Vec<f64> {
        self.within(ages).map(|sample| sample.percent).collect()
    }
}

fn mean(steps: &[f64]) -> Option<f64> {
    (!steps.is_empty()).then(|| tenths(steps.iter().sum::<f64>() / steps.len() as f64))
}

pub fn percent(value: u32) -> Attempt<f64> {
    within(value, 0, 100).map(f64::from)
}
