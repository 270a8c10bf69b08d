//! Logs each of a GPU's failed readings once, when it begins to fail.

use std::collections::BTreeSet;

use crate::snapshot::{Gpu, GpuState, Reason};

#[derive(Default)]
pub struct FailureLog {
    state: Option<GpuState>,
    /// The dotted paths of the readings that failed in the previous sample.
    failing: BTreeSet<String>,
}

impl FailureLog {
    pub fn observe(&mut self, gpu: &mut Gpu) {
        if !log::log_enabled!(log::Level::Warn) {
            return;
        }
        let id = gpu.id.clone();
        if self.state.replace(gpu.state) != Some(gpu.state) {
            match gpu.busy_percent.attempt() {
                Err(why) if gpu.state != GpuState::Active => {
                    log::warn!("{id} is {}: {why}", gpu.state)
                }
                _ => log::info!("{id} is {}: {}", gpu.state, gpu.name),
            }
        }
        let failed_before = std::mem::take(&mut self.failing);
        if gpu.state != GpuState::Active {
            return;
        }
        gpu.visit_readings(&mut |path, reading| {
            // The verdict is always missing here, as the GPU is judged later.
            let Some(why) = reading.missing().filter(|_| path != "verdict") else { return };
            let level = match why.reason {
                Reason::WarmingUp | Reason::NotRequested => return,
                Reason::Unsupported => log::Level::Debug,
                _ => log::Level::Warn,
            };
            if !failed_before.contains(path) {
                log::log!(level, "{id}: {path}: {}: {why}", why.reason);
            }
            self.failing.insert(path.into());
        });
    }
}
