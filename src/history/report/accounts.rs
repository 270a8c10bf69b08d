//! Adds up GPU-hours and energy for each user, job, host or day.

use std::collections::HashMap;

use clap::ValueEnum;
use jiff::tz::TimeZone;
use serde::{Serialize, Serializer};
use strum::Display;

use super::job_events::JobEnd;
use super::job_names::Key;
use super::millionths;
use crate::history::tally::events::JobName;
use crate::history::tally::{GpuTally, Share, Usage};
use crate::input::filter::Filter;
use crate::snapshot::ending::Ending;
use crate::snapshot::moment::Moment;
use crate::snapshot::sweep::{Launch, Sweeps};
use crate::snapshot::{Process, Snapshot, Text};

const MAX_GROUPS: usize = 100_000;
const UNKNOWN: &str = "(unknown)";
const OTHERS: &str = "(others)";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Display, ValueEnum)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum By {
    #[default]
    #[value(alias = "users")]
    User,
    #[value(alias = "jobs")]
    Job,
    #[value(aliases = ["hosts", "node", "nodes"])]
    Host,
    #[value(alias = "days")]
    Day,
}

/// The form that a [`Usage`] takes in JSON.
#[derive(Serialize)]
pub struct Hours {
    pub gpu_hours: f64,
    pub idle_gpu_hours: f64,
    pub stalled_gpu_hours: f64,
    pub energy_watt_hours: Option<f64>,
}

impl From<Usage> for Hours {
    fn from(usage: Usage) -> Self {
        Self {
            gpu_hours: millionths(usage.gpu_hours()),
            idle_gpu_hours: millionths(usage.idle_gpu_hours()),
            stalled_gpu_hours: millionths(usage.stalled_gpu_hours()),
            energy_watt_hours: usage.energy_watt_hours().map(millionths),
        }
    }
}

fn in_hours<S: Serializer>(usage: &Usage, serializer: S) -> Result<S::Ok, S::Error> {
    Hours::from(*usage).serialize(serializer)
}

