//! Opens the recordings that `replay` and `report` are given.

use std::cell::OnceCell;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, ValueHint};
use jiff::Timestamp;

use super::archive::Archive;
use crate::command::{Context, UsageError};
use crate::input::time::Bound;
use crate::input::values::bound;
use crate::snapshot::moment::Moment;
use crate::snapshot::text::join;
use crate::sources::lines::Selection;
use crate::sources::time_range::TimeRange;

#[derive(Args)]
pub struct RecordingArgs {
    /// Recordings, or folders of them, in any order; - is stdin [default: the config's history]
    #[arg(value_name = "FILE", value_hint = ValueHint::AnyPath)]
    pub files: Vec<PathBuf>,
    /// Leave out what is before this time, such as 7d (ago), yesterday or '2026-01-31 03:00'
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = bound)]
    pub since: Option<Bound>,
    /// Leave out what is after this time; +1d is a day after --since, or after the start
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = bound)]
    pub until: Option<Bound>,
}

/// Returns the files named on the command line, or else the configured history folder.
pub fn files(context: &Context, args: &RecordingArgs) -> Result<Vec<PathBuf>> {
    const NONE: &str = "give a recording or a folder of them, or set `history` in the config file";
    match &context.config.history {
        _ if !args.files.is_empty() => Ok(args.files.clone()),
        Some(folder) => Ok(vec![folder.clone()]),
        None => Err(UsageError(NONE.into()).into()),
    }
}

pub fn open(files: &[PathBuf], args: &RecordingArgs) -> Result<Archive> {
    const NO_START: &str =
        "a pipe's times are not known ahead; give --since and --until as dates or times ago";
    let mut archive = Archive::open(files)?;
    let fixed_end = match args.until {
        Some(Bound::At(time) | Bound::Ago(time)) => time,
        _ => Timestamp::MAX,
    };
    // The end is found only when needed, as that opens every file.
    let end = OnceCell::new();
    let resolve = |bound: &Bound, since| {
        // A time of day is resolved against a fixed `--until`, so that
        // `--since 06:30 --until 2026-12-30T12:00` means the morning of that day.
        let last =
            || end.get_or_init(|| archive.end(Timestamp::now())).map(|end| end.min(fixed_end));
        bound.resolve(since, archive.start(), last).ok_or_else(|| UsageError(NO_START.into()))
    };
    let since = args.since.as_ref().map(|bound| resolve(bound, None)).transpose()?;
    let until = args.until.as_ref().map(|bound| resolve(bound, since)).transpose()?;
    let range = TimeRange {
        since: since.unwrap_or(Timestamp::MIN),
        until: until.unwrap_or(Timestamp::MAX),
    };
    let TimeRange { since, until } = range;
    ensure!(
        since <= until,
        UsageError(format!("--since is later than --until: {since:.0} and {until:.0}"))
    );
    archive.select(Selection { range, read_ahead: 0 });
    Ok(archive)
}

/// Returns the start and the end of the time that the flags name. `--since 7d` alone reaches up to
/// the present.
pub fn asked_for(args: &RecordingArgs, archive: &Archive) -> (Option<Moment>, Option<Moment>) {
    let (TimeRange { since, until }, now) = (archive.range(), Timestamp::now());
    let has_end = args.until.is_some() || matches!(args.since, Some(Bound::Ago(_)));
    (args.since.is_some().then_some(Moment(since)), has_end.then_some(Moment(until.min(now))))
}

/// Returns a message that explains why the recordings gave no GPU.
pub fn nothing_in(files: &[PathBuf], archive: &Archive, had_samples: bool) -> String {
    let names = join(files.iter().take(3).map(|file| file.display()), ", ");
    match archive.start().filter(|_| !had_samples) {
        Some(start) => format!("{names} has no sample in that time; its first is of {start:.0}"),
        None => format!("{names} has no GPU, or none that matches the filters"),
    }
}
