//! Reads recordings into a report: a long time from summaries, and the rest sample by sample.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;

use anyhow::Result;
use jiff::Timestamp;
use rayon::ThreadPoolBuilder;

use super::coverage::{Coverage, keep_fullest};
use super::host_names::HostNames;
use super::plan::{Plan, SummedFile, daily_length, time_of};
use super::progress::Progress;
use super::spans::Spans;
use super::{By, Course, Report};
use crate::command::warn;
use crate::history::archive::Archive;
use crate::history::summary::{OpenSummary, Part};
use crate::history::tally::supply_jobs;
use crate::input::filter::{Filter, Unmatched};
use crate::snapshot::{Job, Snapshot, Text};
use crate::sources::lines::Selection;
use crate::sources::time_range::TimeRange;

/// The bytes of a recording that are decoded at once, on all cores.
const READ_AHEAD: usize = 1 << 20;
/// More threads would mostly wait for the disk, and each takes memory.
const MAX_THREADS: usize = 16;
const MAX_QUEUED: usize = 16;

pub struct Reading {
    pub report: Report,
    pub sieve: Sieve,
    filter: Filter,
    progress: Progress,
}

/// Gives each machine and each job one name, and lets each moment of a GPU through once.
pub struct Sieve {
    /// Whether the wanted time has any sample, whatever the filters say.
    pub has_samples: bool,
    pub unmatched: Unmatched,
    hosts: HostNames,
    coverage: Coverage,
    spans: Spans,
}

/// Reads the selected time of an archive that has not been read from.
pub fn read(archive: &mut Archive, filter: &Filter, by: By, course: Course) -> Result<Reading> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let pool = ThreadPoolBuilder::new().num_threads(cores.min(MAX_THREADS)).build()?;
    let mut reading = pool.install(|| -> Result<Reading> {
        let new = || Reading::new(filter, Report::new(by, course));
        let (mut reading, range) = (new(), archive.range());
        let files = archive.files().unwrap_or_default();
        if daily_length(&files, range, Timestamp::now()) <= course.longest_fine_report() {
            reading.add_samples(archive, range, &mut warn)?;
            return Ok(reading);
        }
        let mut plan = Plan::new(&files, selection(range), &mut reading.progress)?;
        reading.progress.wipe();
        archive.take_warnings().into_iter().for_each(warn);
        for file in &plan.files {
            let name = file.recording.display();
            file.head.warnings.iter().for_each(|it| warn(format_args!("{name}: {it}")));
        }
        reading.follow(&plan, range)?;
        // A report on one job, say, may turn out to be short enough for finer trends.
        let Report { start: Some(start), end: Some(end), .. } = reading.report else {
            return Ok(reading);
        };
        if course != Course::Hidden && !reading.report.is_long() {
            plan.read_samples_of(TimeRange { since: start.0, until: end.0 });
            reading = new();
            reading.follow(&plan, range)?;
        }
        Ok(reading)
    })?;
    reading.progress.wipe();
    reading.report.finish();
    Ok(reading)
}

fn selection(range: TimeRange) -> Selection {
    Selection { range, read_ahead: READ_AHEAD }
}

impl Reading {
    fn new(filter: &Filter, report: Report) -> Self {
        let sieve = Sieve {
            has_samples: false,
            unmatched: Unmatched::of(filter),
            hosts: HostNames::default(),
            coverage: Coverage::default(),
            spans: Spans::default(),
        };
        Self { report, sieve, filter: filter.clone(), progress: Progress::new() }
    }

    /// Adds each quarter of an hour from the summaries if it can, and otherwise from its samples.
    fn follow(&mut self, plan: &Plan, wanted: TimeRange) -> Result<()> {
        let (mut open, mut unread) = (HashMap::new(), None::<TimeRange>);
        for (&quarter, files) in &plan.quarters {
            let is_wanted = |part: &Part| part.reach().iter().all(|&time| wanted.contains(time));
            let parts = parts_of(plan, quarter, &mut open).filter(|it| it.iter().all(is_wanted));
            open.retain(|place, _| !(files.contains(place) && plan.files[*place].ends_by(quarter)));
            if let Some(time) = unread.take_if(|_| parts.is_some()) {
                self.add_samples_of(plan, time)?;
            }
            match parts.filter(|parts| !self.finds_a_span_in(parts)) {
                Some(parts) => parts.into_iter().for_each(|part| self.add_part(part)),
                None => {
                    unread = time_of(quarter).within(wanted).map(|it| unread.unwrap_or(it).with(it))
                }
            }
        }
        unread.map_or(Ok(()), |time| self.add_samples_of(plan, time))
    }

