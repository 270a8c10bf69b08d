//! Tallies: what one or more samples in a row add up to. A report is made of tallies alone.
//!
//! A tally starts as one sample, and may take in the next for as long as nothing but measurements
//! changes. A report gets the same figures from a long tally as from its samples one by one, which
//! is what lets a `summary` stand in for a recording. Two rules keep that true:
//!
//! - Whatever a filter or a grouping looks at is in the tally's [`Cast`], and does not change.
//! - Whatever is added up is an integer, so that the order of the additions does not matter.

pub mod events;
mod gpu;
mod process;
mod shares;
mod spread;

use std::collections::HashSet;

use jiff::Timestamp;

pub use self::gpu::GpuSums;
pub use self::process::{InferenceSums, ProcessSums};
pub use self::shares::{Share, Usage};
pub use self::spread::{Mean, Spread};
use crate::diagnosis::jobs::find_jobs;
use crate::diagnosis::jobs::ids::JobIds;
use crate::snapshot::moment::Moment;
use crate::snapshot::{Gpu, Host, Job, Process, Snapshot};

/// No tally crosses a quarter of an hour, so none crosses midnight in any time zone.
pub const QUARTER_MILLISECONDS: i64 = 15 * 60 * 1000;

/// Numbers the quarters of an hour since 1970.
pub fn quarter_of(time: Timestamp) -> i64 {
    time.as_millisecond().div_euclid(QUARTER_MILLISECONDS)
}

/// Returns the milliseconds that a sample stands for: the time since the sample before, or 0 after
/// a gap.
pub fn step_after(before: Option<Moment>, snapshot: &Snapshot) -> i64 {
    let longest = (snapshot.longest_step_seconds() * 1e3) as i64;
    let step = before.map(|before| Moment(snapshot.time).milliseconds_since(before));
    step.filter(|step| (0..=longest).contains(step)).unwrap_or(0)
}

/// Gives a snapshot of the first release, which knew no jobs, the jobs of its processes.
pub fn supply_jobs(snapshot: &mut Snapshot) {
    if snapshot.jobs.is_empty() && snapshot.processes().any(|process| process.compute) {
        find_jobs(snapshot, &mut JobIds::default());
    }
}

/// Samples of one host that follow each other with no gap.
pub struct HostTally {
    /// What identifies the host and its GPUs. The `time` is that of the last sample.
    pub host: Snapshot,
    pub start: Moment,
    pub samples: u64,
    /// For each of the host's GPUs, the tallies that together cover all the samples.
    pub gpus: Vec<Vec<GpuTally>>,
}

pub struct GpuTally {
    pub cast: Cast,
    pub sums: GpuSums,
}

/// A GPU and who is on it, without anything that was measured.
#[derive(Clone, PartialEq)]
pub struct Cast {
    /// The GPU, with its state, its reservation, and its processes in order of PID.
    pub gpu: Gpu,
    pub jobs: Vec<Job>,
}

impl HostTally {
    /// Tallies one sample. `step_of` gives the milliseconds that the sample of a GPU stands for.
    pub fn of(snapshot: &Snapshot, mut step_of: impl FnMut(&Gpu) -> i64) -> Self {
        let start = Moment::to_the_millisecond(snapshot.time);
        let of_gpu = |gpu| vec![GpuTally::of(gpu, snapshot, start, step_of(gpu))];
        let gpus = snapshot.gpus.iter().map(of_gpu).collect();
        Self { host: host_identity(snapshot), start, samples: 1, gpus }
    }

    pub fn end(&self) -> Moment {
        Moment(self.host.time)
    }

    /// Takes in the tally that follows this one, and that has the same [`host_identity`].
    pub fn extend(&mut self, next: Self) {
        self.host.time = next.host.time;
        self.samples += next.samples;
        for (own, later) in self.gpus.iter_mut().zip(next.gpus) {
            for next in later {
                match own.last_mut().filter(|last| last.cast == next.cast) {
                    Some(last) => last.sums.extend(next.sums, events::pause(&self.host)),
                    None => own.push(next),
                }
            }
        }
    }
}

/// Returns the part of a snapshot that stays the same throughout a [`HostTally`], and its time.
pub fn host_identity(snapshot: &Snapshot) -> Snapshot {
    let Host { name, unreachable, oom_kills, .. } = &snapshot.host;
    let (name, unreachable) = (name.clone(), unreachable.clone());
    let host = Host { name, unreachable, oom_kills: *oom_kills, ..Host::default() };
    Snapshot {
        interval_seconds: snapshot.interval_seconds,
        demo: snapshot.demo,
        gpus: snapshot.gpus.iter().map(gpu_identity).collect(),
        outcome: snapshot.outcome.clone(),
        ..Snapshot::new(Moment::to_the_millisecond(snapshot.time).0, host)
    }
}

fn gpu_identity(gpu: &Gpu) -> Gpu {
    let (id, name, uuid) = (gpu.id.clone(), gpu.name.clone(), gpu.uuid.without_reason());
    Gpu { id, index: gpu.index, uuid, vendor: gpu.vendor, name, ..Gpu::default() }
}

impl GpuTally {
    fn of(gpu: &Gpu, snapshot: &Snapshot, time: Moment, step: i64) -> Self {
        let mut processes = Vec::from_iter(gpu.processes.items());
        processes.sort_by_key(|process| process.pid);
        let ids = HashSet::<_>::from_iter(processes.iter().filter_map(|it| it.job.as_ref()));
        let jobs = Vec::from_iter(snapshot.jobs.iter().filter(|job| ids.contains(&job.id)));
        let identities = gpu.processes.value().map(|_| processes.iter().map(|it| it.identity()));
        let own = Gpu {
            state: gpu.state,
            reservation: gpu.reservation.clone(),
            processes: identities.map(Vec::from_iter).into(),
            ..gpu_identity(gpu)
        };
        Self {
            cast: Cast { gpu: own, jobs: jobs.iter().map(|job| job.identity()).collect() },
            sums: GpuSums::of(gpu, &processes, &jobs, snapshot, time, step),
        }
    }

    /// Returns the peak of host memory of the job that a process is in.
    pub fn host_memory_of(&self, process: &Process) -> Option<u64> {
        *self.sums.host_memory.get(self.cast.jobs.iter().position(|job| job.has(process))?)?
    }

    /// Returns each process with its sums.
    pub fn processes(&self) -> impl Iterator<Item = (&Process, &ProcessSums)> {
        self.cast.gpu.processes.items().iter().zip(&self.sums.processes)
    }
}

impl Cast {
    pub fn job_of(&self, process: &Process) -> Option<&Job> {
        self.jobs.iter().find(|job| job.has(process))
    }
}
