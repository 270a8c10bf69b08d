//! Decides which recordings of a report have summaries, and for which times those can be used.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use rayon::prelude::*;

use super::host_names::HostNames;
use super::progress::Progress;
use crate::history::archive::failure;
use crate::history::archive::reader::RecordingReader;
use crate::history::daily_name::day_of;
use crate::history::summary::store::{self, Found, Store};
use crate::history::summary::{Head, Machine, OpenSummary, Summary};
use crate::history::tally::QUARTER_MILLISECONDS;
use crate::platform::worker::lock;
use crate::sources::lines::Selection;
use crate::sources::time_range::TimeRange;

pub struct Plan {
    pub files: Vec<SummedFile>,
    /// For each quarter of an hour that has samples, the indices of the files that have them.
    pub quarters: BTreeMap<i64, Vec<usize>>,
    /// The times in which samples must be compared one by one: where two recordings have one
    /// machine, or a recording is out of order.
    contested: Vec<TimeRange>,
}

pub struct SummedFile {
    pub recording: PathBuf,
    pub head: Head,
    quarters: Vec<i64>,
    summary: Kept,
}

/// A summary stays on disk until its time is read, so that memory does not grow with the days.
enum Kept {
    InFile(PathBuf),
    InMemory(Box<Summary>),
}

impl SummedFile {
    fn of(recording: &Path, Found { summary, path, .. }: Found) -> Self {
        let head = Head { idleness: BTreeMap::new(), ..summary.head.clone() };
        let quarters = summary.quarters().collect();
        let summary = path.map_or_else(|| Kept::InMemory(summary.into()), Kept::InFile);
        Self { recording: recording.into(), head, quarters, summary }
    }

    /// Returns `None` if the summary has been damaged or deleted since the plan was made.
    pub fn open(&self) -> Option<OpenSummary> {
        match &self.summary {
            Kept::InFile(path) => store::load(path)?.open().ok(),
            Kept::InMemory(summary) => summary.open().ok(),
        }
    }

    pub fn ends_by(&self, quarter: i64) -> bool {
        self.quarters.last() <= Some(&quarter)
    }
}

pub fn time_of(quarter: i64) -> TimeRange {
    let start =
        |number: i64| Timestamp::from_millisecond(number.saturating_mul(QUARTER_MILLISECONDS));
    let until = start(quarter.saturating_add(1))
        .and_then(|it| it.checked_sub(SignedDuration::from_nanos(1)));
    TimeRange {
        since: start(quarter).unwrap_or(Timestamp::MIN),
        until: until.unwrap_or(Timestamp::MAX),
    }
}

/// Returns the day of a daily file that starts at `start`, or `None` for any other file.
fn day_of_file(path: &Path, start: Timestamp) -> Option<TimeRange> {
    day_of(path.file_name()?.to_str()?).filter(|day| day.contains(start))
}

/// Whether a daily file from before `range` may reach into it, as when days were joined with `cat`.
fn goes_on(path: &Path, range: TimeRange, store: &Store) -> bool {
    let modified = path.metadata().map(|file| file.mtime());
    let last = || match store.find(path).filter(|found| found.is_complete(path)) {
        Some(found) => found.summary.head.machines.iter().map(|machine| machine.last.0).max(),
        None => RecordingReader::open(path).ok()?.last_time(),
    };
    modified.is_ok_and(|second| second >= range.since.as_second()) && last() >= Some(range.since)
}

/// Returns about how much of `range` the daily ones among `files` cover.
pub fn daily_length(
    files: &[(&Path, Timestamp)],
    range: TimeRange,
    now: Timestamp,
) -> SignedDuration {
    let own = |&(path, start): &(&Path, Timestamp)| {
        let until = day_of_file(path, start)?.until.min(now.max(start));
        TimeRange { since: start, until }.within(range)
    };
    let whole = files.iter().filter_map(own).reduce(TimeRange::with);
    whole.map_or(SignedDuration::ZERO, |whole| whole.until.duration_since(whole.since))
}

impl Plan {
    /// Brings the summaries of the daily files up to date, on all cores, and sums up the others.
    pub fn new(
        files: &[(&Path, Timestamp)],
        wanted: Selection,
        progress: &mut Progress,
    ) -> Result<Self> {
        let store = Store::with_users_cache();
        let is_wanted = |&&(path, start): &&(&Path, Timestamp)| {
            day_of_file(path, start).is_none_or(|day| {
                let may_go_on =
                    || day.until < wanted.range.since && goes_on(path, wanted.range, &store);
                day.within(wanted.range).is_some() || may_go_on()
            })
        };
        let files: Vec<_> = files.par_iter().filter(is_wanted).collect();
        let progress = Mutex::new((progress, 0));
        let sum_up = |&&(path, start): &&(&Path, Timestamp)| {
            let found = match day_of_file(path, start) {
                Some(_) => store.update(path, wanted.read_ahead),
                None => store::sum_up(path, wanted),
            };
            let (progress, done) = &mut *lock(&progress);
            *done += 1;
            progress.show(|| *done as f64 / files.len() as f64);
            Ok(SummedFile::of(path, found.with_context(|| failure(path))?))
        };
        let files: Vec<SummedFile> = files.par_iter().map(sum_up).collect::<Result<_>>()?;
        store.prune(files.iter().map(|file| &*file.recording));

        let mut quarters = BTreeMap::<_, Vec<usize>>::new();
        for (place, file) in files.iter().enumerate() {
            file.quarters
                .iter()
                .for_each(|&number| quarters.entry(number).or_default().push(place));
        }
        quarters.retain(|&number, _| time_of(number).within(wanted.range).is_some());
        Ok(Self { contested: contested(&files), files, quarters })
    }

    /// Has a further time read sample by sample.
    pub fn read_samples_of(&mut self, time: TimeRange) {
        self.contested.push(time);
    }

    pub fn is_contested(&self, quarter: i64) -> bool {
        self.contested.iter().any(|range| range.within(time_of(quarter)).is_some())
    }
}

fn contested(files: &[SummedFile]) -> Vec<TimeRange> {
    let of_file = |(place, file): (usize, &SummedFile)| {
        Vec::from_iter(file.head.machines.iter().map(|machine| (place, machine.clone())))
    };
    let mut machines = Vec::from_iter(files.iter().enumerate().flat_map(of_file));
    machines.sort_by_key(|(_, machine)| machine.first);
    let (mut names, mut contested) = (HostNames::default(), Vec::new());
    // The entries of each machine that have not ended at the time that is being looked at.
    let mut running = HashMap::<_, Vec<&(usize, Machine)>>::new();
    for entry @ (place, machine) in &machines {
        let sample = machine.first_sample();
        let step = SignedDuration::from_secs_f64(sample.longest_step_seconds());
        let padded = |until: Timestamp| TimeRange {
            since: machine.first.0.checked_sub(step).unwrap_or(Timestamp::MIN),
            until: until.checked_add(step).unwrap_or(Timestamp::MAX),
        };
        if files[*place].head.is_out_of_order {
            contested.push(padded(machine.last.0));
        }
        let others = running.entry(names.name_of(&sample)).or_default();
        others.retain(|(_, other)| other.last >= machine.first);
        let rivals =
            others.iter().filter(|(file, other)| file != place || other.name != machine.name);
        contested.extend(rivals.map(|(_, other)| padded(other.last.min(machine.last).0)));
        others.push(entry);
    }
    contested
}
