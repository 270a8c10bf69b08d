//! Sums up the threads of the processes whose stacks cannot be read.

use std::cmp::Reverse;

use super::history::History;
use super::tally::{most_common, percent, piles};
use crate::platform::linux::threads::Thread;
use crate::snapshot::Process;
use crate::snapshot::reading::tenths;
use crate::snapshot::stack::{ThreadGroup, ThreadRole, ThreadState};

const MAX_GROUPS: usize = 64;

/// A thread as it mostly was.
struct Usual<'a> {
    process: &'a Process,
    role: ThreadRole,
    thread: &'a Thread,
    percent: f64,
}

/// Returns the main threads' groups first, the smallest of them first. Among the other threads,
/// those that sleep come last.
pub fn groups<'a>(processes: impl Iterator<Item = (&'a Process, &'a History)>) -> Vec<ThreadGroup> {
    let usual = processes.flat_map(|(process, history)| usual_threads(process, history));
    let alike = piles(usual, |&Usual { role, thread, .. }| {
        // Threads of one pool differ in a number at the end of their names.
        let name = thread.name.trim_end_matches(|c: char| c.is_ascii_digit());
        (role, name, thread.state, &thread.wait)
    });
    let mut groups: Vec<ThreadGroup> = alike.iter().filter_map(|pile| group_of(pile)).collect();
    groups.sort_by_key(|group| match group.role {
        ThreadRole::Main => (false, false, group.pids.len(), Reverse(0)),
        _ => {
            (true, group.state == ThreadState::Sleeping, group.role as usize, Reverse(group.count))
        }
    });
    groups.truncate(MAX_GROUPS);
    groups
}

fn usual_threads<'a>(process: &'a Process, history: &'a History) -> Vec<Usual<'a>> {
    let Some(latest) = history.listings.back() else { return Vec::new() };
    let role_of = |thread: &Thread| match thread.id == process.pid {
        true => ThreadRole::Main,
        false => ThreadRole::Other,
    };
    let seen = history.listings.iter().flat_map(|listing| {
        let of_helpers = listing.of_helpers.iter().map(|thread| (ThreadRole::Worker, thread));
        listing.own.iter().map(|thread| (role_of(thread), thread)).chain(of_helpers)
    });
    let usual = |sightings: Vec<(ThreadRole, &'a Thread)>| {
        let (id, count) = (sightings.first()?.1.id, sightings.len());
        latest.own.iter().chain(&latest.of_helpers).find(|thread| thread.id == id)?;
        let alike = most_common(sightings, |&(_, thread)| (thread.state, &thread.wait));
        let &(role, thread) = alike.last()?;
        Some(Usual { process, role, thread, percent: percent(alike.len(), count) })
    };
    piles(seen, |(_, thread)| thread.id).into_iter().filter_map(usual).collect()
}

fn group_of(pile: &[Usual<'_>]) -> Option<ThreadGroup> {
    let &Usual { role, thread, .. } = pile.first()?;
    let mut processes: Vec<&Process> = pile.iter().map(|usual| usual.process).collect();
    processes.dedup_by_key(|process| process.pid);
    Some(ThreadGroup {
        ranks: processes.iter().filter_map(|process| process.rank).collect(),
        pids: processes.iter().map(|process| process.pid).collect(),
        role,
        name: thread.name.clone(),
        count: pile.len() as u32,
        state: thread.state,
        wait: thread.wait.clone(),
        percent: tenths(pile.iter().map(|usual| usual.percent).sum::<f64>() / pile.len() as f64),
    })
}
