//! The part of a report that is about one GPU.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;

use super::chart::Chart;
use super::dips::Dips;
use super::job_events::JobWatch;
use super::process::ProcessReport;
use super::timeline::QUARTER_LEVEL;
use super::verdicts::VerdictTimes;
use super::{Accounts, Course, Statistics, extend, millionths};
use crate::history::tally::events::{self, Events};
use crate::history::tally::{GpuTally, Usage};
use crate::input::filter::Filter;
use crate::snapshot::ending::OomKills;
use crate::snapshot::moment::Moment;
use crate::snapshot::sweep::{Launch, Sweeps};
use crate::snapshot::wire::HostName;
use crate::snapshot::{Gpu, Host, Process, Snapshot, Text};

#[derive(Default, Serialize)]
pub struct GpuReport {
    pub host: HostName,
    pub id: Text,
    pub index: u32,
    pub name: Text,
    /// The time that the samples cover, without the gaps between runs.
    pub seconds: f64,
    pub busy_percent: Statistics,
    #[serde(serialize_with = "Statistics::in_whole_numbers")]
    pub memory_used_bytes: Statistics,
    pub power_watts: Statistics,
    pub temperature_celsius: Statistics,
    /// The energy of the processes that pass the filter. With no filter on processes, this equals
    /// `whole_energy_watt_hours`.
    pub energy_watt_hours: Option<f64>,
    pub whole_energy_watt_hours: Option<f64>,
    /// The part of `seconds` in which the power was known.
    pub energy_seconds: f64,
    /// The time spent in each state. The means cover only the active time, as nothing is measured
    /// in the other states.
    pub state_seconds: BTreeMap<&'static str, f64>,
    pub verdict_seconds: VerdictTimes,
    #[serde(flatten)]
    pub events: Events,
    #[serde(flatten)]
    pub dips: Dips,
    pub processes: Vec<ProcessReport>,
    pub processes_left_out: usize,
    /// Whether the energy is only the share of the processes that pass a filter.
    #[serde(skip)]
    pub is_filtered: bool,
    /// The usage by the holders that pass the filter.
    #[serde(skip)]
    pub usage: Usage,
    #[serde(skip)]
    pub was_held: bool,
    #[serde(skip)]
    pub chart: Option<Chart>,
    /// The time of the GPU's latest sample, and of the latest that counted for the report.
    #[serde(skip)]
    pub(super) latest: Option<Moment>,
    #[serde(skip)]
    pub(super) last_seen: Option<Moment>,
    /// Whether the samples that were added last counted for the report.
    #[serde(skip)]
    counts: bool,
    #[serde(skip)]
    jobs: JobWatch,
    /// The index into `processes` of the latest process that had each PID.
    #[serde(skip)]
    places: HashMap<u32, usize>,
}

/// What a GPU's tally is added under.
pub struct Setting<'a> {
    /// The identity of the GPU's host.
    pub host: &'a Snapshot,
    pub filter: &'a Filter,
    pub course: Course,
    pub oom_kills: OomKills,
    /// The most processes that the GPU may keep, beyond those that still run.
    pub room: usize,
}

impl GpuReport {
    pub(super) fn new(host: &Host, gpu: &Gpu, course: Course) -> Self {
        let chart = (course == Course::Charts).then(Chart::default);
        Self { host: host.into(), id: gpu.id.clone(), chart, ..Self::default() }
    }

    /// Takes in a tally, and returns whether it counts. Under `--job` it counts only if the job is
    /// on the GPU, or was when the GPU could last be read.
    pub(super) fn add(
        &mut self,
        tally: &GpuTally,
        setting: &Setting<'_>,
        accounts: &mut Accounts,
    ) -> bool {
        let (Setting { host, filter, .. }, GpuTally { cast, sums }) = (setting, tally);
        self.latest = Some(sums.end);
        let ended = self.jobs.add(tally, host, filter, setting.oom_kills);
        ended.into_iter().for_each(|end| accounts.note_end(end));
        let follows = self.counts;
        self.counts = filter.job.is_none()
            || cast.jobs.iter().any(|job| filter.names_job(job))
            || (follows && cast.gpu.state.is_unreadable());
        if !self.counts {
            return false;
        }
        let share = accounts.add(tally, host, filter);
        self.usage += share.usage;
        self.is_filtered = filter.narrows_processes();
        let is_wanted = |process: &Process| filter.admits(process, &cast.jobs);
        self.was_held |= (cast.gpu.reservation.is_some() && share.usage.gpu_hours() > 0.0)
            || tally.processes().any(|(it, sums)| sums.for_user.seen.is_some() && is_wanted(it));
        self.add_readings(tally);
        self.events.extend(&sums.events, events::pause(host));
        // A table of groups shows no dips and no processes, and a comparison needs only the
        // processes of inference servers.
        let is_shown = setting.course != Course::Hidden;
        let has_server = || sums.processes.iter().any(|process| process.inference.is_some());
        if is_shown {
            self.dips.add(sums, follows);
        }
        if !filter.no_processes && (is_shown || has_server()) {
            self.add_processes(tally, is_wanted, setting.room);
        }
        self.last_seen = Some(sums.end);
        true
    }

