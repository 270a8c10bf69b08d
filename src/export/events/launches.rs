//! Remembers how a host's recent jobs were started, so that an event can say which run of a sweep
//! it is about.

use std::collections::HashMap;

use super::Event;
use crate::snapshot::sweep::{Launch, Sweeps};
use crate::snapshot::{Snapshot, Text};

/// How many jobs are remembered beyond the running ones. The runs of a sweep often follow each
/// other.
const MAX_ENDED: usize = 256;

#[derive(Default)]
pub struct Launches {
    /// The launch of each job, and the number of the last sample that had the job, by its id.
    known: HashMap<Text, (Launch, u64)>,
    sample: u64,
}

impl Launches {
    pub fn observe(&mut self, snapshot: &Snapshot) {
        self.sample += 1;
        for job in &snapshot.jobs {
            if let Some((_, seen)) = self.known.get_mut(&job.id) {
                *seen = self.sample;
            } else if let Some(process) = snapshot.processes_of(job).next() {
                let launch = Launch::of_job(Some(job), process);
                self.known.extend(launch.map(|launch| (job.id.clone(), (launch, self.sample))));
            }
        }
        if self.known.len() > snapshot.jobs.len() + MAX_ENDED {
            let oldest = self.known.values().map(|&(_, seen)| seen).min();
            self.known.retain(|_, &mut (_, seen)| Some(seen) != oldest || seen + 1 >= self.sample);
        }
    }

    /// Adds to an event the arguments in which its job differs from the other runs of its program.
    pub fn tell_apart(&self, event: Event) -> Event {
        let own = event.job.as_ref().and_then(|job| self.known.get(&job.id));
        let sweeps = || Sweeps::from_iter(self.known.values().map(|(launch, _)| launch));
        match own.and_then(|(launch, _)| sweeps().difference(launch)) {
            Some(arguments) => event.with_arguments(arguments),
            None => event,
        }
    }
}
