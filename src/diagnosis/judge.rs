//! Decides each GPU's verdict from its specs and recent samples, and then each job's.
//!
//! For each GPU, the judge keeps a `sample` of every snapshot in the last minute, and drops them
//! when `owners` says that their jobs have left. The `rules` look at those samples through a
//! `window`, and the first rule that matches gives the verdict. `growth` adds when memory will run
//! out, and `lag` marks a GPU that trails the others of its job. Then `job` combines the verdicts
//! of each job's GPUs.

mod growth;
mod job;
mod lag;
mod owners;
#[cfg(test)]
mod recorded;
mod rules;
mod sample;
#[cfg(test)]
mod scenarios;
mod spill;
mod window;

use std::collections::HashMap;

use jiff::Timestamp;

use self::growth::Growth;
pub use self::job::QUIET_PERCENT;
use self::job::{GpuSummary, JobJudge};
use self::lag::Past;
use self::owners::Owners;
use self::sample::{LONG_WINDOW, SHORT_WINDOW, Sample, mean, recent};
use self::window::GpuWindow;
pub use self::window::IDLE_PERCENT;
use super::idleness::Idleness;
use super::jobs::find_jobs;
use super::jobs::ids::JobIds;
use crate::snapshot::units::rough_span;
use crate::snapshot::{Gpu, GpuState, Reading, Snapshot, Text, Verdict, VerdictKind, Why};
use crate::specs::{Spec, SpecFile, Specs};

/// The most samples kept for a GPU: enough for the long window at the shortest interval.
const MAX_SAMPLES: usize = 1200;

/// Keeps the recent samples of one host's GPUs. The rules themselves are pure.
#[derive(Default)]
pub struct Judge {
    spec_files: Vec<SpecFile>,
    records: HashMap<Text, Record>,
    job_ids: JobIds,
    jobs: JobJudge,
    /// When the judge was first given a snapshot, in Unix seconds.
    started: Option<f64>,
    /// The idleness that was recorded before `started`.
    idleness: Idleness,
}

#[derive(Default)]
struct Record {
    /// The samples of the long window, the newest last.
    samples: Vec<Sample>,
    owners: Owners,
    quiet_since: Option<f64>,
    has_worked: bool,
    previous_verdict: Option<VerdictKind>,
    verdict_since: f64,
    growth: Growth,
    lagging: bool,
    /// The card's peak memory bandwidth. It is looked up once, and only for a GPU that has DRAM
    /// counters to compare with it.
    peak_bandwidth: Option<Option<f64>>,
}

/// Idleness from before the judge's own first sample.
#[derive(Clone, Copy)]
struct RecordedIdleness<'a> {
    idleness: &'a Idleness,
    started: f64,
}

impl RecordedIdleness<'_> {
    /// Moves `quiet_since` back to the `recorded` time, but only if the idleness has lasted since
    /// the judge started. A short delay is allowed, as a driver may be slow to start.
    fn extend(self, quiet_since: Option<&mut f64>, recorded: Option<Timestamp>) {
        if let Some((since, recorded)) = quiet_since.zip(recorded)
            && *since <= self.started + SHORT_WINDOW
        {
            *since = since.min(seconds(recorded));
        }
    }
}

fn seconds(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1e3
}

impl Judge {
    pub fn new(spec_files: Vec<SpecFile>) -> Self {
        Self { spec_files, ..Self::default() }
    }

    /// Makes later verdicts rest only on later samples.
    pub fn forget_samples(&mut self) {
        (self.records, self.jobs) = Default::default();
    }

    pub fn spec_files(&self) -> &[SpecFile] {
        &self.spec_files
    }

    pub fn set_recorded_idleness(&mut self, idleness: Idleness) {
        self.idleness = idleness;
    }

