//! Finds the GPU that holds back a job which spans several.

use std::collections::BTreeMap;

use super::sample::{Sample, mean, recent};
use super::window::LOADED_PERCENT;
use crate::snapshot::{Gpu, Job, Snapshot, Text};

/// How far a GPU's clock must be below the others' for it to lag, as a share of their clock.
const CLOCK_SHORTFALL: f64 = 0.15;
/// How far a GPU's load must be below the others' for it to lag, in percentage points.
const LOAD_SHORTFALL: f64 = 25.0;
/// The fewest samples over which loads are compared, as load is noisy.
const SAMPLES_FOR_LOAD: usize = 8;
/// A GPU goes on lagging until its shortfall is under this share of the threshold.
const MARGIN: f64 = 0.8;

#[derive(Clone, Copy)]
pub struct Past<'a> {
    pub samples: &'a [Sample],
    pub was_lagging: bool,
}

/// A GPU's place in the snapshot, and its last ten seconds.
type Member<'a> = (usize, Past<'a>);

/// Returns the job of the compute process that holds the most memory, unless that job is a sweep.
fn job<'a>(gpu: &Gpu, jobs: &'a [Job]) -> Option<&'a Text> {
    let main = gpu.compute_processes().max_by_key(|process| process.memory_bytes.get())?;
    jobs.iter().find(|job| job.has(main) && !job.is_sweep).map(|job| &job.id)
}

pub fn mark_lagging<'a>(snapshot: &mut Snapshot, past_of: &dyn Fn(&Text) -> Option<Past<'a>>) {
    let gpus = &mut snapshot.gpus;
    // Only cards of one model can be compared.
    let mut jobs: BTreeMap<(&Text, &Text), Vec<Member<'_>>> = BTreeMap::new();
    for (place, gpu) in gpus.iter().enumerate() {
        if let (Some(job), Some(past)) = (job(gpu, &snapshot.jobs), past_of(&gpu.id)) {
            let lately = Past { samples: recent(past.samples), ..past };
            jobs.entry((job, &gpu.name)).or_default().push((place, lately));
        }
    }
    let laggards: Vec<(usize, String)> =
        jobs.values().filter_map(|members| laggard(members)).collect();
    for (place, shortfall) in laggards {
        if let Some(verdict) = gpus[place].verdict.value_mut() {
            verdict.lagging = true;
            verdict.evidence = format!("{}; lags its job, {shortfall}", verdict.evidence).into();
            verdict
                .advice
                .get_or_insert("compare its cooling, limits and input with the others'".into());
        }
    }
}

fn laggard(members: &[Member<'_>]) -> Option<(usize, String)> {
    let busy = |samples: &[Sample]| mean(samples, |sample| Some(sample.busy));
    // Clocks are compared only under load, as an idle card lowers its clock by choice.
    let clock = |samples: &[Sample]| {
        mean(samples, |sample| sample.clock_mhz).filter(|_| busy(samples) >= Some(LOADED_PERCENT))
    };
    let settled_busy =
        |samples: &[Sample]| busy(samples).filter(|_| samples.len() >= SAMPLES_FOR_LOAD);
    let by_clock = behind(members, clock, |peers| peers * CLOCK_SHORTFALL)
        .map(|(place, peers)| (place, format!("whose other GPUs run at {peers:.0} MHz")));
    by_clock.or_else(|| {
        behind(members, settled_busy, |_| LOAD_SHORTFALL)
            .map(|(place, peers)| (place, format!("whose other GPUs are {peers:.0}% busy")))
    })
}

/// Finds the member with the lowest measure. If it falls short of the others' median by more than
/// is `tolerated`, returns its place and that median.
fn behind(
    members: &[Member<'_>],
    measure: impl Fn(&[Sample]) -> Option<f64>,
    tolerated: impl Fn(f64) -> f64,
) -> Option<(usize, f64)> {
    let mut ranked: Vec<(f64, &Member<'_>)> =
        members.iter().filter_map(|member| Some((measure(member.1.samples)?, member))).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (&(own, &(place, past)), others) = ranked.split_first()?;
    let peers = others.get(others.len() / 2)?.0;
    let tolerance = tolerated(peers) * if past.was_lagging { MARGIN } else { 1.0 };
    (peers - own > tolerance).then_some((place, peers))
}
