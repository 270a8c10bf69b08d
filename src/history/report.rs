//! Adds tallies up into a report on each GPU, process, user and job. A report's size does not
//! depend on the number of samples.
//!
//! `reading` takes the tallies of a long time from summaries, where the `plan` allows, and makes
//! the rest from samples. On the way, `host_names` gives each machine one name, `coverage`
//! drops times that have been counted, and `spans` joins the parts of a job on several hosts.
//! [`Report::add`] passes each tally on to the report's `gpu`s and `accounts`. The finished report
//! is serialized as JSON, or laid out by `text` or `html`.

mod accounts;
mod chart;
pub mod command;
mod comparison;
mod coverage;
mod dips;
mod gpu;
mod host_names;
mod html;
mod job_events;
mod job_names;
mod outages;
pub mod output;
mod places;
mod plan;
mod process;
mod progress;
mod reading;
mod recorded;
mod spans;
mod statistics;
#[cfg(test)]
mod tests;
mod text;
mod timeline;
mod total;
mod verdicts;

use std::collections::{HashMap, HashSet};

use jiff::SignedDuration;
use serde::Serialize;

pub use self::accounts::{Accounts, By, Group, Totals};
pub use self::comparison::Figures;
pub use self::gpu::GpuReport;
use self::gpu::Setting;
pub use self::outages::Outages;
use self::recorded::Recorded;
pub use self::statistics::Statistics;
pub use self::total::Total;
use super::tally::{GpuTally, HostTally, step_after};
use crate::input::filter::Filter;
use crate::snapshot::ending::{OomKills, Outcome};
use crate::snapshot::moment::Moment;
use crate::snapshot::sweep::Sweeps;
use crate::snapshot::{Gpu, Snapshot, Text};

const MAX_GPUS: usize = 4096;
const MAX_PROCESSES: usize = 2000;
/// The limit on processes over all GPUs. Where there are many GPUs, each gets an equal share.
const MAX_PROCESSES_IN_ALL: usize = 64 * MAX_PROCESSES;

/// How much a report shows of the course of its values.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Course {
    /// The report is only for a table of groups or a comparison.
    Hidden,
    #[default]
    Sparklines,
    Charts,
}

impl Course {
    /// The longest report that is made from single samples. A longer one has enough points at one
    /// for each quarter of an hour, which is all that a summary has.
    fn longest_fine_report(self) -> SignedDuration {
        SignedDuration::from_hours(match self {
            Self::Hidden => 1,
            Self::Sparklines => 8,
            Self::Charts => 20,
        })
    }
}

#[derive(Default, Serialize)]
pub struct Report {
    /// How the command ended, if the last sample is that of the end of `gputop run`.
    pub outcome: Option<Outcome>,
    /// How many commands of `gputop run` ended in the report's time.
    #[serde(skip)]
    pub runs: usize,
    pub demo: bool,
    pub start: Option<Moment>,
    pub end: Option<Moment>,
    pub samples: u64,
    #[serde(rename = "recorded_percent")]
    pub recorded: Recorded,
    /// The start and the end of the time that `--since` and `--until` name.
    #[serde(skip)]
    pub asked_for: (Option<Moment>, Option<Moment>),
    #[serde(flatten)]
    pub outages: Outages,
    pub gpus: Vec<GpuReport>,
    /// The totals of the command, in a report of `gputop run` only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<Total>,
    #[serde(skip)]
    pub accounts: Accounts,
    #[serde(skip)]
    pub course: Course,
    /// The index into `gpus` for each host name and GPU id.
    #[serde(skip)]
    places: HashMap<(Text, Text), usize>,
    #[serde(skip)]
    oom_kills: HashMap<Text, OomKills>,
    /// The ids of the jobs that `--job` has matched.
    #[serde(skip)]
    named_jobs: HashSet<Text>,
}

/// Adds `seconds` to `total`, rounded to the millisecond, which is the precision of a snapshot's
/// time.
fn extend(total: &mut f64, seconds: f64) {
    *total = ((*total + seconds) * 1e3).round() / 1e3;
}

fn millionths(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}

impl Report {
    pub fn new(by: By, course: Course) -> Self {
        Self { accounts: Accounts::new(by), course, ..Self::default() }
    }

    pub fn add_sample(&mut self, snapshot: &Snapshot, filter: &Filter) {
        let time = Moment::to_the_millisecond(snapshot.time);
        let tally = HostTally::of(snapshot, |gpu| {
            let place = self.place_of(gpu, snapshot, filter);
            step_after(place.and_then(|it| self.gpus[it].latest.replace(time)), snapshot)
        });
        self.add(tally, filter);
    }

    /// Returns the GPU's index into `gpus`, adding the GPU if it is new. Returns `None` if the
    /// filter leaves the GPU out, or there is no room for another.
    fn place_of(&mut self, gpu: &Gpu, host: &Snapshot, filter: &Filter) -> Option<usize> {
        let key = filter.admits_gpu(gpu).then(|| (host.host.name.clone(), gpu.id.clone()))?;
        if !self.places.contains_key(&key) && self.gpus.len() < MAX_GPUS {
            self.places.insert(key.clone(), self.gpus.len());
            self.gpus.push(GpuReport::new(&host.host, gpu, self.course));
        }
        self.places.get(&key).copied()
    }

