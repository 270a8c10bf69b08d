//! Tracks which processes have a GPU open, while looking at as few descriptors as it can.
//!
//! A walk looks at all the descriptors of one process, and walking every process of a desktop takes
//! tens of milliseconds. So the work is rationed:
//!
//! - A process that has had no CPU time cannot have changed, and is skipped.
//! - A new process is walked at once. When a GPU is known to have been opened, so is every process
//!   that has run.
//! - A GPU can also be handed over, or opened through a container's own node, which goes unnoticed.
//!   The kernel gives a new file the lowest free number, so when a process's count of descriptors
//!   changes, the likely numbers are looked at.
//! - All other walks take turns within a budget.

use std::collections::{BTreeSet, HashMap};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::fs::AtFlags;
use rustix::io::Errno;

use super::gpu_file::{GpuFile, Node, gpu_files_among, numbers_in, open_folder};
use super::sysfs::Dir;
use crate::platform::native::cpu_nanoseconds;
use crate::snapshot::{Attempt, Reason};

/// How many descriptors a second the walks that take turns may look at. Each costs about 2 µs.
const BUDGET: f64 = 1000.0;
/// A process that has run is due for a walk after this time, even if its count of descriptors is
/// unchanged.
const RESCAN_PERIOD: Duration = Duration::from_secs(28);
/// For this long after a process starts, an unchanged count of descriptors proves nothing, because
/// a starting program opens and closes many files.
const START_UP_TIME: Duration = Duration::from_secs(10);
/// Up to this many descriptors, a whole walk costs no more than looking at the likely ones.
const FEW: u32 = 64;
/// A known process with more descriptors than this always waits for its turn to be walked.
const MANY: u32 = 4096;
/// How many free numbers count as likely, and how many on either side of the last number in use.
const LIKELY: u32 = 16;
/// Where counting descriptors needs a listing, a process with more than this many is not counted.
const MAX_COUNTED: u32 = 1024;

#[derive(Default)]
struct Watched {
    gpu_files: Vec<(u32, Node)>,
    hidden: bool,
    cpu_time: Option<u64>,
    /// The summary of the process's descriptors, or `None` before its first walk.
    table: Option<Table>,
    /// The lowest descriptor numbers that were free at the last walk.
    free: Vec<u32>,
    walked: Option<Instant>,
    /// The time from which the process waits for its turn to be walked.
    due: Option<Instant>,
    starting_until: Option<Instant>,
    listed_in: u64,
}

/// A cheap summary of a process's descriptors, which nearly always changes when they do.
#[derive(Clone, Copy, Default, PartialEq)]
struct Table {
    count: u32,
    /// The modification time of `fd/`, which changes when another process takes over the PID. On
    /// kernels where the folder must be listed, this is the sum of the descriptor numbers, or
    /// `None` if there were too many to count.
    stamp: Option<u64>,
}

pub struct Descriptors {
    proc: Dir,
    processes: HashMap<u32, Watched>,
    /// gputop's own PID, if `proc` numbers processes as gputop's system calls do.
    own_pid: Option<u32>,
    /// Linux 6.2 and later give the number of descriptors as the size of `fd/`.
    size_is_count: bool,
    pass: u64,
    last_pass: Instant,
    /// The number of descriptors by which the last walk overdrew the budget.
    debt: f64,
}

impl Descriptors {
    pub fn new(proc: &Dir, now: Instant) -> Self {
        let own_size = proc.join("self/fd").path().metadata().map(|metadata| metadata.len());
        Self {
            proc: proc.clone(),
            processes: HashMap::new(),
            own_pid: super::namespace::own_pid(proc),
            size_is_count: own_size.is_ok_and(|size| size > 0),
            pass: 0,
            last_pass: now,
            debt: 0.0,
        }
    }

    pub fn gpu_files(&self) -> impl Iterator<Item = GpuFile> {
        let files = self.processes.iter();
        files.flat_map(|(&pid, watched)| {
            watched.gpu_files.iter().map(move |&(fd, node)| GpuFile { pid, fd, node })
        })
    }

    pub fn some_are_hidden(&self) -> bool {
        // Mounted with `hidepid`, `/proc` does not even list other users' processes.
        let unlisted = self.own_pid.is_some_and(|own| own != 1 && !self.processes.contains_key(&1));
        unlisted || self.processes.values().any(|watched| watched.hidden)
    }

