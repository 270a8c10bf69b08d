//! Works out from samples of a job's stacks where each rank is, and where the time goes while its
//! GPUs wait.
//!
//! A [`Profile`] keeps each process's recent samples as a `history`, in which `feeders` follows
//! a thread that waits for another, and it keeps the GPUs' loads in `gaps`.
//! To explain a job, it takes from each history the `looks` at the thread that drives the GPU.
//! `groups` sorts the ranks by those looks, and `waits` adds up the places in them. `advice` then
//! sharpens the verdict. For a process whose stack cannot be read, `threads` sums up its threads.
//! `requests` tells a server that has nothing to do from a job that hangs. `hosts` merges all this
//! for a job that spans hosts.

mod advice;
mod feeders;
mod gaps;
mod groups;
mod history;
mod hosts;
mod looks;
mod requests;
mod sources;
mod stack;
mod tally;
#[cfg(test)]
mod tests;
mod threads;
mod waits;

use std::collections::HashMap;
use std::time::Duration;

use self::gaps::Loads;
use self::history::History;
pub use self::hosts::merge;
use self::looks::Rank;
use self::stack::Stacks;
use super::judge::{Purpose, purpose_of};
use crate::platform::linux::threads::Cores;
use crate::platform::stacks::Sample;
use crate::snapshot::stack::{Frame, MAX_FRAMES, MAX_PROCESSES};
use crate::snapshot::{Attempt, Job, Process, Reading, Reason, Snapshot, Why};

/// How much time the stacks cover, unless the user names another.
pub const USUAL_WINDOW: Duration = Duration::from_secs(10);

const FIRST_SAMPLES: Why = Why::new(Reason::WarmingUp, "the first samples are being taken");

/// The recent samples of the processes whose stacks are wanted.
#[derive(Default)]
pub struct Profile {
    histories: HashMap<u32, History>,
    /// The processes that are wanted and get no samples, with the reason.
    left_out: HashMap<u32, Why>,
    stacks: Stacks,
    loads: Loads,
}

impl Profile {
    pub fn add(&mut self, sample: Sample) {
        self.histories.entry(sample.pid).or_default().add(sample, &mut self.stacks);
    }

    /// Says which processes get no samples, and why.
    pub fn leave_out(&mut self, reasons: HashMap<u32, Why>) {
        self.left_out = reasons;
    }

    /// Takes in the GPUs' loads, and forgets all that is older than `window`.
    pub fn advance(&mut self, snapshot: &Snapshot, window: Duration) {
        let oldest = snapshot.time.checked_sub(window).unwrap_or(snapshot.time);
        self.loads.add(snapshot, oldest);
        self.histories.retain(|_, history| history.keep_since(oldest));
        self.stacks.forget_unused();
    }

    /// Sets the stacks, waits and threads of the job at `place`, and sharpens its verdict.
    /// `add_sources` is to set the source of frames, as the files of a process have it.
    pub fn explain(
        &self,
        snapshot: &mut Snapshot,
        place: usize,
        cores: Option<Cores>,
        add_sources: impl FnOnce(&Process, Vec<&mut Frame>),
    ) {
        let Some(job) = snapshot.jobs.get(place) else { return };
        let (mut ranks, mut unread) = (Vec::new(), Vec::new());
        for process in members_of(job, snapshot) {
            match self.rank(process, job, snapshot) {
                Ok(rank) => ranks.push(rank),
                Err(why) => unread.push((process, why)),
            }
        }
        let caveat = caveat(&ranks, &unread);
        let known = match &caveat {
            _ if !ranks.is_empty() => Ok(()),
            caveat => Err(caveat.clone().unwrap_or(FIRST_SAMPLES)),
        };
        let mut groups = groups::of(&ranks, job, &snapshot.host.name);
        let found = known.clone().and_then(|()| waits::of(&ranks, job, &self.loads));
        let (waits_of, leader) = found.as_ref().map(|it| (it.of, it.leader)).unwrap_or_default();
        let mut waits = reading(found.map(|it| it.places), &caveat);
        // The ranks run the same files, and the oldest was the first to read them.
        if let Some(oldest) = ranks.iter().map(|rank| rank.process).min_by_key(|it| it.start_ticks)
        {
            add_sources(oldest, sources::shown_frames(&mut groups, &mut waits));
        }
        let listed = unread.iter().filter_map(|(it, _)| Some((*it, self.histories.get(&it.pid)?)));
        let mut explained = Job {
            stacks: Some(reading(known.map(|()| groups), &caveat)),
            waits: Some(waits),
            waits_of,
            threads: threads::groups(listed),
            ..job.clone()
        };
        let purpose = purpose_of(job, snapshot);
        let trains = matches!(purpose, Purpose::Training { .. });
        explained.awaits_requests = requests::are_awaited(&explained, &ranks, trains);
        let is_server = explained.awaits_requests || purpose.serves();
        snapshot.jobs[place] = explained;
        if !is_server {
            advice::sharpen(snapshot, place, leader, cores);
        }
    }

    fn rank<'a>(&'a self, process: &'a Process, job: &Job, all: &Snapshot) -> Attempt<Rank<'a>> {
        if let Some(why) = self.left_out.get(&process.pid) {
            return Err(why.clone());
        }
        let history = self.histories.get(&process.pid).ok_or(FIRST_SAMPLES)?;
        let works = job.verdict.value().is_some_and(|verdict| !verdict.stands_still());
        let rank = Rank::of(process, history, works, gaps::own_gpus(process.pid, all));
        rank.ok_or_else(|| history.lasting_failure().cloned().unwrap_or(FIRST_SAMPLES))
    }
}

/// Returns each of a job's GPU processes once, in the order of their ranks.
pub fn members_of<'a>(job: &Job, snapshot: &'a Snapshot) -> Vec<&'a Process> {
    let mut members: Vec<&Process> = snapshot.processes_of(job).collect();
    members.sort_by_key(|process| (process.rank, process.pid));
    members.dedup_by_key(|process| process.pid);
    members
}

/// Says why the stacks are missing or partial, if they are. A lasting reason goes first.
fn caveat(ranks: &[Rank<'_>], unread: &[(&Process, Why)]) -> Option<Why> {
    let is_cut = ranks.iter().flat_map(|rank| &rank.looks).any(|look| look.stack.is_cut);
    let cut = || {
        let limits = format!("{MAX_FRAMES} frames of a stack, and {MAX_PROCESSES} processes");
        Reason::Failed.because(format!("at most {limits} with their workers, are read"))
    };
    match unread.iter().min_by_key(|(_, why)| why.reason == Reason::WarmingUp) {
        Some((_, why)) if ranks.is_empty() => Some(why.clone()),
        Some((process, why)) => Some(why.after(&match unread.len() {
            1 => format!("process {} is left out: ", process.pid),
            count => format!("{count} processes are left out, such as {}: ", process.pid),
        })),
        None => is_cut.then(cut),
    }
}

fn reading<T>(found: Attempt<T>, caveat: &Option<Why>) -> Reading<T> {
    found.map_or_else(Reading::Missing, |value| Reading::with_caveat(value, caveat.clone()))
}