    /// Whether `--job` would come to know a job that spans hosts. The job's other parts count from
    /// that very sample on.
    fn finds_a_span_in(&self, parts: &[Part]) -> bool {
        self.filter.job.is_some() && {
            let (mut filter, mut may_join) = (self.filter.clone(), false);
            let is_new = |job: &Job| self.filter.names_job(job) && self.sieve.spans.is_new(job);
            for part in parts {
                part.each_cast(|cast| {
                    filter.follow_spans([cast]);
                    may_join |= cast.jobs.iter().any(is_new);
                });
            }
            may_join || filter.spans.len() > self.filter.spans.len()
        }
    }

    fn add_part(&mut self, part: Part) {
        if self.sieve.unmatched.message().is_some() {
            part.each_cast(|cast| self.sieve.unmatched.see(cast));
        }
        match part {
            Part::Sample(snapshot) => {
                let admitted = self.sieve.admit(snapshot, None);
                admitted.iter().for_each(|it| count(it, &mut self.report, &mut self.filter));
            }
            Part::Tally(mut tally, _) => {
                self.sieve.hosts.unify(&mut tally.host);
                self.sieve.spans.join_in_tally(&mut tally);
                self.report.add(tally, &self.filter);
            }
        }
    }

    fn add_samples_of(&mut self, plan: &Plan, time: TimeRange) -> Result<()> {
        let has_it = |file: &&SummedFile| {
            let mut machines = file.head.machines.iter();
            machines.any(|it| it.first.0 <= time.until && it.last.0 >= time.since)
        };
        let files: Vec<PathBuf> =
            plan.files.iter().filter(has_it).map(|it| it.recording.clone()).collect();
        // The summaries have given the warnings about these files.
        self.add_samples(&mut Archive::open(&files)?, time, &mut drop)
    }

    fn add_samples(
        &mut self,
        archive: &mut Archive,
        time: TimeRange,
        warn: &mut dyn FnMut(Text),
    ) -> Result<()> {
        archive.select(selection(time));
        archive.keep_copies();
        let Self { report, sieve, filter, progress } = self;
        // The report is added up on a thread of its own, while the pool decodes the next samples.
        thread::scope(|scope| {
            let (queue, inbox) = mpsc::sync_channel(MAX_QUEUED);
            let add = || inbox.into_iter().for_each(|snapshot| count(&snapshot, report, filter));
            thread::Builder::new().name("report".into()).spawn_scoped(scope, add)?;
            loop {
                let next = archive.read();
                for warning in archive.take_warnings() {
                    progress.wipe();
                    warn(warning);
                }
                let Some(snapshot) = next? else { return Ok(()) };
                if let Some(snapshot) = sieve.admit(snapshot, Some(archive)) {
                    queue.send(snapshot)?;
                }
                progress.show(|| archive.progress());
            }
        })
    }
}

fn count(snapshot: &Snapshot, report: &mut Report, filter: &mut Filter) {
    filter.follow_spans([snapshot]);
    report.add_sample(snapshot, filter);
}

impl Sieve {
    /// Returns what is left of a sample without the GPUs whose time is covered, or of which the
    /// `archive` has a fuller sample.
    fn admit(&mut self, mut snapshot: Snapshot, archive: Option<&Archive>) -> Option<Snapshot> {
        self.has_samples = true;
        supply_jobs(&mut snapshot);
        self.unmatched.see(&snapshot);
        self.hosts.unify(&mut snapshot);
        let others = archive.into_iter().flat_map(Archive::next_of_others);
        let is_left = keep_fullest(&mut snapshot, others, &mut self.hosts)
            && self.coverage.keep_new(&mut snapshot);
        self.spans.join_in_sample(&mut snapshot);
        is_left.then_some(snapshot)
    }
}

/// Returns a quarter's parts in order of time, unless its samples must be read.
fn parts_of(
    plan: &Plan,
    quarter: i64,
    open: &mut HashMap<usize, OpenSummary>,
) -> Option<Vec<Part>> {
    let mut parts = Vec::new();
    for &place in plan.quarters.get(&quarter).filter(|_| !plan.is_contested(quarter))? {
        let summary = match open.entry(place) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(plan.files[place].open()?),
        };
        parts.extend(summary.parts(quarter).ok()?);
    }
    parts.sort_by_key(Part::start);
    Some(parts)
}

#[cfg(test)]
mod tests;
