//! Takes exactly the GPUs that `--gpu` names, for `gputop run` without `-n`.

use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};

use super::choice::{Choice, objections};
use super::claimant::{Claimant, Outcome};
use super::suitability::{check, check_sound};
use super::taken::Taken;
use super::{Among, Reserve};
use crate::backends::Demand;
use crate::command::{Context, Feed, UsageError, warn};
use crate::input::filter::Unmatched;
use crate::snapshot::{Gpu, GpuKind, Vendor};

/// Reserves the named GPUs. As the user has chosen them, a GPU that is in use is taken too, with a
/// warning, but a broken or reserved GPU is refused. Returns `None` for GPUs to which no variable
/// can confine a program, such as Intel's.
pub fn take_named(context: &Context) -> Result<Option<Taken>> {
    let demand = Demand::gauges(Duration::from_secs(1));
    let mut feed = Feed::of_vendors(context, &context.filter.vendors, demand)?.silent();
    let mut snapshot = feed.next().and_then(|mut batch| batch.pop()).context("sampling stopped")?;
    let mut unmatched = Unmatched::of_gpus(&context.filter);
    unmatched.see(&snapshot);
    if let Some(message) = unmatched.message() {
        context.require_gpus(std::slice::from_ref(&snapshot))?;
        bail!(message);
    }
    let is_named = |gpu: &&Gpu| context.filter.gpus.iter().any(|selector| selector.matches(gpu));
    let named: Vec<&Gpu> = snapshot.gpus.iter().filter(is_named).collect();
    if !named.iter().any(|gpu| can_be_named_to_a_program(gpu)) {
        warn("only CUDA and ROCm can be kept to a GPU, so --gpu only narrows the report");
        return Ok(None);
    }
    let (vendor, wanted) = (named[0].vendor, named.len());
    ensure!(
        named.iter().all(|gpu| gpu.vendor == vendor),
        UsageError("a command runs on one vendor's GPUs, and --gpu names several vendors'".into())
    );
    snapshot.gpus.retain(|gpu| gpu.vendor == vendor);
    let (choice, machine) = (Choice::new(context, vendor, Among::Gpus), snapshot.gpus.clone());
    let gpus = choice.candidates(snapshot)?;
    ensure!(gpus.len() == wanted, "--gpu names a GPU that is not among the {}", choice.noun());
    choice.ensure_possible(&gpus, wanted, None)?;
    let broken = objections(&gpus, |gpu| match gpu.is_unresponsive() {
        true => Err("its driver is not answering".into()),
        false => check_sound(gpu),
    });
    ensure!(broken.is_empty(), choice.refusal("--gpu names a GPU that has a fault".into(), broken));
    let mut claimant = Claimant::new(choice.reservations(), Reserve::Yes, wanted);
    match claimant.take(&Vec::from_iter(&gpus)).context("cannot reserve GPUs")? {
        Outcome::Taken(taken, held) => {
            for (gpu, why) in objections(&gpus, |gpu| check(gpu, None)) {
                warn(format_args!("GPU {} is not free: {why}", gpu.index));
            }
            Ok(Some(Taken::new(&taken, held, machine)))
        }
        Outcome::TooFew(claimed) => {
            let summary =
                format!("--gpu names a GPU that is taken; add -n {wanted} --wait to wait for it");
            bail!(choice.refusal(summary, claimed))
        }
    }
}

/// Whether an environment variable can select this GPU. A UUID is not required, as a Jetson up to
/// Orin has one GPU and no UUID.
fn can_be_named_to_a_program(gpu: &Gpu) -> bool {
    let has_driver = gpu.driver.value().is_some_and(|driver| gpu.vendor.has_driver(driver));
    match gpu.vendor {
        Vendor::Nvidia => has_driver || gpu.nvml_index.is_some(),
        Vendor::Amd => gpu.kind != GpuKind::Npu && gpu.hardware.rocm_id.is_some(),
        _ => false,
    }
}
