//! Keeps a series for each value of one GPU.

use std::collections::HashMap;

use jiff::Timestamp;

use super::process::ProcessSeries;
use super::tiers::{Bucket, Series, Step};
use crate::snapshot::gpu::PastLoads;
use crate::snapshot::gpu::metrics::METRICS;
use crate::snapshot::{Gpu, Text, Throttle, VerdictKind};

/// The most engines or counters to keep for a GPU, and the most absent GPUs to keep for a host.
/// Without a limit, a source that keeps inventing names would fill the memory.
pub const MAX_NAMED_SERIES: usize = 64;
/// The metrics that are kept of every GPU, however many there are.
const ALWAYS_KEPT: [&str; 2] = ["busy", "memory_used"];

/// The metrics of [`PastLoads`].
const LOADS: [&str; 2] = ["busy", "memory_busy"];

/// Which of a host's series are kept. All of them take about a megabyte for each GPU.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    All,
    LoadAndMemory,
}

#[derive(Clone, Default)]
pub struct MetricSeries {
    pub values: Series,
    /// The last known top of the metric's scale. A resting GPU reports none, so the old one is
    /// kept.
    pub ceiling: Option<f64>,
}

#[derive(Clone, Default)]
pub struct GpuSeries {
    /// An entry for each metric, in the order of [`METRICS`].
    metrics: Vec<MetricSeries>,
    /// The value is 1 while heat slowed the GPU, and 0 otherwise.
    pub heat_limited: Series,
    /// The value is 1 while a power or current limit slowed the GPU, and 0 otherwise.
    pub power_limited: Series,
    /// The tokens per second of the inference servers on the GPU, once one has given a rate.
    pub tokens: Option<Box<MetricSeries>>,
    pub engines: HashMap<Text, Series>,
    pub counters: HashMap<Text, Series>,
    pub processes: HashMap<u32, ProcessSeries>,
    /// When the GPU last had work or a compute process since it woke, in milliseconds since the
    /// epoch.
    pub last_used: Option<i64>,
    unsettled: Option<Box<Unsettled>>,
}

/// The provisional readings at the end of a GPU's series.
#[derive(Clone)]
struct Unsettled {
    /// The series of [`LOADS`] as they were before these readings.
    loads_before: Vec<Series>,
    steps: Vec<Step>,
}

impl GpuSeries {
    pub fn metric(&self, name: &str) -> Option<&MetricSeries> {
        self.metrics.get(METRICS.iter().position(|metric| metric.name == name)?)
    }

    /// The series of [`LOADS`], which the table of metrics has in that order.
    fn loads(&mut self) -> impl Iterator<Item = &mut Series> {
        let named = self.metrics.iter_mut().zip(METRICS);
        named.filter(|(_, metric)| LOADS.contains(&metric.name)).map(|(it, _)| &mut it.values)
    }

    fn record_loads(&mut self, step: Step, loads: &PastLoads) {
        let mut series = self.loads();
        let load = Bucket::of_all(loads.busy_steps.iter().copied().map(Bucket::of));
        if let (Some(busy), Some(memory), Some(load)) = (series.next(), series.next(), load) {
            busy.push_in_steps(step, load, &loads.busy_steps, step.to - step.from);
            memory.push(step, loads.memory_busy_percent.map(Bucket::of));
        }
    }

    /// Notes a provisional reading, or else replaces the loads of the provisional readings before
    /// it. Returns the time that the GPU's counters cover, if they are new.
    fn settle(&mut self, gpu: &Gpu, step: Step) -> Option<Step> {
        if gpu.is_provisional {
            let mut unsettled = self.unsettled.take().unwrap_or_else(|| {
                let loads_before = self.loads().map(|series| series.clone()).collect();
                Box::new(Unsettled { loads_before, steps: Vec::new() })
            });
            unsettled.steps.push(step);
            self.unsettled = Some(unsettled);
            return None;
        }
        let Some(unsettled) = self.unsettled.take() else { return Some(step) };
        let Unsettled { loads_before, steps } = *unsettled;
        let loads_of = |earlier: &Step| gpu.settled_loads((step.to - earlier.to) as f64 / 1e3);
        if let Some(settled) = steps.iter().map(loads_of).collect::<Option<Vec<_>>>() {
            self.loads().zip(loads_before).for_each(|(series, before)| *series = before);
            for (&step, loads) in steps.iter().zip(settled) {
                self.record_loads(step, loads);
            }
        }
        Some(Step { from: steps.first().unwrap_or(&step).from, ..step })
    }

