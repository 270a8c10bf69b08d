//! Finds the jobs that have worked and then done nothing for a minute, as when they hang.

use std::collections::HashMap;

use super::{Event, REPEAT_AFTER_SECONDS};
use crate::diagnosis::judge::{Purpose, purpose_of};
use crate::diagnosis::pauses::{LONG_PAUSE_SECONDS, Pauses};
use crate::snapshot::moment::Moment;
use crate::snapshot::program::JUPYTER_KERNEL;
use crate::snapshot::reading::Explained;
use crate::snapshot::{Job, Reason, Snapshot, Text};

/// How long an event waits for stacks that are being sampled.
const STACKS_WAIT_SECONDS: f64 = 10.0;

#[derive(Default)]
pub struct IdleJobs {
    pauses: Pauses,
    /// For each job that has had its event, when it was last seen in a long pause.
    told: HashMap<Text, Moment>,
}

impl IdleJobs {
    pub fn observe(&mut self, snapshot: &Snapshot) -> Vec<Event> {
        if snapshot.host.unreachable.is_some() {
            return Vec::new();
        }
        let now = Moment(snapshot.time);
        self.pauses.observe(snapshot);
        let mut events = Vec::new();
        for job in &snapshot.jobs {
            let seconds = self.pauses.seconds(job, snapshot);
            let awaits_stacks =
                job.stacks.as_ref().and_then(Explained::missing).is_some_and(|why| {
                    why.reason == Reason::WarmingUp
                        && seconds
                            < LONG_PAUSE_SECONDS + STACKS_WAIT_SECONDS + snapshot.interval_seconds
                });
            if seconds >= LONG_PAUSE_SECONDS
                && !awaits_stacks
                && should_work(job, snapshot)
                && self.told.insert(job.id.clone(), now).is_none()
            {
                events.push(Event::pause_of(job, seconds, snapshot));
            }
        }
        self.told.retain(|_, seen| now.seconds_since(*seen).abs() < REPEAT_AFTER_SECONDS);
        events
    }
}

/// Whether a pause is out of the ordinary for this job. Without a look inside, any program may be a
/// server, so only training counts.
fn should_work(job: &Job, snapshot: &Snapshot) -> bool {
    let purpose = purpose_of(job, snapshot);
    if purpose.serves() || job.awaits_requests {
        return false;
    }
    let program = job.program.value().map_or("", |program| program);
    let has_ranks = snapshot.processes().any(|it| job.has(it) && it.rank.is_some());
    match &job.stacks {
        Some(stacks) if stacks.value().is_some() => true,
        _ if program == JUPYTER_KERNEL || program.contains("serve") => false,
        Some(_) => true,
        None => has_ranks || matches!(purpose, Purpose::Training { .. }),
    }
}
