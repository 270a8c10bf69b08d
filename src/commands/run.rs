//! `gputop run`: like `time`, for what a command does on the GPUs. It can reserve them too.

mod child;
mod crash_handler;
mod descendants;
mod group_signals;
mod observer;

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};

use self::child::ChildCommand;
use self::observer::Observer;
use super::feed::{Event, Feed};
use super::pick::{self, Reserve};
use super::{Context, Exit, UsageError, report, warn};
use crate::backends::Demand;
use crate::cli::{NeedArgs, RunArgs};
use crate::model::event;
use crate::model::secrets::command_line;
use crate::model::{Snapshot, Text};
use crate::output::notifier::{LAST_WAIT, Notifier};
use crate::output::recording::{PRIVATE_MODE, Recorder};

/// The shell's statuses for a command that cannot be run, and for one that is not found.
const CANNOT_RUN: i32 = 126;
const NOT_FOUND: i32 = 127;
const AT_ONCE: Duration = Duration::from_millis(50);

pub fn run(context: &mut Context, args: &RunArgs) -> Result<Exit> {
    // Only its processes tell which GPUs the command used, so `-P` applies just to the report.
    let no_processes = std::mem::take(&mut context.filter.no_processes);
    let (program, arguments) = args.command.split_first().context("no command was given")?;
    let mut command = Command::new(program);
    command.args(arguments);
    // A file that cannot be written should not come to light after hours of waiting or work.
    let recorder = args.record.as_deref().map(Recorder::start).transpose()?;
    let real = |path: &Option<PathBuf>| path.as_ref()?.canonicalize().ok();
    let is_one_file = real(&args.output).is_some_and(|path| Some(path) == real(&args.record));
    ensure!(!is_one_file, UsageError("-o and --record name the same file".into()));
    let output = args.output.as_deref().map(open).transpose()?;
    let interval = context.interval();
    let demand = if recorder.is_some() { Demand::everything } else { Demand::gauges };

    let reserved = reserve(context, &args.need, &mut command)?;
    crash_handler::install();
    let mut feed = Feed::with_count(context, demand(interval), None)?.awaiting_processes();
    let first = feed.next().unwrap_or_default();
    let no_gpus = context.require_gpus(&first).err();
    let events = feed.sender.clone();
    let started =
        ChildCommand::start(command, move |status| drop(events.send(Event::Stop(status))));
    let program = command_line(&program.to_string_lossy());
    let job = match started {
        Ok(job) => job,
        Err(error) => return Ok(cannot_run(context, &program, &error, first.last())),
    };
    if let Some((path, file)) = args.output.as_deref().zip(output.as_ref()) {
        drop_earlier_report(path, file);
    }
    feed.demand(Demand { servers: context.servers(), ..demand(interval) });
    let mut observer = Observer::new(reserved, recorder, context.notifier());
    let interval_seconds = interval.as_secs_f64();
    let mut add = |snapshot| observer.add(Snapshot { interval_seconds, ..snapshot });
    first.into_iter().chain(feed.by_ref().flatten()).for_each(&mut add);
    // The time since the last sample counts too. For a short command it is all there is.
    feed.demand(Demand::gauges(AT_ONCE));
    feed.next().into_iter().flatten().for_each(add);

    let Exit(status) = feed.finish();
    let (mut report, notifier) = observer.finish(&program, status);
    if no_processes {
        for gpu in &mut report.gpus {
            gpu.processes = Vec::new();
            gpu.processes_left_out = 0;
            gpu.events.kept.retain(|event| !event.kind.is_of_a_job());
        }
    }
    let held_any = report.total.as_ref().is_some_and(|total| !total.gpus_held.is_empty());
    match no_gpus {
        _ if context.cli.output.json || held_any => {}
        Some(problem) => warn(problem),
        None => warn("no process of the command was seen on a GPU, so all GPUs are reported"),
    }
    if crash_handler::has_crashed() {
        warn("reading the GPUs crashed, so the report is incomplete");
    }
    deliver(&report::render(context, &report, None)?, output);
    if let Some(notifier) = notifier {
        wait_for_events(notifier, status);
    }
    job.end_likewise_if_interrupted();
    Ok(Exit(status))
}

/// A container or a Slurm job ends with gputop, and would take the last event's command with it.
fn wait_for_events(mut notifier: Notifier, status: i32) {
    child::exit_when_told_to(status);
    notifier.finish(LAST_WAIT).into_iter().for_each(warn);
}

/// Tells of a command that could not be started, as an event too, and returns the shell's status for it.
fn cannot_run(
    context: &Context,
    program: &Text,
    error: &io::Error,
    latest: Option<&Snapshot>,
) -> Exit {
    warn(format_args!("cannot run {program}: {error}"));
    let status = if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
    if let Some((mut notifier, latest)) = context.notifier().zip(latest) {
        notifier.tell(&event::Event::exit_of(program, status, None, latest));
        wait_for_events(notifier, status);
    }
    Exit(status)
}

/// Returns the ids of the GPUs, which stay reserved until gputop exits.
fn reserve(context: &Context, need: &NeedArgs, command: &mut Command) -> Result<Vec<Text>> {
    let taken = if need.is_given() {
        Some(pick::take(context, need, pick::Among::Gpus, Reserve::Yes)?)
    } else if context.filter.gpus.is_empty() {
        None
    } else {
        pick::take_named(context)?
    };
    let Some(taken) = taken else { return Ok(Vec::new()) };
    command.envs(taken.environment()?);
    taken.held.keep()?;
    Ok(taken.gpus.into_iter().map(|gpu| gpu.id).collect())
}

/// An earlier report stays until the command has started.
fn open(path: &Path) -> Result<File> {
    ensure!(path != "-", UsageError("-o takes a file; for stdout, give /dev/stdout".into()));
    let file = File::options().append(true).create(true).mode(PRIVATE_MODE).open(path);
    file.with_context(|| format!("cannot write {}", path.display()))
}

/// Only from a plain file: `/dev/stdout` may lead to a log that has more in it.
fn drop_earlier_report(path: &Path, file: &File) {
    if path.symlink_metadata().is_ok_and(|entry| entry.is_file())
        && let Err(error) = file.set_len(0)
    {
        warn(format_args!("cannot empty {}: {error}", path.display()));
    }
}

/// The command's status matters more than a report that nobody reads.
fn deliver(report: &str, file: Option<File>) {
    if let Some(mut file) = file {
        match file.write_all(report.as_bytes()) {
            Ok(()) => return,
            Err(error) => warn(format_args!("cannot write the report ({error}), so here it is:")),
        }
    }
    let _ = io::stderr().write_all(report.as_bytes());
}
