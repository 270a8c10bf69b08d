//! How much a GPU works, over all its engines, and for whom.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Gpu, Vendor};
use crate::snapshot::reading::Explained;
use crate::snapshot::units::MIB;
use crate::snapshot::{Engine, Process, VerdictKind};

/// The memory that a display or the driver itself may hold on a free GPU. On a large GPU, a
/// hundredth of the free memory is allowed instead.
const IDLE_MEMORY: u64 = 512 * MIB;
/// The memory that a desktop's programs may hold on top of [`IDLE_MEMORY`].
const DESKTOP_MEMORY: u64 = 1536 * MIB;
/// Intel's counters of the time that each GT, a separately powered part of the GPU, slept.
const IDLE_RESIDENCIES: [&str; 2] = ["idle_residency", "media_idle_residency"];

impl Gpu {
    /// The advice of the GPU's verdict.
    pub fn advice(&self) -> Option<&str> {
        self.verdict.value()?.advice.as_deref()
    }

    /// Whether the GPU holds back the others of its job.
    pub fn lags(&self) -> bool {
        self.verdict.value().is_some_and(|verdict| verdict.lagging)
    }

    /// The load of the busiest engine. NVIDIA's and AMD's `busy_percent` leave out video.
    pub fn work_percent(&self) -> Option<f64> {
        let engines = self.engines.items().iter().filter_map(|engine| engine.busy_percent.get());
        let others =
            engines.chain(self.counter("video_activity")).chain(self.unexplained_media_percent());
        Some(others.fold(self.paced(self.busy_percent.get()?), f64::max))
    }

    /// Returns an Apple GPU's clock as a share of its highest, unless a limit holds the clock down.
    /// Apple's `busy_percent` is the time powered on, which its GPUs fill by lowering their clock,
    /// so the load must be scaled by this share.
    pub fn pace(&self) -> Option<f64> {
        let is_paced = self.vendor == Vendor::Apple && self.throttle.items().is_empty();
        let highest = self.max_clock_mhz.get().filter(|&mhz| mhz > 0 && is_paced)?;
        Some((self.clock_mhz.get()? as f64 / highest as f64).min(1.0))
    }

    /// Scales a load to a share of what the GPU could do at its highest clock.
    pub fn paced(&self, percent: f64) -> f64 {
        percent * self.pace().unwrap_or(1.0)
    }

    /// Returns an upper bound on the load, which is above [`Self::work_percent`] if that counts
    /// only some processes, or is unknown.
    pub fn work_at_most_percent(&self) -> f64 {
        match self.work_percent() {
            Some(work) if self.busy_percent.partial().is_none() => work,
            seen => self.awake_percent().unwrap_or(100.0).max(seen.unwrap_or(0.0)),
        }
    }

    /// Returns the share of the time that the GPU's most active GT was out of its idle state.
    pub fn awake_percent(&self) -> Option<f64> {
        let asleep = IDLE_RESIDENCIES.iter().filter_map(|name| self.counter(name));
        asleep.reduce(f64::min).map(|percent| 100.0 - percent)
    }

    /// Returns the share of the time that the media GT is awake, if that is over half and no
    /// visible engine accounts for it. The render GT must be mostly asleep, as an open PMU keeps
    /// both awake.
    pub fn unexplained_media_percent(&self) -> Option<f64> {
        let [render_asleep, media_asleep] = IDLE_RESIDENCIES.map(|name| self.counter(name));
        let explained = self.busiest_side_engine().is_some_and(|(_, percent)| percent >= 1.0);
        (render_asleep? > 50.0 && media_asleep? < 50.0 && !explained)
            .then_some(100.0 - media_asleep?)
    }

    /// Returns the name and load of the busiest engine apart from the cores, such as an encoder.
    pub fn busiest_side_engine(&self) -> Option<(&str, f64)> {
        let side = self.engines.items().iter().filter(|engine| !engine.class.uses_cores());
        let loads = side.filter_map(Engine::name_and_load);
        let firmware = self.counter("video_activity").map(|percent| ("video", percent));
        firmware.into_iter().chain(loads).max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The load of the busiest engine apart from the cores, or zero if none is known.
    pub fn side_work_percent(&self) -> f64 {
        self.busiest_side_engine().map_or(0.0, |(_, percent)| percent)
    }

    pub fn compute_processes(&self) -> impl Iterator<Item = &Process> {
        self.processes.items().iter().filter(|process| process.is_compute_job())
    }

    pub fn has_compute_job(&self) -> bool {
        self.compute_processes().next().is_some()
    }

    /// Whether the GPU has a compute process, even one that a filter has left out.
    pub fn has_compute_process(&self) -> bool {
        self.had_compute_process || self.processes.items().iter().any(|process| process.compute)
    }

    /// Whether no more memory is in use than the driver and a desktop take.
    pub fn uses_only_idle_memory(&self) -> bool {
        let drawing = self.processes.items().iter().filter(|process| !process.compute);
        let of_desktop =
            drawing.filter_map(|process| process.memory_bytes.get()).fold(0, u64::saturating_add);
        let memory = self.memory.used_bytes.get().zip(self.memory.free_bytes.get());
        memory.is_some_and(|(used, free)| {
            used <= IDLE_MEMORY.max(free / 100) + of_desktop.min(DESKTOP_MEMORY)
        })
    }

    /// Whether a new job could take this GPU.
    pub fn is_free(&self) -> bool {
        self.verdict.value().is_some_and(|verdict| verdict.kind == VerdictKind::Idle)
            && !self.has_compute_process()
            && self.uses_only_idle_memory()
    }

    /// Whether the GPU is reserved, or kept for a waiter.
    pub fn is_claimed(&self) -> bool {
        self.reservation.is_some() || self.kept_for.is_some()
    }

    /// The process that holds the most memory.
    pub fn main_process(&self) -> Option<&Process> {
        self.processes.items().iter().rev().max_by_key(|process| process.memory_bytes.get())
    }

    /// Returns each user with the bytes that they hold, the most first. A user who has reserved the
    /// GPU is included.
    pub fn users(&self) -> Vec<(&str, Option<u64>)> {
        let mut held = BTreeMap::<&str, Option<u64>>::new();
        for process in self.processes.items() {
            let Some(user) = process.user.value() else { continue };
            let sum = held.entry(user).or_default();
            *sum =
                sum.iter().copied().chain(process.memory_bytes.get()).reduce(u64::saturating_add);
        }
        if let Some(user) = self.reservation.as_ref().and_then(|it| it.user.as_ref()) {
            held.entry(user).or_default();
        }
        let mut users: Vec<_> = held.into_iter().collect();
        users.sort_by_key(|&(_, bytes)| Reverse(bytes));
        users
    }
}

impl Engine {
    fn name_and_load(&self) -> Option<(&str, f64)> {
        Some((&self.name, self.busy_percent.get()?))
    }
}
