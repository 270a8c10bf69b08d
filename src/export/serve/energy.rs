//! An energy counter for the GPUs whose driver has none: their power, summed since gputop started.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::snapshot::health::Count;
use crate::snapshot::{Snapshot, Text};

/// Bounds the meter's memory, since a remote host could invent GPU ids without end.
const MAX_GPUS: usize = 16_384;

/// Holds, by host name and GPU id, when each GPU was last read and the millijoules that it has
/// used.
#[derive(Default)]
pub struct EnergyMeter(HashMap<(Text, Text), (Timestamp, f64)>);

impl EnergyMeter {
    pub fn fill_in(&mut self, snapshot: &mut Snapshot) {
        if self.0.len() > MAX_GPUS {
            self.0.clear();
        }
        let (now, longest_step) = (snapshot.time, snapshot.longest_step_seconds());
        for gpu in &mut snapshot.gpus {
            let Some(watts) = gpu.power_watts.get() else { continue };
            let health = gpu.health.get_or_insert_default();
            let is_energy = |count: Count| count == Count::EnergyMillijoules;
            if health.get(Count::EnergyMillijoules).is_some()
                || health.failures.iter().any(|it| is_energy(it.0))
            {
                continue;
            }
            let (last, sum) =
                self.0.entry((snapshot.host.name.clone(), gpu.id.clone())).or_insert((now, 0.0));
            let seconds = now.duration_since(std::mem::replace(last, now)).as_secs_f64();
            if (0.0..=longest_step).contains(&seconds) {
                *sum += watts * seconds * 1e3;
            }
            health.set(Count::EnergyMillijoules, Ok(*sum as u64));
        }
    }
}
