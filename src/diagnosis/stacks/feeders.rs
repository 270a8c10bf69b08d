//! Finds the thread that another thread of its process waits for, such as one that prefetches.

use crate::platform::stacks::{PythonThread, WorkerStack};
use crate::snapshot::stack::origin::has_own_code;
use crate::snapshot::stack::{ThreadState, patterns};

/// Gives each thread that waits for another thread that thread as its worker. `turn` chooses among
/// several.
pub fn follow(threads: &mut [PythonThread], pid: u32, turn: usize) {
    for place in 0..threads.len() {
        let feeders = feeders_of(&threads[place], threads);
        if let Some(feeder) = feeders.get(turn % feeders.len().max(1)) {
            let (state, frames) = (feeder.state, feeder.frames.clone());
            threads[place].worker = Some(WorkerStack { pid, state, frames });
        }
    }
}

fn feeders_of<'a>(waiting: &PythonThread, threads: &'a [PythonThread]) -> Vec<&'a PythonThread> {
    if waiting.worker.is_some() || !waits(waiting) || !has_own_code(&waiting.frames) {
        return Vec::new();
    }
    let may_feed = |thread: &&PythonThread| {
        has_own_code(&thread.frames)
            && !waits(thread)
            && !patterns::is_named_as_helper(&thread.frames)
            && !patterns::waits_for_requests(&thread.frames)
    };
    // The main thread starts the others, and feeds none.
    let mut feeders: Vec<&PythonThread> = threads.iter().skip(1).filter(may_feed).collect();
    let in_pool = |thread: &PythonThread| patterns::runs_in_thread_pool(&thread.frames);
    if waits_for_pool(waiting) {
        feeders.retain(|thread| in_pool(thread));
    } else if feeders.len() > 1 {
        // Among several threads, one that sleeps may as well be a helper.
        let works =
            |it: &PythonThread| matches!(it.state, ThreadState::Running | ThreadState::Disk);
        feeders.retain(|thread| works(thread) || in_pool(thread));
    }
    feeders
}

fn waits(thread: &PythonThread) -> bool {
    patterns::waits_for_thread(&thread.frames) || waits_for_pool(thread)
}

/// An event loop hands work that blocks to a pool too.
fn waits_for_pool(thread: &PythonThread) -> bool {
    patterns::waits_for_result(&thread.frames) || patterns::waits_in_event_loop(&thread.frames)
}
