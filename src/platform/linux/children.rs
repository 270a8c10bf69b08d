//! Which process is whose child. A thread's own `children` file would take a read for each of a
//! job's hundreds of threads, so each process's parent is read once instead.

use std::collections::{BTreeSet, HashMap};
use std::fs;

use super::processes::read_stat;
use super::sysfs::Dir;

#[derive(Default)]
pub struct Children {
    parents: HashMap<u32, u32>,
    /// Pairs of a parent and a child.
    edges: BTreeSet<(u32, u32)>,
    /// The PID that the kernel had last given out.
    newest: Option<u32>,
}

impl Children {
    /// It may keep a process that has ended.
    pub fn refresh(&mut self, proc: &Dir) {
        let load = proc.text("loadavg").ok();
        let newest = load.and_then(|line| line.rsplit(' ').next()?.parse().ok());
        if std::mem::replace(&mut self.newest, newest) == newest && newest.is_some() {
            return;
        }
        let entries = fs::read_dir(proc.path()).into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
        let mut gone = std::mem::take(&mut self.parents);
        for pid in pids {
            let read = || {
                let parent = read_stat(proc, pid).ok()?.ppid.try_into().ok()?;
                self.edges.insert((parent, pid));
                Some(parent)
            };
            let parent = gone.remove(&pid).or_else(read);
            self.parents.extend(parent.map(|parent| (pid, parent)));
        }
        for (pid, parent) in gone {
            self.edges.remove(&(parent, pid));
        }
    }

    pub fn of(&self, pid: u32) -> impl Iterator<Item = u32> {
        self.edges.range((pid, 0)..=(pid, u32::MAX)).map(|&(_, child)| child)
    }
}
