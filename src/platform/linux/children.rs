//! Tracks which process is whose child.
//!
//! The kernel has a `children` file for each thread, but a job has hundreds of threads. So this
//! file reads each process's parent once instead.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::time::{Duration, Instant};

use super::procfs_files::read_stat;
use super::sysfs::Dir;

/// If more time than this passes between two refreshes, a known PID may have been reused, so
/// everything is read again.
const MAX_GAP: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Children {
    known: HashSet<u32>,
    /// Pairs of a parent and a child.
    edges: BTreeSet<(u32, u32)>,
    /// The PID that the kernel had most recently given out at the last refresh.
    newest: Option<u32>,
    refreshed: Option<Instant>,
}

impl Children {
    /// Reads the parents of new processes. A process that has ended stays listed until another
    /// starts.
    pub fn refresh(&mut self, proc: &Dir, now: Instant) {
        if self.refreshed.replace(now).is_some_and(|then| now - then > MAX_GAP) {
            *self = Self { refreshed: Some(now), ..Self::default() };
        }
        let load = proc.text("loadavg").ok();
        let newest = load.and_then(|line| line.rsplit(' ').next()?.parse().ok());
        if std::mem::replace(&mut self.newest, newest) == newest && newest.is_some() {
            return;
        }
        let entries = fs::read_dir(proc.path()).into_iter().flatten().flatten();
        let pids: HashSet<u32> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        // An orphan is read again, because its new parent may be a job's launcher.
        let ended = |pid: &u32| self.known.contains(pid) && !pids.contains(pid);
        let is_outdated = |(parent, pid): &(u32, u32)| ended(pid) || ended(parent);
        let outdated: Vec<_> = self.edges.extract_if(.., is_outdated).collect();
        for (_, pid) in outdated {
            self.known.remove(&pid);
        }
        for pid in pids {
            if !self.known.contains(&pid)
                && let Ok(stat) = read_stat(proc, pid)
            {
                self.known.insert(pid);
                self.edges.insert((stat.parent_pid, pid));
            }
        }
    }

    pub fn of(&self, pid: u32) -> impl Iterator<Item = u32> {
        self.edges.range((pid, 0)..=(pid, u32::MAX)).map(|&(_, child)| child)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Folder;

    fn start(proc: &Folder, pid: u32, parent: u32) {
        proc.put(&format!("{pid}/stat"), format!("{pid} (a) S {parent}{}", " 0".repeat(48)));
    }

    #[test]
    fn an_orphan_and_a_reused_pid_get_their_new_parents() {
        let (proc, now, mut children) = (Folder::new(), Instant::now(), Children::default());
        for (pid, parent) in [(10, 1), (20, 10), (30, 20), (40, 1)] {
            start(&proc, pid, parent);
        }
        children.refresh(&proc.dir(), now);
        fs::remove_dir_all(proc.dir().join("20").path()).unwrap();
        start(&proc, 30, 10);
        children.refresh(&proc.dir(), now);
        assert_eq!(Vec::from_iter(children.of(10)), [30]);
        start(&proc, 40, 10);
        children.refresh(&proc.dir(), now + MAX_GAP * 2);
        assert_eq!(Vec::from_iter(children.of(10)), [30, 40]);
    }

    #[test]
    fn fuzz() {
        crate::testing::fuzz_files(&[("loadavg", "0.1 0.2 0.3 1/200 4242")], |proc| {
            Children::default().refresh(proc, Instant::now());
        });
    }
}
