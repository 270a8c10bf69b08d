//! Remembers which samples have been read, to find duplicates. A replay drops only duplicates, and
//! not all times already passed, so that it loses nothing where a clock was set back.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use crate::snapshot::{Snapshot, Text};

/// The most samples remembered: twelve days at a sample a second.
const MAX_SAMPLES: usize = 1 << 20;

#[derive(Default)]
pub struct Seen {
    hashes: HashSet<u64>,
    hasher: RandomState,
}

impl Seen {
    pub fn is_new(&mut self, snapshot: &Snapshot) -> bool {
        if self.hashes.len() == MAX_SAMPLES {
            self.hashes.clear();
        }
        let gpus: Vec<&Text> = snapshot.gpus.iter().map(|gpu| &gpu.id).collect();
        self.hashes.insert(self.hasher.hash_one((snapshot.time, &snapshot.host.name, gpus)))
    }
}
