//! Keeps a job's id for as long as its run lasts, and never gives that id to another run.
//!
//! A new job is named after its first process. That process may end before the others do, as a
//! launcher does when it is killed, so the job takes the id that its processes had before.

use std::collections::{BTreeMap, HashSet};

use crate::snapshot::{Process, Text};

/// For how many samples a process's job id is remembered while the process is out of view, as when
/// its driver does not answer. Counting samples bounds the memory at any interval.
const SAMPLES_KEPT: u64 = 600;

/// A job of one snapshot that needs its id.
pub struct Unnamed<'a> {
    /// The id that the job gets if none of its processes has had one.
    pub own_id: Text,
    /// Whether `own_id` names the job whichever processes it has, as a Slurm job's does.
    pub is_fixed: bool,
    /// The job's processes, the oldest first.
    pub processes: Vec<&'a Process>,
}

#[derive(Default)]
pub struct JobIds {
    /// The last job id of each process, and the sample in which the process was last seen, keyed by
    /// PID and start time.
    known: BTreeMap<(u32, Option<u64>), (Text, u64)>,
    sample: u64,
}

impl JobIds {
    /// Returns an id for each job, in their order.
    pub fn assign(&mut self, jobs: &[Unnamed<'_>]) -> Vec<Text> {
        let key = |process: &Process| (process.pid, process.start_ticks);
        let mut taken: HashSet<Text> = jobs.iter().map(|job| job.own_id.clone()).collect();
        let id_of = |job: &Unnamed<'_>| {
            let earlier = job.processes.iter().filter_map(|process| self.known.get(&key(process)));
            let mut earlier = earlier.map(|(id, _)| id).filter(|_| !job.is_fixed);
            let inherited = earlier.find(|&id| *id == job.own_id || taken.insert(id.clone()));
            inherited.unwrap_or(&job.own_id).clone()
        };
        let ids: Vec<Text> = jobs.iter().map(id_of).collect();
        self.sample += 1;
        self.known.retain(|_, (_, seen)| self.sample - *seen < SAMPLES_KEPT);
        for (job, id) in jobs.iter().zip(&ids) {
            let entry = |process: &&Process| (key(process), (id.clone(), self.sample));
            self.known.extend(job.processes.iter().map(entry));
        }
        ids
    }
}