fn in_hours_if_any<S: Serializer>(usage: &Option<Usage>, serializer: S) -> Result<S::Ok, S::Error> {
    usage.map(Hours::from).serialize(serializer)
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Totals {
    #[serde(flatten, serialize_with = "in_hours")]
    pub held: Usage,
    /// The usage of the GPUs while nobody held them. `None` under a filter on processes, and for a
    /// user or a job.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "in_hours_if_any")]
    pub unused: Option<Usage>,
}

#[derive(Serialize)]
pub struct Group {
    pub name: Text,
    #[serde(flatten)]
    pub totals: Totals,
    #[serde(flatten)]
    pub job: Option<JobGroup>,
    pub first_seen: Moment,
    pub last_seen: Moment,
}

#[derive(Serialize)]
pub struct JobGroup {
    pub id: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<Text>,
    pub command: Option<Text>,
    /// The arguments in which the job differs from other runs of its program.
    pub arguments: Option<Text>,
    /// The most memory that the job had on any one host.
    pub peak_host_memory_bytes: Option<u64>,
    /// `None` unless the job was seen to end.
    pub ending: Option<Ending>,
    /// The last sample before the job was seen to have left a GPU.
    #[serde(skip)]
    left_at: Option<Moment>,
    #[serde(skip)]
    name: JobName,
}

impl JobGroup {
    fn of(key: &Key, process: &Process, tally: &GpuTally, filter: &Filter) -> Self {
        let mut name = JobName::of(process, &tally.cast);
        name.launch.take_if(|_| filter.no_processes);
        let of_job = tally.cast.job_of(process).and_then(|job| job.command.as_ref());
        Self {
            id: key.0.clone(),
            user: process.user.value().cloned(),
            command: of_job.or(process.command.value()).filter(|_| !filter.no_processes).cloned(),
            arguments: None,
            peak_host_memory_bytes: None,
            ending: None,
            left_at: None,
            name,
        }
    }
}

pub struct Accounts {
    pub by: By,
    pub totals: Totals,
    groups: HashMap<Key, Group>,
    /// The time zone whose days are meant.
    zone: TimeZone,
}

impl Default for Accounts {
    fn default() -> Self {
        Self::new(By::default())
    }
}

impl Accounts {
    pub fn new(by: By) -> Self {
        Self { by, totals: Totals::default(), groups: HashMap::new(), zone: TimeZone::system() }
    }

    /// Returns days in their order, and other groups with the most GPU-hours first.
    pub fn groups(&self) -> Vec<&Group> {
        let mut groups: Vec<&Group> = self.groups.values().collect();
        groups.sort_by_key(|group| (&group.name, group.job.as_ref().map(|job| &job.id)));
        if self.by != By::Day {
            groups.sort_by(|a, b| b.totals.held.gpu_hours().total_cmp(&a.totals.held.gpu_hours()));
        }
        groups
    }

    /// Takes in a GPU's tally, and returns the share of the holders that pass the filter.
    pub fn add(&mut self, tally: &GpuTally, host: &Snapshot, filter: &Filter) -> Share {
        let (GpuTally { cast, sums }, mut wanted) = (tally, Share::default());
        let reserver = cast.gpu.reservation.as_ref().and_then(|it| it.user.as_ref());
        for (process, own) in tally.processes().filter(|(it, _)| filter.admits(it, &cast.jobs)) {
            match self.by {
                By::Job => self.add_to_job(process, own.for_job, tally, &host.host.name, filter),
                By::User => self.add_to(process.user.value().cloned(), own.for_user),
                By::Host | By::Day => {}
            }
            wanted += if self.by == By::Job { own.for_job } else { own.for_user };
        }
        if filter.admits_reservation(reserver) {
            match self.by {
                By::Job => self
                    .add_to(reserver.map(|it| format!("(reserved by {it})").into()), sums.unseen),
                By::User => self.add_to(reserver.cloned(), sums.unseen),
                By::Host | By::Day => {}
            }
            wanted += sums.unseen;
        }
        let nobody = Some(sums.nobody)
            .filter(|_| !filter.narrows_processes() && !cast.gpu.state.is_unreadable());
        self.totals.add(wanted, nobody);
        let place = match self.by {
            By::Host => host.host.name.clone(),
            By::Day => self.zone.to_datetime(sums.start.0).date().to_string().into(),
            By::User | By::Job => return wanted,
        };
        let mut all = wanted;
        all += nobody.unwrap_or_default();
        self.group(Key(place), all).into_iter().for_each(|it| it.totals.add(wanted, nobody));
        wanted
    }

    fn add_to(&mut self, name: Option<Text>, share: Share) {
        let key = Key(name.unwrap_or(UNKNOWN.into()));
        self.group(key, share).into_iter().for_each(|group| group.totals.held += share.usage);
    }

    fn add_to_job(
        &mut self,
        process: &Process,
        share: Share,
        tally: &GpuTally,
        host: &Text,
        filter: &Filter,
    ) {
        let key = Key::of_job(process, tally.cast.job_of(process), host);
        let known = self.groups.get(&key).map(|group| group.first_seen);
        let Some(group) = self.group(key.clone(), share) else { return };
        group.totals.held += share.usage;
        if group.name == OTHERS {
            return;
        }
        // A job is named as it was first seen, in whatever order its GPUs' tallies come.
        let job = group.job.get_or_insert_with(|| JobGroup::of(&key, process, tally, filter));
        if known.is_some_and(|known| group.first_seen < known) {
            let JobGroup { user, command, name, .. } = JobGroup::of(&key, process, tally, filter);
            (job.user, job.command, job.name) = (user, command, name);
        }
        job.peak_host_memory_bytes = job.peak_host_memory_bytes.max(tally.host_memory_of(process));
    }

    /// Returns the group that a share goes to, or `None` if the share is empty.
    fn group(&mut self, key: Key, share: Share) -> Option<&mut Group> {
        let (first, last) = share.seen?;
        let has_room = self.groups.len() < MAX_GROUPS || self.groups.contains_key(&key);
        let key = if has_room { key } else { Key(OTHERS.into()) };
        let group = self.groups.entry(key).or_insert_with_key(|key| Group {
            name: key.0.clone(),
            totals: Totals::default(),
            job: None,
            first_seen: first,
            last_seen: last,
        });
        (group.first_seen, group.last_seen) =
            (group.first_seen.min(first), group.last_seen.max(last));
        Some(group)
    }

    /// Notes that a job has left one of its GPUs.
    pub fn note_end(&mut self, JobEnd { key, time, ending }: JobEnd) {
        if let Some(job) = self.groups.get_mut(&key).and_then(|group| group.job.as_mut()) {
            let earlier = job.ending.zip(job.left_at);
            let (ending, time) =
                earlier.map_or((ending, time), |it| Ending::united(it, (ending, time)));
            (job.ending, job.left_at) = (Some(ending), Some(time));
        }
    }

    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.groups.values().filter_map(|group| group.job.as_ref()?.name.launch.as_ref())
    }

    pub fn finish(&mut self, sweeps: &Sweeps) {
        for group in self.groups.values_mut() {
            let Some(job) = &mut group.job else { continue };
            job.arguments = job.name.arguments(sweeps);
            group.name = job.name.with(job.arguments.as_ref());
            let peak_host_memory_bytes = job.peak_host_memory_bytes;
            let ending = job.ending.filter(|_| job.left_at >= Some(group.last_seen));
            job.ending = ending.map(|ending| Ending { peak_host_memory_bytes, ..ending });
        }
    }
}

impl Totals {
    fn add(&mut self, held: Share, nobody: Option<Share>) {
        self.held += held.usage;
        if let Some(nobody) = nobody {
            *self.unused.get_or_insert_default() += nobody.usage;
        }
    }
}
