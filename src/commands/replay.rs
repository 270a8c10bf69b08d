//! `gputop replay`, and the reading of a whole recording that `report` shares.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::stream::Printer;
use super::{Context, Exit, live, warn};
use crate::model::{Snapshot, Text};
use crate::output::text::Readable;
use crate::sources::replay::{Recording, Replay};

/// Once every host has had its count, this much more of the recording is searched for others.
const WAIT_FOR_HOSTS: SignedDuration = SignedDuration::from_secs(15);

pub fn run(context: &Context, file: &Path) -> Result<Exit> {
    if live::is_wanted(context) {
        return play(context, file);
    }
    let (output, zone) = (&context.cli.output, TimeZone::system());
    let (mut printer, mut counts) = (Printer::new(context), HashMap::<Text, u32>::new());
    let mut last_printed = Timestamp::MIN;
    // On a live pipe, the search would take as long as it covers.
    let wait = if path_of(file).is_file() { WAIT_FOR_HOSTS } else { SignedDuration::ZERO };
    each_snapshot(context, file, |snapshot| {
        // As in a stream, the count is of each host's snapshots, from when it has connected.
        if let Some(wanted) = output.sample_count() {
            let count = counts.entry(snapshot.host.name.clone()).or_default();
            if *count == wanted || snapshot.host.is_connecting() {
                let done = snapshot.time.duration_since(last_printed).abs() > wait
                    && counts.values().all(|&count| count == wanted);
                return Ok(if done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) });
            }
            *count += 1;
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
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(Exit::SUCCESS)
}

/// Hands each filtered snapshot to `take`, and warns of the lines that are skipped.
pub fn each_snapshot(
    context: &Context,
    file: &Path,
    mut take: impl FnMut(Snapshot) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let (mut recording, mut any_gpu) = (open(file)?, false);
    loop {
        let next = recording.read().with_context(|| failure(file))?;
        for warning in recording.take_warnings() {
            warn(format_args!("{}: {warning}", file.display()));
        }
        let Some(mut snapshot) = next else { break };
        context.filter.apply(&mut snapshot);
        any_gpu |= !snapshot.gpus.is_empty();
        if take(snapshot)?.is_break() {
            break;
        }
    }
    ensure!(any_gpu, "{} has no GPU, or none that matches the filters", file.display());
    Ok(())
}

fn play(context: &Context, file: &Path) -> Result<Exit> {
    // A file that is no recording is refused before the screen is taken.
    let mut recording = open(file)?;
    let first = recording.read().with_context(|| failure(file))?.with_context(|| failure(file))?;
    let mut state = live::state(context);
    state.signals_off = Some("this is a recording");
    state.look.zone = TimeZone::system();
    live::show(
        context,
        state,
        Box::new(|_, waker| Ok(Box::new(Replay::start(recording, first, waker)?))),
        None,
    )
}

fn open(file: &Path) -> Result<Recording> {
    Recording::open(path_of(file)).with_context(|| failure(file))
}

fn path_of(file: &Path) -> &Path {
    if file == "-" { Path::new("/dev/stdin") } else { file }
}

fn failure(file: &Path) -> String {
    format!("cannot read {}", file.display())
}
