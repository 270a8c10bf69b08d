//! `gputop record`: appends snapshots to a recording, or to a folder of daily recordings.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use clap::{ArgGroup, Args, ValueHint};
use jiff::Timestamp;

use super::daily_name::DailyName;
use super::recorder::{DailyFiles, Recorder};
use super::tee::{FilteredRecorder, Tee};
use crate::backends::Demand;
use crate::command::flags::{Flags, SampleCount};
use crate::command::{Context, Exit, warn};
use crate::export::Notifier;
use crate::input::values::{keeping_time, recording};
use crate::platform;
use crate::snapshot::Snapshot;

const DAILY_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Args)]
#[command(group = ArgGroup::new("place").required(true))]
#[command(mut_arg("on_event", |arg| arg.conflicts_with("once")))]
#[command(mut_arg("until_end", |arg| arg.conflicts_with("once")))]
#[command(after_help = "A recording is JSON; `gputop replay --csv FILE` converts it.")]
pub struct RecordArgs {
    /// The recording, gzipped if the name ends in .gz; it is created if need be
    #[arg(group = "place", value_parser = recording(), value_hint = ValueHint::AnyPath)]
    pub file: Option<PathBuf>,
    /// Write a file a day into this folder, with a sample every 10 s unless --interval is given
    #[arg(long, group = "place", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub dir: Option<PathBuf>,
    /// Delete this machine's files there once they are this old, such as 30d [default: never]
    #[arg(long, value_name = "TIME", requires = "dir", conflicts_with = "file", allow_hyphen_values = true, value_parser = keeping_time)]
    pub keep: Option<Duration>,
    #[command(flatten)]
    pub count: SampleCount,
    #[command(flatten)]
    pub flags: Flags,
}

pub fn run(context: &Context, args: &RecordArgs) -> Result<Exit> {
    let count = args.count.get();
    let usual = if args.dir.is_some() { DAILY_INTERVAL } else { context.interval() };
    let interval = context.flags.interval.get().unwrap_or(usual);
    let demand = Demand { servers: context.servers(), ..Demand::everything(interval) };
    let (feed, tee) = Tee::feed(context, demand, count)?;
    let mut feed = feed.telling(Notifier::of(context));
    feed.stop_on_signals()?;
    let Some(first) = feed.next() else { return Ok(feed.finish_quietly()) };
    feed.require_gpus_at_first(context, &first)?;
    let place = args.dir.as_ref().or(args.file.as_ref()).context("no file was given")?;
    let recorder = match &args.dir {
        Some(folder) => {
            let name = DailyName::of(&machine(context, &first));
            let files = DailyFiles { folder: folder.clone(), name, keep: args.keep };
            Recorder::start_daily(files, Timestamp::now())?
        }
        None if place.is_dir() => {
            bail!("{} is a folder; give it to --dir, for a file a day", place.display())
        }
        None => Recorder::start(place)?,
    };
    let mut recording = FilteredRecorder::new(recorder, &context.filter, count);
    recording.offer(&first)?;
    tee.record(recording)?;
    if io::stderr().is_terminal() && count.is_none() {
        warn(format_args!("recording to {}; Ctrl-C stops", place.display()));
    }
    feed.try_for_each(|_| tee.check())?;
    tee.finish()?;
    Ok(feed.finish_quietly())
}

/// Returns the machine's name for the daily files. Recordings of other hosts get an `-ssh` suffix,
/// so that they do not share files with this machine's own.
fn machine(context: &Context, first: &[Snapshot]) -> String {
    match first.first().filter(|_| !context.flags.is_remote()) {
        Some(snapshot) => snapshot.host.name.to_string(),
        None => format!("{}-ssh", platform::own_name()),
    }
}
