//! `gputop pick`.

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

use anyhow::{Context as _, Result, anyhow, ensure};

pub use self::choice::Among;
use self::choice::vendor_of;
pub use self::claimant::Reserve;
pub use self::named::take_named;
pub use self::search::take;
use self::taken::Taken;
use self::visible::{CUDA, DEVICE_ORDER, HIP, ROCR};
use super::{Context, Exit, UsageError, emit, warn};
use crate::cli::PickArgs;
use crate::model::Vendor;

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
    let taken = take(context, &args.need, among, reserve)?;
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
