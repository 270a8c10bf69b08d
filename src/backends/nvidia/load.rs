//! Reads the load of the GPU and of its memory over the whole interval, from the driver's samples.
//! NVML's gauges cover as little as a sixth of a second, so they miss most bursts. A provisional
//! reading makes do with the gauge of the memory, and with that of the GPU while its load is even.
//! The next full reading settles it with the samples of its interval.

use std::ops::Range;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nvml_wrapper::enum_wrappers::device::Sampling;
use nvml_wrapper::struct_wrappers::device::Utilization;

use super::raw::Handle;
use crate::backends::SampleContext;
use crate::snapshot::gpu::{GAP_PERCENT, PastLoads};
use crate::snapshot::reading::{tenths, within};
use crate::snapshot::{Attempt, Gpu, GpuKind, Reading, Reason, Why};

/// The longest interval that the driver's samples are trusted to cover. On an H200 it keeps 14 s of
/// them, five to a second.
const SAMPLES_KEPT: Duration = Duration::from_secs(12);
/// How far the first reading looks back.
const PAST: Duration = Duration::from_secs(14);
/// A full reading looks at least this far back, to tell whether the GPU's load is even.
const LEAST_REACH: Duration = Duration::from_secs(4);
const NO_SAMPLES: Why = Why::new(Reason::Unsupported, "the driver gave no shorter samples");
const TOO_LONG: Why =
    Why::new(Reason::Unsupported, "the driver's samples cover an interval of at most 12 s");
const STUCK: Why = Why::new(Reason::Unsupported, "on this chip NVML's memory load stays at 0");

#[derive(Default)]
pub struct LoadReader {
    /// When the last reading began.
    read_at: Option<Instant>,
    /// The provisional readings since the last full one, the oldest first.
    unsettled: Vec<Unsettled>,
    /// The lowest and the highest of the GPU's samples in the last full reading and since.
    extremes: Option<[f64; 2]>,
}

struct Unsettled {
    started: Instant,
    interval: Duration,
    busy_percent: f64,
    memory_busy_percent: Option<f64>,
}

/// The driver's samples, the oldest first.
#[derive(Default)]
struct Samples(Vec<Sample>);

struct Sample {
    /// The end of the time that the sample covers.
    time: Timestamp,
    age: Duration,
    percent: f64,
}

impl LoadReader {
    pub fn has_read(&self) -> bool {
        self.read_at.is_some()
    }

    /// Whether the driver keeps samples, with which a provisional reading can be settled.
    pub fn can_settle(&self) -> bool {
        self.extremes.is_some()
    }

    /// Sets the loads of the GPU and of its memory. `gpu` must already have its counters, and say
    /// whether it is provisional.
    pub fn read(
        &mut self,
        handle: &Handle,
        gauges: Attempt<Utilization>,
        context: &SampleContext,
        has_compute_job: bool,
        gpu: &mut Gpu,
    ) {
        let started = context.started;
        let last = self.read_at.replace(started);
        // A slow driver stretches the interval.
        let interval = context.demand.interval.max(started - last.unwrap_or(started));
        let gauges = match gauges {
            Ok(gauges) => gauges,
            Err(why) => {
                *self = Self { read_at: self.read_at, ..Self::default() };
                gpu.busy_percent = Reading::Missing(why.clone());
                gpu.busy_min_percent = Reading::Missing(why.clone());
                gpu.memory_busy_percent = Reading::Missing(why);
                return;
            }
        };
        if gpu.is_provisional {
            let mut busy = Samples::default();
            if !self.is_even(gauges.gpu.into(), has_compute_job) {
                busy = Samples::read(handle, Sampling::GpuUtilization, interval);
                self.extremes = busy.extremes(self.extremes);
            }
            set_loads(&[busy, Samples::default()], &gauges, interval, gpu);
            let (busy_percent, memory_busy_percent) =
                (gauges.gpu.into(), gpu.memory_busy_percent.get());
            self.unsettled.push(Unsettled { started, interval, busy_percent, memory_busy_percent });
            return;
        }
        let oldest = self.unsettled.first().map_or(LEAST_REACH, |it| it.ages(started).end);
        let reach = interval.max(if last.is_none() { PAST } else { oldest });
        let samples = [Sampling::GpuUtilization, Sampling::MemoryUtilization]
            .map(|kind| Samples::read(handle, kind, reach));
        self.extremes = samples[0].extremes(None).or(self.extremes);
        gpu.settled = self.unsettled.drain(..).map(|it| it.settled(&samples, started)).collect();
        set_loads(&samples, &gauges, interval, gpu);
        if last.is_none() {
            gpu.past = past_seconds(&samples, interval..reach, gpu);
        }
    }

