//! Jobs: compute processes that belong together, such as the ranks of one training run.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use super::inference::ServerKind;
use super::moment::Moment;
use super::notes::Notes;
use super::reading::Explained;
use super::span::Span;
use super::stack::{StackGroup, ThreadGroup, Wait, WaitsOf};
use super::{Gpu, Process, Reading, Reason, Text, Verdict, Workload, WorkloadKind};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: Text,
    /// The PID of the job's launcher, or else of its oldest process.
    pub pid: u32,
    #[serde(default)]
    pub program: Reading<Text>,
    /// The command line of `pid`, if the job is more than that one process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<Text>,
    #[serde(default)]
    pub user: Reading<Text>,
    #[serde(default)]
    pub started: Reading<Moment>,
    #[serde(default)]
    pub workload: Option<Workload>,
    #[serde(default)]
    pub gpus: Vec<Text>,
    /// The PIDs of the job's processes that use a GPU.
    #[serde(default)]
    pub pids: Vec<u32>,
    /// The job's load, as a mean over its GPUs.
    #[serde(default)]
    pub busy_percent: Reading<f64>,
    #[serde(default)]
    pub memory_bytes: Reading<u64>,
    /// The CPU load of the job's processes and all their descendants.
    #[serde(default)]
    pub cpu_percent: Reading<f64>,
    /// The resident memory of the job's processes and all their descendants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_memory_bytes: Option<u64>,
    #[serde(default)]
    pub verdict: Reading<Verdict>,
    /// Whether the job's processes are workers that have outlived their launcher.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leftover: bool,
    /// Whether the job's parts do not wait for each other, as with separate runs in one Slurm job.
    #[serde(rename = "sweep", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_sweep: bool,
    /// The job's number in Slurm, by its environment. From Slurm 26.05 on, `workload` has another
    /// id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slurm_job: Option<u32>,
    /// The host and port at which the ranks meet, unless all of them are on this host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rendezvous: Option<Text>,
    /// How many ranks meet at `rendezvous`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub world_size: Option<u32>,
    /// The hosts of a job that spans several. The fields above are then about this host's part,
    /// except for the verdict.
    #[serde(default, skip_serializing_if = "<[Text]>::is_empty")]
    pub hosts: Arc<[Text]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub span: Option<Box<Span>>,
    /// The groups of equal stacks, the smallest first. This field and the next four are set only
    /// while the job's stacks are asked for.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub stacks: Option<Reading<Vec<StackGroup>>>,
    /// Where the job's code was while its GPU waited, the largest share first.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub waits: Option<Reading<Vec<Wait>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits_of: Option<WaitsOf>,
    /// The threads of the processes whose stacks cannot be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<ThreadGroup>,
    /// Whether the job's stacks or threads show a server or a notebook that has no request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_requests: bool,
    #[serde(default, skip_serializing_if = "Notes::is_empty")]
    pub missing: Notes,
    #[serde(default, skip_serializing_if = "Notes::is_empty")]
    pub partial: Notes,
    /// The PIDs that all the job's other processes descend from, the oldest first. The list is not
    /// stored or sent.
    #[serde(skip)]
    pub roots: Vec<u32>,
}

/// Reads a field that is there, so that `null` becomes a missing value and not an absent field.
fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

