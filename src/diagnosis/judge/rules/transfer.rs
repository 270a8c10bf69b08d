//! Rules for a GPU that waits for data from the host or from other GPUs.

use crate::diagnosis::judge::IDLE_PERCENT;
use crate::diagnosis::judge::sample::{RESTING_MEMORY_PERCENT, RESTING_POWER_PERCENT};
use crate::diagnosis::judge::window::{GpuWindow, LOADED_PERCENT, clauses};
use crate::snapshot::units::{GIB, plain};
use crate::snapshot::verdict::Figure;
use crate::snapshot::{GpuKind, Pcie, Process, Reading, Unit, Verdict, VerdictKind as Kind};

const FULL_PERCENT: f64 = 93.0;
/// Programs keep some buffers in system memory by design, so a spill is at least this large.
const SPILLED_BYTES: f64 = GIB as f64;
const SPILLED_SHARE_OF_VRAM: f64 = 0.125;
const LINK_SATURATED_PERCENT: f64 = 70.0;
const NARROW_LINK_SATURATED_PERCENT: f64 = 50.0;
/// The share of the link's rate from which traffic counts as copying. Launching kernels as fast as
/// a CPU can takes under 1%.
pub const COPYING_PERCENT: f64 = 10.0;
/// Below this share of the link's rate, pinned memory is advised, as a copy from pinned memory
/// reaches more.
const PINNED_PERCENT: f64 = 50.0;
const RESTING_SM_PERCENT: f64 = 20.0;
const HEAVY_NVLINK_BYTES_PER_SECOND: f64 = 20e9;
const WAITING_SM_PERCENT: f64 = 70.0;

pub fn spilling(window: &GpuWindow<'_>) -> Option<Verdict> {
    let (gpu, kind) = (window.gpu, Kind::Spilling);
    let (used, total) = gpu.memory.used_bytes.get().zip(gpu.memory.total_bytes.get())?;
    // Idle processes are ignored, as their memory slows nothing by having been moved out.
    let may_work = |process: &&Process| process.busy_percent.get() != Some(0.0);
    let working = gpu.processes.items().iter().filter(may_work);
    let spilled = working.filter_map(|process| process.system_memory_bytes.get()).max()?;
    let least = SPILLED_BYTES.max(total as f64 * SPILLED_SHARE_OF_VRAM);
    let spills = gpu.kind == GpuKind::Discrete
        && window.work >= IDLE_PERCENT
        && window.reaches(kind, gpu.memory.used_fraction()? * 100.0, FULL_PERCENT)
        && window.reaches(kind, spilled as f64, least);
    spills.then(|| {
        Verdict::new(kind, "")
            .quoting(Figure::bytes(spilled))
            .saying(" is in system memory, ")
            .quoting(Figure::bytes(used))
            .saying(" of ")
            .quoting(Figure::bytes(total))
            .saying(" VRAM in use")
            .advising(window.subject.purpose.if_spilling())
    })
}

pub fn link_bound(window: &GpuWindow<'_>) -> Option<Verdict> {
    let threshold = match narrow_link_text(&window.gpu.pcie) {
        Some(_) => NARROW_LINK_SATURATED_PERCENT,
        None => LINK_SATURATED_PERCENT,
    };
    link_verdict(window, threshold)
}

/// Matches a GPU that is busy only with copies to or from the host, which count as load. The host
/// may keep such a copy well below the link's rate.
pub fn only_copies(window: &GpuWindow<'_>) -> Option<Verdict> {
    let kind = Kind::LinkBound;
    let cores_rest = match window.mean(|sample| sample.sm) {
        Some(sm) => window.is_under(kind, sm, RESTING_SM_PERCENT),
        None => window.is_under(kind, window.power_percent()?, RESTING_POWER_PERCENT),
    };
    let copies = cores_rest
        && window.reaches(kind, window.busy, LOADED_PERCENT)
        && window.is_under(kind, window.memory_percent()?, RESTING_MEMORY_PERCENT);
    link_verdict(window, COPYING_PERCENT).filter(|_| copies)
}

/// Returns the link-bound verdict if the traffic reaches `threshold` percent of the link's rate.
fn link_verdict(window: &GpuWindow<'_>, threshold: f64) -> Option<Verdict> {
    let used = window.mean(|sample| sample.pcie)?;
    if !window.reaches(Kind::LinkBound, used, threshold) {
        return None;
    }
    let narrow = narrow_link_text(&window.gpu.pcie);
    let advice = match narrow {
        Some(_) => "check its slot, riser and firmware settings, or copy less to and from it",
        None if used < PINNED_PERCENT => {
            "copy from pinned memory, copy less, or keep data on the GPU"
        }
        None => "keep data on the GPU, or copy less to and from it",
    };
    let rate = plain(Unit::BytesPerSecond, window.gpu.pcie.bytes_per_second()?);
    let evidence = clauses([Some(format!("PCIe at {used:.0}% of its {rate}")), narrow]);
    Some(Verdict::new(Kind::LinkBound, evidence).advising(advice))
}

/// Describes a link that is slower or narrower than it could be. Returns `None` for a link at its
/// best.
fn narrow_link_text(pcie: &Pcie) -> Option<String> {
    let now_and_best = |now: &Reading<u64>, best: &Reading<u64>| now.get().zip(best.get());
    let (generation, best_generation) = now_and_best(&pcie.generation, &pcie.max_generation)?;
    let (width, best_width) = now_and_best(&pcie.width, &pcie.max_width)?;
    (generation < best_generation || width < best_width).then(|| {
        format!("linked at {generation} x{width} of a possible {best_generation} x{best_width}")
    })
}

/// Matches a GPU that waits for other GPUs. A kernel that does so counts as busy, but occupies only
/// a few SMs.
pub fn communication_bound(window: &GpuWindow<'_>) -> Option<Verdict> {
    let kind = Kind::CommunicationBound;
    let traffic = window.mean(|sample| sample.nvlink_bytes_per_second)?;
    let bound = window.reaches(kind, window.busy, LOADED_PERCENT)
        && window.reaches(kind, traffic, HEAVY_NVLINK_BYTES_PER_SECOND)
        && window.is_under(kind, window.mean(|sample| sample.sm)?, WAITING_SM_PERCENT);
    bound.then(|| {
        let nvlink = Some(format!("NVLink at {}", plain(Unit::BytesPerSecond, traffic)));
        let parts = [nvlink, window.sm_text(), window.busiest_pipe_text(), window.power_text()];
        Verdict::new(kind, clauses(parts))
            .advising("split the model over fewer GPUs, or give each more work per step")
    })
}
