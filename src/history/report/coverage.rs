//! Tracks which times have been read, so that overlapping recordings count once.

use std::collections::{BTreeMap, HashMap};

use super::host_names::HostNames;
use crate::snapshot::{Gpu, Snapshot, Text};

/// Limits on memory. Beyond the first a GPU's earliest stretch is forgotten, and beyond the second
/// a new GPU is not tracked.
const MAX_STRETCHES: usize = 4096;
const MAX_GPUS: usize = 16_384;

/// The times that the samples cover, keyed by host, whether the host is simulated, and GPU id. A
/// host that lists no GPU uses the empty id.
#[derive(Default)]
pub struct Coverage(HashMap<(Text, bool, Text), Stretches>);

/// Maps the first millisecond of each unbroken run of samples to its last.
#[derive(Default)]
struct Stretches(BTreeMap<i64, i64>);

impl Coverage {
    /// Drops the GPUs that have already been seen at this time. Returns false if nothing is left.
    pub fn keep_new(&mut self, snapshot: &mut Snapshot) -> bool {
        let (time, step) = (snapshot.time.as_millisecond(), snapshot.longest_step_seconds() * 1e3);
        let (host, demo) = (snapshot.host.name.clone(), snapshot.demo);
        let mut is_new = |id: &Text| {
            let key = (host.clone(), demo, id.clone());
            let has_room = self.0.len() < MAX_GPUS || self.0.contains_key(&key);
            !has_room || self.0.entry(key).or_default().add(time, step as i64)
        };
        if snapshot.gpus.is_empty() {
            return is_new(&Text::default());
        }
        // Each id is looked up only once, as some lines give two GPUs the same id, or no id.
        let mut answers = HashMap::new();
        snapshot
            .gpus
            .retain(|gpu| *answers.entry(gpu.id.clone()).or_insert_with(|| is_new(&gpu.id)));
        !snapshot.gpus.is_empty()
    }
}

/// Drops each GPU for which another recording's next sample covers the same time and lists more
/// processes. Otherwise a recording made with `-P` or `--user` would take that time away from the
/// GPU's holders. Returns false if nothing is left.
pub fn keep_fullest<'a>(
    snapshot: &mut Snapshot,
    others: impl Iterator<Item = &'a Snapshot>,
    hosts: &mut HostNames,
) -> bool {
    let had_gpus = !snapshot.gpus.is_empty();
    let listed = |gpu: &Gpu| gpu.processes.value().map(Vec::len);
    for other in others {
        let ahead = other.time.duration_since(snapshot.time).as_secs_f64();
        if ahead <= other.longest_step_seconds()
            && other.demo == snapshot.demo
            && hosts.name_of(other) == snapshot.host.name
        {
            snapshot.gpus.retain(|gpu| {
                !other.gpus.iter().any(|theirs| theirs.id == gpu.id && listed(theirs) > listed(gpu))
            });
        }
    }
    !had_gpus || !snapshot.gpus.is_empty()
}

impl Stretches {
    /// Adds a sample's time, and returns whether that was not covered yet.
    fn add(&mut self, time: i64, longest_step: i64) -> bool {
        match self.0.range_mut(..=time).next_back() {
            Some((_, end)) if time <= *end => return false,
            Some((_, end)) if time - *end <= longest_step => *end = time,
            _ => _ = self.0.insert(time, time),
        }
        if self.0.len() > MAX_STRETCHES {
            self.0.pop_first();
        }
        true
    }
}
