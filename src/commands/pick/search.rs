//! Watches the GPUs until enough of them are free, and takes those.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::slice;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, bail, ensure};

use super::claimant::{Claimant, Outcome, Reserve};
use super::partitions;
use super::suitability::{Objection, check, check_permanent};
use super::visible::{VisibleDevices, numbers_are_known, variable_of};
use crate::backends::Demand;
use crate::cli::NeedArgs;
use crate::commands::feed::Feed;
use crate::commands::{Context, UsageError, warn};
use crate::model::filter::Filter;
use crate::model::text::join;
use crate::model::units::span;
use crate::model::{Gpu, GpuKind, Snapshot, Vendor};
use crate::platform::{Held, Reservations};

/// A GPU must be free for this long: one sample could fall between two bursts.
const IDLE_TIME: Duration = Duration::from_secs(2);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(200);
/// A caller that waits must queue for a GPU before a newcomer has watched it for long enough.
const LONGEST_INTERVAL: Duration = Duration::from_secs(1);

/// The GPUs of each sample, the newest first.
type Recent = VecDeque<(Instant, Vec<Gpu>)>;
type Objections<'a> = Vec<(&'a Gpu, Objection)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Among {
    Gpus,
    Partitions,
}

pub struct Taken {
    pub gpus: Vec<Gpu>,
    pub held: Held,
    /// The variable that makes a program use them.
    pub variable: &'static str,
    /// All of the vendor's.
    machine: Vec<Gpu>,
}

impl Taken {
    /// In rising order. NVIDIA's hold if `CUDA_DEVICE_ORDER` is `PCI_BUS_ID`.
    pub fn indices(&self) -> Result<String> {
        if !numbers_are_known(&self.machine, true) {
            bail!("a GPU is lost, so CUDA's numbers are unknown; `gputop pick` prints UUIDs");
        }
        let number = |gpu: &Gpu| gpu.hardware.rocm_index.or(gpu.nvml_index).unwrap_or(gpu.index);
        let mut numbers: Vec<u32> = self.gpus.iter().map(number).collect();
        numbers.sort();
        Ok(join(numbers, ","))
    }

    pub fn indices_hold_in_any_order(&self) -> bool {
        numbers_are_known(&self.machine, false)
    }
}

pub fn vendor_of(context: &Context) -> Result<Vendor> {
    match *context.filter.vendors {
        [] | [Vendor::Nvidia] => Ok(Vendor::Nvidia),
        [Vendor::Amd] => Ok(Vendor::Amd),
        _ => bail!(UsageError(
            "only NVIDIA GPUs can be picked or reserved, or with --amd alone, AMD's".into()
        )),
    }
}

pub fn take(context: &Context, need: &NeedArgs, among: Among, reserve: Reserve) -> Result<Taken> {
    let vendor = vendor_of(context)?;
    let others =
        if vendor == Vendor::Amd { "" } else { "\n`gputop pick --amd` looks for AMD's GPUs" };
    let (wanted, is_demo) = (need.number.unwrap_or(1) as usize, context.cli.source.demo.is_some());
    let visible = VisibleDevices::inherited(vendor).filter(|_| !is_demo);
    let scope =
        visible.as_ref().map(|_| format!(" in {}", variable_of(vendor))).unwrap_or_default();
    let scope = format!("{}{scope}", if among == Among::Gpus { "GPUs" } else { "partitions" });
    let reservations =
        if is_demo { Reservations::simulated() } else { Reservations::of(&context.options.root) };
    let mut claimant = Claimant::new(reservations, reserve, wanted);

    let demand = |interval| Demand { peers: wanted > 1, ..Demand::gauges(interval) };
    let mut feed = Feed::of_vendor(context, vendor, demand(SAMPLE_INTERVAL))?;
    let (started, mut recent, mut waiting) = (Instant::now(), Recent::new(), false);
    loop {
        let snapshot = feed.next().and_then(|mut batch| batch.pop()).context("sampling stopped")?;
        let machine = snapshot.gpus.clone();
        let candidates =
            candidates(context, snapshot, among, visible.as_ref()).map_err(|problem| {
                anyhow!("{problem}{}", if machine.is_empty() { others } else { "" })
            })?;
        let total = candidates.len();
        let unfit = objections(&candidates, |gpu| check_permanent(gpu, among, need.free));
        if total - unfit.len() < wanted {
            let fit = total - unfit.len();
            bail!(refusal(
                format!("at most {fit} of {total} {scope} can be free, and {wanted} wanted"),
                among,
                unfit
            ));
        }
        if need.waits() {
            claimant.queue_for(&best_first(
                candidates.iter().filter(|gpu| check(gpu, need.free).is_ok()),
            ));
        }
        recent.push_front((Instant::now(), candidates));
        let Some(oldest) = recent.iter().position(|(then, _)| then.elapsed() >= IDLE_TIME) else {
            continue;
        };
        recent.truncate(oldest + 1);
        let (free, mut against) = split_free(&recent, need.free);
        match claimant.take(&free).context("cannot reserve GPUs")? {
            Outcome::Taken(gpus, held) => {
                let gpus = gpus.into_iter().cloned().collect();
                return Ok(Taken { gpus, held, variable: variable_of(vendor), machine });
            }
            Outcome::TooFew(claimed) => against.extend(claimed),
        }
        let left = total - against.len();
        let shortage = format!("{left} of {total} {scope} free, and {wanted} wanted");
        ensure!(need.waits(), refusal(shortage, among, against));
        if let Some(longest) = need.max_wait.filter(|&longest| started.elapsed() >= longest) {
            let summary = format!("{shortage}, after {}", span(longest.as_secs_f64()));
            bail!(refusal(summary, among, against));
        }
        if !waiting {
            waiting = true;
            warn(format_args!("{shortage}; waiting"));
            feed.demand(demand(context.interval().min(LONGEST_INTERVAL)));
        }
    }
}

