//! Opens the recordings that `replay` and `report` are given.

#[cfg(test)]
mod tests;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{Context, UsageError};
use crate::cli::RecordingArgs;
use crate::model::text::join;
use crate::model::time_range::TimeRange;
use crate::model::wire::Depth;
use crate::sources::lines::Selection;
use crate::sources::replay::Archive;

/// Those that are named, or else the folder of history.
pub fn files(context: &Context, args: &RecordingArgs) -> Result<Vec<PathBuf>> {
    const NONE: &str = "give a recording or a folder of them, or set `history` in the config file";
    match &context.config.history {
        _ if !args.files.is_empty() => Ok(args.files.clone()),
        Some(folder) => Ok(vec![folder.clone()]),
        None => Err(UsageError(NONE.into()).into()),
    }
}

pub fn open(files: &[PathBuf], args: &RecordingArgs, depth: Depth) -> Result<Archive> {
    const NO_START: &str =
        "a pipe's start is not known ahead; give --since as a date or a time ago";
    let (mut archive, mut range) = (Archive::open(files)?, TimeRange::default());
    let no_start = || UsageError(NO_START.into());
    if let Some(since) = args.since {
        range.since = since.as_start(archive.start()).ok_or_else(no_start)?;
    }
    if let Some(until) = args.until {
        let since = args.since.map(|_| range.since);
        range.until = until.as_end(since, archive.start()).ok_or_else(no_start)?;
    }
    let TimeRange { since, until } = range;
    ensure!(
        since <= until,
        UsageError(format!("--since is later than --until: {since:.0} and {until:.0}"))
    );
    archive.select(Selection { range, depth });
    Ok(archive)
}

/// Why they gave no GPU.
pub fn nothing_in(files: &[PathBuf], archive: &Archive, had_samples: bool) -> String {
    let names = join(files.iter().take(3).map(|file| file.display()), ", ");
    match archive.start().filter(|_| !had_samples) {
        Some(start) => format!("{names} has no sample in that time; its first is of {start:.0}"),
        None => format!("{names} has no GPU, or none that matches the filters"),
    }
}
