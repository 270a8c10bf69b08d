//! Holds how long GPUs and jobs had been idle before gputop started, as found in recordings.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::snapshot::moment::Moment;
use crate::snapshot::{Gpu, Process, Text};

/// A compute process on one GPU.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Holder {
    pub gpu: Text,
    /// True for the idleness of the process itself, and false for that of the whole GPU.
    pub is_of_process: bool,
    pub pid: u32,
}

/// The earliest time from which something is known to have been idle.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct IdleSince {
    pub time: Moment,
    /// Whether the recordings show the idleness begin. If not, it may be older.
    pub is_exact: bool,
}

/// The time since which each holder had done no work when gputop started.
#[derive(Default)]
pub struct Idleness(pub HashMap<Holder, IdleSince>);

impl Idleness {
    /// Returns since when a GPU was recorded as idle. That counts only while a process that held
    /// the GPU then still does.
    pub fn of_gpu(&self, gpu: &Gpu) -> Option<IdleSince> {
        gpu.compute_processes().filter_map(|process| self.since(gpu, process, false)).min()
    }

    pub fn of_process(&self, gpu: &Gpu, process: &Process) -> Option<IdleSince> {
        self.since(gpu, process, true)
    }

    fn since(&self, gpu: &Gpu, process: &Process, is_of_process: bool) -> Option<IdleSince> {
        self.0.get(&Holder { gpu: gpu.id.clone(), is_of_process, pid: process.pid }).copied()
    }
}
