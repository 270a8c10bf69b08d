//! Unzips a recording member by member, and carries on after a damaged one.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};

use flate2::bufread::GzDecoder;

use crate::snapshot::wire::MEMBER_START;

/// The most text unzipped at once. A member up to this size must pass its checksum before any of it
/// is used.
const CHUNK: u64 = 8 << 20;
/// A line that is inserted where data was lost, so that the line reader reports the loss.
const CORRUPT_LINE: &[u8] = b"\0\n";

type Input = BufReader<File>;

pub struct Members {
    /// `None` while `refill` changes the state, and once the input has ended or failed.
    state: Option<State>,
    chunk: io::Cursor<Vec<u8>>,
    /// Where in the file the chunk began.
    pub chunk_offset: Option<u64>,
}

enum State {
    Between(Input),
    /// Inside a member, which starts at the given offset.
    Within(Box<GzDecoder<Input>>, Option<u64>),
}

impl Members {
    pub fn new(input: Input) -> Self {
        Self {
            state: Some(State::Between(input)),
            chunk: io::Cursor::default(),
            chunk_offset: None,
        }
    }

    fn refill(&mut self) -> io::Result<()> {
        self.chunk.set_position(0);
        let chunk = self.chunk.get_mut();
        chunk.clear();
        while chunk.is_empty() {
            let (mut decoder, start) = match self.state.take() {
                Some(State::Within(decoder, start)) => (decoder, start),
                Some(State::Between(mut input)) => {
                    if input.fill_buf()?.is_empty() {
                        break;
                    }
                    let start = input.stream_position().ok();
                    (Box::new(GzDecoder::new(input)), start)
                }
                None => break,
            };
            self.chunk_offset = decoder.get_mut().stream_position().ok();
            self.state = Some(match decoder.by_ref().take(CHUNK).read_to_end(chunk) {
                Ok(length) if length as u64 == CHUNK => State::Within(decoder, start),
                Ok(_) => State::Between(decoder.into_inner()),
                Err(error) if error.raw_os_error().is_some() => return Err(error),
                Err(error) => {
                    let mut input = decoder.into_inner();
                    let another_follows = start.map_or(Ok(false), |start| {
                        seek_to_member(&mut input, start + 1, u64::MAX)
                    })?;
                    // Keep the text only if the file merely ends early. After any other damage, the
                    // text may differ from what was written.
                    if another_follows || error.kind() != ErrorKind::UnexpectedEof {
                        chunk.clear();
                    }
                    chunk.extend(CORRUPT_LINE);
                    if !another_follows {
                        break;
                    }
                    State::Between(input)
                }
            });
        }
        Ok(())
    }
}

/// Whether the input is gzipped. Only the first magic byte is checked, as a pipe may not have the
/// second yet, and no text starts with that byte.
pub fn is_zipped(input: &mut Input) -> io::Result<bool> {
    Ok(input.fill_buf()?.starts_with(&MEMBER_START[..1]))
}

/// Moves to the first member that starts in `from..limit`, and returns whether there is one.
pub fn seek_to_member(input: &mut Input, from: u64, limit: u64) -> io::Result<bool> {
    input.seek(SeekFrom::Start(from))?;
    let signature = MEMBER_START.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let (mut last_eight, mut found) = (0u64, false);
    for byte in input.by_ref().take(limit.saturating_sub(from)).bytes() {
        last_eight = last_eight << 8 | u64::from(byte?);
        found = last_eight == signature;
        if found {
            break;
        }
    }
    if found {
        input.seek_relative(-(MEMBER_START.len() as i64))?;
    }
    Ok(found)
}

impl Read for Members {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.chunk.read(buffer)
    }
}

impl BufRead for Members {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.chunk.fill_buf()?.is_empty() {
            self.refill()?;
        }
        self.chunk.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.chunk.consume(amount);
    }
}
