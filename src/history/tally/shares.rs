//! Shares one sample of a GPU out among those who hold it.
//!
//! A shared GPU's time is split by the memory that each holder has, and its energy by their loads.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::diagnosis::judge::IDLE_PERCENT;
use crate::snapshot::moment::Moment;
use crate::snapshot::reading::Explained;
use crate::snapshot::units::MIB;
use crate::snapshot::{Gpu, Process};

/// A process that neither computes nor has a load holds a GPU only from this much memory on.
const HOLDER_BYTES: u64 = 512 * MIB;
/// Where processes are hidden, more memory in use than this shows that someone holds the GPU.
const HIDDEN_HOLDER_BYTES: u64 = 2048 * MIB;

/// A GPU's time in nanoseconds, and its energy in nanojoules.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    time: i128,
    /// The parts of `time` that were wasted, which do not overlap.
    idle: i128,
    stalled: i128,
    /// `None` if the power was never known.
    energy: Option<i128>,
}

impl Usage {
    const HOUR: f64 = 3600e9;

    pub fn gpu_hours(&self) -> f64 {
        self.time as f64 / Self::HOUR
    }

    pub fn idle_gpu_hours(&self) -> f64 {
        self.idle as f64 / Self::HOUR
    }

    pub fn stalled_gpu_hours(&self) -> f64 {
        self.stalled as f64 / Self::HOUR
    }

    pub fn energy_watt_hours(&self) -> Option<f64> {
        Some(self.energy? as f64 / Self::HOUR)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.time = self.time.saturating_add(more.time);
        self.idle = self.idle.saturating_add(more.idle);
        self.stalled = self.stalled.saturating_add(more.stalled);
        self.energy = self.energy.into_iter().chain(more.energy).reduce(i128::saturating_add);
    }
}

/// The usage of one holder, and when the holder was first and last seen to hold the GPU.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Share {
    pub usage: Usage,
    pub seen: Option<(Moment, Moment)>,
}

impl AddAssign for Share {
    fn add_assign(&mut self, more: Self) {
        self.usage += more.usage;
        let both = self.seen.into_iter().chain(more.seen);
        self.seen = both.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    }
}

/// The sample of a GPU that is to be shared out. The sample stands for `step` milliseconds.
pub struct Sample<'a> {
    pub gpu: &'a Gpu,
    pub time: Moment,
    pub step: i64,
    pub is_stalled: bool,
}

/// The processes of one user or job on the GPU.
#[derive(Clone, Copy)]
struct Holder {
    processes: usize,
    load: Option<f64>,
}

impl Sample<'_> {
    /// Returns each process's share. Processes with one `key` are one holder, whose load decides
    /// whether their time was idle.
    pub fn of_processes<'p, K: Hash + Eq>(
        &self,
        processes: &[&'p Process],
        key: impl Fn(&'p Process) -> K,
    ) -> Vec<Share> {
        let holds = |process: &Process| holds_its_gpu(process) && !self.gpu.state.is_unreadable();
        let holding = || processes.iter().copied().filter(|process| holds(process));
        let mut holders = HashMap::new();
        for process in holding() {
            let holder =
                holders.entry(key(process)).or_insert(Holder { processes: 0, load: Some(0.0) });
            holder.processes += 1;
            holder.load = holder.load.zip(process.busy_percent.get()).map(|(sum, own)| sum + own);
        }
        let memory = |process: &Process| Some(process.memory_bytes.get()? as f64);
        let load = |process: &Process| process.busy_percent.get();
        let (all_memory, all_load) = (total(holding().map(memory)), total(holding().map(load)));
        let share_of = |&process: &&'p Process| {
            let holder = holders.get(&key(process)).filter(|_| holds(process))?;
            let part = |own: Option<f64>, all: Option<f64>| Some(own? / all?);
            let even = 1.0 / (holders.len() * holder.processes) as f64;
            let of_time = part(memory(process), all_memory).unwrap_or(even);
            let of_energy = part(load(process), all_load).unwrap_or(of_time);
            // A sole holder gets the higher of its own load and the GPU's: drivers measure a GPU's
            // load more reliably than a process's, and neither figure shows all video work.
            let of_gpu = self.gpu.busy_percent.get();
            let load = match holders.len() {
                1 => holder.load.into_iter().chain(of_gpu).reduce(f64::max),
                _ => holder.load.or(of_gpu),
            };
            Some(self.share(of_time, of_energy, self.is_idle_at(load)))
        };
        processes.iter().map(|process| share_of(process).unwrap_or_default()).collect()
    }

    /// Returns the share of a holder that no process accounts for, and that of nobody. Both are
    /// empty if a process holds the GPU.
    pub fn of_unseen_and_nobody(&self) -> [Share; 2] {
        let (gpu, load) = (self.gpu, self.gpu.busy_percent.get());
        if gpu.state.is_unreadable() || gpu.processes.items().iter().any(holds_its_gpu) {
            return Default::default();
        }
        let is_busy = load.is_some() && !self.is_idle_at(load);
        let is_hidden = gpu.processes.missing().or(gpu.processes.partial()).is_some()
            && gpu.memory.used_bytes.get().is_some_and(|used| used > HIDDEN_HOLDER_BYTES);
        match is_busy || is_hidden || gpu.reservation.is_some() {
            true => [self.share(1.0, 1.0, self.is_idle_at(load)), Share::default()],
            false => [Share::default(), self.share(1.0, 1.0, true)],
        }
    }

    fn is_idle_at(&self, load: Option<f64>) -> bool {
        load.map_or(self.gpu.state.is_dormant(), |load| self.gpu.paced(load) < IDLE_PERCENT)
    }

    fn share(&self, of_time: f64, of_energy: f64, is_idle: bool) -> Share {
        let nanoseconds = self.step as f64 * 1e6;
        let time = (nanoseconds * of_time).round() as i128;
        let watts = self.gpu.power_watts.get().filter(|_| self.step > 0);
        let usage = Usage {
            time,
            idle: if is_idle { time } else { 0 },
            stalled: if self.is_stalled && !is_idle { time } else { 0 },
            energy: watts.map(|watts| (watts * nanoseconds * of_energy).round() as i128),
        };
        Share { usage, seen: Some((self.time, self.time)) }
    }
}

/// Returns the sum of the amounts, unless one of them is unknown or the sum is 0.
fn total(amounts: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    amounts.sum::<Option<f64>>().filter(|&sum| sum > 0.0)
}

fn holds_its_gpu(process: &Process) -> bool {
    process.compute
        || process.busy_percent.get().is_some_and(|busy| busy >= IDLE_PERCENT)
        || process.memory_bytes.get().is_some_and(|bytes| bytes >= HOLDER_BYTES)
}
