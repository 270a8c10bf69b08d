//! Groups the ranks that are at the same place in their code.
//!
//! Ranks that hang have one stack each, and equal stacks form a group. Ranks that move are rarely
//! caught at the same instant, so they are compared by how their time is spread: a rank differs
//! only if it spends clearly more or less time at some place than chance would explain.

use std::collections::BTreeMap;

use super::history::Look;
use super::looks::Rank;
use super::tally::{most_common, percent, piles};
use crate::snapshot::stack::StackGroup;
use crate::snapshot::{Job, Text};

/// The least difference between two shares of time that sets ranks apart.
const LEAST_DIFFERENCE: f64 = 0.12;
/// How many standard errors such a difference must have too. Many ranks are compared at many
/// places, so chance reaches far. A rank that the GPUs have already singled out needs fewer.
const LEAST_ERRORS: f64 = 4.5;
const LEAST_ERRORS_IF_LAGGING: f64 = 3.0;
/// The most groups of workers that are given for a group of ranks.
const MAX_WORKER_GROUPS: usize = 3;

/// A whole stack, or a line of the user's code with all that it calls. Each holds a hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Line(u64),
    Stack(u64),
}

fn places_of(look: &Look) -> [Place; 2] {
    [Place::Line(look.stack.line_id), Place::Stack(look.stack.id)]
}

/// Some ranks, and how many of their looks were at each place.
#[derive(Default)]
struct Group<'r, 'a> {
    ranks: Vec<&'r Rank<'a>>,
    counts: BTreeMap<Place, usize>,
    looks: usize,
}

impl<'r, 'a> Group<'r, 'a> {
    fn of(ranks: impl IntoIterator<Item = &'r Rank<'a>>) -> Self {
        let mut group = Self::default();
        ranks.into_iter().for_each(|rank| group.add(rank));
        group
    }

    fn add(&mut self, rank: &'r Rank<'a>) {
        self.ranks.push(rank);
        self.looks += rank.looks.len();
        for place in rank.looks.iter().flat_map(|look| places_of(look)) {
            *self.counts.entry(place).or_default() += 1;
        }
    }

    fn count(&self, place: &Place) -> usize {
        self.counts.get(place).copied().unwrap_or(0)
    }

    fn share(&self, place: &Place) -> f64 {
        self.count(place) as f64 / self.looks.max(1) as f64
    }

    fn differs_from(&self, other: &Self, least_errors: f64) -> bool {
        // Anscombe's transform gives a share the same variance, however near to 0 or 1 it is.
        let angle = |group: &Self, place| {
            ((group.count(place) as f64 + 0.375) / (group.looks as f64 + 0.75)).sqrt().asin()
        };
        let error =
            [self, other].map(|it| 0.25 / (it.looks as f64 + 0.5)).iter().sum::<f64>().sqrt();
        self.counts.keys().chain(other.counts.keys()).any(|place| {
            let difference = (self.share(place) - other.share(place)).abs();
            let is_sure =
                || (angle(self, place) - angle(other, place)).abs() >= least_errors * error;
            difference >= 1.0 || (difference >= LEAST_DIFFERENCE && is_sure())
        })
    }

    /// The place at which this group exceeds the rest of `all` ranks by the most.
    fn telling_place(&self, all: &Self) -> Option<Place> {
        let of_rest = |place| {
            (all.count(place) - self.count(place)) as f64 / (all.looks - self.looks).max(1) as f64
        };
        let excess = |place| self.share(place) - of_rest(place);
        self.counts.keys().max_by(|a, b| excess(a).total_cmp(&excess(b))).copied()
    }

    fn describe(&self, all: &Self, job: &Job, host: &Text) -> Option<StackGroup> {
        let place = self.telling_place(all)?;
        let looks = self.ranks.iter().flat_map(|rank| rank.looks.iter().copied());
        let there: Vec<&Look> = looks.filter(|look| places_of(look).contains(&place)).collect();
        Some(StackGroup {
            ranks: self.ranks.iter().filter_map(|rank| rank.process.rank).collect(),
            pids: self.ranks.iter().map(|rank| rank.process.pid).collect(),
            gpu_indices: self.ranks.iter().flat_map(|rank| rank.gpus.iter().copied()).collect(),
            lagging: self.ranks.iter().all(|rank| rank.lags_in(job)),
            workers: workers_of(&there, host),
            ..typical(&there, self.looks, host)?
        })
    }
}

/// Returns the groups, the smallest first. Among equals, a group that lags goes first.
pub fn of(ranks: &[Rank<'_>], job: &Job, host: &Text) -> Vec<StackGroup> {
    let (lagging, others): (Vec<_>, Vec<_>) = ranks.iter().partition(|rank| rank.lags_in(job));
    let mut groups = Vec::<Group<'_, '_>>::new();
    for rank in others.into_iter().chain(lagging) {
        let alone = Group::of([rank]);
        let errors = if rank.lags_in(job) { LEAST_ERRORS_IF_LAGGING } else { LEAST_ERRORS };
        match groups.iter_mut().find(|group| !group.differs_from(&alone, errors)) {
            Some(group) => group.add(rank),
            None => groups.push(alone),
        }
    }
    groups
        .iter_mut()
        .for_each(|group| group.ranks.sort_by_key(|it| (it.process.rank, it.process.pid)));
    let all = Group::of(ranks);
    let mut described: Vec<_> =
        groups.iter().filter_map(|it| it.describe(&all, job, host)).collect();
    described.sort_by_key(|group| (group.pids.len(), !group.lagging));
    described
}

/// Makes a group, without its processes, of the most common stack and state among `looks`.
fn typical(looks: &[&Look], of_all: usize, host: &Text) -> Option<StackGroup> {
    let alike = most_common(looks, |look| look.stack.id);
    let look = most_common(alike, |look| look.state).into_iter().next()?;
    Some(StackGroup {
        hosts: vec![host.clone()],
        frames: look.stack.frames.clone(),
        state: look.state,
        percent: percent(looks.len(), of_all),
        ..StackGroup::default()
    })
}

/// Groups the workers that were at work during these looks, by their lines. A line needs a tenth of
/// the looks.
fn workers_of(looks: &[&Look], host: &Text) -> Vec<StackGroup> {
    let workers = looks.iter().filter_map(|look| look.worker.as_ref());
    let group = |pile: Vec<&(u32, Box<Look>)>| {
        let mut pids: Vec<u32> = pile.iter().map(|(pid, _)| *pid).collect();
        pids.sort_unstable();
        pids.dedup();
        let there: Vec<&Look> = pile.iter().map(|(_, look)| &**look).collect();
        Some(StackGroup { pids, ..typical(&there, looks.len(), host)? })
    };
    let piles = piles(workers, |(_, look)| look.stack.line_id).into_iter();
    let common = piles.filter(|pile| pile.len() * 10 >= looks.len());
    common.take(MAX_WORKER_GROUPS).filter_map(group).collect()
}
