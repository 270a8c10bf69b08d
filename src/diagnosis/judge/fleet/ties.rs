//! Finds the parts on different hosts that are one job.

use std::collections::{BTreeMap, HashSet};

use super::part::Part;
use crate::diagnosis::jobs::{is_loopback, port_of, slurm_job_id};
use crate::snapshot::{Job, Text};

/// What the parts of one job have in common, besides their user.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Tie {
    Slurm(Text),
    /// The address at which the ranks meet, and how many they are.
    Rendezvous(Text, Option<u32>),
}

/// The parts of one job, and their ranks.
#[derive(Default)]
struct Group<'a> {
    parts: Vec<&'a mut Part>,
    ranks: HashSet<u32>,
}

impl<'a> Group<'a> {
    fn clashes(&self, part: &Part) -> bool {
        part.ranks.iter().any(|rank| self.ranks.contains(rank))
    }

    fn add(&mut self, part: &'a mut Part) {
        self.ranks.extend(&part.ranks);
        self.parts.push(part);
    }
}

pub fn tie(job: &Job) -> Option<Tie> {
    // A notebook and leftovers in a Slurm job have ids of their own, and stay apart.
    match job.slurm_id().filter(|id| slurm_job_id(id) == job.id) {
        Some(_) => Some(Tie::Slurm(job.id.clone())),
        None if job.leftover => None,
        None => Some(Tie::Rendezvous(job.rendezvous.clone()?, job.world_size)),
    }
}

/// Sorts parts into jobs. Within a job, they are in the order of their hosts' names.
pub fn jobs<'a>(parts: impl Iterator<Item = &'a mut Part>) -> Vec<Vec<&'a mut Part>> {
    let mut tied = BTreeMap::<_, Vec<Group<'a>>>::new();
    let mut claims = BTreeMap::<_, Vec<&mut Part>>::new();
    for part in parts {
        let user = part.job.user.value().cloned();
        match tie(&part.job) {
            Some(Tie::Rendezvous(address, size)) if is_loopback(&address) => {
                claims.entry((user, port_of(&address).to_owned(), size)).or_default().push(part);
            }
            Some(tie) => {
                let is_slurm = matches!(tie, Tie::Slurm(_));
                // A cluster's nodes agree on a user's number, even one whose name they cannot find.
                let user = if is_slurm { part.uid.map(|uid| uid.to_string().into()) } else { user };
                let groups = tied.entry((user, tie)).or_default();
                // Two runs that each have a rank 0 are two jobs, though they used one address.
                match groups.iter_mut().find(|group| is_slurm || !group.clashes(part)) {
                    Some(group) => group.add(part),
                    None => groups.push_mut(Group::default()).add(part),
                }
            }
            None => {}
        }
    }
    // The first host of a job may call itself localhost. It then belongs to the only job that meets
    // at the same port and lacks its ranks, provided that no other host does so too.
    let mut alone = Vec::new();
    for ((user, port, size), mut claimants) in claims {
        let meets_there = |(owner, tie): &(Option<Text>, Tie)| match tie {
            Tie::Rendezvous(address, ranks) => {
                (owner, port_of(address), ranks) == (&user, &port, &size)
            }
            Tie::Slurm(_) => false,
        };
        let groups = tied.iter_mut().filter(|(key, _)| meets_there(key)).flat_map(|(_, all)| all);
        let mut fitting = Vec::from_iter(groups.filter(|group| !group.clashes(claimants[0])));
        match (&mut fitting[..], claimants.len()) {
            ([group], 1) => group.add(claimants.remove(0)),
            _ => alone.extend(claimants.into_iter().map(|part| vec![part])),
        }
    }
    let mut jobs = Vec::from_iter(tied.into_values().flatten().map(|group| group.parts));
    jobs.iter_mut().for_each(|parts| parts.sort_by(|a, b| a.host.cmp(&b.host)));
    jobs.extend(alone);
    jobs
}
