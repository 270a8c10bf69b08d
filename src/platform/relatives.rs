//! Reads the GPU processes, the parents above them, and the children of their jobs.

use std::collections::{HashMap, HashSet};

use super::facts::{Facts, ProcessTable, ReportedPid};
use super::linux::waits::WaitReader;
use super::{Root, native};
use crate::model::Text;
use crate::model::tree::{MAX_ANCESTORS, ProcessTree};

/// No more descendants are read in one sample.
const MAX_DESCENDANTS: usize = 2000;

/// The nearest first.
pub fn ancestor_pids(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(pid), |&pid| native::parent_of(pid)).skip(1).take(MAX_ANCESTORS)
}

pub struct TreeRequest {
    pub reported: Vec<ReportedPid>,
    /// Whether to read the relatives of every process, and not only of compute jobs.
    pub all_relatives: bool,
    /// The processes whose threads are read too, for what they wait on.
    pub slow: Vec<u32>,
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
            table: native::process_table(root),
            waits: WaitReader::default(),
        }
    }

    pub fn user_name(&mut self, uid: u32) -> Option<Text> {
        self.table.user_name(uid).value().cloned()
    }

    pub fn read(&mut self, request: &TreeRequest) -> HashMap<u32, Facts> {
        let mut facts = self.table.inspect(&request.reported);
        let wanted = |reported: &ReportedPid| {
            let process = facts.get(&reported.pid)?.process(reported.pid)?;
            let is_job = (reported.compute || process.compute) && !process.is_desktop_program();
            (is_job || request.all_relatives).then_some(process)
        };
        let tree = request.reported.iter().filter_map(wanted).collect();
        let roots = self.add_ancestors(&mut facts, tree);
        if !roots.is_empty() {
            self.add_descendants(&mut facts, roots);
        }
        for (pid, waits) in self.waits.read(&self.root, &request.slow) {
            facts.entry(pid).and_modify(|facts| facts.waits = Some(waits));
        }
        self.table.forget_all_but(&facts);
        facts
    }

    /// Returns the launcher of each process, or the process itself.
    fn add_ancestors(
        &mut self,
        facts: &mut HashMap<u32, Facts>,
        mut tree: ProcessTree,
    ) -> Vec<u32> {
        let pids: Vec<u32> = tree.pids().collect();
        for &start in &pids {
            let mut next = tree.get(start).and_then(|process| process.parent_pid.get());
            for _ in 0..MAX_ANCESTORS {
                let Some(pid) = next.filter(|&pid| pid > 0 && tree.get(pid).is_none()) else {
                    break;
                };
                let known = facts.entry(pid).or_insert_with(|| self.table.relative(pid));
                let Some(process) = known.process(pid) else { break };
                next = process.parent_pid.get();
                tree.insert(process);
            }
        }
        pids.into_iter().filter_map(|pid| Some(tree.top_of(tree.get(pid)?).pid)).collect()
    }

    fn add_descendants(&mut self, facts: &mut HashMap<u32, Facts>, mut waiting: Vec<u32>) {
        self.table.list_children();
        let mut seen = HashSet::new();
        while let Some(pid) = waiting.pop().filter(|_| seen.len() < MAX_DESCENDANTS) {
            if seen.insert(pid) {
                facts.entry(pid).or_insert_with(|| self.table.relative(pid));
                waiting.extend(self.table.children(pid));
            }
        }
    }
}
