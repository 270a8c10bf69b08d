//! Jobs: compute processes that belong together, such as the ranks of one training run.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::moment::Moment;
use super::notes::Notes;
use super::reading::Explained;
use super::{Gpu, Process, Reading, Text, Verdict, Workload};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: Text,
    /// The PID of the job's launcher, or else of its oldest process.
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
    /// The PIDs of the job's processes that use a GPU.
    pub pids: Vec<u32>,
    /// The job's load, as a mean over its GPUs.
    #[serde(default)]
    pub busy_percent: Reading<f64>,
    #[serde(default)]
    pub memory_bytes: Reading<u64>,
    /// The CPU load of the job's processes and all their descendants.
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
    /// The PIDs that all the job's other processes descend from, the oldest first. This field and
    /// the next are not stored or sent.
    #[serde(skip)]
    pub roots: Vec<u32>,
    /// Whether the job's parts do not wait for each other, as with separate runs in one Slurm job.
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

    /// Whether the job is more than one process on one GPU.
    pub fn has_parts(&self) -> bool {
        self.pids != [self.pid] || self.gpus.len() > 1
    }

    pub fn processes_on<'a>(&self, gpu: &'a Gpu) -> impl Iterator<Item = &'a Process> {
        gpu.processes.items().iter().filter(|process| self.has(process))
    }

    /// Returns the job's load on one GPU. Where the driver gives no load for processes, a job that
    /// is alone on the GPU gets the GPU's load.
    pub fn busy_on(&self, gpu: &Gpu) -> Reading<f64> {
        let loads = self.processes_on(gpu).map(|process| &process.busy_percent);
        match Reading::total(loads, |a, b| (a + b).min(100.0)) {
            Reading::Missing(_) if gpu.processes.items().iter().all(|p| self.has(p)) => {
                gpu.busy_percent.clone()
            }
            busy => busy,
        }
    }

    /// Calls `visit` with the name of every reading.
    pub fn visit_readings(&mut self, visit: &mut dyn FnMut(&str, &mut dyn Explained)) {
        visit("program", &mut self.program);
        visit("user", &mut self.user);
        visit("started", &mut self.started);
        visit("busy_percent", &mut self.busy_percent);
        visit("memory_bytes", &mut self.memory_bytes);
        visit("cpu_percent", &mut self.cpu_percent);
        visit("verdict", &mut self.verdict);
    }
}
