//! Measures what holds a process up: a busy core, its cgroup's CPU quota, or the disk.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use super::procfs_files::read_stat;
use super::sysfs::{Dir, Root};
use crate::platform::meter::Meter;
use crate::snapshot::process::Waits;

/// The most threads that are read in one sample.
const MAX_THREADS: usize = 2000;
/// A thread's wait for a core is read only if the thread runs for at least this share of the time.
const ACTIVE_PERCENT: f64 = 10.0;

#[derive(Default)]
struct Thread {
    running: Meter,
    queued: Meter,
}

/// A cgroup's scheduling periods so far, and those in which it used up its quota.
#[derive(Clone, Copy)]
struct Periods {
    all: u64,
    throttled: u64,
}

/// Keeps the counters of one sample, for the next sample to compare with.
#[derive(Default)]
pub struct WaitReader {
    threads: HashMap<u32, Thread>,
    cgroups: HashMap<PathBuf, Option<Periods>>,
}

impl WaitReader {
    /// Returns the waits by PID. A process that is read for the first time has no entry yet.
    pub fn read(&mut self, root: &Root, pids: &BTreeSet<u32>) -> HashMap<u32, Waits> {
        let mut earlier = std::mem::take(self);
        let mut waits_of = |pid: u32| {
            let process = root.dir(format!("proc/{pid}"));
            let throttled_percent = self.throttled_percent(root, &process, &earlier);
            let (core_percent, on_disk) = self.read_threads(&process, &mut earlier)?;
            Some((pid, Waits { core_percent, on_disk, throttled_percent }))
        };
        pids.iter().filter_map(|&pid| waits_of(pid)).collect()
    }

    fn read_threads(&mut self, process: &Dir, earlier: &mut Self) -> Option<(f64, bool)> {
        let (tasks, mut busiest, mut on_disk) = (process.join("task"), None, false);
        let room = MAX_THREADS.saturating_sub(self.threads.len());
        for (id, folder) in tasks.numbered("").into_iter().take(room) {
            let Ok(stat) = read_stat(&tasks, id) else { continue };
            let mut thread = earlier.threads.remove(&id).unwrap_or_default();
            let ticks = thread.running.per_second(Ok(stat.cpu_ticks));
            if let Ok(ticks) = ticks {
                let running = ticks * 100.0 / rustix::param::clock_ticks_per_second() as f64;
                let queued = (running >= ACTIVE_PERCENT).then(|| thread.queued_percent(&folder));
                let wanted = (running + queued.flatten().unwrap_or(0.0)).min(100.0);
                busiest = Some(wanted.max(busiest.unwrap_or(0.0)));
            } else {
                // A new thread's wait is read as a baseline, so that its first rate includes it.
                thread.queued_percent(&folder);
            }
            on_disk |= stat.state == 'D';
            self.threads.insert(id, thread);
        }
        Some((busiest?, on_disk))
    }

    /// Returns the share of scheduling periods in which the process was throttled. The quota may be
    /// set on its own cgroup or on any above, so the highest share counts.
    fn throttled_percent(&mut self, root: &Root, process: &Dir, earlier: &Self) -> f64 {
        let Some((mount, own)) = cpu_cgroup(root, process) else { return 0.0 };
        let share = |group: &Path| {
            let file = mount.join(group).join("cpu.stat");
            let before = earlier.cgroups.get(&file).copied();
            let now = (*self.cgroups.entry(file).or_insert_with_key(|file| periods(file)))?;
            let before = before??;
            let all = now.all.checked_sub(before.all).filter(|&all| all > 0)?;
            Some(now.throttled.checked_sub(before.throttled)? as f64 / all as f64 * 100.0)
        };
        own.ancestors().filter_map(share).fold(0.0, f64::max)
    }
}

impl Thread {
    /// Returns the share of time that the thread waited for a core. With more workers than cores,
    /// no worker runs all the time, although each wants to.
    fn queued_percent(&mut self, folder: &Dir) -> Option<f64> {
        let nanoseconds = folder.text("schedstat").ok()?.split(' ').nth(1)?.parse().ok()?;
        Some(self.queued.per_second(Ok(nanoseconds)).ok()? / 1e7)
    }
}

/// Returns where the CPU controller is mounted, in either cgroup version, and the process's path
/// below that.
fn cpu_cgroup(root: &Root, process: &Dir) -> Option<(PathBuf, PathBuf)> {
    let text = process.text("cgroup").ok()?;
    let path_under = |wanted: &str| {
        let mut entries = text.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let (_, path) = entries.find(|(names, _)| names.split(',').any(|name| name == wanted))?;
        // A cgroup outside our namespace is not under our mount.
        (!path.starts_with("/..")).then(|| PathBuf::from(path.trim_start_matches('/')))
    };
    let mount = root.dir("sys/fs/cgroup").path().to_owned();
    path_under("cpu")
        .map(|path| (mount.join("cpu"), path))
        .or_else(|| Some((mount, path_under("")?)))
}

fn periods(file: &Path) -> Option<Periods> {
    let text = fs::read_to_string(file).ok()?;
    let count = |key| text.lines().find_map(|line| line.strip_prefix(key)?.parse().ok());
    Some(Periods { all: count("nr_periods ")?, throttled: count("nr_throttled ")? })
}
