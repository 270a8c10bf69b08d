//! What the sampler is asked to read, and what it finds.

use std::time::Duration;

use jiff::Timestamp;

use crate::platform::linux::threads::Thread;
use crate::snapshot::stack::{Frame, ThreadState};
use crate::snapshot::{Process, Why};

#[derive(Clone, Default, PartialEq)]
pub struct Plan {
    pub targets: Vec<Target>,
    /// The shortest time between two samples of a process. Costly samples come more rarely.
    pub period: Duration,
    /// The share of a core that the sampling may take.
    pub core_share: f64,
}

/// A process that uses a GPU.
#[derive(Clone, PartialEq)]
pub struct Target {
    pub process: Subject,
    /// The descendants that the process may wait for.
    pub helpers: Vec<Subject>,
    /// Whether the process has more descendants than there is room for.
    pub is_cut: bool,
}

/// Identifies a process, and the program that it runs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Subject {
    pub pid: u32,
    pub start_ticks: u64,
    /// The address of the process's stack, which forks share and which changes with `exec`.
    pub stack_address: Option<u64>,
}

impl Subject {
    /// Returns `None` for a process that is not on this machine, or not in this PID namespace.
    pub fn of(process: &Process) -> Option<Self> {
        let (pid, stack_address) = (process.pid, process.lineage.stack_address);
        Some(Self { pid, start_ticks: process.start_ticks?, stack_address })
    }
}

pub struct Sample {
    pub pid: u32,
    pub time: Timestamp,
    pub found: Found,
}

pub enum Found {
    /// The threads that run Python code, the main thread first.
    Stacks(Vec<PythonThread>),
    /// The stacks could not be read. The process's threads come instead, and the main thread of
    /// each helper.
    Threads { why: Why, own: Vec<Thread>, of_helpers: Vec<Thread> },
}

#[derive(Clone, Default)]
pub struct PythonThread {
    /// Python's id of the thread.
    pub id: u64,
    /// The kernel's id of the thread within its PID namespace. Python knows it from 3.11 on.
    pub inner_id: Option<u32>,
    pub state: ThreadState,
    pub frames: Vec<Frame>,
    /// Whether the stack had more frames than are kept, or waited for more workers than are read.
    pub is_cut: bool,
    /// Whether the process has a port open. This is checked only while a thread is in an event
    /// loop.
    pub listens: bool,
    /// A worker that was at work while this thread waited for its workers.
    pub worker: Option<WorkerStack>,
}

#[derive(Clone)]
pub struct WorkerStack {
    pub pid: u32,
    pub state: ThreadState,
    pub frames: Vec<Frame>,
}
