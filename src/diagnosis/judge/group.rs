//! Compares the GPUs of one job with each other, and revises the verdicts that each got alone.

mod lag;
mod turns;

use std::collections::BTreeMap;

pub use self::lag::Lag;
use super::purpose::Subject;
use super::sample::{Sample, mean, recent};
use super::window::FLAT_OUT_POWER_PERCENT;
use crate::snapshot::{Gpu, Snapshot, Text, Verdict, VerdictKind as Kind};

/// From this load on, every GPU of a job counts as kept busy, if only by waiting for the others.
const ALL_BUSY_PERCENT: f64 = 75.0;
/// The factor that eases the thresholds of the previous verdict.
const MARGIN: f64 = 0.9;

/// What the judge remembers of a GPU.
#[derive(Clone, Copy)]
pub struct Past<'a> {
    pub samples: &'a [Sample],
    pub subject: Subject,
    /// Whether the GPU's load is steady and its clock is not held down, so that a low power means
    /// that it has little to compute.
    pub is_free_running: bool,
    pub previous_verdict: Option<Kind>,
    pub previous_lag: Option<Lag>,
}

/// A GPU of a job, with the verdict that it got alone.
struct Member<'a> {
    /// The GPU's place in the snapshot.
    place: usize,
    gpu: &'a Gpu,
    verdict: &'a Verdict,
    past: Past<'a>,
}

/// A new verdict for the GPU at `place` in the snapshot.
pub struct Revision {
    pub place: usize,
    pub verdict: Verdict,
    pub lag: Option<Lag>,
}

impl Member<'_> {
    fn mean(&self, value: impl Fn(&Sample) -> Option<f64>) -> Option<f64> {
        mean(recent(self.past.samples), value)
    }

    fn busy(&self) -> f64 {
        self.mean(|sample| Some(sample.busy)).unwrap_or(0.0)
    }

    /// The mean power, as a share of the limit.
    fn power_percent(&self) -> Option<f64> {
        let limit = self.gpu.power_limit_watts.get().filter(|&watts| watts > 0.0)?;
        Some(self.mean(|sample| sample.watts)? / limit * 100.0)
    }

    fn revised(&self, verdict: Verdict) -> Revision {
        Revision { place: self.place, verdict, lag: None }
    }
}

pub fn revisions<'a>(
    snapshot: &'a Snapshot,
    past_of: &dyn Fn(&Gpu) -> Option<Past<'a>>,
) -> Vec<Revision> {
    let mut jobs = BTreeMap::<_, Vec<Member<'_>>>::new();
    for (place, gpu) in snapshot.gpus.iter().enumerate() {
        if let (Some(job), Some(verdict), Some(past)) =
            (job_on(gpu, snapshot), gpu.verdict.value(), past_of(gpu))
        {
            jobs.entry(job).or_default().push(Member { place, gpu, verdict, past });
        }
    }
    let of_job = |members: &Vec<Member<'_>>| {
        turns::take_turns(members)
            .or_else(|| lag::laggards(members))
            .or_else(|| wait_over_pcie(members))
    };
    jobs.values().filter(|members| members.len() > 1).filter_map(of_job).flatten().collect()
}

/// Identifies the job of the compute process that holds the most memory. The parts of a sweep do not
/// wait for each other, so there the process's PID is part of the key.
fn job_on<'a>(gpu: &Gpu, snapshot: &'a Snapshot) -> Option<(&'a Text, Option<u32>)> {
    let main = gpu.compute_processes().max_by_key(|process| process.memory_bytes.get())?;
    snapshot.job_of(main).map(|job| (&job.id, job.is_sweep.then_some(main.pid)))
}

/// Matches cards with no direct link that are all busy at low power. Their kernels spend the time
/// on waiting for each other's results.
fn wait_over_pcie(members: &[Member<'_>]) -> Option<Vec<Revision>> {
    let kind = Kind::CommunicationBound;
    let waiting = |member: &Member<'_>| {
        let ease = if member.past.previous_verdict == Some(kind) { MARGIN } else { 1.0 };
        let (hardware, power) = (&member.gpu.hardware, member.power_percent()?);
        let waits = matches!(member.verdict.kind, Kind::Underused | Kind::Busy)
            && member.past.is_free_running
            && !hardware.has_nvlink
            && hardware.xgmi_peers.is_empty()
            && member.busy() >= ALL_BUSY_PERCENT * ease
            && power < FLAT_OUT_POWER_PERCENT / ease;
        waits.then(|| {
            let evidence = format!(
                "{:.0}% busy at {power:.0}% of its power, like all GPUs of its job, over PCIe",
                member.busy()
            );
            let advice = "one card may be faster, if the job fits; else give each step more work";
            member.revised(Verdict::new(kind, evidence).likely_if(true).advising(advice))
        })
    };
    members.iter().map(waiting).collect()
}
