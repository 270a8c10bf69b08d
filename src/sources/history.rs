//! What the folder of `record --dir` knows of this machine's recent past.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::lines::Selection;
use super::replay::{Archive, recordings_in};
use crate::model::daily_name::DailyName;
use crate::model::filter::Filter;
use crate::model::history::History;
use crate::model::idleness::{Idleness, Stretch, Trace};
use crate::model::time_range::TimeRange;
use crate::model::wire::Depth;
use crate::model::{Snapshot, Text};
use crate::platform::{Root, host_meter};

const CHARTED: SignedDuration = SignedDuration::from_hours(1);
/// Idleness is traced back through stretches that grow from the one length to the other.
const SHORTEST_STRETCH: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_STRETCH: SignedDuration = SignedDuration::from_hours(24);
const DAY: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone)]
pub struct HistoryFolder {
    folder: PathBuf,
    root: Root,
}

/// Its methods may block.
struct Listing {
    host: Text,
    files: Vec<PathBuf>,
}

impl HistoryFolder {
    pub fn new(folder: &Path, root: &Root) -> Self {
        Self { folder: folder.into(), root: root.clone() }
    }

    fn list(&self) -> Result<Listing> {
        let host = host_meter(&self.root)().name;
        Ok(Listing { host, files: recordings_in(&self.folder)? })
    }

    /// It may block.
    pub fn last_hour(&self, now: Timestamp, filter: &Filter) -> Result<History> {
        let (mut history, range) =
            (History::default(), TimeRange { since: now - CHARTED, until: now });
        self.list()?.each(Selection { range, depth: Depth::Whole }, |mut snapshot| {
            filter.apply(&mut snapshot);
            history.record(&snapshot);
        })?;
        Ok(history)
    }

    /// Reads on a thread, and sends what it has after each stretch.
    pub fn trace_idleness(self) -> Receiver<Idleness> {
        let (sender, receiver) = mpsc::channel();
        let trace = move || {
            if let Err(error) = self.list().and_then(|listing| listing.trace(&sender)) {
                log::warn!("no history: {error:#}");
            }
        };
        drop(thread::Builder::new().name("history".into()).spawn(trace));
        receiver
    }
}

impl Listing {
    fn each(&self, wanted: Selection, mut take: impl FnMut(Snapshot)) -> Result<()> {
        // A shared folder has the files of many machines and days, and names tell them apart.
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
