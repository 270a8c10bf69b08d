//! Adds the driver's clients up into processes.

use std::collections::BTreeMap;

use super::raw::{Client, Sample};
use crate::snapshot::process::is_python;
use crate::snapshot::reading::computed_percent;
use crate::snapshot::{Engine, EngineClass, Process, Reading, Reason, Why};

const NO_MEMORY: Why = Why::new(Reason::Unsupported, "macOS counts no GPU memory per process");

/// Returns the processes that have used the GPU, and leaves out the many that only have it open.
pub fn of(sample: &Sample) -> Vec<Process> {
    let mut by_pid: BTreeMap<u32, (&str, f64)> = BTreeMap::new();
    for (id, client) in sample.clients.iter().filter(|(_, client)| client.nanoseconds() > 0) {
        let Some((pid, name)) = client.pid_and_name() else { continue };
        // A client's time vanishes when it closes, so growth is measured by client, not by process.
        let before = sample.clients_before.get(id).map_or(0, Client::nanoseconds);
        let (_, seconds) = by_pid.entry(pid).or_insert((name, 0.0));
        *seconds += client.nanoseconds().saturating_sub(before) as f64 / 1e9;
    }
    let process = |(pid, (name, seconds)): (u32, (&str, f64))| {
        let busy = sample.interval().map(|interval| computed_percent(seconds / interval));
        Process {
            busy_percent: busy.clone().into(),
            engines: Reading::Value(vec![Engine::new("render", EngineClass::Render, busy)]),
            memory_bytes: Reading::Missing(NO_MEMORY),
            // The driver does not tell compute from drawing.
            compute: is_python(name),
            ..Process::new(pid)
        }
    };
    by_pid.into_iter().map(process).collect()
}
