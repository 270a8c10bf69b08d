//! Lists KFD's processes once in each sample, for all AMD GPUs to share.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use crate::platform::Root;
use crate::platform::linux::sysfs::Dir;
use crate::platform::worker::lock;
use crate::snapshot::Attempt;

/// Maps each `gpu_id` to its processes and their bytes.
type Users = HashMap<u64, Vec<(u32, Attempt<u64>)>>;

pub struct KfdProcesses {
    pub kfd: Dir,
    generation: AtomicU64,
    /// The latest list of users, and the start of the sample that it was read for.
    users: Mutex<(Option<Instant>, Users)>,
}

impl KfdProcesses {
    pub fn new(root: &Root) -> Self {
        let kfd = root.dir("sys/class/kfd/kfd");
        Self { kfd, generation: AtomicU64::default(), users: Mutex::default() }
    }

    /// Reads KFD's generation number, which grows when a node comes or goes, as when a GPU is
    /// partitioned anew.
    pub fn reread_generation(&self) {
        self.generation.store(self.kfd.number("topology/generation_id").unwrap_or(0), Relaxed);
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    /// Returns the bytes that each process holds on the nodes with these `ids`. The first GPU to
    /// ask in a sample reads KFD for all of them.
    pub fn users_of(
        &self,
        ids: impl Iterator<Item = u64>,
        sample: Instant,
    ) -> BTreeMap<u32, Attempt<u64>> {
        let mut users = lock(&self.users);
        if users.0 < Some(sample) {
            *users = (Some(sample), self.read_users());
        }
        let mut by_pid = BTreeMap::new();
        for (pid, bytes) in ids.filter_map(|id| users.1.get(&id)).flatten() {
            let sum = by_pid.entry(*pid).or_insert(Ok(0));
            *sum = sum.clone().and_then(|sum: u64| Ok(sum.saturating_add(bytes.clone()?)));
        }
        by_pid
    }

    fn read_users(&self) -> Users {
        let mut users = Users::new();
        for (pid, process) in self.kfd.join("proc").numbered("") {
            for (id, bytes) in nodes_used(&process) {
                users.entry(id).or_default().push((pid, bytes));
            }
        }
        users
    }
}

/// Returns the nodes on which a process has memory or a queue, with its bytes on each. The process
/// has a `vram_` file for every node that it may use, so the file alone proves nothing.
fn nodes_used(process: &Dir) -> Vec<(u64, Attempt<u64>)> {
    let size =
        |name: &String| Some((name.strip_prefix("vram_")?.parse().ok()?, process.number(name)));
    let mut sizes: Vec<(u64, Attempt<u64>)> = process.names().iter().filter_map(size).collect();
    let has_memory = |bytes: &Attempt<u64>| matches!(bytes, Ok(1..));
    if !sizes.iter().all(|(_, bytes)| has_memory(bytes)) {
        let queues = process.join("queues").numbered("");
        let queued: Vec<u64> =
            queues.iter().filter_map(|(_, queue)| queue.number("gpuid").ok()).collect();
        sizes.retain(|(id, bytes)| has_memory(bytes) || queued.contains(id));
    }
    sizes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Folder;

    #[test]
    fn a_size_that_cannot_be_read_is_not_zero() {
        let process = Folder::new();
        process.put("vram_77", "?");
        process.put("queues/0/gpuid", "77");
        assert!(matches!(nodes_used(&process.dir())[..], [(77, Err(_))]));
    }
}
