//! Tells a server or a notebook that has nothing to do from a job that hangs.

use super::looks::Rank;
use crate::snapshot::stack::{ThreadGroup, ThreadRole, patterns};

/// The kernel's functions in which a main thread waits for a client or at a terminal.
const KERNEL_WAITS: [&str; 4] = ["inet_csk_accept", "ep_poll", "do_epoll_wait", "n_tty_read"];

/// Whether any of a job's processes waits for requests. A server's other ranks then wait for that
/// one.
pub fn are_awaited(ranks: &[Rank<'_>], threads: &[ThreadGroup]) -> bool {
    let waits_for_client = |group: &ThreadGroup| {
        group.role == ThreadRole::Main
            && group.wait.as_ref().is_some_and(|wait| KERNEL_WAITS.contains(&&**wait))
    };
    ranks.iter().any(awaits) || threads.iter().any(waits_for_client)
}

fn awaits(rank: &Rank<'_>) -> bool {
    let Some(look) = rank.looks.last() else { return false };
    let frames = &look.stack.frames;
    let has_front_end =
        rank.helpers.iter().any(|it| patterns::waits_for_requests(&it.stack.frames));
    // A process that takes its work from a queue, and is no rank, serves whoever fills that queue.
    let serves_process = patterns::waits_for_message(frames)
        && !patterns::waits_for_loader(frames)
        && look.worker.is_none()
        && rank.process.rank.is_none();
    patterns::waits_for_requests(frames)
        || (has_front_end && (patterns::waits_for_thread(frames) || patterns::joins_thread(frames)))
        || serves_process
}
