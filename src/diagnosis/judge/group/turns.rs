//! Finds GPUs that take turns, as the cards of a model that is split by layers do. Each card then
//! looks starved, but its gaps are the others' bursts, so their loads add up to about one GPU's.

use super::{MARGIN, Member, Revision};
use crate::diagnosis::judge::IDLE_PERCENT;
use crate::snapshot::verdict::Cause;
use crate::snapshot::{Verdict, VerdictKind as Kind};

/// Moments in which the loads add up to less than this are pauses of the whole job.
const PAUSE_PERCENT: f64 = 20.0;
const LEAST_MOMENTS: usize = 5;
/// Outside of pauses, the loads add up to between this and one GPU's with some overlap. The
/// recorded splits over 4 and 10 cards have about 100.
const LEAST_SUM_PERCENT: f64 = 50.0;
/// The overlap that is allowed: once, or for each further GPU where the turns can be seen.
const OVERLAP_PERCENT: f64 = 30.0;
/// The turns can be seen if the busiest GPU of each moment has this many times the load of the GPU
/// that is busiest overall.
const ALTERNATION: f64 = 1.5;
/// A GPU has a turn if it does this share of an even part of the work.
const LEAST_PART: f64 = 0.25;

pub(super) fn take_turns(members: &[Member<'_>]) -> Option<Vec<Revision>> {
    let was_underused = members.iter().all(|it| it.past.previous_verdict == Some(Kind::Underused));
    let ease = if was_underused { MARGIN } else { 1.0 };
    let most = |overlaps: usize| (100.0 + OVERLAP_PERCENT * overlaps as f64) / ease;
    let lately: f64 = members.iter().map(Member::busy).sum();
    if !(IDLE_PERCENT..most(members.len() - 1)).contains(&lately) {
        return None;
    }
    let moments = Some(working_moments(members)).filter(|all| all.len() >= LEAST_MOMENTS)?;
    let mean = |value: &dyn Fn(&[f64]) -> f64| {
        moments.iter().map(|loads| value(loads)).sum::<f64>() / moments.len() as f64
    };
    let loads: Vec<f64> = (0..members.len()).map(|gpu| mean(&|loads| loads[gpu])).collect();
    let sum: f64 = loads.iter().sum();
    let alternate = mean(&highest) >= highest(&loads) * ALTERNATION * ease;
    // Turns that are too quick to see look like even ranks that all wait for a loader. So they are
    // taken only of one process that drives all the GPUs, and does not train.
    let overlaps = match alternate {
        true => members.len() - 1,
        false if members.iter().all(|it| !it.past.subject.has_peers) => 1,
        false => return None,
    };
    let trains = members.iter().any(|it| it.past.subject.purpose.trains());
    let even_part = sum / members.len() as f64;
    let takers = members.iter().zip(loads).filter(|&(_, load)| load >= even_part * LEAST_PART);
    let takers: Vec<_> = takers.map(|(member, _)| member).collect();
    let take_turns = (alternate || !trains)
        && takers.len() > 1
        && (LEAST_SUM_PERCENT * ease..most(overlaps)).contains(&sum);
    let revise = |member: &&Member<'_>| {
        let evidence = format!(
            "{:.0}% busy, as the {} GPUs of its job take turns, at {lately:.0}% together",
            member.busy(),
            takers.len()
        );
        let verdict = Verdict::new(Kind::Underused, evidence)
            .likely_if(!alternate)
            .advising(member.past.subject.purpose.if_taking_turns());
        member.revised(Verdict { cause: Some(Cause::Turns), ..verdict })
    };
    take_turns
        .then(|| takers.iter().filter(|it| is_about_load(it.verdict.kind)).map(revise).collect())
}

/// Whether a verdict only describes the GPU's load, which the turns explain better.
fn is_about_load(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, Idle | Starved | Underused | Busy | ComputeBound | MemoryBound)
}

/// Returns the members' loads at each of the driver's steps in which the job worked. The samples,
/// and the steps within them, are paired from the newest back.
fn working_moments(members: &[Member<'_>]) -> Vec<Vec<f64>> {
    let step = |member: &Member<'_>, sample: usize, step: usize| {
        member.past.samples.iter().nth_back(sample)?.steps.iter().nth_back(step).copied()
    };
    let moment = |sample: usize, number: usize| -> Option<Vec<f64>> {
        members.iter().map(|member| step(member, sample, number)).collect()
    };
    let samples = members.iter().map(|member| member.past.samples.len()).min().unwrap_or(0);
    (0..samples)
        .flat_map(|sample| (0..).map_while(move |number| moment(sample, number)))
        .filter(|loads| loads.iter().sum::<f64>() >= PAUSE_PERCENT)
        .collect()
}

fn highest(loads: &[f64]) -> f64 {
    loads.iter().copied().fold(0.0, f64::max)
}
