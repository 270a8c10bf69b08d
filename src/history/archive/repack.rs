//! Copies a file that was gzipped as a whole into short members, in a temporary file. The original
//! can be read only from its start, whereas the copy allows seeking.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::members::{Members, is_zipped, seek_to_member};
use super::reader::{MAX_SEARCH, SMALLEST_BISECTED};
use crate::snapshot::wire::MAX_LINE;

const MEMBER_TEXT: u64 = 512 * 1024;

/// Returns the repacked copy, or `None` if the file is small, plain or already in members.
pub fn into_members(path: &Path) -> io::Result<Option<File>> {
    let open = || File::open(path).map(BufReader::new);
    let (mut input, length) = (open()?, path.metadata()?.len());
    if length < SMALLEST_BISECTED
        || !is_zipped(&mut input)?
        || seek_to_member(&mut input, 1, MAX_SEARCH)?
    {
        return Ok(None);
    }
    let (mut text, mut copy, mut lines) =
        (Members::new(open()?), tempfile::tempfile()?, Vec::new());
    while text.by_ref().take(MEMBER_TEXT).read_to_end(&mut lines)? > 0 {
        text.by_ref().take(MAX_LINE).read_until(b'\n', &mut lines)?;
        let mut member = GzEncoder::new(Vec::new(), Compression::new(2));
        member.write_all(&lines)?;
        copy.write_all(&member.finish()?)?;
        lines.clear();
    }
    Ok(Some(copy))
}
