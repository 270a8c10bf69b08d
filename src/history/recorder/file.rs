//! One recording, open for appending.
//!
//! A gzipped recording is a chain of whole gzip members, each added with one write. So the file is
//! valid at every moment, and a reader can start at any member.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use flate2::Compression;
use flate2::bufread::{GzDecoder, MultiGzDecoder};
use flate2::write::GzEncoder;

use crate::snapshot::wire::MEMBER_START;

const MAX_TAIL: u64 = 2 << 20;

pub struct RecordingFile {
    path: PathBuf,
    file: File,
    zipped: bool,
}

fn is_named_gz(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

pub fn is_a_recording(path: &Path) -> bool {
    File::open(path)
        .and_then(|file| looks_like_a_recording(&file, is_named_gz(path)))
        .unwrap_or(false)
}

fn looks_like_a_recording(file: &File, zipped: bool) -> io::Result<bool> {
    const OPENING: &[u8] = br#"{"schema":1,"time""#;
    let mut head = Vec::new();
    file.take(4096).read_to_end(&mut head)?;
    if zipped {
        if !head.starts_with(&MEMBER_START[..head.len().min(2)]) {
            return Ok(false);
        }
        head = unzip(&head).0;
    }
    // A first line that a crash cut short also counts as a match.
    let found = head.iter().filter(|&&byte| byte != b' ');
    Ok(OPENING.iter().zip(found).all(|(expected, found)| expected == found))
}

impl RecordingFile {
    /// Opens and locks a recording, and repairs a torn end. A new file gets the permissions `mode`.
    pub fn open(path: &Path, mode: u32) -> Result<Self> {
        // A pipe is opened for writing only. With its reading end open here too, a write would
        // never learn that the reader has gone.
        let is_file = path.metadata().map_or(true, |found| found.is_file());
        let file =
            OpenOptions::new().read(is_file).append(true).create(true).mode(mode).open(path)?;
        let (found, zipped) = (file.metadata()?, is_named_gz(path));
        if found.is_file() && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            bail!("another gputop is recording to it");
        }
        let mut recording = Self { path: path.into(), file, zipped };
        if found.is_file() && found.len() > 0 {
            ensure!(
                looks_like_a_recording(&recording.file, zipped)?,
                "it exists and is no {}gputop recording; choose another name",
                if zipped { "gzipped " } else { "" }
            );
            recording.repair_end(found.len())?;
        }
        Ok(recording)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_zipped(&self) -> bool {
        self.zipped
    }

    /// Whether the path leads to another file than the open one, or to none, as after logrotate.
    pub fn has_moved(&self) -> bool {
        let Ok(open) = self.file.metadata() else { return false };
        let is_elsewhere = match self.path.metadata() {
            Ok(named) => (named.dev(), named.ino()) != (open.dev(), open.ino()),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        };
        open.is_file() && is_elsewhere
    }

    /// Repairs the end of the file. A power cut can leave half a line or half a member, and zeros
    /// where the rest would have been, which would spoil what is added next.
    fn repair_end(&mut self, length: u64) -> Result<()> {
        let start = length.saturating_sub(if self.zipped { MAX_TAIL } else { 1 });
        let mut tail = vec![0; (length - start) as usize];
        self.file.read_exact_at(&mut tail, start)?;
        if !self.zipped {
            return if tail == b"\n" { Ok(()) } else { Ok(self.append(b"\n")?) };
        }
        let holds_nothing = |bytes| MEMBER_START.starts_with(without_final_zeros(bytes));
        if start == 0 && holds_nothing(&tail) {
            return Ok(self.file.set_len(0)?);
        }
        let last = tail.windows(MEMBER_START.len()).rposition(|window| window == MEMBER_START);
        let Some(last) = last else { return self.refuse_if_cut_short(0) };
        let (member, offset) = (&tail[last..], start + last as u64);
        match unzip(member).1 {
            Ok(rest) if holds_nothing(rest) => Ok(self.file.set_len(length - rest.len() as u64)?),
            Ok(_) => self.refuse_if_cut_short(offset),
            Err(_) => match unzip(without_final_zeros(member)) {
                (lines, Err(io::ErrorKind::UnexpectedEof)) => Ok(self.rewrite(lines, offset)?),
                _ => self.refuse_if_cut_short(offset),
            },
        }
    }

    /// Replaces a truncated member at `offset` with a whole member of its complete lines, so that
    /// `zcat` can read past it.
    fn rewrite(&mut self, mut lines: Vec<u8>, offset: u64) -> io::Result<()> {
        lines.truncate(lines.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        self.file.set_len(offset)?;
        self.write_lines(&lines)
    }

    /// Fails if the last member is truncated, as anything appended would be read as a part of it
    /// and fail its checksum. The member is not rewritten, as another program may have put the
    /// whole recording into it.
    fn refuse_if_cut_short(&self, from: u64) -> Result<()> {
        (&self.file).seek(SeekFrom::Start(from))?;
        let read = io::copy(&mut MultiGzDecoder::new(BufReader::new(&self.file)), &mut io::sink());
        ensure!(
            !read.is_err_and(|error| error.kind() == io::ErrorKind::UnexpectedEof),
            "it is cut short, and adding to it would spoil what it holds; move it, or choose another name"
        );
        Ok(())
    }

    pub fn write_lines(&mut self, lines: &[u8]) -> io::Result<()> {
        if !self.zipped || lines.is_empty() {
            return self.append(lines);
        }
        let mut member = GzEncoder::new(Vec::new(), Compression::best());
        member.write_all(lines)?;
        self.append(&member.finish()?)
    }

    /// Appends all of `bytes` or none: after a failure, as on a full disk, the written part is cut
    /// off again.
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let before = self.file.metadata()?.len();
        self.file.write_all(bytes).inspect_err(|_| drop(self.file.set_len(before)))
    }
}

/// Unzips the first member. Returns its text, and the bytes after it if the member is whole.
fn unzip(zipped: &[u8]) -> (Vec<u8>, Result<&[u8], io::ErrorKind>) {
    const MAX_BYTES: usize = 32 << 20;
    let (mut decoder, mut plain) = (GzDecoder::new(zipped), Vec::new());
    let rest = match decoder.by_ref().take(MAX_BYTES as u64).read_to_end(&mut plain) {
        Ok(MAX_BYTES) => Err(io::ErrorKind::FileTooLarge),
        Ok(_) => Ok(decoder.into_inner()),
        Err(error) => Err(error.kind()),
    };
    (plain, rest)
}

fn without_final_zeros(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        let folder = tempfile::tempdir().unwrap();
        let line = b"{\"schema\":1,\"time\":\"2026-01-31T03:00:00Z\"}\n";
        for name in ["a.jsonl", "a.jsonl.gz"] {
            let path = folder.path().join(name);
            let append = || anyhow::Ok(RecordingFile::open(&path, 0o600)?.write_lines(line)?);
            append().and_then(|()| append()).unwrap();
            crate::testing::fuzz(&[&std::fs::read(&path).unwrap()], |bytes| {
                std::fs::write(&path, bytes).unwrap();
                assert!(append().is_ok() || std::fs::read(&path).unwrap() == bytes);
            });
        }
    }
}
