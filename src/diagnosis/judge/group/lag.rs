//! Finds the GPU that the others of its job wait for. A rank that waits in a collective keeps its
//! GPU busy with a kernel that spins, so the waiting does not show in its load.

use std::collections::BTreeMap;

use super::{Member, Revision};
use crate::diagnosis::judge::sample::{FULL_LOAD_PERCENT, Sample, recent};
use crate::diagnosis::judge::window::LOADED_PERCENT;
use crate::diagnosis::judge::{IDLE_PERCENT, advice};
use crate::snapshot::{Text, Verdict};

/// How far a GPU's clock must be below the others' for it to lag, as a share of their clock.
const CLOCK_SHORTFALL: f64 = 0.15;
/// How many times the others' work a GPU must have. The stages of a healthy pipeline differ by up
/// to 1.15, and a rank with half as much work again has 1.5.
const MORE_WORK: f64 = 1.25;
/// The least excess of work, in percentage points, as small figures differ by rounding.
const LEAST_EXCESS: f64 = 5.0;
/// How far a GPU's load must be below the others' for it to lag, in percentage points.
const LOAD_SHORTFALL: f64 = 25.0;
/// The same while the others are fully busy. Even ranks then differ by a few points, and a rank that
/// leaves its GPU for a fifth of each step by 20.
const FULL_LOAD_SHORTFALL: f64 = 12.0;
/// The fewest samples over which loads are compared, as load is noisy.
const SAMPLES_FOR_LOAD: usize = 8;
/// A GPU goes on lagging until its difference is under this share of the threshold.
const MARGIN: f64 = 0.8;

/// Why the other GPUs of a job wait for one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lag {
    SlowClock,
    MoreWork,
    /// The GPU's rank spends time off the GPU, which the others do not.
    Dawdles,
}

impl Lag {
    /// What a job's verdict says of the rank.
    pub fn predicate(self) -> &'static str {
        match self {
            Self::SlowClock => "runs at a lower clock than the others",
            Self::MoreWork => "has more work than the others, which wait for it",
            Self::Dawdles => "spends time off its GPU, and the others wait for it",
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::SlowClock => "compare its cooling and its limits with the others'",
            Self::MoreWork => "even out the work: compare its batches and layers with the others'",
            Self::Dawdles => {
                "see what only this rank does between steps: its loader, logs or saves"
            }
        }
    }
}

/// The member whose measure differs most from the others', and the median of the others.
struct Outlier<'m, 'a> {
    member: &'m Member<'a>,
    own: f64,
    others: f64,
}

/// Marks at most one GPU of each model, as only cards of one model can be compared.
pub(super) fn laggards(members: &[Member<'_>]) -> Option<Vec<Revision>> {
    let mut models = BTreeMap::<&Text, Vec<&Member<'_>>>::new();
    members.iter().for_each(|member| models.entry(&member.gpu.name).or_default().push(member));
    let laggard = |peers: &Vec<&Member<'_>>| {
        slow_clock(peers).or_else(|| more_work(peers)).or_else(|| dawdles(peers))
    };
    Some(Vec::from_iter(models.values().filter_map(laggard))).filter(|found| !found.is_empty())
}

/// Clocks are compared only under load, as an idle card lowers its clock by choice.
fn slow_clock(peers: &[&Member<'_>]) -> Option<Revision> {
    let clock = |member: &Member<'_>| {
        member.mean(|sample| sample.clock_mhz).filter(|_| member.busy() >= LOADED_PERCENT)
    };
    let found = lowest(peers, clock)?;
    let evidence = format!("whose other GPUs run at {:.0} MHz", found.others);
    found.lags(Lag::SlowClock, found.others * CLOCK_SHORTFALL, &evidence)
}

/// Compares the SMs' activity, or else the memory load, as a spinning kernel adds little to either.
/// A server's ranks are left out: they take requests unevenly, and do not wait for each other.
fn more_work(peers: &[&Member<'_>]) -> Option<Revision> {
    let by = |measure: fn(&Sample) -> Option<f64>| {
        let negated = lowest(peers, |member| Some(-settled_mean(member, measure)?))?;
        Some(Outlier { own: -negated.own, others: -negated.others, ..negated })
    };
    let found = by(|sample| sample.sm).or_else(|| by(|sample| sample.memory_load))?;
    let keeps_working = |member: &&Member<'_>| member.busy() >= IDLE_PERCENT;
    if found.member.past.subject.purpose.serves()
        || found.member.busy() < LOADED_PERCENT
        || !peers.iter().all(keeps_working)
    {
        return None;
    }
    let share = found.others / found.own * 100.0;
    let evidence = format!("whose other GPUs have {share:.0}% of its work");
    found.lags(Lag::MoreWork, (found.others * (MORE_WORK - 1.0)).max(LEAST_EXCESS), &evidence)
}

fn dawdles(peers: &[&Member<'_>]) -> Option<Revision> {
    let found = lowest(peers, |member| settled_mean(member, |sample| Some(sample.busy)))?;
    let tolerated =
        if found.others >= FULL_LOAD_PERCENT { FULL_LOAD_SHORTFALL } else { LOAD_SHORTFALL };
    let evidence = format!("{:.0}% busy where its other GPUs are {:.0}%", found.own, found.others);
    found.lags(Lag::Dawdles, tolerated, &evidence)
}

fn settled_mean(member: &Member<'_>, value: fn(&Sample) -> Option<f64>) -> Option<f64> {
    let count = recent(member.past.samples).iter().filter_map(value).count();
    member.mean(value).filter(|_| count >= SAMPLES_FOR_LOAD)
}

fn lowest<'m, 'a>(
    peers: &[&'m Member<'a>],
    measure: impl Fn(&Member<'_>) -> Option<f64>,
) -> Option<Outlier<'m, 'a>> {
    let mut ranked: Vec<_> = peers.iter().filter_map(|&it| Some((measure(it)?, it))).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (&(own, member), others) = ranked.split_first()?;
    Some(Outlier { member, own, others: others.get(others.len() / 2)?.0 })
}

impl Outlier<'_, '_> {
    /// Marks the member's verdict, if it differs from the others by more than is `tolerated`.
    fn lags(&self, lag: Lag, tolerated: f64, evidence: &str) -> Option<Revision> {
        let ease = if self.member.past.previous_lag == Some(lag) { MARGIN } else { 1.0 };
        ((self.own - self.others).abs() > tolerated * ease).then(|| {
            let mut verdict = Verdict { lagging: true, ..self.member.verdict.clone() }
                .saying(format_args!("; lags its job, {evidence}"));
            if verdict.advice.is_none() || advice::gives_way(verdict.kind) {
                verdict = verdict.advising(lag.advice());
            }
            Revision { lag: Some(lag), ..self.member.revised(verdict) }
        })
    }
}
