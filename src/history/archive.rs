//! Reads any number of recordings as one, in order of time, and drops duplicate samples.
//!
//! Each file is read by a `reader`, which unzips with `members` and refuses converted files with
//! the help of `foreign`. `repack` makes seeking quick in a file that was gzipped whole, and `seen`
//! finds the duplicates. `rounds` joins the parts of a job that spans hosts.

mod foreign;
mod members;
pub mod reader;
mod repack;
mod rounds;
mod seen;

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use self::reader::RecordingReader;
use self::rounds::Rounds;
use self::seen::Seen;
use crate::snapshot::{Snapshot, Text};
use crate::sources::lines::Selection;
use crate::sources::time_range::TimeRange;

/// The extensions of recordings. Other files in a folder are ignored.
const EXTENSIONS: [&str; 4] = ["gz", "jsonl", "json", "ndjson"];

/// The most bytes that are read ahead in all open files together.
const MAX_READ_AHEAD: usize = 4 << 20;

struct Entry {
    /// The file's name as the user gave it.
    name: PathBuf,
    /// The time of the file's first snapshot. `None` for a pipe, which can be read only once.
    start: Option<Timestamp>,
    bytes: u64,
    /// Set at the first seek, to a copy in which seeking is quick if the file needs one.
    repacked: Option<Option<File>>,
}

/// An open file and its next snapshot. A file is open only while the time being read lies within
/// it.
struct Cursor {
    entry: usize,
    recording: RecordingReader,
    next: Option<Snapshot>,
}

pub struct Archive {
    /// The files, sorted by their first snapshot.
    entries: Vec<Entry>,
    /// How many of `entries` have been opened.
    opened: usize,
    cursors: Vec<Cursor>,
    asked_for: Selection,
    /// Like `asked_for`, but starting at the target of the last seek.
    wanted: Selection,
    /// The filter of duplicates. `None` if the caller drops overlapping snapshots itself.
    seen: Option<Seen>,
    rounds: Rounds,
    warnings: Vec<Text>,
    /// The time of the latest snapshot that was skipped for being before `wanted`.
    passed_over: Option<Timestamp>,
    has_sought: bool,
}

fn path_of(name: &Path) -> &Path {
    if name == "-" { Path::new("/dev/stdin") } else { name }
}

pub fn failure(name: &Path) -> String {
    format!("cannot read {}", name.display())
}

/// Lists the files in a folder whose names suggest a recording, sorted by name.
pub fn recordings_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| failure(folder))?;
    let is_candidate = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        // logrotate puts a number or a date after the name.
        let has_extension = name.split(['.', '-']).skip(1).any(|part| EXTENSIONS.contains(&part));
        has_extension
            && !name.starts_with('.')
            && path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0)
    };
    let mut paths: Vec<_> =
        entries.flatten().map(|entry| entry.path()).filter(is_candidate).collect();
    paths.sort();
    Ok(paths)
}

impl Entry {
    fn of(name: &Path) -> Result<Self> {
        let metadata = path_of(name).metadata().with_context(|| failure(name))?;
        let mut entry =
            Self { name: name.into(), start: None, bytes: metadata.len(), repacked: None };
        if metadata.is_file() {
            let first =
                || -> Result<Timestamp> { Ok(RecordingReader::open(path_of(name))?.next_time()?) };
            entry.start = Some(first().with_context(|| failure(name))?);
        }
        Ok(entry)
    }

    fn open(&mut self, is_seeking: bool) -> io::Result<RecordingReader> {
        // Stdin is used directly, as it may be a socket, which cannot be opened by its name.
        if self.name == *"-" && self.start.is_none() {
            return RecordingReader::of_file(io::stdin().as_fd().try_clone_to_owned()?.into());
        }
        let path = path_of(&self.name);
        if is_seeking && self.repacked.is_none() {
            // A failure, such as a full disk, is ignored: without the copy, seeking is only slower.
            self.repacked = Some(repack::into_members(path).unwrap_or(None));
        }
        let Some(Some(copy)) = &mut self.repacked else { return RecordingReader::open(path) };
        self.bytes = copy.metadata()?.len();
        copy.rewind()?;
        RecordingReader::of_file(copy.try_clone()?)
    }
}

