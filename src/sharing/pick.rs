//! `gputop pick`: finds free GPUs, optionally reserves them, and prints their ids.
//!
//! `search` drives the loop. For each sample, `choice` lists the candidates, within what `visible`
//! allows, and `suitability` says which of them are free. `claimant` queues for those and takes the
//! group that `topology` finds closest. The result is a `taken::Taken`, whose reservation a
//! `holder` process keeps after the command has exited.

mod choice;
mod claimant;
mod holder;
mod named;
mod partitions;
mod search;
mod suitability;
mod taken;
mod topology;
mod visible;
mod watch;

use std::env;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use clap::Args;

use self::choice::vendor_of;
pub use self::claimant::Reserve;
pub use self::named::take_named;
pub use self::search::{NeedArgs, SAMPLE_INTERVAL, take};
pub use self::suitability::Among;
use self::taken::Taken;
use self::visible::{CUDA, DEVICE_ORDER, HIP, ROCR};
use crate::command::flags::{Flags, Interval, LocalFlags};
use crate::command::{Context, Exit, UsageError, emit, warn};
use crate::input::values::reservation_time;
use crate::snapshot::Vendor;

#[derive(Args)]
pub struct PickArgs {
    #[command(flatten)]
    pub need: NeedArgs,
    /// Keep other callers off them for this time; --wait alone does so until the job starts
    #[arg(long, value_name = "TIME", allow_negative_numbers = true, value_parser = reservation_time)]
    pub reserve: Option<Duration>,
    /// Choose among MIG instances, or with --amd an Instinct's partitions
    #[arg(long, visible_alias = "mig")]
    pub partition: bool,
    /// Print numbers, and not UUIDs
    #[arg(long)]
    pub indices: bool,
    /// Act as the process that keeps these GPUs reserved
    #[arg(long, hide = true, value_delimiter = ',')]
    pub hold: Vec<String>,
    #[command(flatten)]
    pub interval: Interval,
    #[command(flatten)]
    pub local: LocalFlags,
}

impl PickArgs {
    pub fn flags(&self) -> Flags {
        Flags { interval: self.interval.clone(), ..self.local.flags() }
    }
}

pub fn run(context: &Context, args: &PickArgs) -> Result<Exit> {
    if !args.hold.is_empty() {
        return holder::run(context, args);
    }
    let reserve =
        if args.reserve.is_some() || args.need.waits() { Reserve::Yes } else { Reserve::No };
    let vendor = vendor_of(context)?;
    let is_mig = args.partition && vendor == Vendor::Nvidia;
    ensure!(
        !(is_mig && args.indices),
        UsageError("CUDA knows MIG instances only by UUID; leave out --indices".into())
    );
    let among = if args.partition { Among::Partitions } else { Among::Gpus };
    let (taken, _) = take(context, &args.need, among, reserve, &[vendor])?;
    let line = if args.indices { indices(&taken)? } else { taken.uuids()? };
    let mut within = [HIP, CUDA].into_iter().filter(|name| env::var_os(name).is_some());
    if let Some(name) = within.next().filter(|_| vendor == Vendor::Amd) {
        warn(format_args!("this value is for {ROCR}; unset {name}, which would count within it"));
    }
    if reserve == Reserve::Yes {
        let holder = holder::command(&taken.gpus);
        taken.held.hand_to(holder).context("cannot start a process to hold the GPUs")?;
    }
    emit(format!("{line}\n").as_bytes())
}

fn indices(taken: &Taken) -> Result<String> {
    let line = taken.indices().map_err(|problem| anyhow!("{problem}; leave out --indices"))?;
    if !taken.indices_hold_in_any_order() && !visible::is_ordered_by_address() {
        let (name, value) = DEVICE_ORDER;
        warn(format_args!("these GPUs are unlike, so the numbers hold only with {name}={value}"));
    }
    Ok(line)
}
