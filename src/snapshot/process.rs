//! One process on one GPU.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::Display;

use super::inference::Inference;
use super::moment::Moment;
use super::notes::Notes;
use super::reading::Explained;
use super::{Engine, EngineClass, Reading, Text};

/// The names of compositors and display servers, as the kernel gives them in at most 15 bytes.
const COMPOSITORS: [&str; 20] = [
    "Xorg",
    "Xwayland",
    "gnome-shell",
    "gnome-remote-de",
    "kwin_wayland",
    "kwin_x11",
    "plasmashell",
    "cinnamon",
    "cosmic-comp",
    "Hyprland",
    "sway",
    "niri",
    "weston",
    "wayfire",
    "river",
    "mutter",
    "picom",
    "labwc",
    "gamescope",
    "gamescope-wl",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    #[serde(default)]
    pub user: Reading<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<u32>,
    #[serde(default)]
    pub name: Reading<Text>,
    #[serde(default)]
    pub command: Reading<Text>,
    /// The program's name, which is set only when the process is serialized. Other code calls
    /// [`Self::invocation`].
    #[serde(skip_deserializing)]
    pub program: Reading<Text>,
    #[serde(default)]
    pub busy_percent: Reading<f64>,
    #[serde(default)]
    pub memory_bytes: Reading<u64>,
    /// The size of the process's GPU buffers that lie in system memory.
    #[serde(default)]
    pub system_memory_bytes: Reading<u64>,
    #[serde(default)]
    pub engines: Reading<Vec<Engine>>,
    /// The id of the partition in which the process holds the most memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<Text>,
    /// Whether the process has a compute context, such as CUDA's or ROCm's.
    #[serde(default)]
    pub compute: bool,
    /// Whether the process has a graphics context too. This field serves only the verdict, and is
    /// not stored or sent.
    #[serde(skip)]
    pub draws: bool,
    #[serde(default)]
    pub cpu_percent: Reading<f64>,
    #[serde(default)]
    pub host_memory_bytes: Reading<u64>,
    #[serde(default)]
    pub workload: Option<Workload>,
    #[serde(default)]
    pub state: ProcessState,
    #[serde(default)]
    pub parent_pid: Reading<u32>,
    #[serde(default)]
    pub started: Reading<Moment>,
    #[serde(default)]
    pub rank: Option<u32>,
    /// The id of the process's job, if it is a compute process.
    #[serde(default)]
    pub job: Option<Text>,
    /// Whether the process is a worker that has outlived its launcher, or works for one that has.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leftover: bool,
    /// The figures of the inference server that the process works for. Set only with `--servers`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inference: Option<Box<Inference>>,
    /// This field and the next three are not stored or sent.
    #[serde(skip)]
    pub environment: Reading<Arc<Environment>>,
    #[serde(skip)]
    pub lineage: Lineage,
    /// What held the process up, which is read only while it gives a GPU too little to do.
    #[serde(skip)]
    pub waits: Option<Waits>,
    /// When the process started, in the system's own unit, which distinguishes it from a later
    /// process with the same PID. The value never leaves this machine, so a process that has it is
    /// local and can be signalled.
    #[serde(skip)]
    pub start_ticks: Option<u64>,
    #[serde(default, skip_serializing_if = "Notes::is_empty")]
    pub missing: Notes,
    #[serde(default, skip_serializing_if = "Notes::is_empty")]
    pub partial: Notes,
}

/// Whether a program's name is Python's. The builds for macOS spell it with a capital.
pub fn is_python(name: &str) -> bool {
    name.starts_with("python") || name.starts_with("Python")
}

/// A process's working directory, and the few environment variables that gputop reads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Environment {
    pub directory: Option<Text>,
    pub rank: Option<u32>,
    /// The host and port at which the ranks of the process's job meet.
    pub rendezvous: Option<Text>,
    /// How many ranks the process's job has on all its hosts.
    pub world_size: Option<u32>,
    pub slurm_job: Option<u32>,
    /// Whether the environment has a variable that only a launcher sets, such as torchrun or
    /// mpirun.
    pub is_launched: bool,
    /// For a worker of Ray's, the number of the run that it serves.
    pub ray_run: Option<u32>,
    /// The values of `CUDA_VISIBLE_DEVICES` and similar variables, by name.
    pub visible_devices: Vec<(&'static str, Text)>,
}

/// The facts that tell where a process came from, after it has lost its parent or its command line.
/// A number is `None` where the system hides it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lineage {
    pub session: Option<u32>,
    pub process_group: Option<u32>,
    /// Whether the process is the first of its PID namespace, to which orphans are handed.
    pub is_init: bool,
    /// Whether the process has replaced its command line with a title.
    pub has_title: bool,
    /// Whether the process ignores SIGHUP, as under `nohup`.
    pub ignores_hangup: bool,
    /// The address of the process's stack, which a fork shares with its parent.
    pub stack_address: Option<u64>,
}

