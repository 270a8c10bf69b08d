//! Sums a recording's snapshots up into the parts of a summary.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::casts::{Casts, Part};
use crate::history::idleness::Stretch;
use crate::history::tally::{HostTally, host_identity, quarter_of, step_after, supply_jobs};
use crate::snapshot::moment::Moment;
use crate::snapshot::{Gpu, Host, Snapshot, Text};

/// The packed lists of parts of each quarter of an hour, by its number. A quarter that was summed up
/// in several goes has several lists.
pub type Quarters = BTreeMap<i64, Vec<Vec<u8>>>;

/// What is known of a recording as a whole.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Head {
    pub machines: Vec<Machine>,
    /// Whether some host's time stood still or went back. The summary's parts are then of no use.
    pub is_out_of_order: bool,
    /// What was idle at the end of the recording, for each host that is not simulated.
    pub idleness: BTreeMap<Text, Stretch>,
    /// The warnings about the lines that were skipped.
    pub warnings: Vec<Text>,
}

/// A host with one set of GPUs, and the time in which the recording has it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Machine {
    pub name: Text,
    /// The id and the UUID of each GPU.
    gpus: Vec<(Text, Option<Text>)>,
    demo: bool,
    interval_seconds: f64,
    pub first: Moment,
    pub last: Moment,
}

impl Machine {
    fn of(host: &Snapshot) -> Self {
        Self {
            name: host.host.name.clone(),
            gpus: host.gpus.iter().map(|gpu| (gpu.id.clone(), gpu.uuid.value().cloned())).collect(),
            demo: host.demo,
            interval_seconds: host.interval_seconds,
            first: Moment(host.time),
            last: Moment(host.time),
        }
    }

    /// Returns as much of the machine's first sample as tells it from other machines.
    pub fn first_sample(&self) -> Snapshot {
        let gpu =
            |(id, uuid): (Text, Option<Text>)| Gpu { id, uuid: uuid.into(), ..Gpu::default() };
        Snapshot {
            gpus: self.gpus.iter().cloned().map(gpu).collect(),
            demo: self.demo,
            interval_seconds: self.interval_seconds,
            ..Snapshot::new(self.first.0, Host { name: self.name.clone(), ..Host::default() })
        }
    }
}

pub struct Builder {
    head: Head,
    casts: Casts,
    quarters: Quarters,
    /// The parts that are not packed yet, by their quarter. Hosts cross into the next quarter at
    /// slightly different places in a file.
    open: BTreeMap<i64, Vec<Part>>,
    latest: HashMap<Text, Latest>,
}

/// The latest sample of one host.
struct Latest {
    identity: Snapshot,
    /// The index into the head's `machines`.
    machine: usize,
    /// The index of the sample's part, among those of its quarter.
    part: usize,
}

impl Builder {
    pub fn new(head: Head, casts: Casts, quarters: Quarters) -> Self {
        Self { head, casts, quarters, open: BTreeMap::new(), latest: HashMap::new() }
    }

    pub fn add(&mut self, mut snapshot: Snapshot) -> Result<()> {
        let (name, quarter) = (snapshot.host.name.clone(), quarter_of(snapshot.time));
        if !snapshot.demo {
            self.head.idleness.entry(name.clone()).or_default().add(&snapshot);
        }
        supply_jobs(&mut snapshot);
        let identity = host_identity(&snapshot);
        let latest = self.latest.remove(&name).filter(|it| it.goes_on_with(&identity));
        let machine = match &latest {
            Some(latest) => latest.machine,
            None => self.place_of(&Machine::of(&identity)),
        };
        let (Machine { first, last, .. }, time) =
            (&mut self.head.machines[machine], Moment(identity.time));
        (*first, *last) = (time.min(*first), time.max(*last));
        if self.head.is_out_of_order {
            self.quarters.entry(quarter).or_default();
            return Ok(());
        }
        let parts = self.open.entry(quarter).or_default();
        let part = match latest {
            Some(latest) => latest.follow(&snapshot, parts),
            None => push(parts, Part::Sample(snapshot)),
        };
        self.latest.insert(name, Latest { identity, machine, part });
        self.pack_before(quarter - 1)
    }

    /// Returns the index of a machine whose sample does not follow on from another.
    fn place_of(&mut self, new: &Machine) -> usize {
        let machines = &mut self.head.machines;
        let is_later = |known: &Machine| known.name == new.name && known.last >= new.first;
        self.head.is_out_of_order |= machines.iter().any(is_later);
        let is_same =
            |it: &Machine| (&it.name, &it.gpus, it.demo) == (&new.name, &new.gpus, new.demo);
        let place =
            machines.iter().position(is_same).unwrap_or_else(|| push(machines, new.clone()));
        let longest = &mut machines[place].interval_seconds;
        *longest = longest.max(new.interval_seconds);
        place
    }

    fn pack_before(&mut self, quarter: i64) -> Result<()> {
        while let Some(entry) = self.open.first_entry().filter(|entry| *entry.key() < quarter) {
            let (number, parts) = entry.remove_entry();
            self.quarters.entry(number).or_default().push(self.casts.pack_parts(parts)?);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(Head, Casts, Quarters)> {
        self.pack_before(i64::MAX)?;
        Ok((self.head, self.casts, self.quarters))
    }
}

impl Latest {
    /// Whether the next sample of the host follows with no gap, and with only other measurements.
    fn goes_on_with(&self, next: &Snapshot) -> bool {
        let own = &self.identity;
        // Only the first of two GPUs with one id stands for any time.
        let ids = HashSet::<_>::from_iter(next.gpus.iter().map(|gpu| &gpu.id));
        step_after(Some(Moment(own.time)), next) > 0
            && (&own.host, &own.gpus, own.demo) == (&next.host, &next.gpus, next.demo)
            && own.interval_seconds == next.interval_seconds
            && (own.outcome.is_none() && next.outcome.is_none())
            && ids.len() == next.gpus.len()
    }

    /// Adds the next sample to the parts of its quarter, and returns the index of its part.
    fn follow(&self, next: &Snapshot, parts: &mut Vec<Part>) -> usize {
        let before = Moment(self.identity.time);
        let tally = HostTally::of(next, |_| step_after(Some(before), next));
        let is_own = |it: &HostTally| it.end() == before && it.host.host.name == next.host.name;
        match parts.get_mut(self.part) {
            Some(Part::Tally(own, _)) if is_own(own) => {
                own.extend(tally);
                self.part
            }
            _ => push(parts, Part::Tally(tally, before)),
        }
    }
}

fn push<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}
