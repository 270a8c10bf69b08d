//! The data that all of gputop shares: a [`Snapshot`] of one host at one time. These are plain data
//! and pure functions, which do no I/O and import nothing from the rest of gputop.
//!
//! A snapshot has a [`Host`], its [`Gpu`]s, each GPU's [`Process`]es, and the [`Job`]s that those
//! form. Backends fill in the GPUs, `diagnosis` adds the jobs and the [`Verdict`]s, and every view
//! and output reads the result. `wire` turns a snapshot into a line of JSON and back, for the
//! stream, recordings and ssh.
//!
//! Two types run through all of it. Each measured value is a [`Reading`], which holds the value or
//! the reason why it is missing. Each string is a [`Text`], which is safe to print. `gpu::metrics`
//! lists a GPU's numbers in one table, and `units` formats them.

pub mod counters;
pub mod detail;
pub mod ending;
mod engine;
pub mod finding;
pub mod fix;
pub mod gpu;
mod gpu_list;
pub mod health;
pub mod host;
pub mod inference;
pub mod job;
pub mod lists;
pub mod moment;
pub mod network;
mod notes;
pub mod possible;
pub mod process;
pub mod program;
pub mod queue;
pub mod reading;
pub mod span;
pub mod stack;
pub mod sweep;
pub mod text;
pub mod tree;
pub mod units;
pub mod verdict;
pub mod wire;
pub mod xid;

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Deserialize;
use serde::Serialize;

pub use self::detail::Section;
use self::ending::Outcome;
pub use self::engine::{Engine, EngineClass};
use self::finding::Finding;
pub use self::fix::Fix;
pub use self::gpu::partition::Partition;
pub use self::gpu::{Fault, Gpu, GpuKind, GpuState, Hardware, Pcie, Throttle, Vendor};
pub use self::host::{BackendStatus, Host};
use self::inference::ServerKind;
pub use self::job::Job;
use self::network::Traffic;
pub use self::process::{Process, ProcessState, Workload, WorkloadKind};
use self::queue::Waiter;
pub use self::reading::{Attempt, Reading, Reason, Why};
pub use self::text::Text;
use self::tree::ProcessTree;
pub use self::units::Unit;
pub use self::verdict::{Verdict, VerdictKind};

pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub schema: u32,
    /// Only documents other than snapshots have a `kind`. The field is read in order to refuse
    /// them.
    #[serde(default, skip_serializing)]
    pub kind: Option<Text>,
    #[serde(with = "moment")]
    pub time: Timestamp,
    /// The time that the sampler aimed to leave between snapshots. A longer silence is a gap.
    #[serde(default)]
    pub interval_seconds: f64,
    #[serde(default)]
    pub demo: bool,
    #[serde(default)]
    pub host: Host,
    #[serde(default)]
    pub backends: Vec<BackendStatus>,
    #[serde(deserialize_with = "gpu_list::bounded")]
    pub gpus: Vec<Gpu>,
    #[serde(default)]
    pub jobs: Vec<Job>,
    /// The callers that wait for GPUs, the longest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queue: Vec<Waiter>,
    /// What `gputop health` has found, in a snapshot that a host sends to that command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub findings: Option<Vec<Finding>>,
    /// How the command ended, in the last snapshot that `gputop run` records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Box<Outcome>>,
    #[serde(skip)]
    pub tree: ProcessTree,
}

impl Snapshot {
    pub fn new(time: Timestamp, host: Host) -> Self {
        Self {
            schema: SCHEMA,
            kind: None,
            time,
            interval_seconds: 1.0,
            demo: false,
            host,
            backends: Vec::new(),
            gpus: Vec::new(),
            jobs: Vec::new(),
            queue: Vec::new(),
            findings: None,
            outcome: None,
            tree: ProcessTree::default(),
        }
    }

