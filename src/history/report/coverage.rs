//! What has been read so far, so that recordings which overlap count once.

use std::collections::{BTreeMap, HashMap};

use super::host_names::HostNames;
use crate::snapshot::{Gpu, Snapshot, Text};

/// Beyond these, the earliest stretch of a GPU is forgotten, and a new GPU is not followed.
const MAX_STRETCHES: usize = 4096;
const MAX_GPUS: usize = 16_384;

/// The times that the samples cover, by host, whether it is simulated, and GPU. A host that lists none has the empty id.
#[derive(Default)]
pub struct Coverage(HashMap<(Text, bool, Text), Stretches>);

/// The last millisecond of each unbroken run of samples, by its first.
#[derive(Default)]
pub struct Stretches(BTreeMap<i64, i64>);

impl Coverage {
    /// Drops the GPUs that have been seen at this time. False if nothing is left.
    pub fn keep_new(&mut self, snapshot: &mut Snapshot) -> bool {
        let (time, step) = (snapshot.time.as_millisecond(), snapshot.longest_step_seconds() * 1e3);
        let (host, demo) = (snapshot.host.name.clone(), snapshot.demo);
        let mut is_new = |id: &Text| {
            let key = (host.clone(), demo, id.clone());
            let has_room = self.0.len() < MAX_GPUS || self.0.contains_key(&key);
            !has_room || self.0.entry(key).or_default().add(time, step as i64).is_some()
        };
        if snapshot.gpus.is_empty() {
            return is_new(&Text::default());
        }
        // Some lines give two GPUs one id, or none.
        let mut answers = HashMap::new();
        snapshot
            .gpus
            .retain(|gpu| *answers.entry(gpu.id.clone()).or_insert_with(|| is_new(&gpu.id)));
        !snapshot.gpus.is_empty()
    }
}

/// Drops the GPUs of which another recording's next sample, which stands for the same time, lists more
/// processes. The samples of one made with `-P` or `--user` would otherwise take that time from their
/// holders. False if nothing is left.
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
    /// Returns the milliseconds that this time adds to a stretch, or nothing if it lies in one already.
    pub fn add(&mut self, time: i64, longest_step: i64) -> Option<i64> {
        match self.0.range_mut(..=time).next_back() {
            Some((_, end)) if time <= *end => return None,
            Some((_, end)) if time - *end <= longest_step => {
                return Some(time - std::mem::replace(end, time));
            }
            _ => _ = self.0.insert(time, time),
        }
        if self.0.len() > MAX_STRETCHES {
            self.0.pop_first();
        }
        Some(0)
    }
}
