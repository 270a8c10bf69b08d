//! `gputop pick`.

mod visible;

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::slice;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use self::visible::VisibleDevices;
use super::feed::Feed;
use super::{Context, Exit, UsageError, emit, warn};
use crate::backends::Demand;
use crate::cli::PickArgs;
use crate::model::filter::Filter;
use crate::model::text::join;
use crate::model::units::plain;
use crate::model::{Gpu, GpuKind, GpuState, Reading, Text, Unit, Vendor, VerdictKind};

/// A GPU must be free for this long: one sample could fall between two bursts.
const IDLE_TIME: Duration = Duration::from_secs(2);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(200);
const IDLE_LOAD: f64 = 5.0;
const LOW_LOAD: f64 = 15.0;

/// What speaks against taking a GPU.
type Objection = String;
/// The GPUs of each sample, the newest first.
type Recent = VecDeque<(Instant, Vec<Gpu>)>;

pub fn run(context: &mut Context, args: &PickArgs) -> Result<Exit> {
    let (vendor, others) = match *context.filter.vendors {
        [] | [Vendor::Nvidia] => (Vendor::Nvidia, "\n`gputop pick --amd` looks for AMD's GPUs"),
        [Vendor::Amd] => (Vendor::Amd, ""),
        _ => bail!(UsageError("pick takes NVIDIA GPUs, or with --amd alone, AMD's".into())),
    };
    // A process that a filter hides is still there, and a GPU that is about to be used may wake.
    // CUDA's numbers depend on every GPU, so even `--gpu` is applied only here.
    let chosen = Filter { gpus: context.filter.gpus.clone(), ..Filter::default() };
    context.filter = Filter { vendors: vec![vendor], ..Filter::default() };
    context.options.vendors = vec![vendor];
    context.options.wake = true;
    let visible = VisibleDevices::inherited(vendor).filter(|_| context.cli.source.demo.is_none());
    let scope = visible.as_ref().map(|visible| format!(" in {}", visible.variable));

    let mut feed = Feed::limited(context, Demand::gauges(SAMPLE_INTERVAL), None)?;
    let (wanted, mut recent, mut waiting) = (args.number as usize, Recent::new(), false);
    while let Some(mut snapshot) = feed.next().and_then(|mut batch| batch.pop()) {
        let applicable = visible.as_ref().filter(|_| !snapshot.gpus.is_empty());
        let allowed = applicable.map(|visible| visible.among(&snapshot.gpus)).transpose()?;
        chosen.apply(&mut snapshot);
        context
            .require_gpus(slice::from_ref(&snapshot))
            .map_err(|problem| anyhow!("{problem}{others}"))?;
        snapshot.gpus.retain(|gpu| allowed.as_ref().is_none_or(|ids| ids.contains(&gpu.id)));
        let total = snapshot.gpus.len();
        recent.push_front((Instant::now(), snapshot.gpus));
        let Some(oldest) = recent.iter().position(|(then, _)| then.elapsed() >= IDLE_TIME) else {
            continue;
        };
        recent.truncate(oldest + 1);
        let (free, objections) = survey(&recent, args.free);
        if let Some(picked) = free.get(..wanted) {
            return emit(format!("{}\n", join(picked, ",")).as_bytes());
        }
        let scope = scope.as_deref().unwrap_or_default();
        let shortage = format!("{} of {total} GPUs{scope} free, and {wanted} wanted", free.len());
        if !args.wait || total < wanted {
            bail!(join([shortage].into_iter().chain(objections), "\n"));
        }
        if !std::mem::replace(&mut waiting, true) {
            warn(format_args!("{shortage}; waiting"));
            feed.demand(Demand::gauges(context.interval()));
        }
    }
    Ok(feed.exit())
}

/// The names of the free GPUs, and a line on each of the others. Discrete ones come first, and of
/// each kind the emptiest.
fn survey(recent: &Recent, wanted_free: Option<u64>) -> (Vec<Text>, Vec<Objection>) {
    let (mut free, mut objections) = (Vec::new(), Vec::new());
    for gpu in &recent[0].1 {
        let mut looks = recent.iter().flat_map(|(_, gpus)| gpus).filter(|look| look.id == gpu.id);
        match looks.try_for_each(|look| check(look, wanted_free)).and_then(|()| name(gpu)) {
            Ok(name) => free.push((gpu, name)),
            Err(objection) => objections.push(format!("GPU {}: {objection}", gpu.index)),
        }
    }
    free.sort_by_key(|(gpu, _)| {
        (gpu.kind == GpuKind::Integrated, Reverse(gpu.memory.free_bytes.get()))
    });
    (free.into_iter().map(|(_, name)| name).collect(), objections)
}

fn check(gpu: &Gpu, wanted_free: Option<u64>) -> Result<(), Objection> {
    if let Some(fault) = gpu.verdict.value().filter(|verdict| verdict.kind == VerdictKind::Fault) {
        return Err(format!("{}: {}", gpu.state_word(), fault.evidence));
    }
    let busy = *known(gpu, "load", &gpu.busy_percent)?;
    let work = gpu.work_percent().unwrap_or(busy);
    if wanted_free.is_none()
        && let Some(process) =
            known(gpu, "process list", &gpu.processes)?.iter().find(|p| p.compute)
    {
        let user = process.user.value().map_or("an unknown user", |user| user);
        return Err(format!("in use by PID {} of {user}", process.pid));
    }
    if work > wanted_free.map_or(IDLE_LOAD, |_| LOW_LOAD) {
        return Err(format!("{work:.0}% busy"));
    }
    // It is between two bursts now.
    if gpu.verdict.value().is_some_and(|verdict| verdict.kind == VerdictKind::Starved) {
        return Err("busy in bursts".into());
    }
    let used = *known(gpu, "memory", &gpu.memory.used_bytes)?;
    let free = *known(gpu, "memory", &gpu.memory.free_bytes)?;
    let size = |bytes: u64| plain(Unit::Bytes, bytes as f64);
    match wanted_free {
        Some(wanted) if free < wanted => Err(format!("only {} free", size(free))),
        None if !gpu.has_unclaimed_memory() => Err(format!("{} in use", size(used))),
        _ => Ok(()),
    }
}

/// What CUDA or ROCm knows it by.
fn name(gpu: &Gpu) -> Result<Text, Objection> {
    match gpu.vendor {
        Vendor::Amd => gpu.hardware.rocm_id.clone().ok_or_else(|| "ROCm does not list it".into()),
        _ => known(gpu, "UUID", &gpu.uuid).cloned(),
    }
}

/// What is unknown is never taken for free.
fn known<'a, T>(gpu: &Gpu, what: &str, reading: &'a Reading<T>) -> Result<&'a T, Objection> {
    reading.attempt().map_err(|why| match gpu.state {
        GpuState::Active => format!("its {what} is unknown: {why}"),
        state => format!("{state}: {why}"),
    })
}
