//! The recent samples of one process.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

use super::feeders;
use super::stack::{Stack, Stacks};
use crate::platform::linux::threads::Thread;
use crate::platform::stacks::{Found, Sample, WorkerStack};
use crate::snapshot::stack::ThreadState;
use crate::snapshot::{Reason, Why};

/// A failure that may be a torn read counts only once this many samples have had one.
const LEAST_FAILURES: usize = 3;

/// A thread's stack at one moment.
pub struct Look {
    pub time: Timestamp,
    pub stack: Arc<Stack>,
    pub state: ThreadState,
    /// Whether the thread is in an event loop of a process that has a port open.
    pub listens: bool,
    /// The PID of a worker that was at work while the thread waited for one, and the look at it.
    pub worker: Option<(u32, Box<Look>)>,
}

impl Look {
    pub fn is_sleeping(&self) -> bool {
        self.state == ThreadState::Sleeping
    }

    /// The look at the worker, if the thread waited for one, and otherwise this look.
    pub fn followed(&self) -> &Self {
        self.worker.as_ref().map_or(self, |(_, worker)| worker)
    }
}

/// A process's threads at a moment when its stacks could not be read.
pub struct Listing {
    time: Timestamp,
    why: Why,
    pub own: Vec<Thread>,
    pub of_helpers: Vec<Thread>,
}

#[derive(Default)]
pub struct History {
    /// The looks at each thread, by Python's id of the thread. No list is empty.
    pub threads: BTreeMap<u64, VecDeque<Look>>,
    pub main_thread: u64,
    pub listings: VecDeque<Listing>,
}

impl History {
    pub fn add(&mut self, Sample { pid, time, found }: Sample, stacks: &mut Stacks) {
        let mut threads = match found {
            Found::Stacks(threads) => threads,
            Found::Threads { why, own, of_helpers } => {
                // A process that has stopped running Python has started another program.
                self.threads.retain(|_, _| why.reason != Reason::Unsupported);
                return self.listings.push_back(Listing { time, why, own, of_helpers });
            }
        };
        self.main_thread = threads.first().map_or(self.main_thread, |main| main.id);
        feeders::follow(&mut threads, pid, time.subsec_microsecond().unsigned_abs() as usize);
        for thread in threads {
            let worker = thread.worker.and_then(|WorkerStack { pid, state, frames }| {
                let stack = stacks.intern(frames, false)?;
                Some((pid, Box::new(Look { time, stack, state, listens: false, worker: None })))
            });
            if let Some(stack) = stacks.intern(thread.frames, thread.is_cut) {
                let look =
                    Look { time, stack, state: thread.state, listens: thread.listens, worker };
                self.threads.entry(thread.id).or_default().push_back(look);
            }
        }
    }

    /// Forgets the samples from before `oldest`. Returns whether any are left.
    pub fn keep_since(&mut self, oldest: Timestamp) -> bool {
        self.threads.retain(|_, looks| {
            looks.drain(..looks.partition_point(|look| look.time < oldest));
            !looks.is_empty()
        });
        self.listings.retain(|listing| listing.time >= oldest);
        !self.threads.is_empty() || !self.listings.is_empty()
    }

    pub fn lasting_failure(&self) -> Option<&Why> {
        let why = &self.listings.back()?.why;
        let may_pass = matches!(why.reason, Reason::Failed | Reason::TimedOut);
        (!may_pass || self.listings.len() >= LEAST_FAILURES).then_some(why)
    }
}
