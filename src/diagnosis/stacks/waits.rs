//! Adds up where a job's code was while its GPUs waited.

use std::collections::BTreeSet;

use super::gaps::{Loads, show_gaps};
use super::history::Look;
use super::looks::Rank;
use super::tally::{most_common, percent, piles};
use crate::snapshot::stack::origin::Origin;
use crate::snapshot::stack::{Frame, Wait, WaitsOf, patterns};
use crate::snapshot::{Attempt, Job, Reason, Verdict, Why};

const MAX_PLACES: usize = 8;
const LEAST_PERCENT: f64 = 2.0;
/// A place needs this share to come with its whole stack, as a recording has them in every sample.
const PERCENT_FOR_STACK: f64 = 15.0;
/// The fewest looks from which shares are given.
const LEAST_LOOKS: usize = 6;
/// A function that is on the stack for this share of the time is the job's loop.
const LOOP_SHARE: f64 = 0.95;

const TOO_FEW: Why =
    Why::new(Reason::WarmingUp, "too few samples fell into its waits; a longer `--for` gives more");

/// The kind of work that a place does, which decides the advice.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Activity {
    /// Preparing a batch in the training process, for a loader that has no workers.
    Fetching,
    /// Waiting for a loader none of whose workers was found at work.
    WaitingForLoader,
    StartingWorkers,
    WaitingForChild,
    RunningModel,
    /// Waiting for another process, thread or task, in which no work was found.
    WaitingForOthers,
    #[default]
    Other,
}

#[derive(Default)]
pub struct Waits {
    pub places: Vec<Wait>,
    pub of: Option<WaitsOf>,
    pub leader: Leader,
}

/// What the advice needs to know of the place with the largest share.
#[derive(Clone, Copy, Default)]
pub struct Leader {
    pub activity: Activity,
    /// Whether the place is one line of the job's loop, and not a whole function.
    pub is_line: bool,
    pub looks: usize,
    /// The mean load of the GPUs over the time that the looks cover.
    pub busy_percent: f64,
}

