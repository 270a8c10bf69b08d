//! Gives a machine one name in a report, however its recordings name it.
//!
//! A recording has the host's own name, a container's, or whatever was typed after `--ssh`.

use std::collections::HashMap;

use super::{Snapshot, Text};

/// A file may name any number of hosts. Hosts beyond this number keep their names.
const MAX_NAMES: usize = 16_384;

#[derive(Default)]
pub struct HostNames {
    /// The name that the report uses, by each name that has been seen with GPUs.
    resolved: HashMap<Text, Text>,
    /// The UUID of each GPU by its address, for each name that the report uses.
    uuids: HashMap<Text, HashMap<Text, Text>>,
    /// The first machine that had each UUID, and the first that had each name without its login.
    by_uuid: HashMap<Text, Text>,
    by_bare_name: HashMap<String, Text>,
}

impl HostNames {
    /// The name under which the snapshot's machine was first seen.
    pub fn name_of(&mut self, snapshot: &Snapshot) -> Text {
        let name = &snapshot.host.name;
        if let Some(resolved) = self.resolved.get(name) {
            return resolved.clone();
        }
        // Every simulated machine has the same UUIDs.
        if snapshot.demo || snapshot.gpus.is_empty() || self.resolved.len() >= MAX_NAMES {
            return name.clone();
        }
        let gpus = snapshot.gpus.iter().filter_map(|gpu| Some((&gpu.id, gpu.uuid.value()?)));
        // A card that was moved does not make two machines one, as their other cards differ.
        let is_consistent = |machine: &&Text| {
            let known = |id| self.uuids.get(*machine)?.get(id);
            gpus.clone().all(|(id, uuid)| known(id).is_none_or(|known| known == uuid))
        };
        let by_uuid = gpus.clone().filter_map(|(_, uuid)| self.by_uuid.get(uuid));
        let mut earlier = by_uuid.chain(self.by_bare_name.get(&without_login(name)));
        let machine = earlier.find(is_consistent).unwrap_or(name).clone();
        for (id, uuid) in gpus {
            self.uuids.entry(machine.clone()).or_default().insert(id.clone(), uuid.clone());
            self.by_uuid.entry(uuid.clone()).or_insert_with(|| machine.clone());
        }
        self.by_bare_name.entry(without_login(name)).or_insert_with(|| machine.clone());
        self.resolved.insert(name.clone(), machine.clone());
        machine
    }
}

/// Removes the user from an ssh destination. A port stays, as each may lead to another machine.
fn without_login(name: &str) -> String {
    name.trim_start_matches("ssh://").rsplit('@').next().unwrap_or(name).to_lowercase()
}
