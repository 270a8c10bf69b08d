//! Compute processes that belong together, such as the ranks of one training run.

mod grouping;
mod ids;
mod launcher;
mod leftover;
mod ray;
mod run;
#[cfg(test)]
mod tests;
mod worker;

use std::collections::HashSet;
use std::fmt::Display;

use serde::{Deserialize, Serialize};

pub use self::grouping::find_jobs;
pub use self::ids::JobIds;
use super::moment::Moment;
use super::notes::Notes;
use super::{Gpu, Process, Reading, Snapshot, Text, Verdict, Workload};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: Text,
    /// Its launcher, or else its oldest process.
    pub pid: u32,
    #[serde(default)]
    pub program: Reading<Text>,
    #[serde(default)]
    pub user: Reading<Text>,
    #[serde(default)]
    pub started: Reading<Moment>,
    #[serde(default)]
    pub workload: Option<Workload>,
    pub gpus: Vec<Text>,
    /// Those that use a GPU.
    pub pids: Vec<u32>,
    /// The mean over its GPUs.
    #[serde(default)]
    pub busy_percent: Reading<f64>,
    #[serde(default)]
    pub memory_bytes: Reading<u64>,
    /// With all descendants.
    #[serde(default)]
    pub cpu_percent: Reading<f64>,
    #[serde(default)]
    pub verdict: Reading<Verdict>,
    /// Whether the job's processes are workers that have outlived their launcher.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leftover: bool,
    #[serde(default, skip_serializing_if = "Notes::is_empty")]
    pub missing: Notes,
    #[serde(default, skip_serializing_if = "Notes::is_empty")]
    pub partial: Notes,
    /// The processes that all its others descend from, the oldest first. Like the next field, it
    /// is not stored or sent.
    #[serde(skip)]
    pub roots: Vec<u32>,
    /// Set if its parts do not wait for each other, as with separate runs in one Slurm job.
    #[serde(skip)]
    pub is_sweep: bool,
}

const PROCESS_ID_PREFIX: &str = "process-";

/// The id of a job that is known only by a process of this host.
pub fn process_id(process: impl Display) -> Text {
    format!("{PROCESS_ID_PREFIX}{process}").into()
}

pub fn is_process_id(id: &str) -> bool {
    id.starts_with(PROCESS_ID_PREFIX)
}

impl Job {
    pub fn has(&self, process: &Process) -> bool {
        process.job.as_ref() == Some(&self.id)
    }

    /// Whether it is more than one process on one GPU.
    pub fn has_parts(&self) -> bool {
        self.pids != [self.pid] || self.gpus.len() > 1
    }

    pub fn processes_on<'a>(&self, gpu: &'a Gpu) -> impl Iterator<Item = &'a Process> {
        gpu.processes.items().iter().filter(|process| self.has(process))
    }

    /// Its load on one GPU. Not every driver gives a process's, but a GPU's only user has it all.
    pub fn busy_on(&self, gpu: &Gpu) -> Reading<f64> {
        let loads = self.processes_on(gpu).map(|process| &process.busy_percent);
        match Reading::total(loads, |a, b| (a + b).min(100.0)) {
            Reading::Missing(_) if gpu.processes.items().iter().all(|p| self.has(p)) => {
                gpu.busy_percent.clone()
            }
            busy => busy,
        }
    }
}

impl Snapshot {
    pub fn gpus_of(&self, job: &Job) -> impl Iterator<Item = &Gpu> {
        self.gpus.iter().filter(|gpu| job.gpus.contains(&gpu.id))
    }

    pub fn job_of(&self, process: &Process) -> Option<&Job> {
        self.jobs.iter().find(|job| job.has(process))
    }

    /// The processes that a signal to the job reaches, each with its depth. A process that has another
    /// job below it supervises both, so the signal spares it, and goes to the job's own processes.
    pub fn family_to_signal(&self, job: &Job) -> Vec<(usize, &Process)> {
        let family = self.tree.subtrees(&job.roots);
        let others = self.jobs.iter().filter(|other| other.id != job.id);
        let of_others: HashSet<u32> = others.flat_map(|other| other.pids.iter().copied()).collect();
        let is_others = |(_, process): &(usize, &Process)| of_others.contains(&process.pid);
        if !family.iter().any(is_others) {
            return family;
        }
        let has_no_other = |&pid: &u32| !self.tree.subtrees(&[pid]).iter().any(is_others);
        self.tree.subtrees(&Vec::from_iter(job.pids.iter().copied().filter(has_no_other)))
    }

    /// The one that holds the most memory.
    pub fn largest_job(&self) -> Option<&Job> {
        self.jobs.iter().max_by_key(|job| job.memory_bytes.get())
    }

    /// Drops the jobs that have no process left in the snapshot.
    pub fn drop_absent_jobs(&mut self) {
        let processes = self.gpus.iter().flat_map(|gpu| gpu.processes.items());
        let present: HashSet<_> = processes.filter_map(|process| process.job.as_ref()).collect();
        self.jobs.retain(|job| present.contains(&job.id));
    }
}
