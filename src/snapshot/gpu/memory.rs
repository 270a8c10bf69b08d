//! A GPU's memory.

use serde::Deserialize;
use serde::Serialize;

use crate::snapshot::reading::within;
use crate::snapshot::{Attempt, Reading, Why, possible};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub kind: MemoryKind,
    pub total_bytes: Reading<u64>,
    pub used_bytes: Reading<u64>,
    pub free_bytes: Reading<u64>,
    /// System memory that a discrete GPU has mapped.
    pub gtt_used_bytes: Reading<u64>,
    /// The time until the memory is full, if its use is growing steadily.
    pub full_in_seconds: Option<u64>,
}

impl Memory {
    /// Sets the total and the used memory, and takes all the rest to be free.
    pub fn set_pool(&mut self, total: Attempt<u64>, used: Reading<u64>) {
        self.total_bytes = total.and_then(possible::capacity).into();
        self.used_bytes = match (used, self.total_bytes.get()) {
            (Reading::Value(used), Some(total)) => within(used, 0, total).into(),
            (used, _) => used,
        };
        self.free_bytes = match &self.used_bytes {
            Reading::Value(used) => self.total_bytes.and_then(|total| Ok(total - used)),
            Reading::Partial(_, why) => Reading::Missing(Why::clone(why)),
            Reading::Missing(why) => Reading::Missing(why.clone()),
        };
    }

    /// Limits a pool that draws on system memory to what the host has. The pool's first `reserved`
    /// bytes are the GPU's alone, and `reserved_free` of those are unused.
    pub fn bound_by_ram(&mut self, ram: &SystemMemory, reserved: u64, reserved_free: u64) {
        if let (Some(total), Ok(ram)) = (self.total_bytes.value_mut(), &ram.total) {
            *total = reserved.saturating_add(*ram).min(*total);
        }
        if let (Some(free), Ok(available)) = (self.free_bytes.value_mut(), &ram.available) {
            *free = reserved_free.saturating_add(*available).min(*free);
        }
    }

    pub fn used_fraction(&self) -> Option<f64> {
        let total = self.total_bytes.get().filter(|&total| total > 0)?;
        Some(self.used_bytes.get()? as f64 / total as f64)
    }

    /// Whether memory that grows steadily will be full within ten minutes.
    pub fn runs_out_soon(&self) -> bool {
        self.full_in_seconds.is_some_and(|seconds| seconds <= 600)
    }
}

/// The host's RAM, in bytes.
pub struct SystemMemory {
    pub total: Attempt<u64>,
    pub available: Attempt<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryKind {
    Unified,
    #[default]
    #[serde(other)]
    Dedicated,
}
