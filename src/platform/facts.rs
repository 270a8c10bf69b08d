//! What the operating system knows of a process: who runs it, what it is, and what else it uses.

use std::collections::HashMap;
use std::sync::Arc;

use crate::snapshot::moment::Moment;
use crate::snapshot::process::{Environment, Lineage, Waits};
use crate::snapshot::{Attempt, Process, ProcessState, Reading, Reason, Text, Why, Workload};

pub const GONE: Why = Why::new(Reason::Lost, "the process has ended");

/// The processes of one operating system. In each sample, `inspect` must be called first.
pub trait ProcessTable {
    fn inspect(&mut self, reported: &[ReportedPid]) -> HashMap<u32, Facts>;

    /// Reads a parent or a child of a process that was inspected.
    fn relative(&mut self, pid: u32) -> Facts;

    fn list_children(&mut self);

    /// Returns the children of `pid` that the last call of `list_children` found.
    fn children(&self, pid: u32) -> Vec<u32>;

    fn forget_all_but(&mut self, facts: &HashMap<u32, Facts>);
}

/// A PID that a driver named.
pub struct ReportedPid {
    pub pid: u32,
    pub compute: bool,
    /// The driver's device files. In a container, a local process with this PID is taken for the
    /// driver's process only if it has one of these files open.
    pub device_files: &'static [&'static str],
}

#[derive(Clone)]
pub struct Facts {
    pub state: ProcessState,
    pub identity: Attempt<Identity>,
    pub user: Reading<Text>,
    pub cpu_percent: Attempt<f64>,
    pub host_memory_bytes: Attempt<u64>,
    pub waits: Option<Waits>,
}

#[derive(Clone)]
pub struct Identity {
    pub start_ticks: Option<u64>,
    pub started: Attempt<Moment>,
    pub parent_pid: Attempt<u32>,
    pub lineage: Lineage,
    pub environment: Attempt<Arc<Environment>>,
    pub name: Text,
    pub command: Text,
    pub uid: Option<u32>,
    pub workload: Option<Workload>,
}

impl Facts {
    pub fn unknown(why: &Why) -> Self {
        Self::absent(ProcessState::Running, why)
    }

    pub fn absent(state: ProcessState, why: &Why) -> Self {
        Self {
            state,
            identity: Err(why.clone()),
            user: Reading::Missing(why.clone()),
            cpu_percent: Err(why.clone()),
            host_memory_bytes: Err(why.clone()),
            waits: None,
        }
    }

    /// Forgets the values that change from moment to moment: CPU load, memory and waits.
    pub fn expire(&mut self, why: &Why) {
        self.cpu_percent = Err(why.clone());
        self.host_memory_bytes = Err(why.clone());
        self.waits = None;
    }

    /// Builds a process from these facts, or returns `None` if the process could not be identified.
    pub fn process(&self, pid: u32) -> Option<Process> {
        self.identity.as_ref().ok()?;
        let mut process = Process::new(pid);
        self.apply_to(&mut process);
        Some(process)
    }

    pub fn apply_to(&self, process: &mut Process) {
        let identity = || self.identity.as_ref().map_err(Why::clone);
        process.state = self.state;
        process.name = identity().map(|known| known.name.clone()).into();
        process.command = identity().map(|known| known.command.clone()).into();
        process.user = self.user.clone();
        process.uid = identity().ok().and_then(|known| known.uid);
        process.workload = identity().ok().and_then(|known| known.workload.clone());
        process.parent_pid = identity().and_then(|known| known.parent_pid.clone()).into();
        process.lineage = identity().map(|known| known.lineage).unwrap_or_default();
        process.started = identity().and_then(|known| known.started.clone()).into();
        process.environment = identity().and_then(|known| known.environment.clone()).into();
        process.rank = process.environment.value().and_then(|environment| environment.rank);
        process.waits = self.waits;
        process.start_ticks = identity().ok().and_then(|known| known.start_ticks);
        process.cpu_percent = self.cpu_percent.clone().into();
        process.host_memory_bytes = self.host_memory_bytes.clone().into();
        process.compute |= process.is_part_of_server() && process.memory_bytes.get() != Some(0);
        process.compute &= !process.is_desktop_program();
    }
}
