//! Keeps each GPU's load in the shortest steps that its driver gives, to tell whether the GPU was
//! waiting at a given moment.

use std::collections::{HashMap, VecDeque};

use jiff::{SignedDuration, Timestamp};

use crate::snapshot::gpu::GAP_PERCENT;
use crate::snapshot::{Gpu, Snapshot};

/// The time that one of NVML's samples covers.
const DRIVER_STEP: SignedDuration = SignedDuration::from_millis(200);
/// A GPU has gaps to speak of if they take this share of the time.
const LEAST_GAP_SHARE: f64 = 0.05;

struct Step {
    start: Timestamp,
    end: Timestamp,
    percent: f64,
}

/// The steps of each GPU by its index, the oldest first.
#[derive(Default)]
pub struct Loads(HashMap<u32, VecDeque<Step>>);

impl Loads {
    pub fn add(&mut self, snapshot: &Snapshot, oldest: Timestamp) {
        self.0.retain(|&index, _| snapshot.gpus.iter().any(|gpu| gpu.index == index));
        for gpu in &snapshot.gpus {
            let steps = self.0.entry(gpu.index).or_default();
            for step in steps_of(gpu, snapshot) {
                if steps.back().is_none_or(|last| last.end < step.end) {
                    steps.push_back(step);
                }
            }
            steps.retain(|step| step.end >= oldest);
        }
    }

    /// The load of the busiest of these GPUs at a moment, if all their loads are known.
    fn at(&self, gpus: &[u32], time: Timestamp) -> Option<f64> {
        let load = |index| {
            let steps = self.0.get(index)?;
            let step = steps.get(steps.partition_point(|step| step.end < time))?;
            (step.start <= time).then_some(step.percent)
        };
        gpus.iter().try_fold(0.0, |highest, index| Some(load(index)?.max(highest)))
    }

    pub fn is_gap(&self, gpus: &[u32], time: Timestamp) -> bool {
        self.at(gpus, time).is_some_and(|load| load <= GAP_PERCENT)
    }

    /// The load of the busiest of these GPUs in each step.
    pub fn series(&self, gpus: &[u32]) -> impl Iterator<Item = f64> {
        let steps = gpus.first().and_then(|index| self.0.get(index)).into_iter().flatten();
        steps.filter_map(|step| self.at(gpus, step.end))
    }
}

/// Whether most of the time in which a GPU does nothing lies in steps that are whole gaps.
/// Otherwise work and waiting alternate faster than the driver shows.
pub fn show_gaps(loads: &[f64]) -> bool {
    let (gaps, others): (Vec<f64>, Vec<f64>) = loads.iter().partition(|&&it| it <= GAP_PERCENT);
    let idle = |loads: &[f64]| loads.iter().map(|load| 100.0 - load).sum::<f64>();
    // A steady load that is merely low has no gaps: the GPU works a little in every step.
    let is_just_low = others.is_empty() && gaps.iter().all(|&load| load >= 1.0);
    gaps.len() as f64 >= LEAST_GAP_SHARE * loads.len() as f64
        && idle(&gaps) >= idle(&others)
        && !is_just_low
}

/// Where the driver has no steps of its own, the whole interval is one step.
fn steps_of(gpu: &Gpu, snapshot: &Snapshot) -> Vec<Step> {
    let step = |end: Timestamp, length, percent| {
        Some(Step { start: end.checked_sub(length).ok()?, end, percent })
    };
    if gpu.busy_step_ends.is_empty() {
        let interval = SignedDuration::try_from_secs_f64(snapshot.interval_seconds).ok();
        let whole = || step(snapshot.time, interval?, gpu.work_percent()?);
        return Vec::from_iter(whole());
    }
    let timed = gpu.busy_step_ends.iter().zip(&gpu.busy_steps);
    timed.filter_map(|(&end, &percent)| step(end, DRIVER_STEP, percent)).collect()
}

/// Returns the indices of the GPUs that a process works on. A rank may also have a small context on
/// another rank's GPU.
pub fn own_gpus(pid: u32, snapshot: &Snapshot) -> Vec<u32> {
    let held = |gpu: &Gpu| {
        let process = gpu.processes.items().iter().find(|process| process.pid == pid)?;
        Some((gpu.index, process.memory_bytes.get().unwrap_or(0)))
    };
    let all: Vec<(u32, u64)> = snapshot.gpus.iter().filter_map(held).collect();
    let most = all.iter().map(|&(_, bytes)| bytes).max().unwrap_or(0);
    all.into_iter().filter(|&(_, bytes)| bytes >= most / 2).map(|(index, _)| index).collect()
}
