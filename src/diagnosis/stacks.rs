//! Works out from samples of a job's stacks where each rank is, and where the time goes while its
//! GPUs wait.
//!
//! A [`Profile`] keeps each process's recent samples as a `history`, and its GPUs' loads in `gaps`.
//! To explain a job, it takes from each history the `looks` at the thread that drives the GPU.
//! `groups` sorts the ranks by those looks, and `waits` adds up the places in them. `advice` then
//! sharpens the verdict. For a process whose stack cannot be read, `threads` sums up its threads.
//! `requests` tells a server that has nothing to do from a job that hangs.

mod advice;
mod gaps;
mod groups;
mod history;
mod looks;
mod requests;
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
use self::looks::Rank;
use self::stack::Stacks;
use crate::platform::linux::threads::Cores;
use crate::platform::stacks::Sample;
use crate::snapshot::stack::{MAX_FRAMES, MAX_PROCESSES};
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
    pub fn explain(&self, snapshot: &mut Snapshot, place: usize, cores: Option<Cores>) {
        let Some(job) = snapshot.jobs.get(place) else { return };
        let members = members_of(job, snapshot);
        let read = |process| self.rank(process, job, snapshot);
        let (mut ranks, mut unread) = (Vec::new(), Vec::new());
        for &process in &members {
            match read(process) {
                Ok(rank) => ranks.push(rank),
                Err(why) => unread.push((process, why)),
            }
        }
        let listed = unread.iter().filter_map(|(it, _)| Some((*it, self.histories.get(&it.pid)?)));
        let threads = threads::groups(listed);
        let caveat = caveat(&ranks, &unread);
        let stacks = groups::of(&ranks, job, &snapshot.host.name);
        let waits = waits::of(&ranks, job, &self.loads);
        let awaits_requests = requests::are_awaited(&ranks, &threads);
        let has_ranks = !ranks.is_empty();

        let job = &mut snapshot.jobs[place];
        job.stacks = Some(reading(stacks, has_ranks, caveat.clone()));
        job.waits = Some(reading(waits.places, has_ranks, caveat));
        (job.waits_of, job.threads, job.awaits_requests) = (waits.of, threads, awaits_requests);
        advice::sharpen(snapshot, place, waits.top_activity, cores);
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
    let mut members: Vec<&Process> = snapshot.processes().filter(|it| job.has(it)).collect();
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

fn reading<T>(value: T, is_known: bool, caveat: Option<Why>) -> Reading<T> {
    match is_known {
        true => Reading::with_caveat(value, caveat),
        false => Reading::Missing(caveat.unwrap_or(FIRST_SAMPLES)),
    }
}
