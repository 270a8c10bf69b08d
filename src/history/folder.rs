//! Reads this machine's recent past from the folder that `record --dir` writes, for the charts and
//! for idle times.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::archive::{Archive, recordings_in};
use super::daily_name::DailyName;
use super::idleness::{Stretch, Trace};
use crate::backends::Demand;
use crate::command::Context;
use crate::diagnosis::idleness::Idleness;
use crate::diagnosis::judge::Judge;
use crate::platform::{Root, host_meter};
use crate::snapshot::wire::Depth;
use crate::snapshot::{Snapshot, Text};
use crate::sources::lines::Selection;
use crate::sources::local::Extension;
use crate::sources::periodic::Timeouts;
use crate::sources::time_range::TimeRange;

const CHARTED: SignedDuration = SignedDuration::from_hours(1);
/// Idleness is traced back in stretches that grow from this length to [`LONGEST_STRETCH`].
const SHORTEST_STRETCH: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_STRETCH: SignedDuration = SignedDuration::from_hours(24);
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
        self.list()?.each(Selection { range, depth: Depth::Whole }, take)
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
    fn each(&self, wanted: Selection, mut take: impl FnMut(Snapshot)) -> Result<()> {
        // A shared folder has the files of many machines and days, so choose among them by name.
        let name = DailyName::of(&self.host);
        let end_of = |file: &Path| name.end_of(file.file_name()?.to_str()?);
        let has_own = self.files.iter().any(|file| end_of(file).is_some());
        let may_have = |file: &&PathBuf| match end_of(file) {
            Some(end) => end >= wanted.range.since && end - DAY <= wanted.range.until,
            None => !has_own,
        };
        let files: Vec<PathBuf> = self.files.iter().filter(may_have).cloned().collect();
        let mut archive = Archive::of_candidates(&files, wanted)?;
        while let Some(snapshot) = archive.read()? {
            if snapshot.host.name == self.host && !snapshot.demo {
                take(snapshot);
            }
        }
        Ok(())
    }

    fn trace(&self, found: &Sender<Idleness>) -> Result<()> {
        let (mut trace, mut length) = (Trace::new(Timestamp::now()), SHORTEST_STRETCH);
        while let Some(until) = trace.next_to_read() {
            let range = TimeRange { since: until.checked_sub(length)?, until };
            let mut stretch = Stretch::new(range);
            self.each(Selection { range, depth: Depth::Outline }, |snapshot| {
                stretch.add(&snapshot)
            })?;
            trace.extend(stretch);
            if found.send(trace.idleness()).is_err() {
                break;
            }
            length = LONGEST_STRETCH.min(length * 4);
        }
        Ok(())
    }
}
