//! Reads this machine's recent past from the folder that `record --dir` writes, for the charts and
//! for idle times.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::archive::{Archive, recordings_in};
use super::daily_name::{DailyName, day_of};
use super::idleness::{Stretch, Trace};
use super::summary::store::Store;
use crate::backends::Demand;
use crate::command::Context;
use crate::diagnosis::idleness::Idleness;
use crate::diagnosis::judge::Judge;
use crate::platform::{Root, host_meter};
use crate::snapshot::{Snapshot, Text};
use crate::sources::lines::Selection;
use crate::sources::local::Extension;
use crate::sources::periodic::Timeouts;
use crate::sources::time_range::TimeRange;

const CHARTED: SignedDuration = SignedDuration::from_hours(1);
/// Where there is no summary, idleness is traced back in stretches that grow from this length.
const SHORTEST_STRETCH: SignedDuration = SignedDuration::from_secs(30);
/// About the most samples that a trace reads, so that it costs little. The recorder renews its
/// summary after fewer than these.
const MAX_TRACED: u32 = 400;
const DAY: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone)]
pub struct HistoryFolder {
    folder: PathBuf,
    root: Root,
}

/// The files of the history folder, and this machine's name. The methods may block on the disk.
struct Listing {
    host: Text,
    files: Vec<PathBuf>,
}

impl HistoryFolder {
    /// Returns the folder that the config file names. The folder describes this machine, so other
    /// sources get `None`.
    pub fn of(context: &Context) -> Option<Self> {
        let folder = context.config.history.clone().filter(|_| context.flags.is_this_machine())?;
        Some(Self { folder, root: context.options.root.clone() })
    }

    fn list(&self) -> Result<Listing> {
        let host = host_meter(&self.root)().name;
        Ok(Listing { host, files: recordings_in(&self.folder)? })
    }

    /// Calls `take` with each snapshot of the hour before `now`. The call may block.
    pub fn last_hour(&self, now: Timestamp, take: impl FnMut(Snapshot)) -> Result<()> {
        let range = TimeRange { since: now - CHARTED, until: now };
        self.list()?.each(range, take)
    }

    /// Traces idleness back on a thread, which sends its findings after each stretch.
    pub fn trace_idleness(self) -> RecordedIdleness {
        let (sender, receiver) = mpsc::channel();
        let trace = move || {
            if let Err(error) = self.list().and_then(|listing| listing.trace(&sender)) {
                log::warn!("no history: {error:#}");
            }
        };
        drop(thread::Builder::new().name("history".into()).spawn(trace));
        RecordedIdleness(receiver)
    }
}

/// Receives a longer idle time as older history is read, and hands it to the judge.
pub struct RecordedIdleness(Receiver<Idleness>);

impl Extension for RecordedIdleness {
    fn extend(&mut self, _: &mut Snapshot, judge: &mut Judge, _: Timeouts, _: Demand) {
        if let Some(idleness) = self.0.try_iter().last() {
            judge.set_recorded_idleness(idleness);
        }
    }
}

impl Listing {
    fn each(&self, range: TimeRange, mut take: impl FnMut(Snapshot)) -> Result<()> {
        // A shared folder has the files of many machines and days, so choose among them by name.
        let name = DailyName::of(&self.host);
        let end_of = |file: &Path| name.end_of(file.file_name()?.to_str()?);
        let has_own = self.files.iter().any(|file| end_of(file).is_some());
        let may_have = |file: &&PathBuf| match end_of(file) {
            Some(end) => end > range.since && end - DAY <= range.until,
            None => !has_own,
        };
        let files: Vec<PathBuf> = self.files.iter().filter(may_have).cloned().collect();
        let mut archive = Archive::of_candidates(&files, Selection { range, read_ahead: 0 })?;
        while let Some(snapshot) = archive.read()? {
            if snapshot.host.name == self.host && !snapshot.demo {
                take(snapshot);
            }
        }
        Ok(())
    }

    /// Traces idleness back through the summaries that there are, and through a few samples. No
    /// summary is built, as that would cost the live view seconds for each day.
    fn trace(&self, found: &Sender<Idleness>) -> Result<()> {
        let (mut trace, mut length) = (Trace::new(Timestamp::now()), SHORTEST_STRETCH);
        let mut samples_left = MAX_TRACED;
        while let Some(until) = trace.next_to_read() {
            let summed = self.summed_up_at(until);
            let covered = summed.as_ref().map_or(Timestamp::MIN, |(range, _)| range.until);
            match summed {
                Some((range, stretch)) if until <= covered => trace.extend(range.since, stretch),
                _ if samples_left == 0 => break,
                _ => {
                    let since = until.checked_sub(length)?.max(covered);
                    let (mut stretch, mut samples) = (Stretch::default(), 0);
                    self.each(TimeRange { since, until }, |snapshot| {
                        stretch.add(&snapshot);
                        samples += 1;
                    })?;
                    trace.extend(since, stretch);
                    samples_left = samples_left.saturating_sub(samples);
                    let growth = f64::from(samples_left) / f64::from(samples.max(1));
                    length = length.mul_f64(growth.min(4.0)).clamp(SHORTEST_STRETCH, DAY);
                }
            }
            if found.send(trace.idleness()).is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Returns the part of `time`'s day that has a summary, and what was idle at that part's end.
    fn summed_up_at(&self, time: Timestamp) -> Option<(TimeRange, Stretch)> {
        let name = DailyName::of(&self.host).at(time);
        let file = self.files.iter().find(|file| file.ends_with(&name))?;
        let (day, mut found) = (day_of(&name)?, Store::with_users_cache().find(file)?);
        let is_complete = found.is_complete(file);
        let head = Some(&mut found.summary.head).filter(|head| !head.is_out_of_order)?;
        let stretch = head.idleness.remove(&self.host)?;
        let until = if is_complete { day.until } else { stretch.end()? };
        Some((TimeRange { until, ..day }, stretch))
    }
}
