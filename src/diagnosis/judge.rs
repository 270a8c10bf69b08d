//! Decides each GPU's verdict from its specs and recent samples, and then each job's.
//!
//! For each GPU, the judge keeps a `record` with a `sample` of every snapshot in the last minute,
//! and drops it when `owners` says that its jobs have changed. The `rules` look at the samples
//! through a `window`, and the first rule that matches gives the verdict, with the `advice` that
//! fits the GPU's `purpose`. `group` compares the GPUs of each job and revises their verdicts, and
//! `growth` adds when memory will run out. Then `job` combines the verdicts of each job's GPUs.
//! `fleet` later does the same for a job that spans hosts, from the snapshots of all of them.

mod advice;
mod fleet;
mod group;
mod growth;
mod job;
mod owners;
mod purpose;
mod quiet;
mod record;
#[cfg(test)]
mod recorded;
mod rules;
mod sample;
#[cfg(test)]
mod scenarios;
#[cfg(test)]
mod showcase;
mod spill;
mod window;

use std::collections::HashMap;

pub use self::fleet::FleetJudge;
use self::group::Revision;
use self::job::JobJudge;
pub use self::job::QUIET_PERCENT;
use self::purpose::Subject;
pub use self::purpose::{Purpose, purpose_of};
use self::quiet::Quiet;
use self::record::Record;
pub use self::rules::processes_to_time;
use self::sample::{SHORT_WINDOW, seconds};
pub use self::window::IDLE_PERCENT;
use super::idleness::{IdleSince, Idleness};
use super::jobs::find_jobs;
use super::jobs::ids::JobIds;
use crate::snapshot::{Snapshot, Text};
use crate::specs::SpecFile;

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

/// Idleness from before the judge's own first sample.
#[derive(Clone, Copy)]
struct RecordedIdleness<'a> {
    idleness: &'a Idleness,
    started: f64,
}

impl RecordedIdleness<'_> {
    /// Moves the start of `quiet` back to the `recorded` time, but only if the idleness has lasted since
    /// the judge started. A short delay is allowed, as a driver may be slow to start.
    fn extend(self, quiet: Option<&mut Quiet>, recorded: Option<IdleSince>) {
        if let Some((quiet, recorded)) = quiet.zip(recorded)
            && quiet.since <= self.started + SHORT_WINDOW
        {
            let since = seconds(recorded.time.0);
            if since <= quiet.since {
                *quiet = Quiet { since, is_exact: recorded.is_exact };
            }
        }
    }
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
        let started = *self.started.get_or_insert(now);
        let longest_step = snapshot.longest_step_seconds();
        find_jobs(snapshot, &mut self.job_ids);
        self.records.retain(|id, _| snapshot.gpus.iter().any(|gpu| gpu.id == *id));
        let subjects = Vec::from_iter(snapshot.gpus.iter().map(|gpu| Subject::of(gpu, snapshot)));
        for (gpu, subject) in snapshot.gpus.iter_mut().zip(subjects) {
            let record = self.records.entry(gpu.id.clone()).or_default();
            record.forget_if_outdated(gpu, now, longest_step);
            record.observe(gpu, subject, now, &self.spec_files);
            if !record.has_worked {
                let past = RecordedIdleness { idleness: &self.idleness, started };
                past.extend(record.quiet.as_mut(), self.idleness.of_gpu(gpu));
            }
            gpu.verdict = record.decide(gpu, now);
        }
        self.compare_within_jobs(snapshot, now);
        for gpu in &mut snapshot.gpus {
            if let Some(record) = self.records.get_mut(&gpu.id) {
                record.forecast(gpu, now);
                record.remember_verdict(gpu, now);
            }
        }
        let past = RecordedIdleness { idleness: &self.idleness, started };
        self.jobs.judge(snapshot, now, past, &|gpu| {
            self.records.get(&gpu.id).map(|record| record.summary(gpu, now)).unwrap_or_default()
        });
    }

    fn compare_within_jobs(&mut self, snapshot: &mut Snapshot, now: f64) {
        let revisions = group::revisions(snapshot, &|gpu| {
            let record = self.records.get(&gpu.id)?;
            Some((record.window(gpu, now)?, record.lag))
        });
        self.records.values_mut().for_each(|record| record.lag = None);
        for Revision { place, verdict, lag } in revisions {
            let gpu = &mut snapshot.gpus[place];
            if let Some((record, old)) = self.records.get_mut(&gpu.id).zip(gpu.verdict.value_mut())
            {
                (record.lag, *old) = (lag, verdict);
            }
        }
    }
}
