//! `gputop replay`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::printer::Printer;
use super::recordings::{self, nothing_in};
use super::{Context, Exit, live, warn};
use crate::cli::RecordingArgs;
use crate::model::filter::Unmatched;
use crate::model::host_limit::HostLimit;
use crate::model::wire::Depth;
use crate::output::text::Readable;
use crate::sources::replay::{Archive, Replay};

/// Once every host has had its count, this much more of the recording is searched for others.
const WAIT_FOR_HOSTS: SignedDuration = SignedDuration::from_secs(15);

pub fn run(context: &Context, args: &RecordingArgs) -> Result<Exit> {
    let files = recordings::files(context, args)?;
    let mut archive = recordings::open(&files, args, Depth::Whole)?;
    if live::is_wanted(context) {
        return play(context, archive, &files);
    }
    let (output, zone) = (&context.cli.output, TimeZone::system());
    let mut printer = Printer::new(context, true);
    let mut limit = output.sample_count().map(HostLimit::new);
    let mut last_printed = Timestamp::MIN;
    // On a live pipe, the search would take as long as it covers.
    let wait = if archive.has_a_pipe() { SignedDuration::ZERO } else { WAIT_FOR_HOSTS };
    let (mut any_sample, mut any_gpu) = (false, false);
    let mut unmatched = Unmatched::of(&context.filter);
    loop {
        let next = archive.read();
        archive.take_warnings().into_iter().for_each(warn);
        let Some(mut snapshot) = next? else { break };
        unmatched.see(&snapshot);
        context.filter.apply(&mut snapshot);
        (any_sample, any_gpu) = (true, any_gpu || !snapshot.gpus.is_empty());
        // As in a stream, the count is of each host's snapshots, from when it has connected.
        if let Some(limit) = &mut limit {
            limit.include(&snapshot.host);
            if snapshot.host.is_connecting() || !limit.take(&snapshot.host) {
                let has_waited = snapshot.time.duration_since(last_printed).abs() > wait;
                if has_waited && limit.is_reached() { break } else { continue }
            }
            last_printed = snapshot.time;
        }
        if output.is_stream() || output.brief {
            printer.print(snapshot)?;
        } else {
            let time = Some(zone.to_datetime(snapshot.time).strftime("%F %T").to_string());
            let (units, width) = (context.units(), context.width());
            context.print(format_args!(
                "{}\n",
                Readable { snapshot: &snapshot, units, width, time }
            ))?;
        }
    }
    unmatched.message().filter(|_| any_sample).into_iter().for_each(warn);
    ensure!(any_gpu, nothing_in(&files, &archive, any_sample));
    Ok(Exit::SUCCESS)
}

fn play(context: &Context, mut archive: Archive, files: &[PathBuf]) -> Result<Exit> {
    // A file that is no recording is refused before the screen is taken.
    let Some(first) = archive.read()? else { bail!(nothing_in(files, &archive, false)) };
    let mut state = live::state(context);
    state.signals_off = Some("this is a recording");
    state.look.zone = TimeZone::system();
    live::show(
        context,
        state,
        Box::new(|_, waker| Ok(Box::new(Replay::start(archive, first, waker)?))),
        None,
        None,
    )
}