    fn add_readings(&mut self, GpuTally { cast, sums }: &GpuTally) {
        (self.index, self.name) = (cast.gpu.index, cast.gpu.name.clone());
        extend(&mut self.seconds, sums.seconds());
        if sums.seconds() > 0.0 {
            extend(self.state_seconds.entry(cast.gpu.state.into()).or_default(), sums.seconds());
        }
        self.busy_percent.add(sums.busy, sums.start);
        self.memory_used_bytes.add(sums.memory, sums.start);
        self.power_watts.add(sums.power, sums.start);
        self.temperature_celsius.add(sums.temperature, sums.start);
        for verdict in &sums.verdicts {
            self.verdict_seconds.add(verdict.kind, verdict.game, verdict.milliseconds as f64 / 1e3);
        }
        self.chart.iter_mut().for_each(|chart| chart.add(sums));
    }

    fn add_processes(
        &mut self,
        tally: &GpuTally,
        is_wanted: impl Fn(&Process) -> bool,
        room: usize,
    ) {
        let (sums, before) = (&tally.sums, self.last_seen);
        for (process, own) in tally.processes().filter(|(process, _)| is_wanted(process)) {
            let entry = self.entry_for(process, sums.start);
            // The time before the tally's first sample counts only if the process ran then.
            let goes_on = Some(entry.last_seen) == before;
            extend(
                &mut entry.seconds,
                sums.seconds() - if goes_on { 0.0 } else { sums.lead_seconds() },
            );
            entry.add(process, own, [sums.start, sums.end]);
        }
        if self.processes.len() > room {
            let running =
                tally.processes().filter_map(|(process, _)| self.places.get(&process.pid));
            self.make_room(&running.copied().collect(), room / 2);
        }
    }

    fn entry_for(&mut self, process: &Process, time: Moment) -> &mut ProcessReport {
        // A PID that was away and comes back with another command is another process.
        let same = |&place: &usize| {
            let known = &self.processes[place];
            Some(known.last_seen) == self.last_seen
                || known.command.as_ref() == process.command.value()
        };
        if let Some(place) = self.places.get(&process.pid).copied().filter(same) {
            return &mut self.processes[place];
        }
        self.places.insert(process.pid, self.processes.len());
        self.processes.push_mut(ProcessReport::new(process.pid, time))
    }

    /// Keeps the processes at the `running` places, and fills up to `count` with those that held
    /// the most memory for the longest time.
    fn make_room(&mut self, running: &HashSet<usize>, count: usize) {
        let mut all = Vec::from_iter(self.processes.drain(..).enumerate());
        let usage = |(place, known): &(usize, ProcessReport)| match running.contains(place) {
            true => f64::INFINITY,
            false => known.memory_bytes.spread.mean.times_hours().unwrap_or(0.0),
        };
        all.sort_by(|a, b| usage(b).total_cmp(&usage(a)));
        self.processes_left_out += all.drain(count.max(running.len())..).count();
        all.sort_by_key(|&(place, _)| place);
        self.processes.extend(all.into_iter().map(|(_, known)| known));
        self.places = self.processes.iter().map(|known| known.pid).zip(0..).collect();
    }

    pub(super) fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.processes.iter().flat_map(|process| &process.launch).chain(self.jobs.launches())
    }

    pub(super) fn finish(&mut self, sweeps: &Sweeps, is_long: bool) {
        let power = self.power_watts.spread.mean;
        let own = |whole| match self.is_filtered {
            true => self.usage.energy_watt_hours().unwrap_or(0.0),
            false => whole,
        };
        self.energy_watt_hours = power.times_hours().map(own).map(millionths);
        self.whole_energy_watt_hours = power.times_hours().map(millionths);
        self.energy_seconds = power.seconds();

        let of_jobs = std::mem::take(&mut self.jobs).finish(sweeps);
        self.events.left_out = self.events.left_out.saturating_add(of_jobs.left_out);
        self.events.kept.extend(of_jobs.kept);
        self.events.kept.sort_by_key(|event| event.start);
        for process in &mut self.processes {
            process.arguments = process.launch.as_ref().and_then(|it| sweeps.difference(it));
        }
        if is_long {
            let Self { busy_percent, memory_used_bytes, power_watts, temperature_celsius, .. } =
                self;
            let own = [busy_percent, memory_used_bytes, power_watts, temperature_celsius];
            let of_processes = self.processes.iter_mut().flat_map(ProcessReport::statistics);
            own.into_iter().chain(of_processes).for_each(Statistics::keep_only_quarters);
            self.chart.iter_mut().for_each(|chart| chart.timeline.widen_to(QUARTER_LEVEL));
        }
    }
}
