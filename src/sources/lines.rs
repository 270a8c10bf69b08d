//! Reads snapshots from untrusted JSON lines: a recording, or what another host sends.

use std::fmt;
use std::io::{self, BufRead, Read};

use jiff::Timestamp;

use super::time_range::TimeRange;
use crate::platform::secrets::Masker;
use crate::snapshot::wire::{self, DecodeError, Depth, MAX_LINE};
use crate::snapshot::{SCHEMA, Snapshot, Text};

/// How many bad lines may precede the first snapshot, which leaves room for a damaged start or a
/// login banner. Input with more is taken to hold no snapshots.
const MAX_LEADING_JUNK: usize = 200;
const MAX_LEADING_LINES: u64 = 100_000;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub enum Line {
    Snapshot(Box<Snapshot>),
    /// The time of a snapshot that lies outside the wanted range.
    Outside(Timestamp),
    Skipped(Text),
}

/// Which snapshots are wanted, and how much of each.
#[derive(Clone, Copy, Default)]
pub struct Selection {
    pub range: TimeRange,
    pub depth: Depth,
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
    buffer: Vec<u8>,
    place: Place,
    /// How many lines have been skipped so far, or `None` once the first snapshot is found.
    leading_junk: Option<usize>,
    masker: Masker,
}

impl Lines {
    pub fn from_start() -> Self {
        Self { place: Place(Some(0)), leading_junk: Some(0), ..Self::from_middle() }
    }

    pub fn from_middle() -> Self {
        Self {
            buffer: Vec::new(),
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
        loop {
            self.buffer.clear();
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
            let ending = self.buffer.iter().rev().take(2).take_while(|byte| b"\r\n".contains(byte));
            if (length - ending.count()) as u64 > MAX_LINE {
                return Err(ReadError::LineTooLong(self.place));
            }
            if length == 0 {
                return Ok(None);
            }
            let line =
                self.buffer.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.buffer).trim_ascii();
            if line.is_empty() {
                continue;
            }
            if let Some(time) = wire::peek_time(line).filter(|&time| !wanted.range.contains(time)) {
                self.leading_junk = None;
                return Ok(Some(Line::Outside(time)));
            }
            return match wire::decode(line, wanted.depth) {
                Ok(mut snapshot) => {
                    self.leading_junk = None;
                    self.masker.mask(&mut snapshot);
                    Ok(Some(match wanted.range.contains(snapshot.time) {
                        true => Line::Snapshot(Box::new(snapshot)),
                        false => Line::Outside(snapshot.time),
                    }))
                }
                Err(DecodeError::NewerSchema(schema)) => Err(ReadError::NewerSchema(schema)),
                Err(DecodeError::OtherKind(kind)) if self.leading_junk.is_some() => {
                    Err(ReadError::OtherKind(kind))
                }
                Err(DecodeError::OtherKind(_)) => Ok(Some(self.skip("it is not a snapshot"))),
                Err(DecodeError::Excessive(cause)) => {
                    self.leading_junk = None;
                    Ok(Some(self.skip(&cause)))
                }
                Err(DecodeError::Corrupt(cause)) => Ok(Some(self.skip(&cause))),
            };
        }
    }

    fn skip(&mut self, cause: &str) -> Line {
        self.leading_junk = self.leading_junk.map(|junk| junk + 1);
        Line::Skipped(format!("{} was skipped: {cause}", self.place).into())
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
        assert_eq!(
            wire::decode(&wire::encode(snapshot.clone()).unwrap(), Depth::Whole),
            Ok(snapshot)
        );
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
