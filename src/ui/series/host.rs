//! Keeps the series of a host, and of its GPUs and jobs.

use std::collections::HashMap;

use super::gpu::{GpuSeries, Keep, MAX_NAMED_SERIES};
use super::process::ProcessSeries;
use super::tiers::{Bucket, Series, Step, Window};
use crate::snapshot::{Snapshot, Text};

/// The seconds that a chart covers at first. NVIDIA's driver keeps about as many of its samples.
const SHORTEST_WINDOW: u32 = 15;
/// With a long interval, a chart at first has room for this many samples.
const LEAST_SAMPLES: f64 = 5.0;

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
    use jiff::Timestamp;

    use super::*;
    use crate::snapshot::gpu::PastLoads;
    use crate::snapshot::{Gpu, Host, Process, Reading};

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
        let second = |ago| PastLoads {
            seconds_ago: f64::from(ago),
            busy_steps: vec![80.0; 5],
            ..PastLoads::default()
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
    fn a_full_reading_puts_a_missed_dip_and_its_counters_where_they_happened() {
        let gpu = |is_provisional, sm: f64| Gpu {
            busy_percent: Reading::Value(100.0),
            counters: Reading::Value([("sm_activity".into(), Reading::Value(sm))].into()),
            is_provisional,
            ..Gpu::default()
        };
        let mut series = HostSeries::default();
        (0..4).for_each(|second| feed(&mut series, second, gpu(second > 1, 90.0)));
        let steps = [(2.0, vec![100.0, 0.0, 0.0, 100.0]), (1.0, vec![100.0; 4])];
        let settled = steps.map(|(seconds_ago, busy_steps)| PastLoads {
            seconds_ago,
            busy_steps,
            ..PastLoads::default()
        });
        feed(&mut series, 4, Gpu { settled: settled.into(), ..gpu(false, 60.0) });

        let long = Window { seconds: 120, ..series.window(1) };
        let last = |series: &Series| series.columns(long, 120).split_off(116).into_iter().flatten();
        let gpu = series.gpu("").unwrap();
        let load = last(&gpu.metric("busy").unwrap().values).map(|it| (it.min, it.mean));
        assert_eq!(Vec::from_iter(load), [(100., 100.), (0., 50.), (100., 100.), (100., 100.)]);
        let sm = last(&gpu.counters["sm_activity"]).map(|it| it.mean);
        assert_eq!(Vec::from_iter(sm), [90.0, 60.0, 60.0, 60.0]);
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