    /// Whether the gauge may stand in for the GPU's samples. It may if the GPU has worked without a
    /// gap, or if it does next to nothing and has no job whose short bursts would count.
    fn is_even(&self, gauge: f64, has_compute_job: bool) -> bool {
        self.extremes.is_some_and(|[lowest, highest]| {
            lowest.min(gauge) > GAP_PERCENT
                || (highest.max(gauge) <= GAP_PERCENT && !has_compute_job)
        })
    }
}

fn set_loads(
    [busy, memory]: &[Samples; 2],
    gauges: &Utilization,
    interval: Duration,
    gpu: &mut Gpu,
) {
    let present = Duration::ZERO..interval;
    gpu.busy_steps = busy.aged(&present);
    gpu.busy_step_ends = busy.within(&present).map(|sample| sample.time).collect();
    let sampled = mean(&gpu.busy_steps);
    let is_of_interval = !gpu.is_provisional && gpu.settled.is_empty();
    // A counter at zero is ignored, so that it cannot override another reading that saw work.
    let counted =
        gpu.counter("graphics_activity").filter(|&percent| percent > 0.0 && is_of_interval);
    let whole = if interval <= SAMPLES_KEPT { sampled.or(counted) } else { counted.or(sampled) };
    gpu.busy_percent = whole.map_or_else(|| percent(gauges.gpu), Ok).into();
    let unsampled = if gpu.is_provisional { Why::NOT_SHOWN } else { NO_SAMPLES };
    let lowest = gpu.busy_steps.iter().copied().reduce(f64::min).ok_or(unsampled);
    gpu.busy_min_percent = if interval <= SAMPLES_KEPT { lowest } else { Err(TOO_LONG) }.into();

    let memory_load = mean(&memory.aged(&present)).map_or_else(|| percent(gauges.memory), Ok);
    gpu.memory_busy_percent = match memory_load {
        Ok(0.0) if gpu.kind == GpuKind::Integrated => Reading::Missing(STUCK),
        load => load.into(),
    };
}

/// Cuts the samples of these `ages` into seconds, the oldest first.
fn past_seconds([busy, memory]: &[Samples; 2], ages: Range<Duration>, gpu: &Gpu) -> Vec<PastLoads> {
    let has_memory_load = gpu.memory_busy_percent.get().is_some();
    let past_second = |count: u64| {
        let age = ages.start + Duration::from_secs(count);
        let ages = age..age + Duration::from_secs(1);
        Some(PastLoads {
            seconds_ago: age.as_secs_f64(),
            busy_steps: Some(busy.aged(&ages)).filter(|steps| !steps.is_empty())?,
            memory_busy_percent: mean(&memory.aged(&ages)).filter(|_| has_memory_load),
        })
    };
    (0..(ages.end - ages.start).as_secs()).rev().filter_map(past_second).collect()
}

impl Unsettled {
    /// The ages that the samples of this reading's interval have at the time `now`.
    fn ages(&self, now: Instant) -> Range<Duration> {
        let age = now - self.started;
        age..age + self.interval
    }

    /// Returns the loads of this reading's interval. An interval that is too short to hold one of
    /// the driver's samples keeps its gauges.
    fn settled(&self, [busy, memory]: &[Samples; 2], now: Instant) -> PastLoads {
        let ages = self.ages(now);
        let steps = Some(busy.aged(&ages)).filter(|steps| !steps.is_empty());
        let memory_load = |gauge| mean(&memory.aged(&ages)).unwrap_or(gauge);
        PastLoads {
            seconds_ago: ages.start.as_secs_f64(),
            busy_steps: steps.unwrap_or_else(|| vec![self.busy_percent]),
            memory_busy_percent: self.memory_busy_percent.map(memory_load),
        }
    }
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

    /// The lowest and the highest of these samples and of the `known` extremes.
    fn extremes(&self, known: Option<[f64; 2]>) -> Option<[f64; 2]> {
        let all = self.0.iter().map(|sample| [sample.percent; 2]).chain(known);
        all.reduce(|[low, high], [lower, higher]| [low.min(lower), high.max(higher)])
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