    fn add(&mut self, tally: HostTally, filter: &Filter) {
        let HostTally { host, start, samples, gpus } = tally;
        let oom_kills = self.oom_kills.entry(host.host.name.clone()).or_default();
        oom_kills.observe(&host.host, start);
        let (oom_kills, mut counted) = (*oom_kills, Vec::new());
        for (gpu, tallies) in host.gpus.iter().zip(gpus) {
            let Some(place) = self.place_of(gpu, &host, filter) else { continue };
            let room = MAX_PROCESSES.min(MAX_PROCESSES_IN_ALL / self.gpus.len());
            let (setting, mut first) =
                (Setting { host: &host, filter, course: self.course, oom_kills, room }, 0);
            for tally in tallies {
                let named = tally
                    .cast
                    .jobs
                    .iter()
                    .filter(|it| filter.job.is_some() && filter.names_job(it));
                self.named_jobs.extend(named.map(|job| job.id.clone()));
                let part = Counted::of(&tally, first);
                first += part.samples;
                counted.extend(
                    self.gpus[place].add(&tally, &setting, &mut self.accounts).then_some(part),
                );
            }
        }
        // A report on one job covers only the time in which that job ran.
        let whole = Counted { start, end: Moment(host.time), first: 0, samples };
        for part in if filter.job.is_some() { Counted::united(counted) } else { vec![whole] } {
            self.count(&host, part);
        }
        host.outcome.into_iter().for_each(|outcome| self.take_outcome(*outcome, start, filter));
    }

    /// An outcome comes in the sample after its job has left, which does not count under `--job`.
    fn take_outcome(&mut self, mut outcome: Outcome, time: Moment, filter: &Filter) {
        let is_named = outcome.job.as_ref().is_some_and(|id| self.named_jobs.contains(id));
        if (filter.job.is_some() && !is_named) || self.end > Some(time) {
            return;
        }
        let is_theirs = !filter.narrows_processes() || self.gpus.iter().any(|gpu| gpu.was_held);
        if filter.no_processes || !is_theirs {
            outcome.drop_arguments();
        }
        (self.outcome, self.runs) = (Some(outcome), self.runs + 1);
    }

    fn count(&mut self, host: &Snapshot, Counted { start, end, samples, .. }: Counted) {
        self.start = Some(self.start.map_or(start, |known| known.min(start)));
        if self.end < Some(end) {
            (self.end, self.outcome) = (Some(end), None);
        }
        self.demo |= host.demo;
        self.samples = self.samples.saturating_add(samples);
        self.recorded.add(host, start, end);
        self.outages.add(host, start, end);
    }

    /// Whether the report is too long to show more than a point for each quarter of an hour.
    fn is_long(&self) -> bool {
        let length = self.start.zip(self.end).map(|(start, end)| end.0.duration_since(start.0));
        length > Some(self.course.longest_fine_report())
    }

    /// Works out what depends on the whole report. Nothing can be added after this.
    pub fn finish(&mut self) {
        self.gpus.retain(|gpu| gpu.last_seen.is_some());
        // `node2` comes before `node10`.
        self.gpus.sort_by_cached_key(|GpuReport { host, index, .. }| {
            let stem = host.name.trim_end_matches(|c: char| c.is_ascii_digit());
            (stem.to_owned(), host.name.len(), host.name.clone(), *index)
        });
        self.outages.kept.sort_by_key(|outage| (outage.start, outage.host.name.clone()));
        let of_gpus = self.gpus.iter().flat_map(GpuReport::launches);
        let sweeps = Sweeps::from_iter(of_gpus.chain(self.accounts.launches()));
        let is_long = self.is_long();
        self.gpus.iter_mut().for_each(|gpu| gpu.finish(&sweeps, is_long));
        self.accounts.finish(&sweeps);
    }
}

/// Samples of one [`HostTally`] that count for the report.
#[derive(Clone, Copy)]
struct Counted {
    start: Moment,
    end: Moment,
    /// How many samples of the host's tally come before these.
    first: u64,
    samples: u64,
}

impl Counted {
    fn of(GpuTally { sums, .. }: &GpuTally, first: u64) -> Self {
        Self { start: sums.start, end: sums.end, first, samples: sums.loads.len() as u64 }
    }

    /// Joins the parts that overlap, as those of several GPUs do.
    fn united(mut parts: Vec<Self>) -> Vec<Self> {
        parts.sort_by_key(|part| part.first);
        parts.dedup_by(|next, own| {
            let overlaps = next.first < own.first + own.samples;
            if overlaps && next.end > own.end {
                (own.end, own.samples) = (next.end, next.first + next.samples - own.first);
            }
            overlaps
        });
        parts
    }
}
