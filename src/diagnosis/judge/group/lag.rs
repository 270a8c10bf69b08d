//! Finds the GPU that the others of its job wait for. A rank that waits in a collective keeps its
//! GPU busy with a kernel that spins, so the waiting does not show in its load.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::{Member, Revision};
use crate::diagnosis::judge::sample::{FULL_LOAD_PERCENT, SHORT_WINDOW, Sample, mean, within};
use crate::diagnosis::judge::window::{GpuWindow, LOADED_PERCENT};
use crate::diagnosis::judge::{IDLE_PERCENT, advice};
use crate::snapshot::{Text, Verdict, VerdictKind};

/// How far a GPU's clock must be below the others' for it to lag, as a share of their clock.
const CLOCK_SHORTFALL: f64 = 0.15;
/// How many times the others' work a GPU must have. The stages of a healthy pipeline differ by up
/// to 1.15, and a rank with half as much work again has 1.5.
const MORE_WORK: f64 = 1.3;
/// The least excess of work, in percentage points, as small figures differ by rounding.
const LEAST_EXCESS: f64 = 5.0;
/// How far a GPU's load must be below the others' for it to lag, in percentage points.
const LOAD_SHORTFALL: f64 = 25.0;
/// The same while the others are fully busy. Even ranks then differ by a few points, and a rank
/// that leaves its GPU for a fifth of each step by 20.
const FULL_LOAD_SHORTFALL: f64 = 12.0;
/// A difference in load or work must also hold over this many seconds, as steps of varying length
/// make any rank the slowest for a while.
const LASTING_SECONDS: f64 = 30.0;
/// Other GPUs may outdo a laggard now and then, by this share of its difference from them. Even
/// ranks with steps of varying length outdo each other in turn, by about as much as they differ.
const OUTDONE_SHARE: f64 = 0.2;
/// The least time for which all the ranks must have been seen at work.
const LEAST_SECONDS: f64 = 7.0;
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
    /// The words with which a GPU's evidence starts to say that it lags.
    pub const MARK: &str = "; lags its job";

    /// What a job's verdict says of one rank, and of several.
    pub fn predicates(self) -> [&'static str; 2] {
        match self {
            Self::SlowClock => {
                ["runs at a lower clock than the others", "run at a lower clock than the others"]
            }
            Self::MoreWork => [
                "has more work than the others, which wait for it",
                "have more work than the others, which wait for them",
            ],
            Self::Dawdles => [
                "spends time off its GPU, and the others wait for it",
                "spend time off their GPUs, and the others wait for them",
            ],
        }
    }

    /// Marks a GPU's verdict as lagging. `name` is that of its rank or its host.
    pub fn marked(self, verdict: &Verdict, evidence: &str, name: &str) -> Verdict {
        let marked = Verdict { lagging: true, ..verdict.clone() }
            .saying(format_args!("{}, {evidence}", Self::MARK));
        match marked.advice.is_none() || advice::gives_way(marked.kind) {
            true => marked.advising(self.advice(name)),
            false => marked,
        }
    }

    /// The advice names the rank, as the report of `gputop run` shows it without the evidence.
    fn advice(self, name: &str) -> String {
        match self {
            Self::SlowClock => {
                format!("compare the cooling and the limits of {name} with the others'")
            }
            Self::MoreWork => {
                format!("even out the work: {name} may have larger batches, or more layers")
            }
            Self::Dawdles => {
                format!("see what only {name} does between steps: its loader, logs or saves")
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Extreme {
    Lowest,
    Highest,
}

impl Extreme {
    /// Orders figures with the most extreme first.
    fn compare(self, a: &f64, b: &f64) -> Ordering {
        match self {
            Self::Lowest => a.total_cmp(b),
            Self::Highest => b.total_cmp(a),
        }
    }
}

type Measure = fn(&Sample) -> Option<f64>;

/// The member whose figure is the lowest or the highest, and the median of the others.
struct Outlier<'m, 'a> {
    member: &'m Member<'a>,
    own: f64,
    others: f64,
}

/// Marks at most one GPU of each model, as only cards of one model can be compared. A server's GPUs
/// are compared only by their clocks, as requests and layers are often shared out unevenly.
pub fn laggards(members: &[Member<'_>]) -> Option<Vec<Revision>> {
    let mut models = BTreeMap::<&Text, Vec<&Member<'_>>>::new();
    members.iter().for_each(|it| models.entry(&it.window.gpu.name).or_default().push(it));
    let serves = members.iter().any(|member| member.window.subject.purpose.serves());
    let laggard = |peers: &Vec<&Member<'_>>| match serves {
        true => slow_clock(peers),
        false => slow_clock(peers).or_else(|| more_work(peers)).or_else(|| dawdles(peers)),
    };
    Some(Vec::from_iter(models.values().filter_map(laggard))).filter(|found| !found.is_empty())
}

/// Clocks are compared only under load, as an idle card lowers its clock by choice.
fn slow_clock(peers: &[&Member<'_>]) -> Option<Revision> {
    let clock = |window: &GpuWindow<'_>| {
        window.mean(|sample| sample.clock_mhz).filter(|_| window.busy >= LOADED_PERCENT)
    };
    let found = Outlier::among(peers, Extreme::Lowest, clock)?;
    let evidence = format!("whose other GPUs run at {:.0} MHz", found.others);
    found
        .stands_out(Lag::SlowClock, found.others * CLOCK_SHORTFALL)
        .then(|| found.marked(Lag::SlowClock, &evidence))
}

/// Compares the memory load, to which a spinning kernel adds nothing. No rank waits if all the
/// cards draw their limit.
fn more_work(peers: &[&Member<'_>]) -> Option<Revision> {
    let [lately, lasting] =
        Outlier::in_both_windows(peers, Extreme::Highest, |sample| sample.memory_load)?;
    let has_more = |found: &Outlier<'_, '_>| {
        found.stands_out(Lag::MoreWork, (found.others * (MORE_WORK - 1.0)).max(LEAST_EXCESS))
    };
    let lags = has_more(&lately)
        && has_more(&lasting)
        && lately.member.window.busy >= LOADED_PERCENT
        && peers.iter().all(|member| member.window.busy >= IDLE_PERCENT)
        && !peers.iter().all(|member| member.window.draws_its_limit());
    let share = lately.others / lately.own * 100.0;
    lags.then(|| {
        lately.marked(Lag::MoreWork, &format!("whose other GPUs have {share:.0}% of its work"))
    })
}

fn dawdles(peers: &[&Member<'_>]) -> Option<Revision> {
    let both = Outlier::in_both_windows(peers, Extreme::Lowest, |sample| Some(sample.busy))?;
    let [Outlier { own, others, .. }, _] = both;
    let tolerated = if others >= FULL_LOAD_PERCENT { FULL_LOAD_SHORTFALL } else { LOAD_SHORTFALL };
    // An idle rank may itself be waiting, unless the others spin.
    let is_awaited =
        own >= IDLE_PERCENT || peers.iter().any(|it| it.verdict.kind == VerdictKind::Stalled);
    (is_awaited && both.iter().all(|found| found.stands_out(Lag::Dawdles, tolerated))).then(|| {
        // An idle GPU's evidence already gives its load.
        let evidence = match own < IDLE_PERCENT {
            true => format!("whose other GPUs are {others:.0}% busy"),
            false => format!("{own:.0}% busy where its other GPUs are {others:.0}%"),
        };
        both[0].marked(Lag::Dawdles, &evidence)
    })
}

/// Returns when the GPU began to work, or when it was first seen if it has not.
fn working_since(window: &GpuWindow<'_>) -> f64 {
    let working = window.samples.iter().find(|sample| sample.work >= IDLE_PERCENT);
    working.or(window.samples.first()).map_or(window.now, |sample| sample.time)
}

impl<'m, 'a> Outlier<'m, 'a> {
    fn among(
        peers: &[&'m Member<'a>],
        extreme: Extreme,
        figure: impl Fn(&GpuWindow<'_>) -> Option<f64>,
    ) -> Option<Self> {
        let mut ranked: Vec<_> =
            peers.iter().filter_map(|&it| Some((figure(&it.window)?, it))).collect();
        ranked.sort_by(|a, b| extreme.compare(&a.0, &b.0));
        let (&(own, member), others) = ranked.split_first()?;
        Some(Self { member, own, others: others.get(others.len() / 2)?.0 })
    }

    /// Returns the outlier of the short window and that of the lasting one, if they are one GPU
    /// which the others seldom outdo. The windows start once the last rank has, as ranks start at
    /// different moments.
    fn in_both_windows(
        peers: &[&'m Member<'a>],
        extreme: Extreme,
        measure: Measure,
    ) -> Option<[Self; 2]> {
        let started = peers.iter().map(|it| working_since(&it.window)).reduce(f64::max)?;
        let seen = Some(peers.first()?.window.now - started).filter(|&it| it >= LEAST_SECONDS)?;
        let over = |seconds: f64| {
            Self::among(peers, extreme, |it| mean(within(it.samples, seconds.min(seen)), measure))
        };
        let (lately, lasting) = over(SHORT_WINDOW).zip(over(LASTING_SECONDS))?;
        let is_consistent = lately.member.place == lasting.member.place
            && lasting.is_seldom_outdone(peers, extreme, measure, LASTING_SECONDS.min(seen));
        is_consistent.then_some([lately, lasting])
    }

    /// Compares the outlier with whichever GPU was the most extreme in each sample. The GPUs'
    /// samples are paired from the newest back.
    fn is_seldom_outdone(
        &self,
        peers: &[&Member<'_>],
        extreme: Extreme,
        measure: Measure,
        seconds: f64,
    ) -> bool {
        let own = within(self.member.window.samples, seconds);
        let outdone_by = |(age, sample): (usize, &Sample)| {
            let all =
                peers.iter().filter_map(|it| measure(it.window.samples.iter().nth_back(age)?));
            Some((all.min_by(|a, b| extreme.compare(a, b))? - measure(sample)?).abs())
        };
        let sum: f64 = own.iter().rev().enumerate().filter_map(outdone_by).sum();
        let ease = if self.member.previous_lag.is_some() { MARGIN } else { 1.0 };
        sum / own.len() as f64 * ease <= (self.own - self.others).abs() * OUTDONE_SHARE
    }

    fn stands_out(&self, lag: Lag, tolerated: f64) -> bool {
        let ease = if self.member.previous_lag == Some(lag) { MARGIN } else { 1.0 };
        (self.own - self.others).abs() > tolerated * ease
    }

    fn marked(&self, lag: Lag, evidence: &str) -> Revision {
        let GpuWindow { gpu, subject, .. } = self.member.window;
        let rank = subject.process(gpu).and_then(|process| process.rank);
        let name = rank.map_or_else(|| format!("GPU {}", gpu.index), |rank| format!("rank {rank}"));
        let verdict = lag.marked(self.member.verdict, evidence, &name);
        Revision { lag: Some(lag), ..self.member.revised(verdict) }
    }
}