    /// Records the loads that the driver has kept from between the times `seen` and `now`.
    fn record_past(&mut self, gpu: &Gpu, seen: i64, now: i64) {
        for second in &gpu.past {
            let to = now - (second.seconds_ago * 1e3) as i64;
            let step = Step { from: to - 1000, to };
            if step.from >= seen {
                self.record_loads(step, second);
            }
        }
    }

    pub(super) fn record(&mut self, gpu: &Gpu, seen: i64, step: Step, keep: Keep) {
        self.metrics.resize_with(METRICS.len(), MetricSeries::default);
        self.record_past(gpu, seen, step.to);
        let counted = self.settle(gpu, step);
        for (series, metric) in self.metrics.iter_mut().zip(METRICS) {
            if keep == Keep::LoadAndMemory && !ALWAYS_KEPT.contains(&metric.name) {
                *series = MetricSeries::default();
                continue;
            }
            let bucket = (metric.get)(gpu).number().map(Bucket::of);
            match bucket.filter(|_| metric.name == "busy") {
                Some(load) => record_load(&mut series.values, gpu, step, load),
                None if gpu.counter(metric.name).is_some() => {
                    counted.into_iter().for_each(|step| series.values.push(step, bucket));
                }
                None => series.values.push(step, bucket),
            }
            series.ceiling = metric.ceiling.and_then(|get| get(gpu).number()).or(series.ceiling);
        }
        let works = gpu.verdict.value().is_some_and(|verdict| verdict.kind != VerdictKind::Idle);
        let last_used = (works || gpu.has_compute_process()).then_some(step.to).or(self.last_used);
        self.last_used = last_used.filter(|_| !gpu.state.is_dormant());
        if keep == Keep::LoadAndMemory {
            let metrics = std::mem::take(&mut self.metrics);
            return *self = Self { metrics, last_used: self.last_used, ..Self::default() };
        }
        let limited_by = |wanted: &[Throttle]| {
            let causes = gpu.throttle.value()?;
            Some(Bucket::of(causes.iter().any(|cause| wanted.contains(cause)).into()))
        };
        self.heat_limited.push(step, limited_by(&[Throttle::Thermal]));
        self.power_limited.push(step, limited_by(&[Throttle::Power, Throttle::Current]));
        let (rate, ceiling) = gpu.tokens_per_second();
        if self.tokens.is_some() || rate.get().is_some() {
            let tokens = self.tokens.get_or_insert_default();
            tokens.values.push(step, rate.get().map(Bucket::of));
            tokens.ceiling = ceiling.or(tokens.ceiling);
        }

        let push_named =
            |all: &mut HashMap<Text, Series>, name: &Text, step, value: Option<f64>| {
                if all.len() < MAX_NAMED_SERIES || all.contains_key(name) {
                    all.entry(name.clone()).or_default().push(step, value.map(Bucket::of));
                }
            };
        for engine in gpu.engines.items() {
            push_named(&mut self.engines, &engine.name, step, engine.busy_percent.get());
        }
        if let Some((counters, step)) = gpu.counters.value().zip(counted) {
            for (name, counter) in counters {
                push_named(&mut self.counters, name, step, counter.get());
            }
        }
        self.record_processes(gpu, step);
    }

    fn record_processes(&mut self, gpu: &Gpu, step: Step) {
        for process in gpu.processes.items() {
            self.processes.entry(process.pid).or_default().record_process(step, process);
        }
        self.processes.retain(|_, series| series.seen == step.to);
    }
}

fn record_load(series: &mut Series, gpu: &Gpu, step: Step, load: Bucket) {
    // The driver's samples cover a whole interval, even if the last snapshot is more recent.
    let milliseconds = Some(step.to - step.from).filter(|&time| time > 0).unwrap_or(1000);
    let is_known = |end: &&Timestamp| end.as_millisecond() <= step.to - milliseconds;
    let known = gpu.busy_step_ends.iter().take_while(is_known).count();
    match gpu.busy_steps.get(known..).filter(|steps| !steps.is_empty()) {
        Some(steps) => series.push_in_steps(step, load, steps, milliseconds),
        // A recording or another host has only the lowest of the driver's samples.
        None => series.push(step, Some(load.widened(gpu.busy_min_percent.get().as_slice()))),
    }
}
