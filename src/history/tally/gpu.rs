//! What the samples of one GPU add up to.

use serde::{Deserialize, Serialize};

use super::events::Events;
use super::process::ProcessSums;
use super::shares::{Sample, Share};
use super::spread::Spread;
use crate::snapshot::ending::{Fullness, host_memory_of};
use crate::snapshot::moment::Moment;
use crate::snapshot::{Gpu, Job, Process, Snapshot, VerdictKind};

#[derive(Serialize, Deserialize)]
pub struct GpuSums {
    /// The times of the first and the last sample.
    pub start: Moment,
    pub end: Moment,
    pub busy: Spread,
    pub memory: Spread,
    pub power: Spread,
    pub temperature: Spread,
    pub verdicts: Vec<VerdictTime>,
    pub events: Events,
    /// The last sample in which the GPU was nearly full.
    pub nearly_full: Option<Fullness>,
    /// The share of a reservation, or of work that no visible process accounts for.
    pub unseen: Share,
    pub nobody: Share,
    /// The sums of each of the cast's processes, and the peak host memory of each of its jobs.
    pub processes: Vec<ProcessSums>,
    pub host_memory: Vec<Option<u64>>,
    /// The load in each sample, which is kept as only the samples around a dip show it to be one.
    pub loads: Vec<Load>,
}

#[derive(Serialize, Deserialize)]
pub struct VerdictTime {
    pub kind: VerdictKind,
    /// Whether the last verdict of this kind was about a game.
    pub game: bool,
    pub milliseconds: i64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Load {
    /// The milliseconds since the sample before, or 0 after a gap.
    pub step: u32,
    /// The mean and the lowest load in that time, in whole percent.
    pub percents: Option<(u8, u8)>,
}

impl GpuSums {
    pub(super) fn of(
        gpu: &Gpu,
        processes: &[&Process],
        jobs: &[&Job],
        snapshot: &Snapshot,
        time: Moment,
        step: i64,
    ) -> Self {
        let sample = Sample { gpu, time, step, is_stalled: snapshot.is_stalled(gpu) };
        let for_users = sample.of_processes(processes, |process| process.user.value());
        let for_jobs = sample.of_processes(processes, |it| it.job.as_ref().ok_or(it.pid));
        let shares = processes.iter().zip(for_users.into_iter().zip(for_jobs));
        let [unseen, nobody] = sample.of_unseen_and_nobody();

        let mut busy = Spread::of(&gpu.busy_percent, time, step);
        if let Some(((lowest, _), finer)) = busy.min.as_mut().zip(gpu.busy_min_percent.get()) {
            *lowest = lowest.min(finer);
        }
        let percents = gpu.busy_percent.get().zip(busy.lowest());
        let percents = percents.map(|(mean, lowest)| (mean.round() as u8, lowest.round() as u8));
        let verdict = gpu.verdict.value().filter(|_| step > 0);
        let verdict =
            verdict.map(|it| VerdictTime { kind: it.kind, game: it.game, milliseconds: step });
        Self {
            start: time,
            end: time,
            busy,
            memory: Spread::of(&gpu.memory.used_bytes, time, step),
            power: Spread::of(&gpu.power_watts, time, step),
            temperature: Spread::of(&gpu.temperature_celsius, time, step),
            verdicts: Vec::from_iter(verdict),
            events: Events::of(gpu, time),
            nearly_full: Fullness::of(gpu, time),
            unseen,
            nobody,
            processes: shares.map(|(it, shares)| ProcessSums::of(it, shares, time, step)).collect(),
            host_memory: jobs.iter().map(|job| host_memory_of(job, snapshot)).collect(),
            loads: vec![Load { step: step as u32, percents }],
        }
    }

    /// Takes in the sums that follow these, and that have the same cast.
    pub(super) fn extend(&mut self, next: Self, pause: f64) {
        self.end = next.end;
        self.busy += next.busy;
        self.memory += next.memory;
        self.power += next.power;
        self.temperature += next.temperature;
        for next in next.verdicts {
            match self.verdicts.iter_mut().find(|own| own.kind == next.kind) {
                Some(own) => {
                    *own =
                        VerdictTime { milliseconds: own.milliseconds + next.milliseconds, ..next }
                }
                None => self.verdicts.push(next),
            }
        }
        self.events.extend(&next.events, pause);
        self.nearly_full = next.nearly_full.or(self.nearly_full);
        self.unseen += next.unseen;
        self.nobody += next.nobody;
        self.processes.iter_mut().zip(next.processes).for_each(|(own, next)| own.extend(next));
        for (own, next) in self.host_memory.iter_mut().zip(next.host_memory) {
            *own = next.max(*own);
        }
        self.loads.extend(next.loads);
    }

    /// The time that the samples stand for.
    pub fn seconds(&self) -> f64 {
        self.end.seconds_since(self.start) + self.lead_seconds()
    }

    /// The part of [`Self::seconds`] that lies before the first sample.
    pub fn lead_seconds(&self) -> f64 {
        self.loads.first().map_or(0.0, |load| f64::from(load.step) / 1e3)
    }
}
