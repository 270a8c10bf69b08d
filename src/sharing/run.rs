//! `gputop run`: like `time`, for what a command does on the GPUs. It can reserve GPUs too.
//!
//! `child` starts the command and relays signals to it. Until the command ends, each snapshot goes
//! to the `observer`, which keeps only the command's `descendants` and builds the report,
//! which opens with the `outcome`. `crash_handler` keeps a crash in gputop from harming the command.

mod child;
mod crash_handler;
mod descendants;
mod group_signals;
mod observer;
mod outcome;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use clap::{Args, ValueHint};

use self::child::ChildCommand;
use self::observer::Observer;
use self::outcome::End;
use super::pick::{self, NeedArgs, Reserve};
use crate::backends::{Demand, StacksOf};
use crate::command::feed::Wakeup;
use crate::command::flags::{Cards, Flags, Interval, LocalFlags, Monitoring, ProcessFilter};
use crate::command::{Context, Exit, Feed, UsageError, warn};
use crate::export::{Event, LAST_WAIT, Notifier};
use crate::history::{Form, PRIVATE_MODE, Recorder, is_a_recording, render_report};
use crate::input::values::recording;
use crate::platform::secrets::command_line;
use crate::snapshot::text::join;
use crate::snapshot::{Snapshot, Text};

/// The shell's statuses for a command that cannot be run, and for one that is not found.
const CANNOT_RUN: i32 = 126;
const NOT_FOUND: i32 = 127;
const AT_ONCE: Duration = Duration::from_millis(50);

#[derive(Args)]
#[command(mut_arg("number", |arg| arg.help("Reserve this many free GPUs, and give it only those")))]
#[command(mut_arg("gpu", |arg| arg.help("Run on these GPUs, or with -n on some of them; by index (0-3,7), PCI address or UUID")))]
pub struct RunArgs {
    #[command(flatten)]
    pub need: NeedArgs,
    /// Write the report to this file, and not to stderr; a page with charts if the name ends in .html
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Also append every sample to a recording; gzipped if the name ends in .gz
    #[arg(long, value_name = "FILE", value_parser = recording(), value_hint = ValueHint::AnyPath, help_heading = "Output")]
    pub record: Option<PathBuf>,
    /// Never read the command's Python stacks
    #[arg(long)]
    pub no_stacks: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
    /// Write the report as JSON
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    #[command(flatten)]
    pub interval: Interval,
    #[command(flatten)]
    pub local: LocalFlags,
    #[command(flatten)]
    pub processes: ProcessFilter,
    #[command(flatten)]
    pub cards: Cards,
    #[command(flatten)]
    pub monitoring: Monitoring,
}

impl RunArgs {
    pub fn flags(&self) -> Flags {
        // Processes are always read, as only they tell which GPUs the command used. So `-P` applies
        // just to the report.
        let mut processes = self.processes.clone();
        processes.no_processes = false;
        Flags {
            interval: self.interval.clone(),
            processes,
            cards: self.cards.clone(),
            monitoring: self.monitoring.clone(),
            runs_a_program: true,
            ..self.local.flags()
        }
    }

    fn form(&self) -> Form {
        match &self.output {
            _ if self.json => Form::Json,
            Some(path) if Form::is_page(path) => Form::Html,
            _ => Form::Text,
        }
    }

    /// Returns the command as people may see it. `-P` keeps its arguments out.
    fn command_line(&self) -> Text {
        let words = self.command.iter().map(|word| word.to_string_lossy());
        command_line(&join(
            words.take(if self.processes.no_processes { 1 } else { usize::MAX }),
            "\0",
        ))
    }
}

