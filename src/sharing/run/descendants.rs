//! Finds out which processes descend from gputop's own process.

use std::collections::HashMap;

use crate::platform::ancestor_pids;
use crate::snapshot::Process;

/// A cache of whether each process is a descendant, keyed by its PID and start time.
#[derive(Default)]
pub struct Descendants(HashMap<(u32, u64), bool>);

impl Descendants {
    pub fn includes(&mut self, process: &Process) -> bool {
        process.start_ticks.is_some_and(|started| {
            *self.0.entry((process.pid, started)).or_insert_with(|| descends_from_us(process.pid))
        })
    }
}

fn descends_from_us(pid: u32) -> bool {
    ancestor_pids(pid).any(|pid| pid == std::process::id())
}