/// A job whose GPUs show no gaps has waits only if its verdict says that they wait. Where some
/// ranks hold the others back, only their waits count.
pub fn of(ranks: &[Rank<'_>], job: &Job, loads: &Loads) -> Attempt<Waits> {
    let points_at_code = job.verdict.value().is_some_and(Verdict::points_at_code);
    let some_lag = ranks.iter().any(|rank| rank.lags_in(job));
    let ranks = Vec::from_iter(ranks.iter().filter(|rank| !some_lag || rank.lags_in(job)));
    let all: Vec<&Look> = ranks.iter().flat_map(|rank| rank.looks.iter().copied()).collect();
    let in_gaps = ranks.iter().flat_map(|rank| {
        rank.looks.iter().copied().filter(|look| loads.is_gap(&rank.gpus, look.time))
    });
    let in_gaps: Vec<&Look> = in_gaps.collect();
    let series: Vec<f64> = ranks.iter().flat_map(|rank| loads.series(&rank.gpus)).collect();
    let (of, looks) = match show_gaps(&series) {
        true if points_at_code || in_gaps.len() >= LEAST_LOOKS => (WaitsOf::Gaps, &in_gaps),
        false if points_at_code => (WaitsOf::Time, &all),
        _ => return Ok(Waits::default()),
    };
    if looks.len() < LEAST_LOOKS {
        return Err(TOO_FEW);
    }

    let loops = loop_functions(&all);
    let place = |look: &&Look| {
        let (there, in_worker) = (look.followed(), look.worker.is_some());
        let by_line = loops.contains(&there.stack.function_id);
        (
            if by_line { there.stack.line_id } else { there.stack.function_id },
            there.state,
            in_worker,
        )
    };
    let mut piles = piles(looks.iter().copied(), place);
    piles.retain(|pile| percent(pile.len(), looks.len()) >= LEAST_PERCENT);
    let busy_percent = series.iter().sum::<f64>() / series.len().max(1) as f64;
    let leader = |pile: &Vec<&Look>| Leader {
        activity: activity(pile),
        is_line: loops.contains(&pile[0].followed().stack.function_id),
        looks: pile.len(),
        busy_percent,
    };
    Ok(Waits {
        places: piles.iter().take(MAX_PLACES).filter_map(|it| describe(it, looks.len())).collect(),
        of: Some(of),
        leader: piles.first().map(leader).unwrap_or_default(),
    })
}

/// Finds the functions that hold the job's loop. Their lines are separate places, as each does
/// another part of a step. Any other function is one place.
fn loop_functions(looks: &[&Look]) -> BTreeSet<u64> {
    let stacks = piles(looks, |look| look.stack.id);
    let is_loop = |own: &Frame| {
        let is_same = |frame: &Frame| frame.function == own.function && frame.file == own.file;
        let having = stacks.iter().filter(|pile| pile[0].stack.frames.iter().any(is_same));
        having.map(Vec::len).sum::<usize>() as f64 >= LOOP_SHARE * looks.len() as f64
    };
    let functions = piles(&stacks, |pile| pile[0].stack.function_id);
    let examples = functions.iter().map(|piles| &piles[0][0].stack);
    examples.filter(|stack| is_loop(stack.own_frame())).map(|stack| stack.function_id).collect()
}

/// Describes a pile of looks at one place, by its most common line.
fn describe(pile: &[&Look], of_all: usize) -> Option<Wait> {
    let at_line = most_common(pile.iter().map(|look| look.followed()), |look| look.stack.line_id);
    let typical = *most_common(at_line.iter().copied(), |look| look.stack.id).first()?;
    let percent = percent(pile.len(), of_all);
    Some(Wait {
        frame: typical.stack.own_frame().clone(),
        frames: if percent >= PERCENT_FOR_STACK {
            typical.stack.frames.clone()
        } else {
            Vec::new()
        },
        percent,
        state: typical.state,
        in_worker: pile.first()?.worker.is_some(),
        inside: innermost_common_call(at_line),
    })
}

/// Follows the calls from a line inwards, for as long as most looks agree. Returns the last frame
/// on that way that is not Python's own.
fn innermost_common_call(mut looks: Vec<&Look>) -> Option<Frame> {
    let (all, mut found) = (looks.len(), None);
    for depth in 0.. {
        let with_call = looks.iter().filter_map(|&it| Some((it, it.stack.callees().nth(depth)?)));
        let agreeing = most_common(with_call, |&(_, frame)| (&frame.function, &frame.file));
        if agreeing.len() * 2 <= all {
            break;
        }
        looks = agreeing.iter().map(|&(look, _)| look).collect();
        let at_line = most_common(agreeing, |(_, frame)| frame.line);
        let frame = at_line.first().map(|&(_, frame)| frame);
        found = frame.filter(|frame| frame.origin() != Origin::Python).or(found);
    }
    found.cloned()
}

fn activity(pile: &[&Look]) -> Activity {
    let stacks = piles(pile, |look| look.followed().stack.id);
    let mostly = |test: fn(&[Frame]) -> bool| {
        let having = stacks.iter().filter(|alike| test(&alike[0].followed().stack.frames));
        having.map(Vec::len).sum::<usize>() * 2 > pile.len()
    };
    if mostly(patterns::fetches_batch) {
        Activity::Fetching
    } else if mostly(patterns::starts_worker) {
        Activity::StartingWorkers
    } else if mostly(patterns::is_in_loader) {
        Activity::WaitingForLoader
    } else if mostly(patterns::waits_for_child) {
        Activity::WaitingForChild
    } else if mostly(patterns::runs_model) {
        Activity::RunningModel
    } else if mostly(|it| {
        patterns::waits_for_workers(it)
            || patterns::waits_for_thread(it)
            || patterns::waits_in_event_loop(it)
    }) {
        Activity::WaitingForOthers
    } else {
        Activity::Other
    }
}
