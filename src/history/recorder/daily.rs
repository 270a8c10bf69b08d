//! A folder with a recording for each day, from which the old recordings are deleted.
//!
//! A clock can be wrong by years, so the clock alone never makes a file old: the files that have
//! been recorded since must confirm its age.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};

use super::file::is_a_recording;
use crate::history::daily_name::DailyName;
use crate::history::summary::store::prune;

const DAY: SignedDuration = SignedDuration::from_hours(24);
/// A gap between two files may be an outage or a wrong clock. The gap adds to the age of earlier
/// files only once this many days have been recorded after it.
const DAYS_THAT_CONFIRM_A_GAP: usize = 7;
const LONG_GAP: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Whether a time follows on from the sample before it, or rests on one reading of the clock.
#[derive(Clone, Copy, PartialEq)]
pub enum Clock {
    Steady,
    Unconfirmed,
}

#[derive(Clone)]
pub struct DailyFiles {
    pub folder: PathBuf,
    pub name: DailyName,
    /// How long files are kept, or `None` to keep them for ever.
    pub keep: Option<Duration>,
}

impl DailyFiles {
    pub fn path(&self, time: Timestamp) -> PathBuf {
        self.folder.join(self.name.at(time))
    }

    /// Whether the folder has the setgid bit, which says that it has been set up for a group to
    /// read.
    pub fn is_for_a_group(&self) -> bool {
        const SETGID: u32 = 0o2000;
        self.folder.metadata().is_ok_and(|folder| folder.mode() & SETGID != 0)
    }

    pub fn create_folder(&self) -> Result<()> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        created.with_context(|| format!("cannot make the folder {}", self.folder.display()))
    }

    /// Deletes the recordings that are older than `keep`, and their summaries. The caller holds the lock on the file of
    /// `now`, and has not yet written to it.
    pub fn delete_old(&self, now: Timestamp, clock: Clock) {
        let Some(keep) = self.keep else { return };
        let files = self.own_recordings();
        let is_evidence = |(start, path): &&(Timestamp, PathBuf)| {
            let is_written = || path.metadata().is_ok_and(|file| file.len() > 0);
            *start <= now && (clock == Clock::Steady || is_written())
        };
        let mut days: Vec<Timestamp> =
            files.iter().filter(is_evidence).map(|file| file.0).collect();
        if clock == Clock::Unconfirmed {
            drop_outliers(&mut days);
        }
        let Some(cutoff) = confirmed_time(&days, now).and_then(|time| time.checked_sub(keep).ok())
        else {
            return;
        };
        for (_, path) in files.iter().filter(|(start, _)| cutoff.duration_since(*start) >= DAY) {
            let deleted = fs::remove_file(path);
            log::info!("deleting {}: {deleted:?}", path.display());
        }
        prune(&self.folder, &self.folder);
    }

    /// Returns the plain files that have this machine's name and hold a recording, each with the
    /// start of its day, the earliest first.
    pub fn own_recordings(&self) -> Vec<(Timestamp, PathBuf)> {
        let own = |entry: fs::DirEntry| {
            let start = self.name.end_of(entry.file_name().to_str()?)?.checked_sub(DAY).ok()?;
            let is_plain = entry.file_type().is_ok_and(|kind| kind.is_file());
            (is_plain && is_a_recording(&entry.path())).then(|| (start, entry.path()))
        };
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries.filter_map(own).collect();
        files.sort();
        files
    }
}

/// Drops the days after a long gap, unless they are the majority. A clock that is briefly wrong at
/// each boot leaves such days, but never more of them than true days.
fn drop_outliers(days: &mut Vec<Timestamp>) {
    let follows_gap = |&place: &usize| days[place].duration_since(days[place - 1]) > LONG_GAP;
    if let Some(place) = (days.len().div_ceil(2)..days.len()).find(follows_gap) {
        days.truncate(place);
    }
}

/// Returns the latest time that both the clock and the recorded days confirm. `days` has the start
/// of each day, in order. The latest few are counted as consecutive, whatever their dates.
fn confirmed_time(days: &[Timestamp], now: Timestamp) -> Option<Timestamp> {
    let latest = &days[days.len().saturating_sub(DAYS_THAT_CONFIRM_A_GAP)..];
    let (first, later) = latest.split_first()?;
    Some(first.checked_add(DAY * later.len() as i32).ok()?.min(now))
}
