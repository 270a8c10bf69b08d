//! Tells a server or a notebook that has nothing to do from a job that hangs.

use super::history::Look;
use super::looks::Rank;
use crate::snapshot::Job;
use crate::snapshot::stack::origin::Origin;
use crate::snapshot::stack::{ThreadGroup, ThreadRole, patterns};

/// The kernel's functions in which a main thread waits for a client or at a terminal.
const KERNEL_WAITS: [&str; 4] = ["inet_csk_accept", "ep_poll", "do_epoll_wait", "n_tty_read"];
/// The share of its looks in which a rank must wait for requests.
const LEAST_SHARE: f64 = 0.5;
/// The most frames of the user's in the stack of a main thread that only keeps a server alive: the
/// script's top, and a function or two.
const MAX_PARKED_DEPTH: usize = 3;

/// Whether any of a job's processes waits for requests. A server's other ranks then wait for that
/// one. `job` must have its stacks, with their source, and its threads.
pub fn are_awaited(job: &Job, ranks: &[Rank<'_>], trains: bool) -> bool {
    let waits_for_client = |group: &ThreadGroup| {
        group.role == ThreadRole::Main
            && group.wait.as_ref().is_some_and(|wait| KERNEL_WAITS.contains(&&**wait))
    };
    ranks.iter().any(|rank| awaits(rank, trains || rank.process.rank.is_some()))
        || job.stack_groups().iter().any(|group| patterns::reads_input(&group.frames))
        || (!trains && job.threads.iter().any(waits_for_client))
}

/// A training process may well have ports, queues and a thread that serves its metrics, so for one
/// of those only its own stack counts.
fn awaits(rank: &Rank<'_>, trains: bool) -> bool {
    let has_front_end = rank.helpers.iter().any(|look| serves(look));
    let awaits_then = |look: &&&Look| match trains {
        true => patterns::waits_for_requests(&look.stack.frames),
        false => serves(look) || serves_parent(look) || (has_front_end && is_parked(look)),
    };
    rank.looks.iter().filter(awaits_then).count() as f64 > LEAST_SHARE * rank.looks.len() as f64
}

/// An event loop without a port waits for the program's own tasks.
fn serves(look: &Look) -> bool {
    let frames = &look.stack.frames;
    patterns::waits_for_requests(frames) || (look.listens && patterns::waits_in_event_loop(frames))
}

/// Whether the look is at a worker of multiprocessing that waits for its next task.
fn serves_parent(look: &Look) -> bool {
    look.worker.is_none() && patterns::is_idle_worker(&look.stack.frames)
}

/// Whether the thread waits for no work of its own: it sleeps near the top of its script, or waits
/// on a queue that no other thread is seen to fill.
fn is_parked(look: &Look) -> bool {
    let (frames, stack) = (&look.stack.frames, &look.stack);
    let own_frames = frames.iter().filter(|frame| frame.origin() == Origin::Own).count();
    let only_sleeps = stack.callees().all(|frame| frame.file.ends_with("/threading.py"));
    look.worker.is_none()
        && (patterns::waits_for_thread(frames)
            || (only_sleeps && own_frames <= MAX_PARKED_DEPTH && look.is_sleeping()))
}
