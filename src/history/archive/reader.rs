//! Reads one recording, a snapshot at a time, and finds a time in it by bisection.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::iter;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};

use super::foreign;
use super::members::{Members, is_zipped, seek_to_member};
use crate::snapshot::{Snapshot, Text};
use crate::sources::lines::{Line, Lines, ReadError, Selection};
use crate::sources::time_range::TimeRange;

/// Bisection stops at a stretch of this many bytes, which is quicker to read through.
const SHORT_STRETCH: u64 = 16 * 1024;
/// How many bytes are searched for a member. A file that another program zipped has no members to
/// find, and would otherwise be searched to its end.
pub const MAX_SEARCH: u64 = 4 << 20;
/// A file counts as sorted if its times are in order at this many evenly spaced places.
const PROBES: u64 = 32;
pub const SMALLEST_BISECTED: u64 = PROBES * SHORT_STRETCH;
/// How far out of order a sorted file may be, as the samples of several hosts are written slightly
/// out of order.
const DISORDER: SignedDuration = SignedDuration::from_secs(60);
const MAX_WARNINGS: usize = 20;

pub struct RecordingReader {
    file: File,
    zipped: bool,
    input_text: Box<dyn TextInput>,
    lines: Lines,
    warnings: Vec<Text>,
    skipped: usize,
    wanted: Selection,
    /// Whether the file is sorted by time, so that reading can stop after the wanted range.
    is_in_order: bool,
    /// The time of the latest snapshot that was skipped for being too early.
    pub passed_over: Option<Timestamp>,
}

