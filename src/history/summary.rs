//! Summaries: a recording's tallies, kept in a file so that each day is added up only once.
//!
//! A summary is a cache. The recording stays the truth, and a summary that is missing, stale,
//! damaged or of another [`MAGIC`] is built again. If the recording has only grown, the `builder`
//! reads just the new part. `store` decides where a summary is kept, and who may read it.
//!
//! # Format
//!
//! The file is [`MAGIC`], a [`Summary`] in postcard's encoding, and a CRC-32 of both. Each quarter
//! of an hour is deflated by itself, and refers to the hosts, GPUs, processes and jobs in `casts`,
//! which holds each of them once.

mod builder;
mod casts;
mod packing;
mod source;
pub mod store;

use std::fs::File;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use self::builder::{Builder, Quarters};
pub use self::builder::{Head, Machine};
use self::casts::Casts;
pub use self::casts::Part;
use self::source::{Fit, Source};
use super::archive::reader::RecordingReader;
use crate::sources::lines::Selection;

/// The last byte must change with the meaning or the layout of anything in a summary, which
/// includes the masking of secrets. A test pins the bytes of one summary.
const MAGIC: &[u8] = b"gputop summary\0\x03";

#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    source: Source,
    pub head: Head,
    /// The packed [`Casts`].
    casts: Vec<u8>,
    quarters: Quarters,
}

/// A summary that is ready to give its parts.
pub struct OpenSummary {
    casts: Casts,
    quarters: Quarters,
}

impl Summary {
    /// Adds whatever the recording has beyond the bytes that this summary covers.
    fn catch_up(mut self, recording: &File, wanted: Selection) -> Result<Self> {
        let stamp = source::Stamp::of(recording)?;
        let mut reader = RecordingReader::from_offset(recording.try_clone()?, self.source.length)?;
        reader.select(wanted)?;
        let casts =
            if self.casts.is_empty() { Casts::default() } else { Casts::unpack(&self.casts)? };
        let mut builder = Builder::new(self.head, casts, self.quarters);
        while let Some(snapshot) = reader.read()? {
            builder.add(snapshot)?;
        }
        let casts;
        (self.head, casts, self.quarters) = builder.finish()?;
        self.head.warnings.extend(reader.take_warnings());
        self.source = Source::of(recording, stamp, reader.bytes_read()?)?;
        Ok(Self { casts: casts.pack()?, ..self })
    }

    /// Returns how the summary fits the recording as that is now.
    fn fit(&self, recording: &File) -> Fit {
        match self.source.fit(recording).unwrap_or(Fit::Stale) {
            // The damage may have been a line that was still being written.
            Fit::Behind if !self.head.warnings.is_empty() => Fit::Stale,
            fit => fit,
        }
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = postcard::to_extend(self, MAGIC.to_vec())?;
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Ok(bytes)
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (body, checksum) = bytes.split_last_chunk()?;
        let is_whole = crc32fast::hash(body) == u32::from_le_bytes(*checksum);
        postcard::from_bytes(body.strip_prefix(MAGIC).filter(|_| is_whole)?).ok()
    }

    /// Returns the numbers of the quarters in which the recording has samples.
    pub fn quarters(&self) -> impl Iterator<Item = i64> {
        self.quarters.keys().copied()
    }

    pub fn open(&self) -> Result<OpenSummary> {
        Ok(OpenSummary { casts: Casts::unpack(&self.casts)?, quarters: self.quarters.clone() })
    }
}

impl OpenSummary {
    pub fn parts(&self, quarter: i64) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        for packed in self.quarters.get(&quarter).context("the summary lacks that time")? {
            parts.extend(self.casts.unpack_parts(packed)?);
        }
        Ok(parts)
    }
}

#[cfg(test)]
pub mod tests {
    use std::path::Path;

    use super::*;

    fn of_released() -> Summary {
        let path =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/recording-1.jsonl.gz");
        Summary::default().catch_up(&File::open(path).unwrap(), Selection::default()).unwrap()
    }

    /// Calls `read` while the summary at `path` has a damaged piece under a sound checksum.
    pub fn fuzz_pieces(path: &Path, read: impl Fn()) {
        let whole = std::fs::read(path).unwrap();
        let sound = || Summary::from_bytes(&whole).unwrap();
        let try_with = |summary: Summary| {
            std::fs::write(path, summary.to_bytes().unwrap()).unwrap();
            read();
        };
        crate::testing::fuzz(&[&postcard::to_stdvec(&sound().head).unwrap()], |bytes| {
            postcard::from_bytes(bytes)
                .into_iter()
                .for_each(|head| try_with(Summary { head, ..sound() }));
        });
        crate::testing::fuzz(&[&packing::unpack(&sound().casts).unwrap()], |bytes| {
            try_with(Summary { casts: packing::pack(bytes).unwrap(), ..sound() });
        });
        let (number, pieces) = sound().quarters.pop_last().unwrap();
        crate::testing::fuzz(&[&packing::unpack(&pieces[0]).unwrap()], |bytes| {
            let mut summary = sound();
            summary.quarters.insert(number, vec![packing::pack(bytes).unwrap()]);
            try_with(summary);
        });
    }

    /// If this fails, change [`MAGIC`], so that the summaries on users' disks are built again.
    #[test]
    fn the_format_is_that_of_its_magic() {
        let summary = of_released();
        let mut bytes = postcard::to_stdvec(&summary.head).unwrap();
        for packed in summary.quarters.values().flatten().chain([&summary.casts]) {
            bytes.extend(packing::unpack(packed).unwrap());
        }
        assert_eq!((MAGIC.last(), crc32fast::hash(&bytes)), (Some(&3), 1_102_876_187));
    }

    #[test]
    fn any_damage_is_noticed() {
        let whole = of_released().to_bytes().unwrap();
        assert!(Summary::from_bytes(&whole).is_some());
        crate::testing::fuzz(&[&whole], |bytes| {
            assert!(bytes == whole || Summary::from_bytes(bytes).is_none());
        });
    }
}
