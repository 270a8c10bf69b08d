//! Reads what `/proc` tells of a process's threads without any right to look into the process.

use std::collections::BTreeSet;

use super::procfs_files::{read_stat, read_status};
use super::sysfs::{Dir, Root};
use crate::snapshot::Text;
use crate::snapshot::stack::ThreadState;

/// The most threads that are listed of one process.
const MAX_THREADS: usize = 1024;
/// `NR_CPUS` with `CONFIG_MAXSMP`, the most that a kernel is built for.
const MAX_CORES: u32 = 8192;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    pub id: u32,
    pub name: Text,
    pub state: ThreadState,
    /// The kernel's function in which the thread waits. Only its owner and root may know that.
    pub wait: Option<Text>,
}

/// The folder of a process's threads.
pub struct Threads(Dir);

impl Threads {
    pub fn of(root: &Root, pid: u32) -> Self {
        Self(root.dir(format!("proc/{pid}/task")))
    }

    /// Returns a thread's state, and the time of its start in clock ticks.
    pub fn state_and_start(&self, id: u32) -> Option<(ThreadState, u64)> {
        read_stat(&self.0, id).ok().map(|stat| (state_of(stat.state), stat.start_ticks))
    }

    pub fn get(&self, id: u32) -> Option<Thread> {
        let stat = read_stat(&self.0, id).ok()?;
        let state = state_of(stat.state);
        let wchan = (state != ThreadState::Running).then(|| self.0.text(&format!("{id}/wchan")));
        // The compiler adds endings such as `.constprop.0` to a function's name.
        let name = |wchan: String| wchan.split('.').next().filter(|it| *it != "0").map(Text::new);
        Some(Thread { id, name: stat.name, state, wait: wchan.and_then(Result::ok).and_then(name) })
    }

    pub fn all(&self) -> Vec<Thread> {
        self.0.numbered("").iter().take(MAX_THREADS).filter_map(|(id, _)| self.get(*id)).collect()
    }

    /// Returns the PIDs of the processes that a thread has started. A kernel without
    /// `CONFIG_PROC_CHILDREN` lists none.
    pub fn children_of(&self, id: u32) -> Vec<u32> {
        let list = self.0.text(&format!("{id}/children")).unwrap_or_default();
        list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
    }

    /// Finds the thread that has the id `inner` within the process's own PID namespace.
    pub fn outer_id(&self, inner: u32) -> Option<u32> {
        let is_it = |folder: &Dir| read_status(folder).inner_pid.is_none_or(|id| id == inner);
        let usual = self.0.join(inner.to_string());
        if usual.has("status") && is_it(&usual) {
            return Some(inner);
        }
        let mut threads = self.0.numbered("").into_iter().take(MAX_THREADS);
        threads.find(|(_, folder)| read_status(folder).inner_pid == Some(inner)).map(|(id, _)| id)
    }
}

/// The letters are those of proc(5).
fn state_of(letter: char) -> ThreadState {
    match letter {
        'R' => ThreadState::Running,
        'D' => ThreadState::Disk,
        'S' | 'I' => ThreadState::Sleeping,
        'T' | 't' => ThreadState::Stopped,
        _ => ThreadState::Unknown,
    }
}

/// The number of cores of a machine, and of those that a job may run on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cores {
    pub online: usize,
    pub allowed: usize,
}

impl Cores {
    pub fn of(root: &Root, pids: &[u32]) -> Option<Self> {
        let online = core_list(&root.dir("sys/devices/system/cpu").text("online").ok()?);
        let of_process = |pid| read_status(&root.dir(format!("proc/{pid}"))).allowed_cores;
        let allowed: BTreeSet<u32> =
            pids.iter().flat_map(|pid| core_list(&of_process(pid))).collect();
        let allowed = allowed.intersection(&online).count();
        (allowed > 0).then_some(Self { online: online.len(), allowed })
    }
}

/// Parses a list such as `0-3,8`.
fn core_list(text: &str) -> BTreeSet<u32> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse::<u32>().ok()?.min(MAX_CORES))
    };
    text.split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Folder;

    #[test]
    fn a_thread_in_a_container_is_found_by_its_inner_id() {
        let folder = Folder::new();
        folder.put("7/status", "NSpid:\t7\t1");
        folder.put("900/status", "NSpid:\t900\t7");
        assert_eq!(
            [7, 1, 8].map(|id| Threads(folder.dir()).outer_id(id)),
            [Some(900), Some(7), None]
        );
    }

    #[test]
    fn a_jobs_cores_are_those_that_any_rank_may_use_and_that_are_online() {
        let folder = Folder::new();
        folder.put("sys/devices/system/cpu/online", "0-15\n");
        folder.put("proc/1/status", "Cpus_allowed_list:\t0-3,8");
        folder.put("proc/2/status", "Cpus_allowed_list:\t3,14-63");
        let cores = Cores::of(&Root::at(folder.dir().path()), &[1, 2]);
        assert_eq!(cores, Some(Cores { online: 16, allowed: 7 }));
    }

    #[test]
    fn fuzz() {
        let stat = format!("5 (pt_data_worker) D{}", " 1".repeat(49));
        let files = [("5/stat", &*stat), ("5/wchan", "rpc_wait.isra.0"), ("online", "0-3,8")];
        let (threads, cores) = crate::testing::fuzz_files(&files, |folder| {
            (Threads(folder.clone()).all(), core_list(&folder.text("online").unwrap_or_default()))
        });
        let (name, wait) = ("pt_data_worker".into(), Some("rpc_wait".into()));
        assert_eq!(threads, [Thread { id: 5, name, state: ThreadState::Disk, wait }]);
        assert_eq!(cores.len(), 5);
    }
}
