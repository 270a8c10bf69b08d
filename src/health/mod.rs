//! `gputop health`: checks whether this machine's GPUs should get a job.
//!
//! Two workers take one snapshot and read the kernel's log, both within the timeout. Three files
//! turn the results into findings: `presence` checks that the expected GPUs are there, `findings`
//! checks each GPU's state and error counts, and `kernel_log` finds Xids and resets. The findings
//! are printed by `text` or as JSON, and any failure makes the exit status 1.

mod findings;
mod kernel_log;
mod presence;
mod text;

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;
use serde::Serialize;

use self::findings::{Check, Finding};
pub use self::findings::{Level, beyond_faults};
use self::kernel_log::KernelLog;
use crate::backends::{Demand, Options};
use crate::command::flags::{Answer, Flags, LocalFlags};
use crate::command::{Context, Exit, emit_json, ignore_broken_pipe};
use crate::diagnosis::judge::Judge;
use crate::input::values::{past_time, positive};
use crate::platform::worker::Worker;
use crate::platform::{self, DeviceList, host_meter};
use crate::snapshot::wire::HostName;
use crate::snapshot::{Attempt, Gpu, Host, Reason, Snapshot, Text, Why};
use crate::sources::demo::Demo;
use crate::sources::local::Local;

/// The shares of the timeout by which the drivers, and then all reading, must be done. The rest is
/// for starting, printing and exiting.
const SHARE_FOR_DRIVERS: f64 = 0.8;
const SHARE_FOR_READING: f64 = 0.9;

const LATE: Why = Why::new(Reason::TimedOut, "it could not be read in time");

#[derive(Serialize)]
struct Document<'a> {
    time: String,
    demo: bool,
    host: HostName,
    healthy: bool,
    gpus: usize,
    /// The ids of the GPUs that should get no job.
    failed: Vec<&'a Text>,
    findings: &'a [Finding],
}

#[derive(Args)]
pub struct HealthArgs {
    /// Fail if there are fewer GPUs than this
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = positive)]
    pub expect: Option<u32>,
    /// Heed the kernel log only from this time on, such as 1h (ago) [default: all of it]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = past_time)]
    pub since: Option<Timestamp>,
    #[command(flatten)]
    pub answer: Answer,
    #[command(flatten)]
    pub local: LocalFlags,
}

impl HealthArgs {
    pub fn flags(&self) -> Flags {
        self.local.flags()
    }
}

pub fn run(context: &Context, args: &HealthArgs) -> Result<Exit> {
    let (started, timeout) = (Instant::now(), context.flags.machine.timeout);
    let by = |share| started + timeout.mul_f64(share);
    let demand = Demand { health: true, ..Demand::gauges(Duration::from_secs(1)) };
    let (read, log) = match context.flags.machine.demo {
        Some(scene) => {
            let snapshot = Demo::new(scene, Judge::default())?.at(Timestamp::now(), demand);
            (Some((snapshot, 0)), Ok(KernelLog::default()))
        }
        None => {
            let mut log = read_log(&context.options, args.since);
            let mut gpus = read_gpus(&context.options, demand, by(SHARE_FOR_DRIVERS));
            let read = gpus.answer(by(SHARE_FOR_READING)).and_then(Result::ok);
            (read, log.answer(by(SHARE_FOR_READING)).unwrap_or(Err(LATE)).flatten())
        }
    };
    let is_late = read.is_none();
    let unread =
        || Snapshot::new(Timestamp::now(), Host { name: platform::own_name(), ..Host::default() });
    let (whole, nvidia_cards) = read.unwrap_or_else(|| (unread(), 0));
    let mut chosen = whole.clone();
    context.filter.keep_gpus(&mut chosen);
    let gpus = findings::gpus_for_jobs(&chosen);

    let mut found = match is_late {
        true => vec![presence::not_listed_in_time()],
        false => of_presence(context, args, &whole, gpus.len(), nvidia_cards),
    };
    found.extend(gpus.iter().flat_map(|gpu| findings::of_gpu(gpu, &whole.gpus)));
    found.extend(of_log(context, log, &whole, &gpus));
    found.sort_by_key(|finding| (finding.level, finding.index));
    found.dedup();
    let failures = || found.iter().filter(|finding| finding.level == Level::Fail);
    let healthy = failures().next().is_none();
    let printed = if args.answer.json {
        let mut failed: Vec<&Text> = failures().filter_map(|it| it.gpu.as_ref()).collect();
        failed.dedup();
        let (time, host) = (format!("{:.3}", whole.time), HostName::from(&whole.host));
        let (demo, gpus) = (whole.demo, gpus.len());
        emit_json("health", &Document { time, demo, host, healthy, gpus, failed, findings: &found })
    } else {
        context.print(text::text(&found, &gpus, whole.demo))
    };
    ignore_broken_pipe(printed)?;
    Ok(Exit((!healthy).into()))
}

/// Starts a worker that takes one snapshot, and counts the cards that are bound to NVIDIA's driver.
fn read_gpus(
    options: &Options,
    demand: Demand,
    deadline: Instant,
) -> Worker<Options, (Snapshot, usize)> {
    let mut worker = Worker::spawn("health", move || {
        move |options: Options| {
            let host = host_meter(&options.root)();
            let local = Local::new(&options, Judge::default(), Vec::new());
            let devices = DeviceList::new(&options.root).devices();
            let nvidia_cards = devices.iter().filter(|device| device.driver_is("nvidia")).count();
            (Snapshot { host, ..local.read_by(deadline, demand) }, nvidia_cards)
        }
    });
    worker.ask(options.clone());
    worker
}

fn read_log(options: &Options, since: Option<Timestamp>) -> Worker<Options, Attempt<KernelLog>> {
    let mut worker = Worker::spawn("kernel log", move || {
        move |options: Options| {
            let mut log = KernelLog::default();
            platform::kernel_log::each_message(&options.root, since, |message| log.add(message))
                .map(|()| log)
        }
    });
    worker.ask(options.clone());
    worker
}

/// Checks that the expected GPUs are present. `chosen` is how many GPUs pass the filters.
fn of_presence(
    context: &Context,
    args: &HealthArgs,
    whole: &Snapshot,
    chosen: usize,
    nvidia_cards: usize,
) -> Vec<Finding> {
    let (named, total) = (&context.filter.gpus, findings::gpus_for_jobs(whole).len());
    let absent = presence::absent(named, whole);
    let count = match args.expect {
        Some(expected) => presence::unexpected_count(chosen, total, expected as usize, whole),
        None if chosen == 0 && (total == 0 || absent.is_empty()) => {
            Some(presence::none_found(whole))
        }
        None => None,
    };
    let unlisted = presence::unlisted(nvidia_cards, whole).filter(|_| named.is_empty());
    count.into_iter().chain(absent).chain(unlisted).collect()
}

fn of_log(
    context: &Context,
    log: Attempt<KernelLog>,
    whole: &Snapshot,
    gpus: &[&Gpu],
) -> Vec<Finding> {
    let filter = &context.filter;
    // A GPU that has left the bus is in the log but not in the snapshot, so only its vendor can be
    // matched against the filters.
    let is_checked = |vendor, gpu: Option<&Gpu>| match gpu {
        Some(gpu) => gpus.iter().any(|checked| checked.id == gpu.id),
        None => {
            filter.gpus.is_empty()
                && (filter.vendors.is_empty() || filter.vendors.contains(&vendor))
        }
    };
    match log {
        Ok(log) => log.findings(&whole.gpus, is_checked),
        Err(why) => vec![Finding::new(Level::Unchecked, Check::KernelLog, why.detail)],
    }
}
