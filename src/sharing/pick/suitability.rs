//! Checks whether a GPU can be taken, and words the objection if it cannot.

use crate::presentation::phrases::state_word;
use crate::snapshot::units::plain;
use crate::snapshot::{Gpu, GpuKind, GpuState, Reading, Reason, Text, Unit, Vendor, VerdictKind};

const IDLE_LOAD: f64 = 5.0;
const LOW_LOAD: f64 = 15.0;

pub type Objection = String;

/// What a caller chooses among.
#[derive(Clone, Copy, PartialEq)]
pub enum Among {
    Gpus,
    Partitions,
}

/// Objects to a GPU that cannot become suitable, however long the caller waits.
pub fn check_permanent(gpu: &Gpu, among: Among, wanted_free: Option<u64>) -> Result<(), Objection> {
    // Memory that the driver reserves counts as neither used nor free.
    let memory = gpu.memory.used_bytes.get().zip(gpu.memory.free_bytes.get());
    let usable = memory.map(|(used, free)| used.saturating_add(free));
    let most = if gpu.kind == GpuKind::Integrated { gpu.memory.total_bytes.get() } else { usable };
    if let Some(most) = most.filter(|&most| wanted_free > Some(most)) {
        return Err(format!("it has only {} in all", size(most)));
    }
    if gpu.state == GpuState::Lost {
        return check(gpu, wanted_free);
    }
    if !gpu.partitions.is_empty() && gpu.vendor == Vendor::Nvidia {
        return Err("it is under MIG; `gputop pick --partition` takes an instance".into());
    }
    let is_active = gpu.state == GpuState::Active;
    match gpu.busy_percent.attempt() {
        Err(why) if is_active && why.reason == Reason::Unsupported && among == Among::Gpus => {
            Err(format!("its load is unknown: {why}"))
        }
        _ if is_active && gpu.vendor == Vendor::Amd => uuid(gpu).map(drop),
        _ => Ok(()),
    }
}

/// Objects to a GPU that is broken, and so unfit for any job.
pub fn check_sound(gpu: &Gpu) -> Result<(), Objection> {
    let fault = gpu.verdict.value().filter(|verdict| verdict.kind == VerdictKind::Fault);
    fault.map_or(Ok(()), |fault| Err(format!("{}: {}", state_word(gpu), fault.evidence)))
}

pub fn check(gpu: &Gpu, wanted_free: Option<u64>) -> Result<(), Objection> {
    check_sound(gpu)?;
    if wanted_free.is_none()
        && let Some(process) =
            known(gpu, "process list", &gpu.processes)?.iter().find(|p| p.compute)
    {
        let user = process.user.value().map_or("an unknown user", |user| user);
        let how = if process.leftover { "held by the leftover" } else { "in use by" };
        return Err(format!("{how} PID {} of {user}", process.pid));
    }
    let busy = *known(gpu, "load", &gpu.busy_percent)?;
    let work = gpu.work_percent().unwrap_or(busy);
    if work > wanted_free.map_or(IDLE_LOAD, |_| LOW_LOAD) {
        return Err(format!("{work:.0}% busy"));
    }
    // A starved GPU has a low load only because it is between two bursts of work.
    if gpu.verdict.value().is_some_and(|verdict| verdict.kind == VerdictKind::Starved) {
        return Err("busy in bursts".into());
    }
    let used = *known(gpu, "memory", &gpu.memory.used_bytes)?;
    let free = *known(gpu, "memory", &gpu.memory.free_bytes)?;
    match wanted_free {
        Some(wanted) if free < wanted => Err(format!("only {} free", size(free))),
        None if !gpu.uses_only_idle_memory() => Err(format!("{} in use", size(used))),
        _ => uuid(gpu).map(drop),
    }
}

fn size(bytes: u64) -> String {
    plain(Unit::Bytes, bytes as f64)
}

/// Returns the id by which CUDA or ROCm knows the GPU, however they number their GPUs.
pub fn uuid(gpu: &Gpu) -> Result<Text, Objection> {
    match gpu.vendor {
        Vendor::Amd => gpu.hardware.rocm_id.clone().ok_or_else(|| "ROCm does not list it".into()),
        _ => known(gpu, "UUID", &gpu.uuid).cloned(),
    }
}

/// Returns the reading's value, or an objection: a GPU with an unknown reading never counts as
/// free.
fn known<'a, T>(gpu: &Gpu, what: &str, reading: &'a Reading<T>) -> Result<&'a T, Objection> {
    reading.attempt().map_err(|why| match gpu.state {
        GpuState::Active => format!("its {what} is unknown: {why}"),
        state => format!("{state}: {why}"),
    })
}
