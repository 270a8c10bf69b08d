//! One file for each subcommand, and what they share.

mod context;
mod counters;
mod doctor;
mod feed;
mod health;
mod live;
mod manual;
mod pick;
mod printer;
mod record;
mod recordings;
mod replay;
mod report;
mod run;
mod serve;
mod specs;
mod stream;

use std::fmt;
use std::io::{self, Write};

use anyhow::Result;

pub use self::context::Context;
use crate::cli::{Cli, Command};
use crate::model::{Text, wire};

/// The process's exit status.
pub struct Exit(pub i32);

impl Exit {
    pub const SUCCESS: Self = Self(0);
}

/// A mistake in the command line that only shows after parsing. It exits 2, as clap's do.
#[derive(Debug)]
pub struct UsageError(pub String);

impl fmt::Display for UsageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}

/// Writes a message to stderr. It may quote anything, so it is cleaned line by line.
pub fn warn(message: impl fmt::Display) {
    let lines: Vec<Text> = message.to_string().lines().map(Text::new).collect();
    let _ = writeln!(io::stderr(), "gputop: {}", crate::model::text::join(lines, "\n  "));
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

/// For a command whose status is its answer, which must not turn into 0 because nobody reads on.
fn ignore_broken_pipe(printed: Result<Exit>) -> Result<()> {
    match printed {
        Err(error) if !is_broken_pipe(&error) => Err(error),
        _ => Ok(()),
    }
}

/// Writes one line of JSON to stdout.
fn emit_json(kind: &str, body: &impl serde::Serialize) -> Result<Exit> {
    emit(wire::document(kind, body)?.as_bytes())
}

pub fn dispatch(mut cli: Cli) -> Result<Exit> {
    let command = cli.command.take();
    let mut context = Context::new(cli)?;
    match command {
        None if live::is_wanted(&context) => live::run(&context),
        None => stream::run(&context),
        Some(Command::Doctor(args)) => doctor::run(&context, &args),
        Some(Command::Health(args)) => health::run(&context, &args),
        Some(Command::Specs(args)) => specs::run(&context, &args),
        Some(Command::Counters(args)) => counters::run(&context, &args),
        Some(Command::Record(args)) => record::run(&context, &args),
        Some(Command::Replay(args)) => replay::run(&context, &args),
        Some(Command::Report(args)) => report::run(&context, &args),
        Some(Command::Run(args)) => run::run(&mut context, &args),
        Some(Command::Pick(args)) => pick::run(&context, &args),
        Some(Command::Serve(args)) => serve::run(&context, &args),
        Some(Command::Completions { shell }) => manual::completions(shell),
        Some(Command::Man) => manual::man(),
    }
}