/// What held a process up since the last sample.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Waits {
    /// The share of the time that the process's busiest thread ran, or waited for a core.
    pub core_percent: f64,
    /// Whether a thread was in uninterruptible sleep at the moment of the sample.
    pub on_disk: bool,
    /// The share of scheduling periods in which the process's cgroup used up its CPU quota.
    pub throttled_percent: f64,
}

impl Process {
    pub fn new(pid: u32) -> Self {
        Self { pid, ..Self::default() }
    }

    /// Returns a copy with what identifies the process, and nothing that was measured.
    pub fn identity(&self) -> Self {
        Self {
            user: self.user.without_reason(),
            uid: self.uid,
            name: self.name.without_reason(),
            command: self.command.without_reason(),
            compute: self.compute,
            workload: self.workload.clone(),
            job: self.job.clone(),
            rank: self.rank,
            ..Self::new(self.pid)
        }
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name.value().is_some_and(|own| *own == name)
    }

    pub fn is_python(&self) -> bool {
        self.name.value().is_some_and(|name| is_python(name))
    }

    /// Whether the process is a compositor, a browser's GPU process or a game under Wine. Drivers
    /// give such programs a compute context too.
    pub fn is_desktop_program(&self) -> bool {
        let command = self.command.value().map_or("", |command| command);
        self.is_compositor_or_browser()
            || (command.get(1..3) == Some(":\\") && command.contains(".exe"))
    }

    pub fn is_compositor_or_browser(&self) -> bool {
        self.name.value().is_some_and(|name| COMPOSITORS.contains(&&**name))
            || self.command.value().is_some_and(|command| command.contains("--type=gpu-process"))
    }

    /// Whether the process counts as a compute job. Most programs that both compute and draw are
    /// games, so of those only Python counts.
    pub fn is_compute_job(&self) -> bool {
        self.compute && (!self.draws || self.is_python())
    }

    /// Returns the process's load, if its busiest engine is one that draws. NVML has one figure for
    /// the cores, which counts as drawing for a process with a graphics context.
    pub fn drawing_percent(&self) -> Option<f64> {
        let load = self.busy_percent.get()?;
        let draws = |class: EngineClass| match self.draws {
            true => class.uses_cores(),
            false => class == EngineClass::Render,
        };
        let mut engines = self.engines.items().iter();
        engines.any(|it| draws(it.class) && it.busy_percent.get() >= Some(load)).then_some(load)
    }

    /// Calls `visit` with the dotted path of every reading.
    pub fn visit_readings(&mut self, visit: &mut dyn FnMut(&str, &mut dyn Explained)) {
        visit("user", &mut self.user);
        visit("name", &mut self.name);
        visit("command", &mut self.command);
        visit("busy_percent", &mut self.busy_percent);
        visit("memory_bytes", &mut self.memory_bytes);
        visit("system_memory_bytes", &mut self.system_memory_bytes);
        Engine::visit_readings(&mut self.engines, visit);
        visit("cpu_percent", &mut self.cpu_percent);
        visit("host_memory_bytes", &mut self.host_memory_bytes);
        visit("parent_pid", &mut self.parent_pid);
        visit("started", &mut self.started);
        self.inference.iter_mut().for_each(|inference| inference.visit_readings(visit));
    }

    /// Whether the process belongs to llama.cpp or ollama. With Vulkan, the driver does not take
    /// these servers for compute jobs.
    pub fn is_part_of_server(&self) -> bool {
        self.is_named("llama-server") || self.is_named("ollama")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProcessState {
    Gone,
    /// The process is in another PID namespace, so its PID means nothing here.
    Foreign,
    /// The process's main thread has ended, but it still holds the GPU.
    Zombie,
    #[default]
    #[serde(other)]
    Running,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Workload {
    pub kind: WorkloadKind,
    pub id: Text,
    /// The names of a Kubernetes pod, where the node's files give them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<Box<Pod>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pod {
    pub name: Text,
    pub namespace: Text,
    #[serde(default)]
    pub container: Option<Text>,
}

impl Workload {
    pub fn new(kind: WorkloadKind, id: Text) -> Self {
        Self { kind, id, pod: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WorkloadKind {
    Docker,
    Podman,
    Kubernetes,
    Slurm,
    Systemd,
    /// A kind from a later version.
    #[serde(other)]
    Other,
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            WorkloadKind::Systemd => write!(f, "{}", self.id),
            WorkloadKind::Kubernetes if let Some(pod) = &self.pod => write!(f, "pod {}", pod.name),
            WorkloadKind::Kubernetes => write!(f, "pod {:.8}", self.id),
            WorkloadKind::Slurm => write!(f, "slurm {}", self.id),
            kind => write!(f, "{kind} {:.12}", self.id),
        }
    }
}

/// Returns each pair of server and model once, with the first of `processes` that serves it.
pub fn distinct_servers<'a>(
    processes: impl IntoIterator<Item = &'a Process>,
) -> impl Iterator<Item = (&'a Process, &'a Inference)> {
    let mut seen = HashSet::new();
    let serving = processes.into_iter().filter_map(|it| Some((it, it.inference.as_deref()?)));
    serving.filter(move |(_, inference)| seen.insert(inference.key()))
}
