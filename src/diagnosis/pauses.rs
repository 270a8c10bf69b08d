//! Measures how long each job that has worked has since done nothing.

use std::collections::HashMap;

use super::judge::{IDLE_PERCENT, QUIET_PERCENT};
use crate::snapshot::moment::Moment;
use crate::snapshot::{Job, Snapshot, Text, VerdictKind};

/// A job that has paused for this long may have hung.
pub const LONG_PAUSE_SECONDS: f64 = 60.0;

/// Holds, for each job of one host that has worked, when it was last not known to be quiet.
#[derive(Default)]
pub struct Pauses(HashMap<Text, Moment>);

impl Pauses {
    pub fn observe(&mut self, snapshot: &Snapshot) {
        self.0.retain(|id, _| snapshot.jobs.iter().any(|job| job.id == *id));
        for job in &snapshot.jobs {
            let load = job.busy_percent.get();
            // The verdict knows when a card's load is false.
            let is_holding = job.verdict.value().is_some_and(|it| it.kind == VerdictKind::Holding);
            let is_quiet = is_holding || load.is_some_and(|load| load < QUIET_PERCENT);
            let has_worked = self.0.contains_key(&job.id) || load >= Some(IDLE_PERCENT);
            if has_worked && !is_quiet {
                self.0.insert(job.id.clone(), Moment(snapshot.time));
            }
        }
    }

    /// Returns 0 for a job that works, or that has never worked.
    pub fn seconds(&self, job: &Job, snapshot: &Snapshot) -> f64 {
        self.0.get(&job.id).map_or(0.0, |&worked| Moment(snapshot.time).seconds_since(worked))
    }
}
