//! Where in its code a job is: Python stacks, the places at which its GPUs wait, and the threads of
//! processes whose stacks cannot be read.
//!
//! A stack is a list of [`Frame`]s, the innermost first. `origin` tells the user's own code from
//! libraries, and `patterns` knows the stacks of Python's loaders, workers and servers.

pub mod origin;
pub mod patterns;

use serde::{Deserialize, Serialize};

use super::Text;

/// The most frames that are kept of a stack.
pub const MAX_FRAMES: usize = 200;
/// The most processes whose stacks or threads are read.
pub const MAX_PROCESSES: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: Text,
    pub file: Text,
    /// The line's number, or 0 if Python does not know it.
    pub line: u32,
    /// The text of the line, which is looked up only for the frames that are shown first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Text>,
}

/// What the kernel says that a thread does.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum ThreadState {
    Running,
    /// The thread is in uninterruptible sleep, which is mostly a wait for a disk.
    Disk,
    Sleeping,
    Stopped,
    #[default]
    #[serde(other)]
    Unknown,
}

/// The processes of a job that are at one place in their code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StackGroup {
    pub ranks: Vec<u32>,
    pub pids: Vec<u32>,
    pub hosts: Vec<Text>,
    /// The indices of the GPUs that the processes work on.
    pub gpu_indices: Vec<u32>,
    pub frames: Vec<Frame>,
    pub state: ThreadState,
    /// The share of the samples in which the processes were at this place.
    pub percent: f64,
    /// Whether the GPUs show that these processes hold the job back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lagging: bool,
    /// The workers that were at work while these processes waited for them. A worker with one of
    /// the group's own PIDs is a thread.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workers: Vec<StackGroup>,
}

/// A place at which a job's code was while its GPU waited.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    #[serde(flatten)]
    pub frame: Frame,
    pub percent: f64,
    #[serde(default)]
    pub state: ThreadState,
    /// Whether the place is in a worker that the job was waiting for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_worker: bool,
    /// The innermost frame of a library that most of the place's samples were in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inside: Option<Frame>,
    /// The place's most common stack. A place with a small share has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<Frame>,
}

/// What the percentages of a job's [`Wait`]s are shares of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitsOf {
    /// The time in which the GPU did nothing.
    Gaps,
    /// All the time, as the GPU's gaps are too short to be told from its work.
    #[serde(other)]
    Time,
}

/// Threads with the same name, state and wait, of processes whose stacks cannot be read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadGroup {
    pub ranks: Vec<u32>,
    pub pids: Vec<u32>,
    pub role: ThreadRole,
    pub name: Text,
    pub count: u32,
    pub state: ThreadState,
    /// The kernel's function in which the threads wait, if they wait and gputop may know.
    pub wait: Option<Text>,
    /// The share of the samples in which the threads were in this state.
    pub percent: f64,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum ThreadRole {
    /// The first thread of a process that uses a GPU.
    Main,
    /// The first thread of a descendant of such a process.
    Worker,
    #[default]
    #[serde(other)]
    Other,
}

impl Frame {
    /// The file's name without its folder. A package's `__init__.py` keeps the package's name.
    pub fn file_name(&self) -> &str {
        let folders_kept = usize::from(self.file.ends_with("/__init__.py"));
        let slash = self.file.rmatch_indices('/').nth(folders_kept);
        slash.map_or(&self.file, |(place, _)| &self.file[place + 1..])
    }

    /// The file's name and the line's number, as in `train.py:14`.
    pub fn location(&self) -> String {
        match self.line {
            0 => self.file_name().into(),
            line => format!("{}:{line}", self.file_name()),
        }
    }

    /// The function and its location, as in `train (train.py:14)`.
    pub fn label(&self) -> String {
        format!("{} ({})", self.function, self.location())
    }
}

impl StackGroup {
    /// The frame to show first.
    pub fn own_frame(&self) -> Option<&Frame> {
        self.frames.get(origin::own_place(&self.frames)?)
    }

    /// The place that tells most of where the group is: in a worker, if the group waits for one.
    pub fn deepest_own_frame(&self) -> Option<&Frame> {
        self.workers.first().unwrap_or(self).own_frame()
    }
}