/// Returns the recordings among `files`, and the reason for refusing each other file.
fn split_recordings(files: &[PathBuf]) -> (Vec<Entry>, Vec<Text>) {
    let (mut entries, mut refusals) = (Vec::new(), Vec::new());
    for file in files {
        match Entry::of(file) {
            Ok(entry) => entries.push(entry),
            Err(error) => refusals.push(format!("{error:#}").into()),
        }
    }
    (entries, refusals)
}

impl Archive {
    /// Opens recordings. Each of `names` is a file, a folder, or `-` for stdin.
    pub fn open(names: &[PathBuf]) -> Result<Self> {
        let (mut entries, mut warnings) = (Vec::new(), Vec::new());
        for name in names {
            if !path_of(name).is_dir() {
                entries.push(Entry::of(name)?);
                continue;
            }
            let (found, refusals) = split_recordings(&recordings_in(name)?);
            let cause = refusals.first().map(|first| format!(": {first}")).unwrap_or_default();
            ensure!(!found.is_empty(), "{} holds no recording{cause}", name.display());
            entries.extend(found);
            warnings.extend(refusals);
        }
        Ok(Self::new(entries, warnings, Selection::default()))
    }

    /// Opens the recordings among `files`. Any other file gives a warning, or an error if there is
    /// no recording at all.
    pub fn of_candidates(files: &[PathBuf], wanted: Selection) -> Result<Self> {
        let (entries, mut refusals) = split_recordings(files);
        match refusals.pop().filter(|_| entries.is_empty()) {
            Some(refusal) => bail!(refusal),
            None => Ok(Self::new(entries, refusals, wanted)),
        }
    }

    fn new(mut entries: Vec<Entry>, warnings: Vec<Text>, wanted: Selection) -> Self {
        entries.sort_by_key(|entry| entry.start);
        Self {
            entries,
            opened: 0,
            cursors: Vec::new(),
            asked_for: wanted,
            wanted,
            seen: Some(Seen::default()),
            rounds: Rounds::default(),
            warnings,
            passed_over: None,
            has_sought: false,
        }
    }

    /// Chooses which snapshots are read. Call this before the first is read.
    pub fn select(&mut self, wanted: Selection) {
        (self.asked_for, self.wanted) = (wanted, wanted);
    }

    /// Turns off the dropping of duplicates, which takes memory for each sample.
    pub fn keep_copies(&mut self) {
        self.seen = None;
    }

    pub fn read(&mut self) -> Result<Option<Snapshot>> {
        loop {
            self.fill()?;
            let earliest =
                self.cursors.iter_mut().min_by_key(|it| it.next.as_ref().map(|next| next.time));
            let Some(snapshot) = earliest.and_then(|cursor| cursor.next.take()) else {
                return Ok(None);
            };
            if self.seen.as_mut().is_none_or(|seen| seen.is_new(&snapshot)) {
                return Ok(Some(snapshot));
            }
        }
    }

    /// Like [`Self::read`], with each job that spans hosts judged as a whole.
    pub fn read_joined(&mut self) -> Result<Option<Snapshot>> {
        let mut rounds = std::mem::take(&mut self.rounds);
        let next = rounds.next(|| self.read());
        self.rounds = rounds;
        next
    }

    /// If the last snapshot of [`Self::read_joined`] began a round, returns those of the other
    /// hosts.
    pub fn rest_of_new_round(&self) -> impl Iterator<Item = &Snapshot> {
        self.rounds.rest_of_new_round()
    }