impl RecordingReader {
    /// Opens a recording. Its content, and not its name, tells whether it is gzipped.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::of_file(File::open(path)?)
    }

    pub fn of_file(file: File) -> io::Result<Self> {
        let mut input = BufReader::new(file.try_clone()?);
        let zipped = is_zipped(&mut input)?;
        let mut input_text = unzipped(input, zipped);
        if let Some(cause) = foreign::cause(input_text.fill_buf()?, zipped) {
            return Err(io::Error::other(cause));
        }
        Ok(Self {
            file,
            zipped,
            input_text,
            lines: Lines::from_start(),
            warnings: Vec::new(),
            skipped: 0,
            wanted: Selection::default(),
            is_in_order: false,
            passed_over: None,
        })
    }

    /// Opens a recording to read on from `offset`, at which an earlier reader found its end.
    pub fn from_offset(mut file: File, offset: u64) -> io::Result<Self> {
        file.rewind()?;
        let mut reader = Self::of_file(file)?;
        if offset > 0 {
            reader.file.seek(SeekFrom::Start(offset))?;
            reader.input_text = unzipped(BufReader::new(reader.file.try_clone()?), reader.zipped);
            reader.lines = Lines::from_middle();
        }
        Ok(reader)
    }

    /// Returns the length that the file had when [`Self::read`] found its end.
    pub fn bytes_read(&mut self) -> io::Result<u64> {
        self.file.stream_position()
    }

    /// Lowers the bytes that are read ahead, as when many files are open at once.
    pub fn limit_read_ahead(&mut self, bytes: usize) {
        self.wanted.read_ahead = self.wanted.read_ahead.min(bytes);
    }

    pub fn read(&mut self) -> Result<Option<Snapshot>, ReadError> {
        loop {
            match self.lines.next(&mut self.input_text, self.wanted)? {
                Some(Line::Outside(time)) if time < self.wanted.range.since => {
                    self.passed_over = self.passed_over.max(Some(time));
                }
                Some(Line::Outside(time)) => {
                    if self.is_in_order && time.duration_since(self.wanted.range.until) > DISORDER {
                        return Ok(None);
                    }
                }
                Some(Line::Snapshot(snapshot)) => return Ok(Some(*snapshot)),
                Some(Line::Skipped(warning)) => {
                    self.skipped += 1;
                    match self.skipped {
                        ..MAX_WARNINGS => self.warnings.push(warning),
                        MAX_WARNINGS => self
                            .warnings
                            .push(format!("{warning}; later ones go unreported").into()),
                        _ => {}
                    }
                }
                None => return Ok(None),
            }
        }
    }

    pub fn take_warnings(&mut self) -> Vec<Text> {
        std::mem::take(&mut self.warnings)
    }

    /// Returns how many bytes of the file lie before the last snapshot read.
    pub fn offset(&mut self) -> u64 {
        self.input_text.offset().unwrap_or(0)
    }

    /// Restricts reading to the `wanted` snapshots, and seeks to near their start if the file is
    /// sorted. Call this before the first snapshot is read.
    pub fn select(&mut self, wanted: Selection) -> io::Result<()> {
        self.wanted = wanted;
        let metadata = self.file.metadata()?;
        if wanted.range == TimeRange::default()
            || !metadata.is_file()
            || metadata.len() < SMALLEST_BISECTED
        {
            return Ok(());
        }
        self.is_in_order = self.looks_in_order(metadata.len())?;
        let (mut low, mut high) = (0, if self.is_in_order { metadata.len() } else { 0 });
        while high - low > SHORT_STRETCH {
            let middle = low + (high - low) / 2;
            let is_earlier = self
                .time_at(middle)?
                .is_some_and(|time| wanted.range.since.duration_since(time) > DISORDER);
            *(if is_earlier { &mut low } else { &mut high }) = middle;
        }
        self.enter_at(low).map(drop)
    }

    /// Probes whether the file is sorted by time. Files that were joined with `cat` may not be.
    fn looks_in_order(&mut self, length: u64) -> io::Result<bool> {
        let mut latest = Timestamp::MIN;
        for probe in 0..PROBES {
            match self.time_at(length / PROBES * probe)? {
                Some(time) if latest.duration_since(time) <= DISORDER => latest = time.max(latest),
                // A late probe may find no snapshot, as the last member may be a long one.
                None if probe > PROBES / 2 => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Returns the time of the first snapshot at or after `offset`.
    fn time_at(&mut self, offset: u64) -> io::Result<Option<Timestamp>> {
        Ok(if self.enter_at(offset)? { self.next_time().ok() } else { None })
    }

    /// Skips the next snapshot, and returns its time.
    pub fn next_time(&mut self) -> Result<Timestamp, ReadError> {
        let range = TimeRange { since: Timestamp::MAX, until: Timestamp::MIN };
        loop {
            match self.lines.next(&mut self.input_text, Selection { range, read_ahead: 0 })? {
                Some(Line::Outside(time)) => return Ok(time),
                Some(_) => {}
                None => return Err(ReadError::NoSnapshots),
            }
        }
    }

    /// Returns the latest time near the end of the file. An ever longer tail is read until a
    /// snapshot is found.
    pub fn last_time(mut self) -> Option<Timestamp> {
        let (length, mut tail) = (self.file.metadata().ok()?.len(), SHORT_STRETCH);
        loop {
            let offset = length.saturating_sub(tail);
            let is_entered = self.enter_at(offset).ok()?;
            let last = iter::from_fn(|| is_entered.then(|| self.next_time().ok())?).max();
            if last.is_some() || offset == 0 {
                return last;
            }
            tail = tail.saturating_mul(8);
        }
    }

    /// Moves to the first whole line or member at or after `offset`, and returns whether there is
    /// one.
    fn enter_at(&mut self, offset: u64) -> io::Result<bool> {
        let mut input = BufReader::new(self.file.try_clone()?);
        input.seek(SeekFrom::Start(offset))?;
        let found = match self.zipped {
            _ if offset == 0 => true,
            true => seek_to_member(&mut input, offset, offset + MAX_SEARCH)?,
            false => input.skip_until(b'\n')? > 0,
        };
        self.input_text = unzipped(input, self.zipped);
        self.lines = if offset == 0 { Lines::from_start() } else { Lines::from_middle() };
        Ok(found)
    }
}

/// The recording's text, and where in the file it comes from.
trait TextInput: BufRead + Send {
    fn offset(&mut self) -> Option<u64>;
}

impl TextInput for BufReader<File> {
    fn offset(&mut self) -> Option<u64> {
        self.stream_position().ok()
    }
}

impl TextInput for Members {
    fn offset(&mut self) -> Option<u64> {
        self.chunk_offset
    }
}

fn unzipped(input: BufReader<File>, zipped: bool) -> Box<dyn TextInput> {
    if zipped { Box::new(Members::new(input)) } else { Box::new(input) }
}