    /// Returns the processes of all GPUs. A process that is on several GPUs comes once for each.
    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        self.gpus.iter().flat_map(|gpu| gpu.processes.items())
    }

    /// The longest time before this snapshot that its values can be taken to cover. A longer
    /// silence is a gap.
    pub fn longest_step_seconds(&self) -> f64 {
        if self.interval_seconds > 0.0 {
            (self.interval_seconds * 3.0).clamp(2.0, 3.0 * 3600.0)
        } else {
            60.0
        }
    }

    /// Returns the kind of a running inference server that could be queried, if no server was.
    pub fn unasked_server(&self) -> Option<ServerKind> {
        let mut programs = self.jobs.iter().filter_map(|job| job.program.value());
        let kind = programs.find_map(|program| ServerKind::of_program(program))?;
        self.processes().all(|process| process.inference.is_none()).then_some(kind)
    }

    /// Returns the GPUs that jobs are sent to. That leaves out a server's display chip, and an
    /// integrated GPU beside a discrete card.
    pub fn gpus_for_jobs(&self) -> Vec<&Gpu> {
        let is_known = |gpu: &Gpu| gpu.vendor != Vendor::Other && gpu.kind != GpuKind::Npu;
        let rank = |gpu: &Gpu| (is_known(gpu), gpu.kind == GpuKind::Discrete);
        let best = self.gpus.iter().map(rank).max();
        let is_for_jobs = |gpu: &&Gpu| Some(rank(gpu)) == best && is_known(gpu);
        self.gpus.iter().filter(is_for_jobs).collect()
    }

    pub fn gpus_of(&self, job: &Job) -> impl Iterator<Item = &Gpu> {
        self.gpus.iter().filter(|gpu| job.gpus.contains(&gpu.id))
    }

    /// Returns the job's processes, each once for every GPU that it is on.
    pub fn processes_of(&self, job: &Job) -> impl Iterator<Item = &Process> {
        self.gpus_of(job).flat_map(|gpu| job.processes_on(gpu))
    }

    pub fn job_of(&self, process: &Process) -> Option<&Job> {
        self.jobs.iter().find(|job| job.has(process))
    }

    /// Returns the job of the process that holds the most of the GPU's memory.
    pub fn main_job(&self, gpu: &Gpu) -> Option<&Job> {
        self.job_of(gpu.main_process()?)
    }

    /// Whether the GPU reads as busy and gets nothing done. A GPU that seems to wait for others
    /// counts if its job has stalled.
    pub fn is_stalled(&self, gpu: &Gpu) -> bool {
        let of_job = || self.main_job(gpu)?.verdict.value();
        gpu.verdict.value().is_some_and(|verdict| {
            verdict.kind == VerdictKind::Stalled
                || (verdict.may_spin() && of_job().is_some_and(Verdict::is_blamed_stall))
        })
    }

    /// Returns the processes that a signal to the job reaches, each with its depth in the tree. A
    /// process that also has another job below it supervises both, so it is spared, and the signal
    /// goes to the job's own processes.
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

    /// Returns the RDMA traffic of the job's hosts, if they have such a network.
    pub fn traffic_of<'a>(&'a self, job: &'a Job) -> Option<&'a Traffic> {
        match &job.span {
            Some(span) => span.network.as_ref(),
            None => self.host.traffic(),
        }
    }

    /// Whether this host's part of the job stands for the whole job, where only one may be shown.
    pub fn stands_for(&self, job: &Job) -> bool {
        job.span.as_ref().is_none_or(|span| span.main_host == self.host.name)
    }

    /// Returns the job that holds the most memory.
    pub fn largest_job(&self) -> Option<&Job> {
        self.jobs.iter().max_by_key(|job| job.memory_bytes.get())
    }

    pub fn rename_host(&mut self, name: &Text) {
        self.host.name = name.clone();
        let stacks = self.jobs.iter_mut().filter_map(|job| job.stacks.as_mut());
        for group in stacks.flat_map(Reading::items_mut) {
            group.hosts = vec![name.clone()];
            group.workers.iter_mut().for_each(|worker| worker.hosts = vec![name.clone()]);
        }
    }

    /// Drops the jobs that have no process left in the snapshot.
    pub fn drop_absent_jobs(&mut self) {
        let processes = self.gpus.iter().flat_map(|gpu| gpu.processes.items());
        let present: HashSet<_> = processes.filter_map(|process| process.job.as_ref()).collect();
        self.jobs.retain(|job| present.contains(&job.id));
    }

    /// The verdicts of the GPUs and of the jobs.
    pub fn verdicts_mut(&mut self) -> impl Iterator<Item = &mut Verdict> {
        let of_gpus = self.gpus.iter_mut().map(|gpu| &mut gpu.verdict);
        of_gpus
            .chain(self.jobs.iter_mut().map(|job| &mut job.verdict))
            .filter_map(Reading::value_mut)
    }
}
