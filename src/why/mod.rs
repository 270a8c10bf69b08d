//! `gputop why`: watches for some seconds, and then says what holds each job back and where in its
//! code.
//!
//! `watch` is the extension of the local source that samples stacks while they are asked for, by a
//! `plan` for the wanted jobs. The extension serves the live view and `gputop run` too. This file
//! reads snapshots until the time is up, and `answer` keeps the latest of each job and lays them
//! out.

mod answer;
mod plan;
mod watch;

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;

use self::answer::Answer;
pub use self::watch::StackWatch;
use crate::backends::{Demand, StacksOf};
use crate::command::flags::{Cards, Flags, Hosts, Interval, JobFlag, LocalFlags, ProcessFilter};
use crate::command::{Context, Exit, Feed, UsageError, emit, emit_json, warn};
use crate::input::filter::Filter;
use crate::input::values::watching_time;
use crate::presentation::code::Detail;
use crate::snapshot::units::span;
use crate::snapshot::{Snapshot, wire};

/// The time between samples where a driver has no shorter steps of its own, in which to see gaps.
const FINE_INTERVAL: Duration = Duration::from_millis(250);
/// The watch ends after this time if there has been nothing to watch.
const PATIENCE: Duration = Duration::from_secs(2);
/// The watch goes on for up to this time while a job has too few samples for its stacks.
const OVERTIME: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(mut_arg("no_processes", |arg| arg.hide(true)))]
#[command(mut_arg("interval", |arg| arg.hide(true)), mut_arg("delay", |arg| arg.hide(true)))]
#[command(mut_arg("gpu", |arg| arg.help("Only the jobs on these GPUs, by index (0-3,7), PCI address or UUID")))]
#[command(mut_arg("user", |arg| arg.help("Only these users' jobs")))]
#[command(mut_arg("pid", |arg| arg.help("Only the jobs that have these processes")))]
pub struct WhyArgs {
    /// How long to watch
    #[arg(long = "for", value_name = "TIME", default_value = "10s", allow_negative_numbers = true, value_parser = watching_time)]
    duration: Duration,
    /// Show whole stacks, and every group, wait and thread
    #[arg(long)]
    full: bool,
    /// Print JSON
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Print snapshots with stacks until stopped, for a gputop on another host
    #[arg(long, hide = true)]
    pub snapshots: bool,
    #[command(flatten)]
    job: JobFlag,
    #[command(flatten)]
    processes: ProcessFilter,
    #[command(flatten)]
    interval: Interval,
    #[command(flatten)]
    local: LocalFlags,
    #[command(flatten)]
    hosts: Hosts,
    #[command(flatten)]
    cards: Cards,
}

impl WhyArgs {
    pub fn flags(&self) -> Flags {
        Flags {
            interval: self.interval.clone(),
            processes: self.processes.clone(),
            job: self.job.clone(),
            hosts: self.hosts.clone(),
            cards: self.cards.clone(),
            ..self.local.flags()
        }
    }
}

pub fn run(context: &Context, args: &WhyArgs) -> Result<Exit> {
    let needs_processes = "`gputop why` is about processes, so it takes no -P";
    ensure!(!args.processes.no_processes, UsageError(needs_processes.into()));
    let stacks_of = if args.snapshots { StacksOf::FilteredOrSpanning } else { StacksOf::Filtered };
    let stacks = Some(stacks_of(args.duration));
    let demand = Demand { stacks, ..Demand::gauges(context.interval()) };
    let mut feed = Feed::of_whole_jobs(context, demand)?;
    feed.stop_on_signals()?;
    let (mut answer, mut started) = (Answer::new(context.filter.clone()), None);
    while let Some(snapshots) = feed.next() {
        if !context.flags.is_remote() && snapshots.iter().any(has_job_without_steps) {
            feed.demand(Demand { interval: FINE_INTERVAL.min(demand.interval), ..demand });
        }
        if args.snapshots {
            snapshots.into_iter().try_for_each(|it| emit(&wire::encode(it)?).map(drop))?;
            continue;
        }
        if started.is_none() {
            let (mut named, filter) =
                (snapshots.clone(), Filter { job: None, ..context.filter.clone() });
            named.iter_mut().for_each(|snapshot| filter.keep_gpus(snapshot));
            context.require_gpus(&named)?;
            if io::stderr().is_terminal() {
                warn(format_args!("watching for {}", span(args.duration.as_secs_f64())));
            }
        }
        let watched = started.get_or_insert_with(Instant::now).elapsed();
        answer.see(snapshots);
        answer.seconds = watched.as_secs_f64();
        // A snapshot that is due at the very end may come a moment early.
        let end = args.duration + if answer.awaits_stacks() { OVERTIME } else { Duration::ZERO };
        let is_over = watched + Duration::from_millis(50) >= end;
        if is_over || (watched >= PATIENCE && answer.is_empty()) {
            break;
        }
    }
    if !args.snapshots {
        deliver(context, args, answer)?;
    }
    Ok(feed.finish())
}

fn has_job_without_steps(snapshot: &Snapshot) -> bool {
    let watched = snapshot.jobs.iter().filter(|job| job.stacks.is_some());
    watched.flat_map(|job| snapshot.gpus_of(job)).any(|gpu| gpu.busy_steps.is_empty())
}

fn deliver(context: &Context, args: &WhyArgs, answer: Answer) -> Result<Exit> {
    answer.silent_hosts().for_each(warn);
    let no_match = "no job matches the filters; `gputop --once` lists them all";
    ensure!(!context.filter.narrows_processes() || !answer.is_empty(), no_match);
    let detail = if args.full { Detail::Full } else { Detail::Brief };
    match args.json {
        true => emit_json("why", &answer.into_document()),
        false => context.print(answer.text(context, detail)),
    }
}