    pub fn refresh(&mut self, now: Instant, was_opened: bool) -> Attempt<()> {
        let proc = open_folder(rustix::fs::CWD, self.proc.path())
            .map_err(|error| Reason::Failed.because(format!("cannot list /proc: {error}")))?;
        self.pass += 1;
        for pid in numbers_in(&proc) {
            if Some(pid) != self.own_pid {
                self.check(proc.as_fd(), pid, now, was_opened);
            }
        }
        self.processes.retain(|_, watched| watched.listed_in == self.pass);
        self.walk_in_turn(proc.as_fd(), now);
        self.last_pass = now;
        Ok(())
    }

    fn check(&mut self, proc: BorrowedFd<'_>, pid: u32, now: Instant, was_opened: bool) {
        let starting_until = (self.pass > 1).then_some(now + START_UP_TIME);
        let watched = self
            .processes
            .entry(pid)
            .or_insert_with(|| Watched { starting_until, ..Watched::default() });
        watched.listed_in = self.pass;
        let cpu_time = self.own_pid.and_then(|_| cpu_nanoseconds(pid));
        if std::mem::replace(&mut watched.cpu_time, cpu_time) == cpu_time && cpu_time.is_some() {
            return;
        }
        let table = Table::read(proc, pid, self.size_is_count, watched.table);
        let is_young = watched.starting_until.is_some_and(|until| now < until);
        let rescan = watched.walked.map(|walked| walked + RESCAN_PERIOD);
        let most_walked = if was_opened { MANY } else { FEW };
        match watched.table.replace(table) {
            Some(before)
                if before == table && table.stamp.is_some() && !is_young && !was_opened =>
            {
                watched.due = watched.due.or(rescan);
            }
            Some(before) if table.count > most_walked => {
                watched.look_at_likely(proc, pid, before.count, table.count);
                watched.due = Some(watched.due.map_or(now, |due| due.min(now)));
            }
            _ => _ = watched.walk(proc, pid, now),
        }
    }

    /// Walks the processes that are due while the budget lasts, the one that has waited longest
    /// first.
    fn walk_in_turn(&mut self, proc: BorrowedFd<'_>, now: Instant) {
        let mut credit = (now - self.last_pass).as_secs_f64() * BUDGET - self.debt;
        let is_due =
            |(_, watched): &(&u32, &mut Watched)| watched.due.is_some_and(|due| due <= now);
        let mut waiting: Vec<_> = self.processes.iter_mut().filter(is_due).collect();
        waiting.sort_by_key(|(_, watched)| watched.due);
        for (&pid, watched) in waiting {
            if credit <= 0.0 {
                break;
            }
            credit -= watched.walk(proc, pid, now) as f64;
        }
        self.debt = (-credit).max(0.0);
    }
}

impl Table {
    fn read(proc: BorrowedFd<'_>, pid: u32, size_is_count: bool, before: Option<Self>) -> Self {
        let (folder, count) = (format!("{pid}/fd"), before.map_or(0, |before| before.count));
        if size_is_count {
            let status = rustix::fs::statat(proc, folder, AtFlags::empty());
            let (count, stamp) = status.map_or((0, 0), |it| (it.st_size as u32, it.st_mtime_nsec));
            Self { count, stamp: Some(stamp as _) }
        } else if count > MAX_COUNTED {
            Self { count, stamp: None }
        } else {
            let numbers = open_folder(proc, folder).into_iter().flat_map(|it| numbers_in(&it));
            let (count, sum) = numbers.fold((0, 0), |(n, sum), fd| (n + 1, sum + u64::from(fd)));
            Self { count, stamp: Some(sum) }
        }
    }
}

impl Watched {
    /// Looks at all of the process's descriptors, and returns how many there were.
    fn walk(&mut self, proc: BorrowedFd<'_>, pid: u32, now: Instant) -> usize {
        let folder = open_folder(proc, format!("{pid}/fd"));
        let open: BTreeSet<u32> = folder.iter().flat_map(numbers_in).collect();
        self.take(folder.and_then(|folder| gpu_files_among(&folder, open.iter().copied())));
        self.free = match open.len() as u32 {
            ..=FEW => Vec::new(),
            _ => (0..).filter(|fd| !open.contains(fd)).take(LIKELY as usize).collect(),
        };
        if let Some(uncounted @ Table { stamp: None, .. }) = &mut self.table {
            uncounted.count = open.len() as u32;
        }
        (self.walked, self.due) = (Some(now), None);
        open.len()
    }

