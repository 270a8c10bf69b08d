//! `gputop doctor`: what was found, what is missing, why, and the command that fixes it.
//!
//! [`run`] takes one snapshot of each host with every value demanded. `checks` turns a snapshot
//! into `findings`, and `fixes` supplies the commands that suit this machine. The findings are
//! printed by `text`, or as JSON. With `--capture`, `capture` also packs the files that were read.

mod capture;
mod checks;
mod findings;
mod fixes;
mod text;

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use self::findings::Subject;
use self::fixes::{ThisMachine, quoted};
use crate::backends::Demand;
use crate::command::flags::{Answer, Flags, Hosts, LocalFlags, ProcessFilter};
use crate::command::{Context, Exit, Feed, emit_json, ignore_broken_pipe, warn};
use crate::platform::linux::capture_log;
use crate::snapshot::Vendor;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize)]
struct Document<'a> {
    version: &'static str,
    subjects: &'a [Subject],
}

#[derive(Args)]
pub struct DoctorArgs {
    /// Save what gputop reads here, without personal data, as a .tar.gz for a bug report
    #[arg(long, value_name = "FILE", conflicts_with_all = ["ssh", "demo"])]
    pub capture: Option<PathBuf>,
    #[command(flatten)]
    pub answer: Answer,
    #[command(flatten)]
    pub local: LocalFlags,
    #[command(flatten)]
    pub hosts: Hosts,
    #[command(flatten)]
    pub processes: ProcessFilter,
}

impl DoctorArgs {
    pub fn flags(&self) -> Flags {
        Flags { hosts: self.hosts.clone(), processes: self.processes.clone(), ..self.local.flags() }
    }
}

pub fn run(context: &Context, args: &DoctorArgs) -> Result<Exit> {
    if args.capture.is_some() {
        capture_log::start();
    }
    let snapshots = Feed::once(context, Demand::everything(context.interval()))?;
    let is_local = context.flags.is_this_machine();
    let here = is_local.then(|| ThisMachine::new(&context.options));
    let subjects: Vec<Subject> =
        snapshots.iter().flat_map(|snapshot| checks::examine(snapshot, here.as_ref())).collect();
    // The capture is saved before printing, so that a closed pipe cannot prevent it.
    let saved = args.capture.as_deref().zip(snapshots.first());
    if let Some((file, snapshot)) = saved {
        capture::save(file, &context.options, snapshot)?;
    }

    let printed = if args.answer.json {
        emit_json("doctor", &Document { version: VERSION, subjects: &subjects })
    } else {
        let width = context.width();
        context.print(text::Report { subjects: &subjects, width, color: context.color() })
    };
    ignore_broken_pipe(printed)?;

    let Some((file, snapshot)) = saved else {
        return Ok(Exit(snapshots.iter().all(|snapshot| snapshot.gpus.is_empty()).into()));
    };
    // NVML's answers are not files, so only the snapshot has them.
    let has_nvml = snapshot.backends.iter().any(|b| b.vendor == Vendor::Nvidia && b.available);
    let view = if has_nvml { "replay capture/snapshot.json" } else { "--root capture" };
    warn(format_args!(
        "saved {file}, with no serial number, host name, user name or command line. To see it:\n\
         mkdir capture && tar -xf {file} -C capture && gputop {view}",
        file = quoted(file)
    ));
    Ok(Exit::SUCCESS)
}
