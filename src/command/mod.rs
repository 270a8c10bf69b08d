//! What every command builds on.
//!
//! A command's arguments include groups of shared `flags`. Those flags, the config file and the
//! environment make a [`Context`]. From the context the command opens a [`Feed`], which yields
//! filtered snapshots until a signal comes or the `host_limit` of `--count` is reached. This file
//! has the ways to write output and to exit.

mod context;
pub mod feed;
pub mod flags;
pub mod host_limit;

use std::fmt;
use std::io::{self, Write};

use anyhow::Result;

pub use self::context::Context;
pub use self::feed::Feed;
use crate::snapshot::{Text, wire};

/// The process's exit status.
pub struct Exit(pub i32);

impl Exit {
    pub const SUCCESS: Self = Self(0);
}

/// A mistake in the command line that shows only after parsing. gputop then exits with status 2, as
/// it does for clap's errors.
#[derive(Debug)]
pub struct UsageError(pub String);

impl fmt::Display for UsageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}

/// Writes a message to stderr. The message may quote outside text, so each line is cleaned of
/// control characters.
pub fn warn(message: impl fmt::Display) {
    let lines: Vec<Text> = message.to_string().lines().map(Text::new).collect();
    let _ = writeln!(io::stderr(), "gputop: {}", crate::snapshot::text::join(lines, "\n  "));
}

/// Writes data to stdout in one piece, and flushes it.
pub fn emit(bytes: &[u8]) -> Result<Exit> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes)?;
    stdout.flush()?;
    Ok(Exit::SUCCESS)
}

pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
}

/// Ignores a broken pipe, for a command whose exit status is its answer. That status must not turn
/// into 0 because the reader has gone.
pub fn ignore_broken_pipe(printed: Result<Exit>) -> Result<()> {
    match printed {
        Err(error) if !is_broken_pipe(&error) => Err(error),
        _ => Ok(()),
    }
}

/// Writes one line of JSON to stdout.
pub fn emit_json(kind: &str, body: &impl serde::Serialize) -> Result<Exit> {
    emit(wire::document(kind, body)?.as_bytes())
}