    /// Looks only at the known GPU files and at the numbers that a new file is likely to have:
    /// those that were free, and those near the count of descriptors, which was `before` and is
    /// `now`.
    fn look_at_likely(&mut self, proc: BorrowedFd<'_>, pid: u32, before: u32, now: u32) {
        let near_count = before.min(now).saturating_sub(LIKELY)..now.saturating_add(LIKELY);
        let known = self.gpu_files.iter().map(|&(fd, _)| fd);
        let likely: BTreeSet<u32> = near_count.chain(known).chain(self.free.clone()).collect();
        let folder = open_folder(proc, format!("{pid}/fd"));
        self.take(folder.and_then(|folder| gpu_files_among(&folder, likely)));
    }

    fn take(&mut self, found: Result<Vec<(u32, Node)>, Errno>) {
        self.hidden = matches!(found, Err(Errno::ACCESS | Errno::PERM));
        self.gpu_files = found.unwrap_or_default();
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::platform::linux::sysfs::Root;

    fn point(root: &std::path::Path, pid: u32, fd: u32, target: &str) {
        let folder = root.join(format!("proc/{pid}/fd"));
        fs::create_dir_all(&folder).unwrap();
        _ = fs::remove_file(folder.join(fd.to_string()));
        symlink(target, folder.join(fd.to_string())).unwrap();
    }

    /// Returns a function that refreshes at the given second and counts the GPU files.
    fn counter(root: &std::path::Path) -> impl FnMut(u64) -> usize + use<> {
        let start = Instant::now();
        let mut descriptors = Descriptors::new(&Root::at(root).dir("proc"), start);
        move |second| {
            descriptors.refresh(start + Duration::from_secs(second), false).unwrap();
            descriptors.gpu_files().count()
        }
    }

    #[test]
    fn a_proc_that_lists_us_and_not_init_hides_processes() {
        let root = tempfile::tempdir().unwrap();
        let proc = Root::at(root.path()).dir("proc");
        fs::create_dir(proc.path()).unwrap();
        symlink(std::process::id().to_string(), proc.join("self").path()).unwrap();
        let mut descriptors = Descriptors::new(&proc, Instant::now());
        descriptors.refresh(Instant::now(), false).unwrap();
        assert!(descriptors.some_are_hidden());

        fs::create_dir_all(proc.join("1/fd").path()).unwrap();
        descriptors.refresh(Instant::now(), false).unwrap();
        assert!(!descriptors.some_are_hidden());
    }

    #[test]
    fn a_new_descriptor_shows_at_once_and_a_reused_one_within_the_rotation() {
        let root = tempfile::tempdir().unwrap();
        let point = |pid, fd, target| point(root.path(), pid, fd, target);
        (1..=200).for_each(|pid| point(pid, 3, "/dev/null"));
        let mut found_at = counter(root.path());
        assert_eq!(found_at(0), 0);
        point(7, 4, "/dev/dri/renderD128");
        assert_eq!(found_at(1), 1);

        (1..=200).for_each(|pid| point(pid, 3, "/dev/dri/renderD128"));
        let found: Vec<usize> = (2..=30).map(found_at).collect();
        assert!(found[0] < 20, "one pass walks a small share of the processes, not {}", found[0]);
        assert_eq!(found.last(), Some(&201));
    }

    #[test]
    fn among_thousands_a_new_descriptor_shows_at_once_and_whole_walks_keep_to_the_budget() {
        let root = tempfile::tempdir().unwrap();
        let point = |pid, fd, target| point(root.path(), pid, fd, target);
        for pid in 1..=3 {
            (0..3000).filter(|&fd| fd != 40).for_each(|fd| point(pid, fd, "/dev/null"));
        }
        let mut found_at = counter(root.path());
        assert_eq!(found_at(0), 0);
        for pid in 1..=3 {
            // The GPU is opened in a gap, after the last descriptor, and in place of a file.
            [40, 3000, 1500].into_iter().for_each(|fd| point(pid, fd, "/dev/dri/renderD128"));
        }
        assert_eq!([1, 2, 3, 4, 7].map(found_at), [7, 7, 7, 8, 9]);
    }
}
