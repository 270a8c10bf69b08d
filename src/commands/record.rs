//! `gputop record`.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;

use super::feed::Feed;
use super::{Context, Exit, warn};
use crate::backends::Demand;
use crate::cli::RecordArgs;
use crate::model::Snapshot;
use crate::model::daily_name::DailyName;
use crate::output::recording::{DailyFiles, Recorder};
use crate::platform;
use crate::tee::FilteredRecorder;

const DAILY_INTERVAL: Duration = Duration::from_secs(10);

pub fn run(context: &Context, args: &RecordArgs) -> Result<Exit> {
    let output = &context.cli.output;
    let usual = if args.dir.is_some() { DAILY_INTERVAL } else { context.interval() };
    let interval = output.chosen_interval().unwrap_or(usual);
    let demand = Demand { servers: context.servers(), ..Demand::everything(interval) };
    let (feed, tee) = Feed::with_tee(context, demand, output.sample_count())?;
    let mut feed = feed.notifying(context);
    feed.stop_on_signals()?;
    let Some(first) = feed.next() else { return Ok(Exit::SUCCESS) };
    feed.require_gpus_at_first(context, &first)?;
    let place = args.dir.as_ref().or(args.file.as_ref()).context("no file was given")?;
    let recorder = match &args.dir {
        Some(folder) => {
            let name = DailyName::of(&machine(context, &first));
            let files = DailyFiles { folder: folder.clone(), name, keep: args.keep };
            Recorder::start_daily(files, Timestamp::now())?
        }
        None => Recorder::start(place)?,
    };
    let mut recording = FilteredRecorder::new(recorder, &context.filter, output.sample_count());
    recording.offer(&first)?;
    tee.record(recording)?;
    if io::stderr().is_terminal() && output.sample_count().is_none() {
        warn(format_args!("recording to {}; Ctrl-C stops", place.display()));
    }
    feed.try_for_each(|_| tee.check())?;
    tee.finish()?;
    feed.finish();
    // A signal is the ordinary way to end a recording.
    Ok(Exit::SUCCESS)
}

/// A recording of other hosts does not share its files with one of this machine.
fn machine(context: &Context, first: &[Snapshot]) -> String {
    match first.first().filter(|_| !context.cli.source.is_remote()) {
        Some(snapshot) => snapshot.host.name.to_string(),
        None => format!("{}-ssh", platform::own_name()),
    }
}
