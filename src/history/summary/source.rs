//! Tells whether a recording still has the bytes that its summary was made from.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use serde::{Deserialize, Serialize};

/// The bytes that a summary covers: the first `length` of its recording.
#[derive(Default, Serialize, Deserialize)]
pub struct Source {
    pub length: u64,
    checksum: u32,
    /// The recording's stamp from before it was read.
    stamp: Stamp,
}

/// A file's size and times. Any write or `chmod` changes the time of the last change of status,
/// which no program can set back.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp(u64, [i64; 4]);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Stale,
    /// The summary's bytes are still there, but the recording has grown, or was copied or touched.
    Behind,
    Current,
}

impl Stamp {
    pub fn of(file: &File) -> io::Result<Self> {
        let now = file.metadata()?;
        Ok(Self(now.len(), [now.mtime(), now.mtime_nsec(), now.ctime(), now.ctime_nsec()]))
    }
}

impl Source {
    pub fn of(recording: &File, stamp: Stamp, length: u64) -> io::Result<Self> {
        Ok(Self { length, checksum: checksum(recording, length)?, stamp })
    }

    pub fn fit(&self, recording: &File) -> io::Result<Fit> {
        if Stamp::of(recording)? == self.stamp {
            return Ok(Fit::Current);
        }
        let is_there = checksum(recording, self.length)? == self.checksum;
        Ok(if is_there { Fit::Behind } else { Fit::Stale })
    }
}

/// Returns the CRC-32 of a file's first bytes, and fails if the file is shorter.
fn checksum(file: &File, length: u64) -> io::Result<u32> {
    const CHUNK: usize = 1 << 16;
    let (mut hasher, mut buffer) = (crc32fast::Hasher::new(), vec![0; CHUNK]);
    for offset in (0..length).step_by(CHUNK) {
        let chunk = &mut buffer[..(length - offset).min(CHUNK as u64) as usize];
        file.read_exact_at(chunk, offset)?;
        hasher.update(chunk);
    }
    Ok(hasher.finalize())
}
