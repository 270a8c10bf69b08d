//! Chooses the thread of a process that drives its GPU. The others are helpers, such as a logger,
//! and where they are says nothing of why the GPU waits.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::history::{History, Look};
use crate::snapshot::stack::origin::Origin;
use crate::snapshot::stack::{Frame, ThreadState, patterns};
use crate::snapshot::{Job, Process};

/// With fewer looks, a thread that moves cannot be told from one that stands still.
const LEAST_LOOKS: usize = 3;

/// A GPU process whose stacks have been read.
pub struct Rank<'a> {
    pub process: &'a Process,
    /// The indices of the GPUs that the process works on.
    pub gpus: Vec<u32>,
    /// The looks at the thread that drives the GPUs, the oldest first.
    pub looks: Vec<&'a Look>,
    /// The latest look at each other thread.
    pub helpers: Vec<&'a Look>,
}

impl<'a> Rank<'a> {
    /// Returns `None` if there are too few looks. `works` says whether the job's GPUs get work.
    pub fn of(
        process: &'a Process,
        history: &'a History,
        works: bool,
        gpus: Vec<u32>,
    ) -> Option<Self> {
        let main =
            history.threads.get(&history.main_thread).filter(|it| it.len() >= LEAST_LOOKS)?;
        let others = history.threads.values().filter(|looks| !std::ptr::eq(*looks, main));
        let driver = stand_in_for(main, others, works).unwrap_or(main);
        let helpers = history.threads.values().filter(|looks| !std::ptr::eq(*looks, driver));
        let helpers = helpers.filter_map(VecDeque::back).collect();
        Some(Self { process, gpus, looks: driver.iter().collect(), helpers })
    }

    /// Whether the job's verdict says that this rank's code holds the others back. A rank whose
    /// card is hot or broken does not count.
    pub fn lags_in(&self, job: &Job) -> bool {
        let verdict = job.verdict.value().filter(|verdict| verdict.points_at_code());
        verdict.is_some_and(|verdict| verdict.lagging_pids.contains(&self.process.pid))
    }
}

/// Finds the thread that does the work of a main thread that only sleeps, as in a worker of Ray's.
fn stand_in_for<'a>(
    main: &VecDeque<Look>,
    others: impl Iterator<Item = &'a VecDeque<Look>>,
    works: bool,
) -> Option<&'a VecDeque<Look>> {
    let parked = &main.back()?.stack;
    if places(main) > 1 || running(main) * 2 > main.len() || main.back()?.worker.is_some() {
        return None;
    }
    // A main thread that sleeps in the user's code may be the very thread that hangs.
    let has_handed_over = !parked.has_own_code || patterns::joins_thread(&parked.frames);
    let may_drive = |looks: &&VecDeque<Look>| {
        looks.len() >= LEAST_LOOKS
            && looks.iter().any(|look| look.stack.has_own_code)
            && (has_handed_over || (works && places(looks) > 1))
    };
    let mut candidates: Vec<_> = others.filter(may_drive).map(|it| (likeness(it), it)).collect();
    candidates.sort_by_key(|&(likeness, _)| likeness);
    // Where two threads are equally likely, naming either could mislead.
    let (best, looks) = candidates.pop()?;
    let is_clear = candidates.last().is_none_or(|(next, _)| *next < best);
    (is_clear && (best.calls_framework || best.by_name >= 0)).then_some(looks)
}

/// How much a thread looks like one that drives a GPU. The weightiest sign comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Likeness {
    calls_framework: bool,
    /// 1 if its functions are named like a trainer's, and -1 if only like a helper's.
    by_name: i8,
    running: usize,
    depth: usize,
}

fn likeness(looks: &VecDeque<Look>) -> Likeness {
    let stacks = BTreeMap::from_iter(looks.iter().map(|look| (look.stack.id, &look.stack.frames)));
    let any = |test: fn(&[Frame]) -> bool| stacks.values().any(|frames| test(frames));
    Likeness {
        calls_framework: any(|frames| frames.iter().any(|it| it.origin() == Origin::Framework)),
        by_name: if any(patterns::is_named_as_trainer) {
            1
        } else {
            -i8::from(any(patterns::is_named_as_helper))
        },
        running: running(looks),
        depth: stacks.values().map(|frames| frames.len()).max().unwrap_or(0),
    }
}

fn places(looks: &VecDeque<Look>) -> usize {
    BTreeSet::from_iter(looks.iter().map(|look| look.stack.line_id)).len()
}

fn running(looks: &VecDeque<Look>) -> usize {
    looks.iter().filter(|look| look.state == ThreadState::Running).count()
}