    pub fn judge(&mut self, snapshot: &mut Snapshot) {
        let now = seconds(snapshot.time);
        let past = RecordedIdleness {
            idleness: &self.idleness,
            started: *self.started.get_or_insert(now),
        };
        let longest_step = snapshot.longest_step_seconds();
        find_jobs(snapshot, &mut self.job_ids);
        self.records.retain(|id, _| snapshot.gpus.iter().any(|gpu| gpu.id == *id));
        for gpu in &mut snapshot.gpus {
            let record = self.records.entry(gpu.id.clone()).or_default();
            // Forget samples from before a gap or a change of the clock, as they say nothing of the
            // present.
            let follows = |last: &Sample| (0.0..=longest_step).contains(&(now - last.time));
            let running = matches!(gpu.state, GpuState::Active | GpuState::Stale);
            if !running || !record.samples.last().is_some_and(follows) {
                *record = Record::default();
            }
            if record.owners.have_just_left(gpu, now) {
                *record =
                    Record { owners: std::mem::take(&mut record.owners), ..Record::default() };
            }
            record.observe(gpu, now, &self.spec_files);
            if !record.has_worked {
                past.extend(record.quiet_since.as_mut(), self.idleness.of_gpu(gpu));
            }
            gpu.verdict = record.decide(gpu, now);
            record.forecast(gpu, now);
        }
        lag::mark_lagging(snapshot, &|id| {
            let record = self.records.get(id)?;
            Some(Past { samples: &record.samples, was_lagging: record.lagging })
        });
        for gpu in &snapshot.gpus {
            if let (Some(record), Some(verdict)) =
                (self.records.get_mut(&gpu.id), gpu.verdict.value())
            {
                if record.previous_verdict.replace(verdict.kind) != Some(verdict.kind) {
                    record.verdict_since = now;
                }
                record.lagging = verdict.lagging;
            }
        }
        self.jobs.judge(snapshot, now, past, &|gpu| {
            let summary = |record: &Record| GpuSummary {
                seconds: now - record.verdict_since,
                busy: record.recent_mean(|sample| sample.busy),
            };
            self.records.get(&gpu.id).map(summary).unwrap_or_default()
        });
    }
}

impl Record {
    fn observe(&mut self, gpu: &Gpu, now: f64, spec_files: &[SpecFile]) {
        if self.peak_bandwidth.is_none()
            && gpu.counter("dram_utilization").or(gpu.counter("dram_read_throughput")).is_some()
        {
            self.peak_bandwidth =
                Some(Specs::of(gpu, spec_files).value(Spec::MemoryBytesPerSecond));
        }
        let Some(sample) = Sample::of(gpu, now, self.peak_bandwidth.flatten()) else { return };
        self.has_worked |= sample.work >= IDLE_PERCENT;
        let quiet = sample.work_at_most < IDLE_PERCENT && gpu.has_compute_job();
        self.quiet_since = quiet.then(|| self.quiet_since.unwrap_or(now));
        self.samples.push(sample);
        let outdated = |oldest: &Sample| now - oldest.time > LONG_WINDOW;
        while self.samples.len() > MAX_SAMPLES || self.samples.first().is_some_and(outdated) {
            self.samples.remove(0);
        }
    }

    fn recent_mean(&self, value: fn(&Sample) -> f64) -> f64 {
        mean(recent(&self.samples), |sample| Some(value(sample))).unwrap_or(0.0)
    }

    fn forecast(&mut self, gpu: &mut Gpu, now: f64) {
        self.growth.observe(gpu, now, self.recent_mean(|sample| sample.work));
        gpu.memory.full_in_seconds = self.growth.full_in_seconds(gpu);
        let runs_out_soon = gpu.memory.runs_out_soon();
        if let Some((verdict, seconds)) = gpu.verdict.value_mut().zip(gpu.memory.full_in_seconds) {
            let forecast = format!("memory full in about {}", rough_span(seconds as f64));
            // An urgent forecast goes first, as a narrow screen cuts off the end of the evidence.
            match runs_out_soon {
                true => verdict.lead_with(&forecast),
                false => verdict.evidence = format!("{}; {forecast}", verdict.evidence).into(),
            }
        }
    }

    fn decide(&mut self, gpu: &Gpu, now: f64) -> Reading<Verdict> {
        let samples = &self.samples[..];
        if let Some(fault) = rules::reported_fault(gpu) {
            return Reading::Value(fault);
        }
        if let Err(why) = gpu.busy_percent.attempt() {
            return Reading::Missing(why.clone());
        }
        let recent = recent(samples);
        let means = mean(recent, |s| Some(s.busy)).zip(mean(recent, |s| Some(s.work)));
        let Some((busy, work)) = means else { return Reading::Missing(Why::NEEDS_TWO_SAMPLES) };
        rules::decide(&GpuWindow {
            gpu,
            samples,
            recent,
            busy,
            work,
            now,
            quiet_since: self.quiet_since.unwrap_or(now),
            peak_bandwidth: self.peak_bandwidth.flatten(),
            previous_verdict: self.previous_verdict,
            verdict_seconds: now - self.verdict_since,
        })
    }
}
