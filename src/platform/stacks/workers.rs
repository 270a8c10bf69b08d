//! Finds a worker that has work, among the descendants of a process that waits for its workers.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::reader::StackReader;
use super::sample::{Subject, Target, WorkerStack};
use crate::platform::Root;
use crate::platform::linux::procfs_files::read_stat;
use crate::platform::linux::threads::Threads;
use crate::snapshot::stack::Frame;
use crate::snapshot::stack::patterns::WorkerRole;

/// How long a helper that is no worker is left unread.
const UNRELATED_FOR: Duration = Duration::from_secs(10);
/// The most workers that are read beyond those of the plan.
const MAX_NEW: usize = 8;

#[derive(Default)]
pub struct WorkerSearch {
    /// The helpers that are no workers, with the time until which they are left unread.
    unrelated: HashMap<Subject, Instant>,
    /// The place among each process's helpers of the worker that was last found at work.
    turns: HashMap<u32, usize>,
}

impl WorkerSearch {
    pub fn forget_old(&mut self, targets: &[Target], now: Instant) {
        self.unrelated.retain(|_, until| now < *until);
        self.turns.retain(|&pid, _| targets.iter().any(|target| target.process.pid == pid));
    }

    /// The workers take turns, so that each counts equally. `waiting` is the target's own stack.
    pub fn find(
        &mut self,
        reader: &mut StackReader,
        root: &Root,
        target: &Target,
        waiting: &[Frame],
    ) -> Option<WorkerStack> {
        let (owner, now) = (target.process.pid, Instant::now());
        let mut among = |search: &mut Self, helpers: &[Subject]| {
            let last = search.turns.get(&owner).copied().unwrap_or(0);
            (1..=helpers.len()).map(|step| (last + step) % helpers.len()).find_map(|place| {
                let helper =
                    Some(helpers[place]).filter(|it| !search.unrelated.contains_key(it))?;
                let mut main = reader.read(helper, owner, now).ok()?.into_iter().next()?;
                match WorkerRole::of(&main.frames, waiting) {
                    WorkerRole::Working(own_frames) => main.frames.truncate(own_frames),
                    WorkerRole::Idle => return None,
                    WorkerRole::Unrelated => {
                        search.unrelated.insert(helper, now + UNRELATED_FOR);
                        return None;
                    }
                }
                search.turns.insert(owner, place);
                Some(WorkerStack { pid: helper.pid, state: main.state, frames: main.frames })
            })
        };
        among(self, &target.helpers).or_else(|| {
            let new = self.started_since(root, target);
            among(self, &new)
        })
    }

    /// Lists the workers that have started since the plan was made, as a loader's do in each epoch.
    /// Their parent is the target, or a fork server, which is itself no worker.
    fn started_since(&self, root: &Root, target: &Target) -> Vec<Subject> {
        let servers = target.helpers.iter().filter(|helper| self.unrelated.contains_key(helper));
        let parents = [&target.process].into_iter().chain(servers).filter(|_| !target.is_cut);
        let children = parents.flat_map(|it| Threads::of(root, it.pid).children_of(it.pid));
        let subject = |pid| {
            let stat = read_stat(&root.dir("proc"), pid).ok()?;
            Some(Subject { pid, start_ticks: stat.start_ticks, stack_address: stat.stack_address })
        };
        let new = children.filter(|&pid| target.helpers.iter().all(|helper| helper.pid != pid));
        new.take(MAX_NEW).filter_map(subject).collect()
    }
}