    /// Gives every open file its next snapshot, and opens the files that may have an earlier one.
    fn fill(&mut self) -> Result<()> {
        loop {
            while let Some(place) = self.cursors.iter().position(|cursor| cursor.next.is_none()) {
                self.advance(place)?;
            }
            let earliest = self.cursors.iter().filter_map(|it| Some(it.next.as_ref()?.time)).min();
            let is_due = |entry: &&Entry| earliest.is_none() || entry.start <= earliest;
            if self.entries.get(self.opened).filter(is_due).is_none() {
                return Ok(());
            }
            let entry = self.opened;
            self.opened += 1;
            let opened = self.entries[entry].open(self.has_sought);
            let name = &self.entries[entry].name;
            let mut recording = opened.with_context(|| failure(name))?;
            recording.select(self.wanted).with_context(|| failure(name))?;
            self.cursors.push(Cursor { entry, recording, next: None });
        }
    }

    /// Reads a cursor's next snapshot, and closes its file if that has ended or failed.
    fn advance(&mut self, place: usize) -> Result<()> {
        let share = MAX_READ_AHEAD / self.cursors.len();
        let Cursor { entry, recording, next } = &mut self.cursors[place];
        recording.limit_read_ahead(share);
        let (name, read) = (&self.entries[*entry].name, recording.read());
        let named = |warning| Text::from(format!("{}: {warning}", name.display()));
        self.warnings.extend(recording.take_warnings().into_iter().map(named));
        self.passed_over = self.passed_over.max(recording.passed_over);
        match read {
            Ok(Some(snapshot)) => *next = Some(snapshot),
            ended => {
                self.cursors.remove(place);
                ended.with_context(|| failure(name))?;
            }
        }
        Ok(())
    }

    /// Returns the next snapshot of each open file, except the file that was just read from.
    pub fn next_of_others(&self) -> impl Iterator<Item = &Snapshot> {
        self.cursors.iter().filter_map(|cursor| cursor.next.as_ref())
    }

    pub fn take_warnings(&mut self) -> Vec<Text> {
        std::mem::take(&mut self.warnings)
    }

    /// The share of all the files' bytes that has been read.
    pub fn progress(&mut self) -> f64 {
        let bytes = |entries: &[Entry]| entries.iter().map(|entry| entry.bytes).sum::<u64>();
        let unread =
            |it: &mut Cursor| self.entries[it.entry].bytes.saturating_sub(it.recording.offset());
        let ahead: u64 = self.cursors.iter_mut().map(unread).sum();
        (bytes(&self.entries[..self.opened]) - ahead) as f64 / bytes(&self.entries).max(1) as f64
    }

    /// Returns each file with the time of its first snapshot, or `None` if one of them can be read
    /// only once.
    pub fn files(&self) -> Option<Vec<(&Path, Timestamp)>> {
        let reopens = |entry: &Entry| entry.name != *"-";
        self.entries.iter().map(|it| Some((&*it.name, it.start.filter(|_| reopens(it))?))).collect()
    }

    pub fn has_a_pipe(&self) -> bool {
        self.entries.iter().any(|entry| entry.start.is_none())
    }

    /// Returns the time of the very first snapshot, whether or not it is selected.
    pub fn start(&self) -> Option<Timestamp> {
        self.entries.first()?.start
    }

    /// Returns the time of the very last snapshot. Files that start after `now`, which a wrong
    /// clock leaves behind, count only if there are no others.
    pub fn end(&self, now: Timestamp) -> Option<Timestamp> {
        let latest_start = self.start()?.max(now);
        let end_of = |entry: &Entry| RecordingReader::open(path_of(&entry.name)).ok()?.last_time();
        self.entries
            .iter()
            .filter(|entry| entry.start <= Some(latest_start))
            .filter_map(end_of)
            .max()
    }

    /// Returns the selected range of time.
    pub fn range(&self) -> TimeRange {
        self.asked_for.range
    }

    /// Moves to the first snapshot at or after `time`, and returns the time of the snapshot before
    /// it.
    pub fn seek(&mut self, time: Timestamp) -> Result<Option<Timestamp>> {
        let range = self.asked_for.range;
        self.wanted.range.since = time.max(range.since).min(range.until);
        (self.opened, self.passed_over, self.has_sought) = (0, None, true);
        self.seen.iter_mut().for_each(|seen| *seen = Seen::default());
        self.cursors.clear();
        self.rounds = Rounds::default();
        self.fill()?;
        Ok(self.passed_over.filter(|&time| range.contains(time)))
    }
}
