//! Any number of recordings as one, in the order of time. A copy of a sample is dropped.

mod foreign;
mod members;
pub mod reader;
mod repack;
mod seen;

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use self::reader::RecordingReader;
use self::seen::Seen;
use crate::snapshot::{Snapshot, Text};
use crate::sources::lines::Selection;
use crate::sources::time_range::TimeRange;

/// In a folder, other files are passed over.
const EXTENSIONS: [&str; 4] = ["gz", "jsonl", "json", "ndjson"];

struct Entry {
    /// As the user named it.
    name: PathBuf,
    /// Of its first snapshot. Nothing for a pipe, which can be read only once.
    start: Option<Timestamp>,
    bytes: u64,
    /// Set at the first seek: a copy in which that is quick, if the file needs one.
    repacked: Option<Option<File>>,
}

/// A file is open only while the time of reading lies within it.
struct Cursor {
    entry: usize,
    recording: RecordingReader,
    next: Option<Snapshot>,
}

pub struct Archive {
    /// The earliest first.
    entries: Vec<Entry>,
    /// How many of them have been opened.
    opened: usize,
    cursors: Vec<Cursor>,
    asked_for: Selection,
    /// The same, from where it was last moved to.
    wanted: Selection,
    /// Nothing where the reader of the snapshots drops those that overlap.
    seen: Option<Seen>,
    warnings: Vec<Text>,
    /// The latest snapshot before that place.
    passed_over: Option<Timestamp>,
    has_sought: bool,
}

fn path_of(name: &Path) -> &Path {
    if name == "-" { Path::new("/dev/stdin") } else { name }
}

fn failure(name: &Path) -> String {
    format!("cannot read {}", name.display())
}

/// The files in a folder that may be recordings, by name.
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
        // A socket cannot be opened by its name.
        if self.name == *"-" && self.start.is_none() {
            return RecordingReader::of_file(io::stdin().as_fd().try_clone_to_owned()?.into());
        }
        let path = path_of(&self.name);
        if is_seeking && self.repacked.is_none() {
            // With no room for a copy, seeking is only slower.
            self.repacked = Some(repack::into_members(path).unwrap_or(None));
        }
        let Some(Some(copy)) = &mut self.repacked else { return RecordingReader::open(path) };
        self.bytes = copy.metadata()?.len();
        copy.rewind()?;
        RecordingReader::of_file(copy.try_clone()?)
    }
}

/// The recordings among these files, and why each of the others is none.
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
    /// Each of `names` is a file, a folder, or `-` for stdin.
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

    /// Of those files that are recordings.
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
            warnings,
            passed_over: None,
            has_sought: false,
        }
    }

    /// Call it before the first snapshot is read.
    pub fn select(&mut self, wanted: Selection) {
        (self.asked_for, self.wanted) = (wanted, wanted);
    }

    /// Telling copies apart takes memory for each sample.
    pub fn keeping_copies(self) -> Self {
        Self { seen: None, ..self }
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

    /// Gives every open file its next snapshot, and opens those that may have an earlier one.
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

    /// A file that has ended or failed is closed.
    fn advance(&mut self, place: usize) -> Result<()> {
        let Cursor { entry, recording, next } = &mut self.cursors[place];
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

    /// The next snapshot of each open file, but for the one that was just read from.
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

    pub fn has_a_pipe(&self) -> bool {
        self.entries.iter().any(|entry| entry.start.is_none())
    }

    /// Of the first snapshot of all, whether it is wanted or not.
    pub fn start(&self) -> Option<Timestamp> {
        self.entries.first()?.start
    }

    /// The time of the last snapshot of all. Files from after `now`, as a wrong clock leaves them,
    /// count only if there are no others.
    pub fn end(&self, now: Timestamp) -> Option<Timestamp> {
        let latest_start = self.start()?.max(now);
        let end_of = |entry: &Entry| RecordingReader::open(path_of(&entry.name)).ok()?.last_time();
        self.entries
            .iter()
            .filter(|entry| entry.start <= Some(latest_start))
            .filter_map(end_of)
            .max()
    }

    /// The time that was selected.
    pub fn range(&self) -> TimeRange {
        self.asked_for.range
    }

    /// Moves to the first snapshot from `time` on, and returns the time of the last one before it.
    pub fn seek(&mut self, time: Timestamp) -> Result<Option<Timestamp>> {
        let range = self.asked_for.range;
        self.wanted.range.since = time.max(range.since).min(range.until);
        (self.opened, self.passed_over, self.has_sought) = (0, None, true);
        self.seen.iter_mut().for_each(|seen| *seen = Seen::default());
        self.cursors.clear();
        self.fill()?;
        Ok(self.passed_over.filter(|&time| range.contains(time)))
    }
}