pub fn run(context: &Context, args: &RunArgs) -> Result<Exit> {
    let (program, arguments) = args.command.split_first().context("no command was given")?;
    let mut command = Command::new(program);
    command.args(arguments);
    // Open the files first, so that an unwritable file does not come to light after hours of
    // waiting or work.
    let recorder = args.record.as_deref().map(Recorder::start).transpose()?;
    let real = |path: &Option<PathBuf>| path.as_ref()?.canonicalize().ok();
    let is_one_file = real(&args.output).is_some_and(|path| Some(path) == real(&args.record));
    ensure!(!is_one_file, UsageError("-o and --record name the same file".into()));
    let output = args.output.as_deref().map(open).transpose()?;
    let interval = context.interval();
    let demand = if recorder.is_some() { Demand::everything } else { Demand::gauges };

    let (reserved, chooser) = reserve(context, &args.need, &mut command)?;
    crash_handler::install();
    let mut feed = match chooser {
        Some(feed) => feed.after_choosing(context, demand(interval.min(pick::SAMPLE_INTERVAL))),
        None => Feed::without_delay(context, demand(interval))?.awaiting_processes(),
    };
    let opened = Instant::now();
    let first = feed.next().unwrap_or_default();
    let no_gpus = context.require_gpus(&first).err();
    let events = feed.sender.clone();
    let start = Instant::now();
    let started =
        ChildCommand::start(command, move |status| drop(events.send(Wakeup::Stop(status))));
    let program = command_line(&program.to_string_lossy());
    let job = match started {
        Ok(job) => job,
        Err(error) => return Ok(cannot_run(context, &program, &error, first.last())),
    };
    if let Some((path, file)) = args.output.as_deref().zip(output.as_ref()) {
        drop_earlier_report(path, file);
    }
    let stacks = (!args.no_stacks).then_some(StacksOf::OwnInTrouble);
    feed.demand(Demand { servers: context.servers(), stacks, ..demand(interval) });
    let mut observer =
        Observer::new(reserved, recorder, Notifier::of(context), args.form().course());
    observer.hides_arguments = args.processes.no_processes;
    let interval_seconds = interval.as_secs_f64();
    let at_interval = |snapshot| Snapshot { interval_seconds, ..snapshot };
    for mut snapshot in first.into_iter().chain(feed.by_ref().flatten()) {
        // A driver may take until the timeout to start, before that is news for the report.
        if opened.elapsed() < context.flags.machine.timeout {
            snapshot.gpus.retain(|gpu| !gpu.awaits_its_driver());
        }
        observer.add(at_interval(snapshot));
    }
    let time = start.elapsed();
    // Take a last sample to cover the time since the one before. For a short command, that is its
    // whole run.
    feed.demand(Demand::gauges(AT_ONCE));
    let mut last = feed.next().unwrap_or_default().into_iter().map(at_interval);
    let very_last = last.next_back();
    last.for_each(|snapshot| observer.add(snapshot));

    let Exit(status) = feed.finish();
    let end = End { command: args.command_line(), status, signal: job.fatal_signal(), time };
    let (mut report, notifier) = observer.finish(end.into_outcome(), very_last);
    if args.processes.no_processes {
        for gpu in &mut report.gpus {
            gpu.processes = Vec::new();
            gpu.processes_left_out = 0;
            gpu.events.kept.retain(|event| !event.kind.is_of_a_job());
        }
    }
    let held_any = report.total.as_ref().is_some_and(|total| !total.gpus_held.is_empty());
    // A driver that was slow to start may have listed its GPUs after the first sample.
    match no_gpus.filter(|_| report.gpus.is_empty()) {
        _ if args.json || held_any => {}
        Some(problem) => warn(problem),
        None => warn("no process of the command was seen on a GPU, so all GPUs are reported"),
    }
    if crash_handler::has_crashed() {
        warn("reading the GPUs crashed, so the report is incomplete");
    }
    deliver(&render_report(context, &report, false, args.form())?, output);
    if let Some(notifier) = notifier {
        wait_for_events(notifier, status);
    }
    job.end_likewise_if_interrupted();
    Ok(Exit(status))
}

/// Waits for the commands that events have started. A container or a Slurm job ends with gputop,
/// and would kill the last event's command.
fn wait_for_events(mut notifier: Notifier, status: i32) {
    child::exit_when_told_to(status);
    notifier.finish(LAST_WAIT).into_iter().for_each(warn);
}

/// Reports a command that could not be started, also as an event, and returns the status that a
/// shell would give.
fn cannot_run(
    context: &Context,
    program: &Text,
    error: &io::Error,
    latest: Option<&Snapshot>,
) -> Exit {
    warn(format_args!("cannot run {program}: {error}"));
    let status = if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
    if let Some((mut notifier, latest)) = Notifier::of(context).zip(latest) {
        let end = End { command: program.clone(), status, signal: None, time: Duration::ZERO };
        notifier.tell(&Event::exit_of(&end.into_outcome(), None, latest));
        wait_for_events(notifier, status);
    }
    Exit(status)
}

/// Returns the ids of the GPUs, which stay reserved until gputop exits. If they had to be searched
/// for, it also returns the feed that watched them.
fn reserve(
    context: &Context,
    need: &NeedArgs,
    command: &mut Command,
) -> Result<(Vec<Text>, Option<Feed>)> {
    let (taken, feed) = if need.is_given() {
        Some(pick::take(context, need, pick::Among::Gpus, Reserve::Yes, &context.filter.vendors)?)
            .unzip()
    } else if context.filter.gpus.is_empty() {
        (None, None)
    } else {
        (pick::take_named(context)?, None)
    };
    let Some(taken) = taken else { return Ok((Vec::new(), None)) };
    command.envs(taken.environment()?);
    taken.held.keep()?;
    Ok((taken.gpus.into_iter().map(|gpu| gpu.id).collect(), feed))
}

/// Opens the report's file without emptying it, so that an earlier report stays until the command
/// has started.
fn open(path: &Path) -> Result<File> {
    ensure!(path != "-", UsageError("-o takes a file; for stdout, give /dev/stdout".into()));
    let has_content = path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
    ensure!(
        !(has_content && is_a_recording(path)),
        UsageError(format!(
            "{} is a recording, which -o would replace; --record adds to it",
            path.display()
        ))
    );
    let file = File::options().append(true).create(true).mode(PRIVATE_MODE).open(path);
    file.with_context(|| format!("cannot write {}", path.display()))
}

/// Empties the report's file, but only if it is a plain file: `/dev/stdout` may lead to a log that
/// has more in it. A page is never a part of a log, so a link to one is followed.
fn drop_earlier_report(path: &Path, file: &File) {
    let entry = if Form::is_page(path) { file.metadata() } else { path.symlink_metadata() };
    if entry.is_ok_and(|entry| entry.is_file())
        && let Err(error) = file.set_len(0)
    {
        warn(format_args!("cannot empty {}: {error}", path.display()));
    }
}

/// Writes the report to `file`, or else to stderr. A failure is not an error, as the command's exit
/// status matters more than the report.
fn deliver(report: &str, file: Option<File>) {
    if let Some(mut file) = file {
        match file.write_all(report.as_bytes()) {
            Ok(()) => return,
            Err(error) => warn(format_args!("cannot write the report ({error}), so here it is:")),
        }
    }
    let _ = io::stderr().write_all(report.as_bytes());
}