/// How long a job must be absent to count as ended, since a driver's list may miss a process once.
pub const ABSENCE_SECONDS: f64 = 3.0;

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

    /// Returns a copy with what identifies the job, and nothing that was measured.
    pub fn identity(&self) -> Self {
        let of_span = |span: &Span| Span { id: span.id.clone(), ..Span::default() };
        Self {
            id: self.id.clone(),
            pid: self.pid,
            program: self.program.without_reason(),
            command: self.command.clone(),
            user: self.user.without_reason(),
            started: self.started.without_reason(),
            workload: self.workload.clone(),
            gpus: self.gpus.clone(),
            pids: self.pids.clone(),
            slurm_job: self.slurm_job,
            rendezvous: self.rendezvous.clone(),
            world_size: self.world_size,
            span: self.span.as_deref().map(of_span).map(Box::new),
            ..Self::default()
        }
    }

    /// Whether the PID is that of the job's launcher, or of one of its GPU processes.
    pub fn includes(&self, pid: u32) -> bool {
        self.pid == pid || self.pids.contains(&pid)
    }

    /// Whether the job is more than one process on one GPU.
    pub fn has_parts(&self) -> bool {
        self.pids != [self.pid] || self.gpus.len() > 1 || self.span.is_some()
    }

    /// Whether the job is a server that takes nearly all of a GPU's memory at its start.
    pub fn fills_memory_by_design(&self) -> bool {
        let server = self.program.value().and_then(|program| ServerKind::of_program(program));
        matches!(server, Some(ServerKind::Vllm | ServerKind::Sglang))
    }

    /// The id that Slurm has for the job, if it runs under Slurm.
    pub fn slurm_id(&self) -> Option<&Text> {
        self.workload.as_ref().filter(|it| it.kind == WorkloadKind::Slurm).map(|it| &it.id)
    }

    /// Whether `name` is the job's id, one of its PIDs, or its id or number in Slurm.
    pub fn is_named(&self, name: &str) -> bool {
        let ids = [Some(&self.id), self.slurm_id(), self.span.as_ref().map(|span| &span.id)];
        // A report puts the host before an id, as in `node7/process-41-7`.
        let id_alone = name.rsplit('/').next().unwrap_or(name);
        ids.into_iter().flatten().any(|id| *id == name || *id == id_alone)
            || name
                .parse()
                .is_ok_and(|number| self.includes(number) || self.is_in_slurm_job(number))
    }

    pub fn is_in_slurm_job(&self, number: u32) -> bool {
        // The cgroup decides where it has a number, as an environment may have been inherited.
        self.slurm_id().is_some_and(|id| id.parse().ok().or(self.slurm_job) == Some(number))
    }

    /// Returns the job with the figures of all its hosts in place of this host's.
    pub fn as_whole(&self) -> Cow<'_, Self> {
        let Some(span) = &self.span else { return Cow::Borrowed(self) };
        Cow::Owned(Self {
            busy_percent: span.busy_percent.clone(),
            memory_bytes: span.memory_bytes.clone(),
            cpu_percent: span.cpu_percent.clone(),
            ..self.clone()
        })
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

    pub fn stack_groups(&self) -> &[StackGroup] {
        self.stacks.as_ref().map_or(&[], Reading::items)
    }

    /// Whether the job's stacks are being sampled, and there are too few samples yet.
    pub fn awaits_stacks(&self) -> bool {
        // The waits lack whatever the stacks lack, and may need more samples still.
        let caveat = self.waits.as_ref().and_then(|waits| waits.missing().or(waits.partial()));
        caveat.is_some_and(|why| why.reason == Reason::WarmingUp)
    }

    pub fn wait_places(&self) -> &[Wait] {
        self.waits.as_ref().map_or(&[], Reading::items)
    }

    /// The group that best says where the job is held up: one that lags, or else the smallest.
    pub fn main_group(&self) -> Option<&StackGroup> {
        let groups = self.stack_groups();
        groups.iter().find(|group| group.lagging).or(groups.first())
    }

    /// Returns a clause that says where the job is in its code, if its stacks were read.
    pub fn place_clause(&self) -> String {
        let frame = self.main_group().and_then(StackGroup::deepest_own_frame);
        frame.map(|frame| format!(", in {}", frame.label())).unwrap_or_default()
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
        self.span.iter_mut().for_each(|span| span.visit_readings(visit));
        self.stacks.iter_mut().for_each(|stacks| visit("stacks", stacks));
        self.waits.iter_mut().for_each(|waits| visit("waits", waits));
    }
}
