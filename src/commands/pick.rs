//! `gputop pick`.

mod claimant;
mod holder;
mod partitions;
mod search;
mod suitability;
mod topology;
mod visible;

use anyhow::{Context as _, Result, anyhow, ensure};

pub use self::claimant::Reserve;
use self::search::Taken;
pub use self::search::{Among, take};
pub use self::visible::DEVICE_ORDER;
use super::{Context, Exit, UsageError, emit, warn};
use crate::cli::PickArgs;
use crate::model::Vendor;
use crate::model::text::join;

pub fn run(context: &Context, args: &PickArgs) -> Result<Exit> {
    if !args.hold.is_empty() {
        return holder::run(context, args);
    }
    let reserve = match args.reserve {
        Some(_) => Reserve::Asked,
        None if args.need.waits() => Reserve::Implied,
        None => Reserve::No,
    };
    let is_mig = args.partition && search::vendor_of(context)? == Vendor::Nvidia;
    ensure!(
        !(is_mig && args.indices),
        UsageError("CUDA knows MIG instances only by UUID; leave out --indices".into())
    );
    let among = if args.partition { Among::Partitions } else { Among::Gpus };
    let taken = take(context, &args.need, among, reserve)?;
    let line = if args.indices { indices(&taken)? } else { uuids(&taken)? };
    if reserve != Reserve::No {
        let holder = holder::command(&taken.gpus);
        taken.held.hand_to(holder).context("cannot start a process to hold the GPUs")?;
    }
    emit(format!("{line}\n").as_bytes())
}

fn uuids(taken: &Taken) -> Result<String> {
    let uuids: Result<Vec<_>, _> = taken.gpus.iter().map(suitability::uuid).collect();
    Ok(join(uuids.map_err(|objection| anyhow!(objection))?, ","))
}

fn indices(taken: &Taken) -> Result<String> {
    let line = taken.indices()?;
    if !taken.indices_hold_in_any_order() && !visible::is_ordered_by_address() {
        let (name, value) = DEVICE_ORDER;
        warn(format_args!("these GPUs are unlike, so the numbers hold only with {name}={value}"));
    }
    Ok(line)
}
