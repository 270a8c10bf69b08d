//! `gputop replay`: prints recordings, or opens them as a source for the live view.

use anyhow::{Result, bail, ensure};
use clap::Args;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::player::Replay;
use super::selection::{self, RecordingArgs, nothing_in};
use crate::command::flags::{Cards, Common, Flags, GpuFilter, JobFlag, ProcessFilter, SampleCount};
use crate::command::host_limit::HostLimit;
use crate::command::{Context, Exit, warn};
use crate::export::{Format, Printer, Readable};
use crate::input::filter::Unmatched;
use crate::sources::{Source, Waker};

/// Once every known host has had its `--count` of samples, this much more of the recording is
/// searched for other hosts.
const WAIT_FOR_HOSTS: SignedDuration = SignedDuration::from_secs(15);

#[derive(Args)]
#[command(mut_args(Common::show_live_flags), mut_arg("job", JobFlag::in_recordings))]
pub struct ReplayArgs {
    #[command(flatten)]
    pub recordings: RecordingArgs,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub count: SampleCount,
    #[command(flatten)]
    pub gpus: GpuFilter,
    #[command(flatten)]
    pub processes: ProcessFilter,
    #[command(flatten)]
    pub job: JobFlag,
    #[command(flatten)]
    pub cards: Cards,
    #[command(flatten)]
    pub common: Common,
}

impl ReplayArgs {
    pub fn flags(&self) -> Flags {
        Flags {
            gpus: self.gpus.clone(),
            processes: self.processes.clone(),
            job: self.job.clone(),
            cards: self.cards.clone(),
            common: self.common.clone(),
            ..Flags::default()
        }
    }
}

/// Prints the recordings in the format that the flags name.
pub fn run(context: &Context, args: &ReplayArgs) -> Result<Exit> {
    let files = selection::files(context, &args.recordings)?;
    let mut archive = selection::open(&files, &args.recordings)?;

    let zone = TimeZone::system();
    let mut printer = Printer::new(context, &args.format, true);
    let mut limit = args.count.get().map(HostLimit::new);
    let mut last_printed = Timestamp::MIN;
    // A pipe is not searched for more hosts: if it is live, the search would take as long as the
    // time that it covers.
    let wait = if archive.has_a_pipe() { SignedDuration::ZERO } else { WAIT_FOR_HOSTS };
    let (mut any_sample, mut any_gpu) = (false, false);
    let (mut filter, mut unmatched) = (context.filter.clone(), Unmatched::of(&context.filter));
    loop {
        let next = archive.read_joined();
        archive.take_warnings().into_iter().for_each(warn);
        let Some(mut snapshot) = next? else { break };
        unmatched.see(&snapshot);
        filter.follow_spans([&snapshot].into_iter().chain(archive.rest_of_new_round()));
        filter.apply(&mut snapshot);
        (any_sample, any_gpu) = (true, any_gpu || !snapshot.gpus.is_empty());
        // As in a live stream, the count applies to each host's snapshots, from when the host has
        // connected.
        if let Some(limit) = &mut limit {
            limit.include(&snapshot.host);
            if snapshot.host.is_connecting() || !limit.take(&snapshot.host) {
                let has_waited = snapshot.time.duration_since(last_printed).abs() > wait;
                if has_waited && limit.is_reached() { break } else { continue }
            }
            last_printed = snapshot.time;
        }
        if args.format.is_given() {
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

/// Returns a function that starts the recordings as a source for the live view. A file that is no
/// recording is refused here, before the live view takes over the screen.
pub fn player(
    context: &Context,
    args: &ReplayArgs,
) -> Result<impl FnOnce(Waker) -> Result<Box<dyn Source>> + use<>> {
    let files = selection::files(context, &args.recordings)?;
    let mut archive = selection::open(&files, &args.recordings)?;
    let Some(first) = archive.read_joined()? else { bail!(nothing_in(&files, &archive, false)) };
    Ok(|waker| Ok(Box::new(Replay::start(archive, first, waker)?) as _))
}
