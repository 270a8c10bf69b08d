//! Finds the parts of a job that spans hosts, in recordings that each host made by itself.
//!
//! A replay joins such parts from the samples of one moment. A report may have only tallies, so it
//! joins the parts that meet at one address and that ran at the same time.

use std::collections::{HashMap, HashSet};
use std::slice;

use super::job_names::Key;
use crate::diagnosis::jobs::{is_loopback, port_of};
use crate::history::tally::{GpuTally, HostTally};
use crate::snapshot::moment::Moment;
use crate::snapshot::span::Span;
use crate::snapshot::{Gpu, Job, Snapshot, Text};

/// A new part is compared with only this many of the latest runs, as a run's parts start together.
const MAX_COMPARED: usize = 1024;

#[derive(Default)]
pub struct Spans {
    runs: Vec<Run>,
    /// For each job id, the hosts that have such a job, each with its index into `runs`.
    parts: HashMap<Text, Vec<(Text, usize)>>,
}

/// The parts of one job, as far as they have been seen.
struct Run {
    /// The id that the first part has by itself.
    id: Text,
    user: Option<Text>,
    address: Text,
    world_size: Option<u32>,
    hosts: HashSet<Text>,
    ranks: HashSet<u32>,
    first: Moment,
    last: Moment,
}

impl Spans {
    pub fn join_in_sample(&mut self, snapshot: &mut Snapshot) {
        let (mut jobs, time) = (std::mem::take(&mut snapshot.jobs), Moment(snapshot.time));
        self.join(&mut jobs, &snapshot.gpus, snapshot, (time, time));
        snapshot.jobs = jobs;
    }

    pub fn join_in_tally(&mut self, tally: &mut HostTally) {
        for GpuTally { cast, sums } in tally.gpus.iter_mut().flatten() {
            self.join(
                &mut cast.jobs,
                slice::from_ref(&cast.gpu),
                &tally.host,
                (sums.start, sums.end),
            );
        }
    }

    /// Whether a job may have parts on other hosts, and has not been seen before.
    pub fn is_new(&self, job: &Job) -> bool {
        meeting_place(job).is_some() && !self.parts.contains_key(&job.id)
    }

    /// Gives a span to each job on `gpus` that may have parts on other hosts.
    fn join(&mut self, jobs: &mut [Job], gpus: &[Gpu], host: &Snapshot, time: (Moment, Moment)) {
        for job in jobs {
            let Some(part) = Run::of(job, gpus, &host.host.name, time) else { continue };
            let known = self.parts.entry(job.id.clone()).or_default();
            let place = match known.iter().find(|(name, _)| *name == host.host.name) {
                Some(&(_, place)) => place,
                None => {
                    let mut latest = self.runs.iter().enumerate().rev().take(MAX_COMPARED);
                    let found = latest.find(|it| it.1.takes(&part, host.longest_step_seconds()));
                    let place = found.map_or(self.runs.len(), |(place, _)| place);
                    known.push((host.host.name.clone(), place));
                    place
                }
            };
            match self.runs.get_mut(place) {
                Some(run) => run.add(part),
                None => self.runs.push(part),
            }
            job.span = Some(Span { id: self.runs[place].id.clone(), ..Span::default() }.into());
        }
    }
}

/// Returns where a job's ranks meet, unless the job is known on all its hosts without that.
fn meeting_place(job: &Job) -> Option<&Text> {
    job.rendezvous.as_ref().filter(|_| job.slurm_id().is_none() && job.span.is_none())
}

impl Run {
    fn of(job: &Job, gpus: &[Gpu], host: &Text, (first, last): (Moment, Moment)) -> Option<Self> {
        let processes = || gpus.iter().flat_map(|gpu| job.processes_on(gpu));
        Some(Self {
            address: meeting_place(job)?.clone(),
            id: Key::of_job(processes().next()?, Some(job), host).0,
            user: job.user.value().cloned(),
            world_size: job.world_size,
            hosts: [host.clone()].into(),
            ranks: processes().filter_map(|process| process.rank).collect(),
            first,
            last,
        })
    }

    /// Whether `part` is of this run. Hosts take their samples up to `step` seconds apart.
    fn takes(&self, part: &Self, step: f64) -> bool {
        // The first host of a job may call itself localhost.
        let meet = match (is_loopback(&self.address), is_loopback(&part.address)) {
            (false, false) => self.address == part.address,
            (true, true) => false,
            _ => port_of(&self.address) == port_of(&part.address),
        };
        meet && (&self.user, self.world_size) == (&part.user, part.world_size)
            && part.first.seconds_since(self.last) <= step
            && self.first.seconds_since(part.last) <= step
            && self.hosts.is_disjoint(&part.hosts)
            && self.ranks.is_disjoint(&part.ranks)
    }

    fn add(&mut self, part: Self) {
        if is_loopback(&self.address) {
            self.address = part.address;
        }
        self.hosts.extend(part.hosts);
        self.ranks.extend(part.ranks);
        (self.first, self.last) = (self.first.min(part.first), self.last.max(part.last));
    }
}
