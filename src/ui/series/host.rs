//! Keeps a series for each value of a host's GPUs, jobs and processes.

use std::collections::HashMap;

use jiff::Timestamp;

use super::tiers::{Bucket, Series, Step, Window};
use crate::snapshot::gpu::metrics::METRICS;
use crate::snapshot::inference::Inference;
use crate::snapshot::reading::Numeric;
use crate::snapshot::{Gpu, Snapshot, Text, Throttle, VerdictKind};

/// How many seconds the series of a job or a process go back.
pub const PROCESS_SECONDS: u32 = 120;
/// The most engines or counters to keep for a GPU, and the most absent GPUs to keep for a host.
/// Without a limit, a source that keeps inventing names would fill the memory.
const MAX_NAMED_SERIES: usize = 64;
/// The seconds that a chart covers at first. NVIDIA's driver keeps about as many of its samples.
const SHORTEST_WINDOW: u32 = 15;
/// With a long interval, a chart at first has room for this many samples.
const LEAST_SAMPLES: f64 = 5.0;

/// The metrics that are kept of every GPU, however many there are.
const ALWAYS_KEPT: [&str; 2] = ["busy", "memory_used"];

/// Which of a host's series are kept. All of them take about a megabyte for each GPU.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    All,
    LoadAndMemory,
}

#[derive(Clone, Default)]
pub struct ProcessSeries {
    pub busy: Series,
    pub memory: Series,
    pub inference: Option<Box<InferenceSeries>>,
    /// How the process last used the video engines, and when.
    video: Option<(&'static str, i64)>,
    start_ticks: Option<u64>,
    /// The time of the last snapshot with this job or process, in milliseconds since the epoch.
    seen: i64,
}

impl ProcessSeries {
    /// How the process has lately used the video engines. A player pauses while its buffer is full.
    pub fn video_text(&self) -> Option<&'static str> {
        const HOLD_MILLISECONDS: i64 = 10_000;
        self.video.filter(|(_, time)| self.seen - time < HOLD_MILLISECONDS).map(|(text, _)| text)
    }

    fn record(&mut self, step: Step, busy: Option<f64>, memory: Option<u64>) {
        self.seen = step.to;
        self.memory.push_with_limit(
            step,
            memory.map(|bytes| Bucket::of(bytes as f64)),
            PROCESS_SECONDS,
        );
        self.busy.push_with_limit(step, busy.map(Bucket::of), PROCESS_SECONDS);
    }
}

#[derive(Clone, Default)]
pub struct InferenceSeries {
    pub tokens: Series,
    pub share: Series,
    pub waiting: Series,
    pub cache: Series,
}

impl InferenceSeries {
    fn record(&mut self, step: Step, inference: &Inference) {
        for (series, value) in [
            (&mut self.tokens, inference.tokens_per_second.number()),
            (&mut self.share, inference.ceiling_percent.number()),
            (&mut self.waiting, inference.requests_waiting.number()),
            (&mut self.cache, inference.cache_percent.number()),
        ] {
            series.push_with_limit(step, value.map(Bucket::of), PROCESS_SECONDS);
        }
    }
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
}

impl GpuSeries {
    pub fn metric(&self, name: &str) -> Option<&MetricSeries> {
        self.metrics.get(METRICS.iter().position(|metric| metric.name == name)?)
    }

    /// Records the loads that the driver has kept from between the times `seen` and `now`.
    fn record_past(&mut self, gpu: &Gpu, seen: i64, now: i64) {
        for second in &gpu.past {
            let to = now - (second.seconds_ago * 1e3) as i64;
            let step = Step { from: to - 1000, to };
            let load = Bucket::of_all(second.busy_steps.iter().copied().map(Bucket::of));
            let Some(load) = load.filter(|_| step.from >= seen) else { continue };
            for (MetricSeries { values, .. }, metric) in self.metrics.iter_mut().zip(METRICS) {
                match metric.name {
                    "busy" => values.push_in_steps(step, load, &second.busy_steps, 1000),
                    "memory_busy" => values.push(step, second.memory_busy_percent.map(Bucket::of)),
                    _ => {}
                }
            }
        }
    }

