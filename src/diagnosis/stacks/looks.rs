//! Chooses the thread of a process that drives its GPU. The others are helpers, such as a logger,
//! and where they are says nothing of why the GPU waits.

use std::collections::{BTreeSet, VecDeque};

use super::history::{History, Look};
use crate::snapshot::stack::{ThreadState, patterns};
use crate::snapshot::{Job, Process, Text};

/// With fewer looks, a thread that moves cannot be told from one that stands still.
const LEAST_LOOKS: usize = 3;

/// A GPU process whose stacks have been read.
pub struct Rank<'a> {
    pub process: &'a Process,
    /// The ids of the GPUs that the process works on.
    pub gpus: Vec<Text>,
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
        gpus: Vec<Text>,
    ) -> Option<Self> {
        let main =
            history.threads.get(&history.main_thread).filter(|it| it.len() >= LEAST_LOOKS)?;
        let others = history.threads.values().filter(|looks| !std::ptr::eq(*looks, main));
        let driver = stand_in_for(main, others, works).unwrap_or(main);
        let helpers = history.threads.values().filter(|looks| !std::ptr::eq(*looks, driver));
        let helpers = helpers.filter_map(VecDeque::back).collect();
        Some(Self { process, gpus, looks: driver.iter().collect(), helpers })
    }

    /// Whether the job's verdict says that this rank's code holds the others back. A rank whose card
    /// is hot or broken does not count.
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
    if places(main) > 1 || running(main) * 2 > main.len() {
        return None;
    }
    // A main thread that sleeps in the user's code may be the very thread that hangs.
    let has_handed_over = !parked.has_own_code || patterns::joins_thread(&parked.frames);
    let may_drive = |looks: &&VecDeque<Look>| {
        looks.len() >= LEAST_LOOKS
            && looks.iter().any(|look| look.stack.has_own_code)
            && (has_handed_over || (works && places(looks) > 1))
    };
    let depth = |looks: &VecDeque<Look>| looks.back().map_or(0, |look| look.stack.frames.len());
    others.filter(may_drive).max_by_key(|looks| (places(looks), running(looks), depth(looks)))
}

fn places(looks: &VecDeque<Look>) -> usize {
    BTreeSet::from_iter(looks.iter().map(|look| look.stack.line_id)).len()
}

fn running(looks: &VecDeque<Look>) -> usize {
    looks.iter().filter(|look| look.state == ThreadState::Running).count()
}
