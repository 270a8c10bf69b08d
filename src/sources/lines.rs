//! Reads snapshots from untrusted JSON lines: a recording, or what another host sends.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, BufRead, Read};
use std::ops::Range;

use jiff::Timestamp;
use rayon::prelude::*;

use super::time_range::TimeRange;
use crate::platform::secrets::Masker;
use crate::snapshot::wire::{self, DecodeError, MAX_LINE};
use crate::snapshot::{SCHEMA, Snapshot, Text};

/// How many bad lines may precede the first snapshot, which leaves room for a damaged start or a
/// login banner. Input with more is taken to hold no snapshots.
const MAX_LEADING_JUNK: usize = 200;
const MAX_LEADING_LINES: u64 = 100_000;
/// The most lines that are decoded ahead. A short line takes far more memory once it is decoded.
const MAX_AHEAD: usize = 256;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub enum Line {
    Snapshot(Box<Snapshot>),
    /// The time of a snapshot that lies outside the wanted range.
    Outside(Timestamp),
    Skipped(Text),
}

/// Which snapshots are wanted, and how they are read.
#[derive(Clone, Copy, Default)]
pub struct Selection {
    pub range: TimeRange,
    /// How many bytes of lines are read ahead, to be decoded on all cores. With 0, each line is
    /// decoded when it is asked for, as a live stream needs.
    pub read_ahead: usize,
}

/// An error after which no more lines can be read.
#[derive(Debug)]
pub enum ReadError {
    NewerSchema(u64),
    OtherKind(Text),
    LineTooLong(Place),
    NoSnapshots,
    Unreadable(io::Error),
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NewerSchema(schema) => {
                write!(f, "it has schema {schema}, and this gputop reads {SCHEMA}; update gputop")
            }
            Self::OtherKind(kind) => write!(
                f,
                "its kind is '{kind:.32}', so it holds no snapshots; `gputop record FILE` makes a recording"
            ),
            Self::LineTooLong(place) => {
                write!(f, "{place} is longer than 16 MiB, so this is no gputop recording")
            }
            Self::NoSnapshots => {
                write!(f, "it holds no gputop snapshots; `gputop record FILE` makes a recording")
            }
            Self::Unreadable(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for ReadError {}

/// A line's number for use in messages. The number is unknown after a seek.
#[derive(Clone, Copy, Debug)]
pub struct Place(Option<u64>);

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(number) => write!(f, "line {number}"),
            None => write!(f, "a line"),
        }
    }
}

pub struct Lines {
    /// The text of the lines that were read last.
    buffer: Vec<u8>,
    /// The lines that have been decoded and not yet handed out, and any error that followed them.
    ahead: VecDeque<Result<(Place, Decoded), ReadError>>,
    /// The place of the line that was read last.
    place: Place,
    /// How many lines have been skipped so far, or `None` once the first snapshot is found.
    leading_junk: Option<usize>,
    masker: Masker,
}

type Decoded = Result<Line, DecodeError>;

fn without_padding(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii()
}

fn decode(line: &[u8], wanted: TimeRange) -> Decoded {
    if let Some(time) = wire::peek_time(line).filter(|&time| !wanted.contains(time)) {
        return Ok(Line::Outside(time));
    }
    let snapshot = wire::decode(line)?;
    Ok(match wanted.contains(snapshot.time) {
        true => Line::Snapshot(Box::new(snapshot)),
        false => Line::Outside(snapshot.time),
    })
}

impl Lines {
    pub fn from_start() -> Self {
        Self { place: Place(Some(0)), leading_junk: Some(0), ..Self::from_middle() }
    }

    pub fn from_middle() -> Self {
        Self {
            buffer: Vec::new(),
            ahead: VecDeque::new(),
            place: Place(None),
            leading_junk: None,
            masker: Masker::default(),
        }
    }

    pub fn next(
        &mut self,
        source: &mut impl BufRead,
        wanted: Selection,
    ) -> Result<Option<Line>, ReadError> {
        if self.ahead.is_empty() {
            self.read_ahead(source, wanted);
        }
        let Some((place, decoded)) = self.ahead.pop_front().transpose()? else { return Ok(None) };
        Ok(Some(match decoded {
            Ok(mut line) => {
                self.leading_junk = None;
                if let Line::Snapshot(snapshot) = &mut line {
                    self.masker.mask(snapshot);
                }
                line
            }
            Err(DecodeError::NewerSchema(schema)) => return Err(ReadError::NewerSchema(schema)),
            Err(DecodeError::OtherKind(kind)) if self.leading_junk.is_some() => {
                return Err(ReadError::OtherKind(kind));
            }
            Err(DecodeError::OtherKind(_)) => self.skip(place, "it is not a snapshot"),
            Err(DecodeError::Excessive(cause)) => {
                self.leading_junk = None;
                self.skip(place, &cause)
            }
            Err(DecodeError::Corrupt(cause)) => self.skip(place, &cause),
        }))
    }