    fn record(&mut self, gpu: &Gpu, seen: i64, step: Step, keep: Keep) {
        self.metrics.resize_with(METRICS.len(), MetricSeries::default);
        self.record_past(gpu, seen, step.to);
        for (series, metric) in self.metrics.iter_mut().zip(METRICS) {
            if keep == Keep::LoadAndMemory && !ALWAYS_KEPT.contains(&metric.name) {
                *series = MetricSeries::default();
                continue;
            }
            let bucket = (metric.get)(gpu).number().map(Bucket::of);
            match bucket.filter(|_| metric.name == "busy") {
                Some(load) => record_load(&mut series.values, gpu, step, load),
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

        let push_named = |all: &mut HashMap<Text, Series>, name: &Text, value: Option<f64>| {
            if all.len() < MAX_NAMED_SERIES || all.contains_key(name) {
                all.entry(name.clone()).or_default().push(step, value.map(Bucket::of));
            }
        };
        for engine in gpu.engines.items() {
            push_named(&mut self.engines, &engine.name, engine.busy_percent.get());
        }
        for (name, counter) in gpu.counters.value().into_iter().flatten() {
            push_named(&mut self.counters, name, counter.get());
        }
        self.record_processes(gpu, step);
    }

    fn record_processes(&mut self, gpu: &Gpu, step: Step) {
        for process in gpu.processes.items() {
            let series = self.processes.entry(process.pid).or_default();
            if series.start_ticks != process.start_ticks {
                *series = ProcessSeries::default();
            }
            series.start_ticks = process.start_ticks;
            series.record(step, process.busy_percent.get(), process.memory_bytes.get());
            series.video = process.video_text().map(|text| (text, step.to)).or(series.video);
            if let Some(inference) = &process.inference {
                series.inference.get_or_insert_default().record(step, inference);
            }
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

/// All series of one host.
#[derive(Clone, Default)]
pub struct HostSeries {
    /// The times of the first and of the newest snapshot, in milliseconds since the epoch.
    start: i64,
    end: i64,
    interval_seconds: f64,
    pub cpu: Series,
    pub busiest_core: Series,
    /// For each GPU's id, the time when the GPU was last seen and its series.
    gpus: HashMap<Text, (i64, GpuSeries)>,
    /// The series of the jobs that have several processes or GPUs. Any other job uses the series of
    /// its only process.
    pub jobs: HashMap<Text, ProcessSeries>,
}

impl HostSeries {
    pub fn gpu(&self, id: &str) -> Option<&GpuSeries> {
        self.gpus.get(id).map(|(_, series)| series)
    }

    /// The window that ends with the newest snapshot. It starts short, and grows with the data to
    /// at most `seconds`. It grows in steps, since each change redraws a chart's whole shape.
    pub fn window(&self, seconds: u32) -> Window {
        let Self { start, end, interval_seconds, .. } = *self;
        let age = ((end - start) / 1000).clamp(0, seconds.into()) as u32;
        let least = SHORTEST_WINDOW.max((interval_seconds * LEAST_SAMPLES) as u32).min(seconds);
        let step = match age {
            ..=30 => 1,
            31..=120 => 5,
            121..=600 => 15,
            _ => 60,
        };
        Window { end, seconds: age.next_multiple_of(step).clamp(least, seconds), interval_seconds }
    }

    pub fn record(&mut self, snapshot: &Snapshot, keep: Keep) {
        const HOUR: i64 = 3_600_000;
        let now = snapshot.time.as_millisecond();
        if !(0..=HOUR * 2).contains(&(now - self.end)) {
            *self = Self { start: now, ..Self::default() };
        }
        let unbroken =
            (now - self.end) as f64 <= snapshot.longest_step_seconds() * 1e3 && now >= self.end;
        let step = Step { from: if unbroken { self.end } else { now }, to: now };
        self.end = now;
        self.interval_seconds = snapshot.interval_seconds;
        for gpu in &snapshot.gpus {
            let (seen, series) = self.gpus.entry(gpu.id.clone()).or_default();
            series.record(gpu, std::mem::replace(seen, now), step, keep);
        }
        if keep == Keep::All {
            self.cpu.push(step, snapshot.host.cpu_percent.get().map(Bucket::of));
            self.busiest_core.push(step, snapshot.host.busiest_core_percent.get().map(Bucket::of));
        }
        for job in snapshot.jobs.iter().filter(|job| job.has_parts() && keep == Keep::All) {
            let series = self.jobs.entry(job.id.clone()).or_default();
            let job = job.as_whole();
            series.record(step, job.busy_percent.get(), job.memory_bytes.get());
        }
        self.jobs.retain(|_, series| series.seen == now);
        let crowded = self.gpus.len() > snapshot.gpus.len() + MAX_NAMED_SERIES;
        self.gpus.retain(|_, (seen, _)| now - *seen < if crowded { 1 } else { HOUR });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::gpu::PastSecond;
    use crate::snapshot::{Host, Process, Reading};

    fn feed(series: &mut HostSeries, second: i64, gpu: Gpu) {
        let time = Timestamp::from_second(1_800_000_000 + second).unwrap();
        series.record(
            &Snapshot { gpus: vec![gpu], ..Snapshot::new(time, Host::default()) },
            Keep::All,
        );
    }

    fn busy(series: &HostSeries, seconds: u16) -> Vec<Option<Bucket>> {
        let values = &series.gpu("").unwrap().metric("busy").unwrap().values;
        values.columns(series.window(seconds.into()), seconds)
    }

    #[test]
    fn missing_values_and_silences_are_gaps_and_ended_processes_are_forgotten() {
        let mut series = HostSeries::default();
        for second in (0..20).chain(30..60) {
            let read = !(40..45).contains(&second);
            let busy_percent = if read { Reading::Value(50.0) } else { Reading::default() };
            let processes = Reading::Value(vec![Process::new(second as u32)]);
            feed(&mut series, second, Gpu { busy_percent, processes, ..Gpu::default() });
        }
        let drawn: String = busy(&series, 60).iter().map(|c| c.map_or('.', |_| '#')).collect();
        let runs = [("#", 20), (".", 10), ("#", 10), (".", 5), ("#", 15)];
        assert_eq!(drawn, runs.map(|(mark, times)| mark.repeat(times)).concat());
        assert_eq!(series.gpu("").unwrap().processes.len(), 1);
    }

    #[test]
    fn the_window_starts_short_and_grows_to_its_setting() {
        let mut series = HostSeries::default();
        let seconds = [0, 15, 22, 41, 119, 500].map(|second| {
            feed(&mut series, second, Gpu::default());
            series.window(120).seconds
        });
        assert_eq!(seconds, [15, 15, 22, 45, 120, 120]);
    }

    #[test]
    fn the_drivers_past_fills_the_first_chart_and_never_overwrites_what_is_known() {
        let second = |ago| PastSecond {
            seconds_ago: f64::from(ago),
            busy_steps: vec![80.0; 5],
            ..PastSecond::default()
        };
        let gpu = |load, past| Gpu { busy_percent: Reading::Value(load), past, ..Gpu::default() };
        let first = gpu(80.0, Vec::from_iter((1..14).rev().map(second)));
        let means = |series: &HostSeries| {
            Vec::from_iter(busy(series, 14).iter().map(|it| it.map(|it| it.mean)))
        };
        let mut series = HostSeries::default();
        feed(&mut series, 0, first.clone());
        assert_eq!(means(&series)[..13], [Some(80.0); 13]);

        let mut series = HostSeries::default();
        (-20..-5).for_each(|second| feed(&mut series, second, gpu(10.0, Vec::new())));
        feed(&mut series, 0, first);
        assert_eq!((&means(&series)[..7], means(&series)[10]), (&[Some(10.0); 7][..], Some(80.0)));
    }

    #[test]
    fn the_drivers_own_samples_give_a_seconds_range() {
        let mut series = HostSeries::default();
        let busy_steps = vec![0.0, 10.0, 93.0, 94.0, 35.0];
        let gpu = Gpu { busy_percent: Reading::Value(46.4), busy_steps, ..Gpu::default() };
        feed(&mut series, 0, gpu);
        let values = &series.gpu("").unwrap().metric("busy").unwrap().values;
        let peaks = values.columns(series.window(1), 4).into_iter().map(|it| it.unwrap().max);
        assert_eq!(Vec::from_iter(peaks), [10.0, 93.0, 94.0, 35.0]);
        let long = Window { seconds: 120, ..series.window(1) };
        assert_eq!(
            values.columns(long, 120)[119],
            Some(Bucket { min: 0.0, mean: 46.4, max: 94.0 })
        );

        let mut series = HostSeries::default();
        let [busy_percent, busy_min_percent] = [79.0, 8.0].map(Reading::Value);
        feed(&mut series, 1, Gpu { busy_percent, busy_min_percent, ..Gpu::default() });
        assert_eq!(busy(&series, 1), [Some(Bucket { min: 8.0, mean: 79.0, max: 79.0 })]);
    }
}
