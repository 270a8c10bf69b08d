//! Finds why a job gives its GPUs too little to do, from what its own processes wait for.

use std::collections::VecDeque;

use super::GpuSummary;
use crate::diagnosis::judge::sample::SHORT_WINDOW;
use crate::snapshot::tree::ProcessTree;
use crate::snapshot::verdict::Cause;
use crate::snapshot::{Gpu, Job, Process, Verdict};

/// The fewest samples from which a cause is named, as a wait on the disk is seen only at the
/// instant of each sample.
const LEAST_SAMPLES: usize = 3;
const KEPT_SAMPLES: usize = 10;
const SATURATED_PERCENT: f64 = 85.0;
/// A thread that sleeps while the GPU works is the cause if it runs for this share of the GPU's
/// gaps. It must also run for [`BEYOND_SPINNING`] points longer than the GPU works, as a thread
/// that spins while the GPU works and sleeps in the gaps would run for just as long.
const GAP_SHARE: f64 = 0.75;
const BEYOND_SPINNING: f64 = 15.0;
const THROTTLED_PERCENT: f64 = 25.0;
const ON_DISK_PERCENT: f64 = 40.0;
/// No cause is named from this load upwards. Such a GPU does not wait for the host, and the thread
/// that waits for the GPU spins, which would look like a saturated core.
const NOT_WAITING_PERCENT: f64 = 85.0;

/// What a job's processes waited for in one sample. All figures are in percent.
struct WaitSample {
    time: f64,
    /// The load on one core of each process that uses a GPU, by PID. `helper` is the same for the
    /// busiest of the job's other processes.
    main: Vec<(u32, f64)>,
    helper: f64,
    on_disk: f64,
    throttled: f64,
}

/// A job's samples over the short window, or its last few samples if the interval is long.
#[derive(Default)]
pub struct WaitHistory(VecDeque<WaitSample>);

impl WaitHistory {
    pub fn observe(&mut self, job: &Job, tree: &ProcessTree, now: f64) {
        let family = tree.subtrees(&job.roots);
        let read = |(_, process): &(usize, &Process)| Some((process.pid, process.waits?));
        let all: Vec<_> = family.iter().filter_map(read).collect();
        if all.is_empty() {
            return self.0.clear();
        }
        let mut sample =
            WaitSample { time: now, main: Vec::new(), helper: 0.0, on_disk: 0.0, throttled: 0.0 };
        for (pid, waits) in all {
            match job.pids.contains(&pid) {
                true => sample.main.push((pid, waits.core_percent)),
                false => sample.helper = sample.helper.max(waits.core_percent),
            }
            sample.on_disk = sample.on_disk.max(if waits.on_disk { 100.0 } else { 0.0 });
            sample.throttled = sample.throttled.max(waits.throttled_percent);
        }
        self.0.push_back(sample);
        while self.0.len() > KEPT_SAMPLES && now - self.0[0].time >= SHORT_WINDOW {
            self.0.pop_front();
        }
    }

    /// Adds a cause and its advice to a GPU's verdict, if the samples show one.
    pub fn explain(&self, gpu: &mut Gpu, summary: GpuSummary) {
        let applies = |verdict: &Verdict| verdict.may_wait_for_host() && verdict.cause.is_none();
        let wanted = summary.busy < NOT_WAITING_PERCENT && gpu.verdict.value().is_some_and(applies);
        let found = wanted.then(|| self.cause(gpu, summary)).flatten();
        if let Some((verdict, (cause, evidence, advice))) = gpu.verdict.value_mut().zip(found) {
            verdict.cause = Some(cause);
            verdict.lead_with(&evidence);
            verdict.advice = Some(advice.into());
        }
    }

    fn cause(&self, gpu: &Gpu, summary: GpuSummary) -> Option<(Cause, String, &'static str)> {
        let count = Some(self.0.len()).filter(|&count| count >= LEAST_SAMPLES)? as f64;
        let mean =
            |value: &dyn Fn(&WaitSample) -> f64| self.0.iter().map(value).sum::<f64>() / count;
        let (throttled, on_disk) =
            (mean(&|sample| sample.throttled), mean(&|sample| sample.on_disk));
        // Only this GPU's own process counts, as the other ranks spin while they wait for it.
        let is_own = |pid| gpu.main_process().is_some_and(|process| process.pid == pid);
        let own = |sample: &WaitSample| {
            sample.main.iter().find(|(pid, _)| is_own(*pid)).map_or(0.0, |it| it.1)
        };
        let own = mean(&own);
        let fills_gaps = ((100.0 - summary.busy) * GAP_SHARE).max(summary.busy + BEYOND_SPINNING);
        let helper = if summary.purpose.serves() { "its front end" } else { "a loader worker" };
        Some(if throttled >= THROTTLED_PERCENT {
            (
                Cause::CpuQuota,
                format!("it hits its CPU quota {throttled:.0}% of the time"),
                "raise the CPU limit of its container, pod or job, or use fewer threads",
            )
        } else if mean(&|sample| sample.helper) >= SATURATED_PERCENT {
            (
                Cause::Cpu,
                format!("{helper} has no CPU time to spare"),
                summary.purpose.if_helper_is_slow(),
            )
        } else if on_disk >= ON_DISK_PERCENT {
            (
                Cause::Disk,
                format!("it waits on the disk {on_disk:.0}% of the time"),
                "copy the data to a local SSD, pack small files, or read further ahead",
            )
        } else if own >= fills_gaps.min(SATURATED_PERCENT) {
            (
                Cause::Cpu,
                format!("one thread takes {own:.0}% of a core"),
                summary.purpose.if_own_thread_is_slow(summary.has_small_kernels),
            )
        } else {
            return None;
        })
    }
}