    /// Reads and decodes one line, or as many as are wanted once the first snapshot is found.
    fn read_ahead(&mut self, source: &mut impl BufRead, wanted: Selection) {
        self.buffer.clear();
        let mut lines = Vec::new();
        let failure = loop {
            match self.read_line(source) {
                Ok(Some(line)) => lines.push((self.place, line)),
                ended => break ended.err(),
            }
            let is_enough = self.buffer.len() >= wanted.read_ahead || lines.len() == MAX_AHEAD;
            if is_enough || self.leading_junk.is_some() {
                break None;
            }
        };
        let decode = |(place, line): &(Place, Range<usize>)| {
            Ok((*place, decode(without_padding(&self.buffer[line.clone()]), wanted.range)))
        };
        match lines.len() {
            ..=1 => self.ahead.extend(lines.iter().map(decode)),
            _ => self.ahead = lines.par_iter().map(decode).collect(),
        }
        self.ahead.extend(failure.map(Err));
    }

    /// Adds the next line that is not blank to the buffer, and returns its range there.
    fn read_line(&mut self, source: &mut impl BufRead) -> Result<Option<Range<usize>>, ReadError> {
        let start = self.buffer.len();
        loop {
            self.buffer.truncate(start);
            let length = source
                .take(MAX_LINE + 2)
                .read_until(b'\n', &mut self.buffer)
                .map_err(ReadError::Unreadable)?;
            self.place.0 = self.place.0.map(|number| number + 1);
            let is_past_limit = |junk| {
                length == 0 || junk > MAX_LEADING_JUNK || self.place.0 > Some(MAX_LEADING_LINES)
            };
            if self.leading_junk.is_some_and(is_past_limit) {
                return Err(ReadError::NoSnapshots);
            }
            let line = &self.buffer[start..];
            let ending = line.iter().rev().take(2).take_while(|byte| b"\r\n".contains(byte));
            if (length - ending.count()) as u64 > MAX_LINE {
                return Err(ReadError::LineTooLong(self.place));
            }
            if length == 0 {
                return Ok(None);
            }
            if !without_padding(line).is_empty() {
                return Ok(Some(start..start + length));
            }
        }
    }

    fn skip(&mut self, place: Place, cause: &str) -> Line {
        self.leading_junk = self.leading_junk.map(|junk| junk + 1);
        Line::Skipped(format!("{place} was skipped: {cause}").into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{demo_snapshot, seeded};

    fn read_all(mut bytes: &[u8]) -> Result<Vec<Line>, ReadError> {
        let mut lines = Lines::from_start();
        std::iter::from_fn(|| lines.next(&mut bytes, Selection::default()).transpose()).collect()
    }

    /// Removes the fields that are never serialized.
    fn as_stored(mut snapshot: Snapshot) -> Snapshot {
        snapshot.gpus.iter_mut().for_each(|gpu| gpu.temperatures.clear());
        snapshot.jobs.iter_mut().for_each(|job| job.roots.clear());
        snapshot.verdicts_mut().for_each(|verdict| verdict.lagging_pids.clear());
        Snapshot { tree: Default::default(), ..snapshot }
    }

    #[test]
    fn a_snapshot_comes_back_with_its_reasons() {
        let mut snapshot = as_stored(demo_snapshot(0));
        crate::snapshot::reading::Explained::set_partial(
            &mut snapshot.gpus[7].engines.items_mut()[0].busy_percent,
            crate::snapshot::Why::NOT_SHOWN,
        );
        snapshot.gpus[0].processes.items_mut()[0].cpu_percent =
            Err(crate::snapshot::Why::NEEDS_TWO_SAMPLES).into();
        assert_eq!(wire::decode(&wire::encode(snapshot.clone()).unwrap()), Ok(snapshot));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..seeded() })]

        #[test]
        fn damage_costs_only_its_own_line(at in any::<prop::sample::Index>(), junk in prop::collection::vec(any::<u8>(), 0..12), torn: bool) {
            let mut snapshot = as_stored(demo_snapshot(0));
            snapshot.gpus.truncate(1);
            let good = wire::encode(snapshot.clone()).unwrap();
            let at = at.index(good.len() - 1);
            let rest: &[u8] = if torn { b"\n" } else { &good[at..] };
            let lines = read_all(&[BYTE_ORDER_MARK, &good, b"\r\n", &good[..at], &junk, rest, &good].concat()).unwrap();
            for end in [lines.first(), lines.last()] {
                prop_assert!(matches!(end, Some(Line::Snapshot(read)) if **read == snapshot));
            }
            if let Line::Skipped(warning) = &lines[1] {
                prop_assert!(warning.starts_with("line 3 ") || junk.contains(&b'\n'));
            }
        }
    }
}
