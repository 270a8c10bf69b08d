//! `gputop pick`.

mod search;
mod suitability;
mod topology;
mod turn;
mod visible;

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};

pub use self::search::{Taken, take};
pub use self::turn::Reserve;
pub use self::visible::DEVICE_ORDER;
use super::{Context, Exit, emit, warn};
use crate::cli::PickArgs;
use crate::model::text::join;

/// Long enough for a framework to load and take its GPUs.
const IMPLIED_RESERVATION: Duration = Duration::from_secs(60);

pub fn run(context: &Context, args: &PickArgs) -> Result<Exit> {
    let reserve = match args.reserve {
        Some(_) => Reserve::Asked,
        None if args.need.waits() => Reserve::Implied,
        None => Reserve::No,
    };
    let taken = take(context, &args.need, reserve)?;
    let line = if args.indices { indices(&taken)? } else { uuids(&taken)? };
    let time = args.reserve.unwrap_or(IMPLIED_RESERVATION);
    match reserve {
        Reserve::No => {}
        Reserve::Asked => {
            taken.held.keep_for(time).context("cannot start `sleep` to hold the GPUs")?
        }
        // Nobody asked for it, so the GPUs are still worth printing.
        Reserve::Implied => taken.held.keep_for(time).unwrap_or_else(|error| {
            warn(format_args!("the GPUs are not reserved, as `sleep` cannot be started: {error}"))
        }),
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