/// The GPUs that `--gpu` and an inherited variable allow. CUDA's numbers depend on all of them.
fn candidates(
    context: &Context,
    mut snapshot: Snapshot,
    among: Among,
    visible: Option<&VisibleDevices>,
) -> Result<Vec<Gpu>> {
    let visible = visible.filter(|_| !snapshot.gpus.is_empty());
    let names_partitions =
        among == Among::Partitions && visible.is_some_and(|it| it.has_partitions());
    let allowed = match visible {
        Some(visible) if names_partitions => Some(visible.among(&partitions::of(&snapshot.gpus))?),
        Some(visible) => Some(visible.among_whole(&snapshot.gpus)?),
        None => None,
    };
    let is_allowed = |gpu: &Gpu| allowed.as_ref().is_none_or(|ids| ids.contains(&gpu.id));
    Filter { gpus: context.filter.gpus.clone(), ..Filter::default() }.apply(&mut snapshot);
    snapshot.gpus.retain(|gpu| gpu.kind != GpuKind::Npu);
    context.require_gpus(slice::from_ref(&snapshot))?;
    snapshot.gpus.retain(|gpu| names_partitions || is_allowed(gpu));
    if among == Among::Gpus {
        return Ok(snapshot.gpus);
    }
    let mut found = partitions::of(&snapshot.gpus);
    found.retain(|partition| !names_partitions || is_allowed(partition));
    ensure!(!found.is_empty(), "no GPU here is partitioned; leave out --partition");
    Ok(found)
}

fn objections(gpus: &[Gpu], check: impl Fn(&Gpu) -> Result<(), Objection>) -> Objections<'_> {
    gpus.iter().filter_map(|gpu| Some((gpu, check(gpu).err()?))).collect()
}

/// The GPUs that were free in every sample, and what speaks against the others.
fn split_free(recent: &Recent, wanted_free: Option<u64>) -> (Vec<&Gpu>, Objections<'_>) {
    let latest = &recent[0].1;
    let against = objections(latest, |gpu| {
        let mut looks = recent.iter().flat_map(|(_, gpus)| gpus).filter(|look| look.id == gpu.id);
        looks.try_for_each(|look| check(look, wanted_free))
    });
    let free = latest.iter().filter(|gpu| against.iter().all(|(other, _)| other.id != gpu.id));
    (best_first(free), against)
}

/// Discrete ones come first, and of each kind the emptiest.
fn best_first<'a>(gpus: impl Iterator<Item = &'a Gpu>) -> Vec<&'a Gpu> {
    let mut gpus: Vec<&Gpu> = gpus.collect();
    gpus.sort_by_key(|gpu| (gpu.kind == GpuKind::Integrated, Reverse(gpu.memory.free_bytes.get())));
    gpus
}

fn refusal(summary: String, among: Among, mut objections: Objections<'_>) -> String {
    objections.sort_by_key(|&(gpu, _)| (gpu.index, &gpu.name));
    let lines = objections.into_iter().map(|(gpu, why)| match among {
        Among::Gpus => format!("GPU {}: {why}", gpu.index),
        Among::Partitions => format!("GPU {}: {why}", gpu.name),
    });
    join([summary].into_iter().chain(lines), "\n")
}
