//! Caches NVML's three lists of processes. Reading a list can hold the driver's lock for
//! milliseconds, so a list is read only when something cheaper says that it has changed.
//!
//! A process that starts, ends or grows changes the memory in use. After such a change, the compute
//! list is read, and so is any list that has processes. The other lists are read only if the change
//! is still unexplained. One process can also replace another of the same size, so the lists that
//! have processes are read every few seconds too.

use std::time::{Duration, Instant};

use super::raw::{Handle, ProcessList};
use super::records::{ListedProcess, decode, writes_wide_records};
use crate::platform::Root;
use crate::snapshot::units::MIB;
use crate::snapshot::{Attempt, Reason, Why};

/// All lists are read at least this often, in case changes in memory cancel out exactly.
const MAX_AGE: Duration = Duration::from_secs(60);
/// A list that has processes is read again before it is this old.
const MAX_AGE_IN_USE: Duration = Duration::from_millis(8500);
const LISTS: [ProcessList; 3] = [ProcessList::Compute, ProcessList::Graphics, ProcessList::Mps];

/// The process lists of one GPU or MIG instance.
pub struct ProcessLists {
    root: Root,
    /// The last result for each list, in the order of [`LISTS`].
    lists: [Attempt<Vec<ListedProcess>>; 3],
    /// When the lists that have processes were last read.
    read_at: Instant,
    /// The memory in use, and the listed PIDs that existed, when a list was last read.
    last_seen: Option<(u64, Vec<u32>)>,
    /// When all lists were last read, and how much memory no process accounted for then.
    last_full_read: Option<(Instant, Option<i128>)>,
    /// Whether an empty list may have gained a process.
    needs_full_read: bool,
    just_read_all: bool,
    checked_while_idle: bool,
}

impl ProcessLists {
    pub fn new(root: &Root) -> Self {
        Self {
            root: root.clone(),
            lists: LISTS.map(|_| Ok(Vec::new())),
            read_at: Instant::now(),
            last_seen: None,
            last_full_read: None,
            needs_full_read: false,
            just_read_all: false,
            checked_while_idle: false,
        }
    }

    /// Has all lists read soon. The caller has seen another sign of a new process.
    pub fn request_full_read(&mut self) {
        self.needs_full_read = true;
    }

    /// Reads the lists that may have changed. If `used`, the memory in use, is unknown, anything
    /// may have changed. The next refresh comes after `interval`.
    pub fn refresh(
        &mut self,
        handle: &Handle,
        used: Option<u64>,
        is_idle: bool,
        interval: Duration,
    ) {
        let has_changed =
            used.is_none() || self.last_seen != used.map(|used| (used, self.present()));
        // An idle GPU's lists are read at every other refresh. A process may have been replaced by
        // one with the same memory, which no load gives away, and the reads hold up no work.
        self.checked_while_idle = is_idle && !self.checked_while_idle && !self.just_read_all;
        let is_aging = self.read_at.elapsed() + interval > MAX_AGE_IN_USE;
        let rereads = has_changed || self.checked_while_idle || is_aging;
        let is_due = std::array::from_fn(|place| match &self.lists[place] {
            // A process that only drew may have begun to compute.
            Ok(list) if list.is_empty() => has_changed && LISTS[place] == ProcessList::Compute,
            Ok(_) => rereads,
            Err(why) => is_transient(why),
        });
        self.read(handle, is_due);
        self.needs_full_read |= self.has_unexplained_change(used);

        // A full read at every other refresh is soon enough, and halves the cost on a GPU that
        // always needs one.
        let may_read_all = !std::mem::take(&mut self.just_read_all);
        let is_old = self.last_full_read.is_none_or(|(time, _)| time.elapsed() >= MAX_AGE);
        if is_old || (self.needs_full_read && may_read_all) {
            self.read(handle, is_due.map(|was_read| !was_read));
            // A starting process may have its memory a moment before it is listed.
            self.needs_full_read = self.has_unexplained_change(used);
            self.last_full_read = Some((Instant::now(), self.unaccounted(used)));
            self.just_read_all = true;
        }
        if self.just_read_all || rereads {
            self.read_at = Instant::now();
        }
        if self.just_read_all || is_due.contains(&true) {
            self.last_seen = used.map(|used| (used, self.present()));
        }
    }

    /// Returns the processes of all lists, merging a process that is in several. It also returns a
    /// reason if a list that the driver supports could not be read.
    pub fn listed(&self) -> Attempt<(Vec<ListedProcess>, Option<Why>)> {
        let [compute, others @ ..] = &self.lists;
        let mut all = compute.clone()?;
        all.extend(others.iter().flatten().flatten().cloned());
        all.sort_by_key(|process| (process.pid, process.instance));
        all.dedup_by(|again, first| {
            let same = (again.pid, again.instance) == (first.pid, first.instance);
            if same {
                first.bytes = first.bytes.max(again.bytes);
                first.compute |= again.compute;
                first.graphics |= again.graphics;
                first.mps_client |= again.mps_client;
            }
            same
        });
        let mut failures = others.iter().filter_map(|list| list.as_ref().err());
        Ok((all, failures.find(|why| is_transient(why)).cloned()))
    }

    fn read(&mut self, handle: &Handle, wanted: [bool; 3]) {
        let wide = handle.session.driver_version.as_deref().is_some_and(writes_wide_records);
        for ((kept, list), _) in self.lists.iter_mut().zip(LISTS).zip(wanted).filter(|it| it.1) {
            *kept = handle.process_records(list).map(|records| decode(&records, wide, list));
        }
    }

    /// Returns the listed PIDs that still exist. Memory alone would miss a job's next run, which
    /// can take exactly as much as the last.
    fn present(&self) -> Vec<u32> {
        let pids = self.lists.iter().flatten().flatten().map(|process| process.pid);
        pids.filter(|&pid| self.root.has_process(pid)).collect()
    }

    fn unaccounted(&self, used: Option<u64>) -> Option<i128> {
        let listed = self.listed().map(|(listed, _)| listed).unwrap_or_default();
        let held: i128 = listed.iter().filter_map(|process| process.bytes).map(i128::from).sum();
        Some(i128::from(used?) - held)
    }

    fn has_unexplained_change(&self, used: Option<u64>) -> bool {
        match (self.last_full_read, self.unaccounted(used)) {
            (None, _) => false,
            (Some((_, Some(then))), Some(now)) => now.abs_diff(then) >= MIB.into(),
            _ => true,
        }
    }
}

fn is_transient(why: &Why) -> bool {
    why.reason != Reason::Unsupported
}
