//! Recognises the inference servers among the GPUs' processes.

use std::collections::{BTreeMap, BTreeSet};

use crate::snapshot::inference::ServerKind;
use crate::snapshot::tree::ProcessTree;
use crate::snapshot::{Process, Snapshot};

/// An inference server, named by the process that takes the requests.
#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub kind: ServerKind,
    pub pid: u32,
    pub start_ticks: Option<u64>,
    /// The PIDs of the processes that run the model on a GPU, which may include the server itself.
    pub workers: BTreeSet<u32>,
}

pub fn find_servers(snapshot: &Snapshot) -> Vec<Server> {
    let mut servers = BTreeMap::new();
    for process in snapshot.processes().filter(|process| process.compute) {
        let Some((kind, front)) = server_of(process, &snapshot.tree) else { continue };
        let (pid, start_ticks) = (front.pid, front.start_ticks);
        let new = || Server { kind, pid, start_ticks, workers: BTreeSet::new() };
        servers.entry(pid).or_insert_with(new).workers.insert(process.pid);
    }
    servers.into_values().collect()
}

/// Finds the server among a process and its ancestors within its job. The outermost one counts, as
/// ollama runs llama-server and vLLM forks itself.
fn server_of<'a>(process: &'a Process, tree: &'a ProcessTree) -> Option<(ServerKind, &'a Process)> {
    let (top, mut found) = (tree.top_of(process), None);
    for relative in [process].into_iter().chain(tree.ancestors(process)) {
        let kind = relative.invocation().and_then(|call| ServerKind::of_program(&call.program));
        found = kind.map(|kind| (kind, relative)).or(found);
        if relative.pid == top.pid {
            break;
        }
    }
    found
}
