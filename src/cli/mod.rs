//! The command line: gathers each feature's subcommand, and runs the one that is named.
//!
//! `order` moves the command's name to the front, clap parses the flags that the command declares,
//! and the command gets a `Context` made from them. `source` opens the source that the flags name.
//! `manual` makes the man page and the completions from the same definitions.

mod manual;
mod order;
mod source;

use std::env;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueHint};
use clap_complete::Shell;

use crate::app::live;
use crate::command::flags::{Common, Flags, SampleCount};
use crate::command::{Context, Exit};
use crate::counters::{self, CountersArgs};
use crate::doctor::{self, DoctorArgs};
use crate::export::{Format, ServeArgs, run_serve};
use crate::health::{self, HealthArgs};
use crate::history::{RecordArgs, ReplayArgs, ReportArgs, record, replay, run_report};
use crate::input::values::recording;
use crate::llm::{SpecsArgs, run_specs};
use crate::platform::{logging, startup};
use crate::remote::{self, IfPending};
use crate::sharing::{PickArgs, RunArgs, pick, run};
use crate::stream;
use crate::why::{self, WhyArgs};

/// Shows what every GPU is doing, who is doing it, and what holds it back
#[derive(Parser)]
#[command(name = "gputop", version, max_term_width = 100, args_override_self = true)]
#[command(
    after_help = "With no command, gputop shows the live view; press ? in it for the keys.\n\
    Exit status: 0 success, 1 failure (also no GPU found, or none matching), 2 bad usage."
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    watch: WatchArgs,
}

const ONCE: &str = "Print one snapshot and exit (the default when stdout is no terminal)";

/// The flags of `gputop` without a command.
#[derive(Args)]
#[command(mut_args(Common::show_live_flags))]
#[command(mut_arg("on_event", |arg| arg.conflicts_with_all(["once", "brief"])))]
#[command(mut_arg("once", |arg| arg.help(ONCE).conflicts_with("until_end")))]
struct WatchArgs {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    count: SampleCount,
    /// Also append every sample to a recording; gzipped if the name ends in .gz
    #[arg(long, value_name = "FILE", value_parser = recording(), value_hint = ValueHint::AnyPath)]
    record: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Watch for some seconds, and say what holds each job back and where in its code
    Why(WhyArgs),
    /// Say what was found, what is missing, and how to fix it
    Doctor(DoctorArgs),
    /// Check whether the GPUs should get a job; the status is 1 if not
    Health(HealthArgs),
    /// Show what each card can do at best, whether a model fits, and how fast it could run
    Specs(SpecsArgs),
    /// Stream hardware counters
    Counters(CountersArgs),
    /// Append samples to a file, or to a file a day, until stopped
    Record(RecordArgs),
    /// Play recordings in the live view, or convert them with --json or --csv
    Replay(ReplayArgs),
    /// Sum up recordings, per GPU, user or job, or compare two
    Report(ReportArgs),
    /// Run a command, with -n on GPUs that are reserved for it, and then report what it used
    Run(RunArgs),
    /// Print free GPUs, for CUDA_VISIBLE_DEVICES or, with --amd, ROCR_VISIBLE_DEVICES
    Pick(PickArgs),
    /// Serve Prometheus metrics at /metrics
    Serve(ServeArgs),
    /// Print a shell's completion script
    Completions {
        /// The shell that will read it
        shell: Shell,
        #[command(flatten)]
        unused: UnusedFlags,
    },
    /// Print the man page; read it with `gputop man | man -l -`
    Man(UnusedFlags),
}

/// The flags that may stand in a shell's alias, for the commands that have no use for them.
#[derive(Args)]
#[command(mut_args(|arg| arg.hide(true)))]
struct UnusedFlags {
    #[command(flatten)]
    common: Common,
}

/// Runs what the command line asks for. Bad usage exits at once, with status 2.
pub fn run() -> Result<Exit> {
    let watch_flags = WatchArgs::augment_args(clap::Command::new("gputop"));
    let words =
        order::command_first(env::args_os().collect(), watch_flags, Command::has_subcommand);
    let Cli { command, watch } = Cli::parse_from(words);
    let Some(command) = command else {
        let WatchArgs { format, count, record, flags } = watch;
        return match live::is_wanted(&format, &count) {
            true => live::watch(&start_for_job(flags, IfPending::Wait)?, record.as_deref()),
            false => stream::run(
                &start_for_job(flags, IfPending::Fail)?,
                &format,
                count.get(),
                record.as_deref(),
            ),
        };
    };
    match command {
        Command::Why(args) if args.snapshots => why::run(&start(args.flags())?, &args),
        Command::Why(args) => why::run(&start_for_job(args.flags(), IfPending::Fail)?, &args),
        Command::Doctor(args) => doctor::run(&start(args.flags())?, &args),
        Command::Health(args) => health::run(&start_for_job(args.flags(), IfPending::Fail)?, &args),
        Command::Specs(args) => run_specs(&start(args.flags())?, &args),
        Command::Counters(args) => counters::run(&start(args.flags())?, &args),
        Command::Record(args) => {
            record::run(&start_for_job(args.flags.clone(), IfPending::Fail)?, &args)
        }
        Command::Replay(args) if live::is_wanted(&args.format, &args.count) => {
            live::replay(&start(args.flags())?, &args)
        }
        Command::Replay(args) => replay::run(&start(args.flags())?, &args),
        Command::Report(args) => run_report(&start(args.flags())?, &args),
        Command::Run(args) => run::run(&start(args.flags())?, &args),
        Command::Pick(args) => pick::run(&start(args.flags())?, &args),
        Command::Serve(args) => {
            run_serve(&start_for_job(args.flags.clone(), IfPending::Wait)?, &args)
        }
        Command::Completions { shell, .. } => manual::completions(Cli::command(), shell),
        Command::Man(_) => manual::man(Cli::command()),
    }
}

fn start(flags: Flags) -> Result<Context> {
    set_up_process(&flags)?;
    Context::new(flags, source::open)
}

/// Like [`start`], for a command that reads the job of `--job` on its nodes if Slurm knows it.
fn start_for_job(mut flags: Flags, if_pending: IfPending) -> Result<Context> {
    set_up_process(&flags)?;
    remote::find_job(&mut flags, if_pending)?;
    Context::new(flags, source::open)
}

/// Gives up privilege before any file of the user's is opened.
fn set_up_process(flags: &Flags) -> Result<()> {
    startup::limit_privilege(flags.runs_users_choice())?;
    flags.common.log.as_deref().map_or(Ok(()), logging::start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_commands_flags_are_consistent() {
        Cli::command().debug_assert();
    }
}
