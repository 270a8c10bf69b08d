//! Enforces `--count`, which limits the snapshots of each host separately.

use std::collections::HashMap;

use crate::snapshot::{Host, Text};

pub struct HostLimit {
    wanted: u32,
    taken: HashMap<Text, u32>,
}

impl HostLimit {
    pub fn new(wanted: u32) -> Self {
        Self { wanted, taken: HashMap::new() }
    }

    /// Makes [`Self::is_reached`] wait for this host too.
    pub fn include(&mut self, host: &Host) {
        self.taken.entry(host.name.clone()).or_default();
    }

    /// Counts a snapshot of this host, and returns whether the snapshot is within the limit.
    pub fn take(&mut self, host: &Host) -> bool {
        let taken = self.taken.entry(host.name.clone()).or_default();
        let is_wanted = *taken < self.wanted;
        *taken += u32::from(is_wanted);
        is_wanted
    }

    pub fn is_reached(&self) -> bool {
        !self.taken.is_empty() && self.taken.values().all(|&taken| taken == self.wanted)
    }
}
