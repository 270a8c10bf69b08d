//! Reads the GPU processes, the parents above them, and the children of their jobs.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::facts::ProcessTable;
use super::linux::waits::WaitReader;
use super::{Facts, ReportedPid, Root, system};
use crate::snapshot::tree::{MAX_ANCESTORS, ProcessTree};
use crate::snapshot::{Process, Why};

/// The most descendants that are read in one sample.
const MAX_DESCENDANTS: usize = 2000;

/// Returns the PIDs of a process's ancestors, the nearest first.
pub fn ancestor_pids(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(pid), |&pid| system::parent_of(pid)).skip(1).take(MAX_ANCESTORS)
}

pub struct TreeRequest {
    pub reported: Vec<ReportedPid>,
    /// Whether to read the relatives of every process, and not only of compute jobs.
    pub all_relatives: bool,
    /// The processes whose threads are read too, for what they wait on.
    pub slow: BTreeSet<u32>,
}

#[derive(Default)]
pub struct Inspected {
    pub facts: HashMap<u32, Facts>,
    /// The processes in `facts` that could be identified.
    pub tree: ProcessTree,
}

impl Inspected {
    /// Forgets the values that change from moment to moment: CPU load, memory and waits.
    pub fn expire(&mut self, why: &Why) {
        self.facts.values_mut().for_each(|facts| facts.expire(why));
        self.tree = tree_of(&self.facts);
    }
}

fn tree_of(facts: &HashMap<u32, Facts>) -> ProcessTree {
    facts.iter().filter_map(|(&pid, facts)| facts.process(pid)).collect()
}

pub struct TreeReader {
    root: Root,
    table: Box<dyn ProcessTable>,
    waits: WaitReader,
}

impl TreeReader {
    pub fn new(root: &Root) -> Self {
        Self {
            root: root.clone(),
            table: system::process_table(root),
            waits: WaitReader::default(),
        }
    }

    pub fn read(&mut self, request: &TreeRequest) -> Inspected {
        let facts = self.table.inspect(&request.reported);
        let mut found = Inspected { tree: tree_of(&facts), facts };
        let is_wanted = |reported: &&ReportedPid| {
            found.tree.get(reported.pid).is_some_and(|process| {
                let is_job = (reported.compute || process.compute) && !process.is_desktop_program();
                is_job || request.all_relatives
            })
        };
        let wanted: BTreeSet<u32> =
            request.reported.iter().filter(is_wanted).map(|reported| reported.pid).collect();
        for &pid in &wanted {
            self.add_ancestors(&mut found, pid);
        }
        let top = |pid: u32| {
            let top = found.tree.top_of(found.tree.get(pid)?);
            let parent = found.tree.ancestors(top).next();
            let may_be_launcher = |parent: &&Process| top.needs_siblings_under(parent);
            Some(parent.filter(may_be_launcher).unwrap_or(top).pid)
        };
        let tops: Vec<u32> = wanted.into_iter().filter_map(top).collect();
        if !tops.is_empty() {
            self.add_descendants(&mut found, tops);
        }
        for (pid, waits) in self.waits.read(&self.root, &request.slow) {
            if let Some((facts, process)) = found.facts.get_mut(&pid).zip(found.tree.get_mut(pid)) {
                (facts.waits, process.waits) = (Some(waits), Some(waits));
            }
        }
        self.table.forget_all_but(&found.facts);
        found
    }

    fn add(&mut self, found: &mut Inspected, pid: u32) {
        if let Entry::Vacant(entry) = found.facts.entry(pid)
            && let Some(process) = entry.insert(self.table.relative(pid)).process(pid)
        {
            found.tree.insert(process);
        }
    }

    fn add_ancestors(&mut self, found: &mut Inspected, mut pid: u32) {
        for _ in 0..MAX_ANCESTORS {
            let parent = found.tree.get(pid).and_then(|process| process.parent_pid.get());
            let Some(parent) = parent.filter(|&parent| parent > 0 && parent != pid) else { break };
            self.add(found, parent);
            pid = parent;
        }
    }

    fn add_descendants(&mut self, found: &mut Inspected, mut waiting: Vec<u32>) {
        self.table.list_children();
        let mut seen = HashSet::new();
        while let Some(pid) = waiting.pop().filter(|_| seen.len() < MAX_DESCENDANTS) {
            if seen.insert(pid) {
                self.add(found, pid);
                waiting.extend(self.table.children(pid));
            }
        }
    }
}
