//! The GPU processes with their parents and children. It never leaves this machine.

use std::collections::{BTreeMap, BTreeSet};

use super::Process;

/// PIDs are reused while they are read, so a walk upwards could go round in a circle.
pub const MAX_ANCESTORS: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProcessTree {
    /// Boxed, as each insertion moves its neighbours.
    processes: BTreeMap<u32, Box<Process>>,
    /// Pairs of a parent and a child.
    edges: BTreeSet<(u32, u32)>,
}

impl ProcessTree {
    pub fn insert(&mut self, process: Process) {
        self.edges.extend(process.parent_pid.get().map(|parent| (parent, process.pid)));
        self.processes.insert(process.pid, Box::new(process));
    }

    pub fn get(&self, pid: u32) -> Option<&Process> {
        self.processes.get(&pid).map(Box::as_ref)
    }

    pub fn get_mut(&mut self, pid: u32) -> Option<&mut Process> {
        self.processes.get_mut(&pid).map(Box::as_mut)
    }

    /// The nearest first.
    pub fn ancestors(&self, process: &Process) -> impl Iterator<Item = &Process> {
        let parent =
            |child: &Process| self.get(child.parent_pid.get().filter(|&pid| pid != child.pid)?);
        std::iter::successors(parent(process), move |child| parent(child)).take(MAX_ANCESTORS)
    }

    /// These processes and all below them, each before its children and with its depth.
    pub fn subtrees(&self, roots: &[u32]) -> Vec<(usize, &Process)> {
        let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
        let mut waiting: Vec<_> = roots.iter().rev().map(|&pid| (0, pid)).collect();
        while let Some((depth, pid)) = waiting.pop() {
            let Some(process) = self.get(pid).filter(|_| seen.insert(pid)) else { continue };
            found.push((depth, process));
            let children = self.edges.range((pid, 0)..=(pid, u32::MAX));
            waiting.extend(children.rev().map(|&(_, child)| (depth + 1, child)));
        }
        found
    }
}

impl FromIterator<Process> for ProcessTree {
    fn from_iter<I: IntoIterator<Item = Process>>(processes: I) -> Self {
        let mut tree = Self::default();
        processes.into_iter().for_each(|process| tree.insert(process));
        tree
    }
}
