//! Gives each machine one name of its own in a report, however its recordings name it.
//!
//! A recording has the host's own name, a container's, or whatever was typed after `--ssh`. Two
//! machines may also have one name, such as `ubuntu`. The UUIDs of their GPUs tell these cases
//! apart.

use std::collections::HashMap;
use std::net::IpAddr;

use jiff::Timestamp;

use crate::snapshot::{Snapshot, Text};

/// A file may name any number of hosts. Hosts beyond this number keep their names.
const MAX_NAMES: usize = 16_384;

#[derive(Default)]
pub struct HostNames {
    machines: Vec<Machine>,
    /// The index into `machines`, keyed by a recorded host name and the UUID of its first GPU.
    places: HashMap<(Text, Option<Text>), usize>,
    /// The first machine that had each UUID.
    by_uuid: HashMap<Text, usize>,
    /// The machines that had each short name, with the name that their recordings gave them.
    by_short_name: HashMap<String, Vec<(Text, usize)>>,
}

struct Machine {
    name: Text,
    /// The UUID of each GPU, by its id.
    uuids: HashMap<Text, Text>,
    last_seen: Timestamp,
}

impl HostNames {
    /// Gives the snapshot's host the name, and its GPUs the ids, under which they were first seen.
    pub fn unify(&mut self, snapshot: &mut Snapshot) {
        let Some(place) = self.place_of(snapshot) else { return };
        let machine = &mut self.machines[place];
        if !snapshot.gpus.is_empty() {
            machine.last_seen = snapshot.time;
        }
        if snapshot.host.name != machine.name {
            snapshot.host.name = machine.name.clone();
            // Match GPUs by UUID, as a virtual machine gives a GPU another address.
            for gpu in snapshot.gpus.iter_mut().filter(|gpu| !machine.uuids.contains_key(&gpu.id)) {
                let known = machine.uuids.iter().find(|&(_, uuid)| gpu.uuid.value() == Some(uuid));
                gpu.id = known.map_or(&gpu.id, |(id, _)| id).clone();
            }
        }
    }

    pub fn name_of(&mut self, snapshot: &Snapshot) -> Text {
        self.place_of(snapshot).map_or(&snapshot.host.name, |it| &self.machines[it].name).clone()
    }

    fn place_of(&mut self, snapshot: &Snapshot) -> Option<usize> {
        // Simulated machines are left alone, as they all have the same UUIDs.
        if snapshot.demo {
            return None;
        }
        let name = &snapshot.host.name;
        let key = (name.clone(), uuids(snapshot).next().map(|(_, uuid)| uuid.clone()));
        if self.places.contains_key(&key) || self.places.len() >= MAX_NAMES {
            return self.places.get(&key).copied();
        }
        let place = self.earlier_machine(snapshot).unwrap_or_else(|| self.add_machine(snapshot));
        for (id, uuid) in uuids(snapshot) {
            if !self.by_uuid.contains_key(uuid) {
                self.by_uuid.insert(uuid.clone(), place);
                self.machines[place].uuids.insert(id.clone(), uuid.clone());
            }
        }
        self.by_short_name.entry(split(name).0).or_default().push((name.clone(), place));
        self.places.insert(key, place);
        Some(place)
    }

    fn earlier_machine(&self, snapshot: &Snapshot) -> Option<usize> {
        let (name, (short_name, domain)) = (&snapshot.host.name, split(&snapshot.host.name));
        // A shared UUID is not enough: a card may have been moved between two machines, whose other
        // cards then differ.
        let is_consistent = |place: usize| {
            let known = &self.machines[place].uuids;
            uuids(snapshot).all(|(id, uuid)| known.get(id).is_none_or(|known| known == uuid))
        };
        // Under the very same name, other UUIDs may mean a replaced card, but only if the machine's
        // samples stopped in between.
        let has_been_down = |place: usize| {
            let silence = snapshot.time.duration_since(self.machines[place].last_seen);
            silence.as_secs_f64() > 2.0 * snapshot.longest_step_seconds()
        };
        let by_name = |(other, place): &(Text, usize)| {
            let others_domain = split(other).1;
            let is_alike = domain == others_domain || domain.is_empty() || others_domain.is_empty();
            let is_same =
                (is_alike && is_consistent(*place)) || (other == name && has_been_down(*place));
            is_same.then_some(*place)
        };
        let mut by_uuid = uuids(snapshot).filter_map(|(_, uuid)| self.by_uuid.get(uuid).copied());
        let by_uuid = by_uuid.find(|&place| is_consistent(place));
        by_uuid.or_else(|| self.by_short_name.get(&short_name)?.iter().find_map(by_name))
    }

    fn add_machine(&mut self, snapshot: &Snapshot) -> usize {
        let name = &snapshot.host.name;
        let earlier = self.by_short_name.get(&split(name).0).into_iter().flatten();
        let name = match earlier.filter(|(other, _)| other == name).count() {
            0 => name.clone(),
            namesakes => format!("{name} ({})", namesakes + 1).into(),
        };
        self.machines.push(Machine { name, uuids: HashMap::new(), last_seen: snapshot.time });
        self.machines.len() - 1
    }
}

/// Returns the id and the UUID of each GPU that has a UUID.
fn uuids(snapshot: &Snapshot) -> impl Iterator<Item = (&Text, &Text)> {
    snapshot.gpus.iter().filter_map(|gpu| Some((&gpu.id, gpu.uuid.value()?)))
}

/// Splits an ssh destination into its short name and its domain. A port other than 22 stays in the
/// short name, as each port may lead to another machine.
fn split(destination: &str) -> (String, String) {
    let host = destination.trim_start_matches("ssh://").rsplit('@').next().unwrap_or_default();
    let host = host.trim_end_matches(":22").to_lowercase();
    match host.split_once('.').filter(|_| !host.contains(':') && host.parse::<IpAddr>().is_err()) {
        Some((short_name, domain)) => (short_name.into(), domain.into()),
        None => (host, String::new()),
    }
}
