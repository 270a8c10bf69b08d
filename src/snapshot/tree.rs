//! The tree of the GPU processes with their parents and children. The tree is never stored or sent.

pub mod launcher;
pub mod ray;
pub mod worker;

use std::collections::{BTreeMap, BTreeSet};

use super::Process;

/// The limit on a walk up the tree. PIDs can be reused while the tree is read, so such a walk could
/// go round in a circle.
pub const MAX_ANCESTORS: usize = 1024;
/// Programs that adopt orphans without being the first process of their namespace.
const SUBREAPERS: [&str; 3] = ["systemd", "tini", "gputop"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProcessTree {
    /// The processes by PID. They are boxed, as each insertion into the map moves its neighbours.
    processes: BTreeMap<u32, Box<Process>>,
    /// Pairs of a parent's PID and a child's.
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

    /// Returns the ancestors of a process, the nearest first.
    pub fn ancestors(&self, process: &Process) -> impl Iterator<Item = &Process> {
        let parent =
            |child: &Process| self.get(child.parent_pid.get().filter(|&pid| pid != child.pid)?);
        std::iter::successors(parent(process), move |child| parent(child)).take(MAX_ANCESTORS)
    }

    pub fn children(&self, pid: u32) -> impl DoubleEndedIterator<Item = &Process> {
        self.edges.range((pid, 0)..=(pid, u32::MAX)).filter_map(|&(_, child)| self.get(child))
    }

    /// Returns `roots` and all their descendants, each with its depth and before its children. An
    /// orphan does not count as a descendant of the process that adopted it.
    pub fn subtrees(&self, roots: &[u32]) -> Vec<(usize, &Process)> {
        let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
        let roots = roots.iter().rev().filter_map(|&pid| self.get(pid));
        let mut waiting: Vec<_> = roots.map(|root| (0, root)).collect();
        while let Some((depth, process)) = waiting.pop() {
            if seen.insert(process.pid) {
                found.push((depth, process));
                let own = self.children(process.pid).filter(|it| !it.was_adopted_by(process));
                waiting.extend(own.rev().map(|child| (depth + 1, child)));
            }
        }
        found
    }
}

impl Process {
    /// The process's session, unless it has started that session itself.
    pub fn inherited_session(&self) -> Option<u32> {
        self.lineage.session.filter(|&session| session != self.pid)
    }

    /// The process's group, unless it has started that group itself.
    pub fn inherited_group(&self) -> Option<u32> {
        self.lineage.process_group.filter(|&group| group != self.pid)
    }

    /// Whether the kernel hands orphans to this process. Subreapers are known by name, as `/proc`
    /// does not say which processes have asked for orphans.
    pub fn adopts_orphans(&self) -> bool {
        self.lineage.is_init || SUBREAPERS.iter().any(|name| self.is_named(name))
    }

    /// Whether this process cannot have been started by its present parent. A child has its
    /// parent's session and process group, or new ones. Shells and Slurm also move children into
    /// each other's groups, so a different group counts only under a parent that adopts orphans.
    pub fn was_adopted_by(&self, parent: &Self) -> bool {
        differ(self.inherited_session(), parent.lineage.session)
            || (parent.adopts_orphans() && self.is_outside_group_of(parent))
    }

    pub fn is_in_group_of(&self, other: &Self) -> bool {
        self.inherited_group().is_some_and(|group| Some(group) == other.lineage.process_group)
    }

    pub fn is_outside_group_of(&self, parent: &Self) -> bool {
        differ(self.inherited_group(), parent.lineage.process_group)
    }
}

/// Whether both numbers are known and are unequal.
fn differ(one: Option<u32>, other: Option<u32>) -> bool {
    one.zip(other).is_some_and(|(one, other)| one != other)
}

impl FromIterator<Process> for ProcessTree {
    fn from_iter<I: IntoIterator<Item = Process>>(processes: I) -> Self {
        let mut tree = Self::default();
        processes.into_iter().for_each(|process| tree.insert(process));
        tree
    }
}
