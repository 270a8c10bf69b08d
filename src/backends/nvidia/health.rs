//! Reads an NVIDIA GPU's own reports of errors: ECC, remapped rows, Xids and the need for a reset.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nvml_wrapper_sys::bindings::field_id::{
    NVML_FI_DEV_ECC_DBE_VOL_TOTAL, NVML_FI_DEV_ECC_SBE_VOL_TOTAL,
    NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, NVML_FI_DEV_NVLINK_LINK_COUNT,
    NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX,
    NVML_FI_DEV_REMAPPED_COR, NVML_FI_DEV_REMAPPED_FAILURE, NVML_FI_DEV_REMAPPED_PENDING,
    NVML_FI_DEV_REMAPPED_UNC, NVML_FI_DEV_RETIRED_PENDING,
};

use super::errors::{Explain, NEEDS_RESET};
use super::raw::{Handle, XidWatch};
use crate::platform::worker::lock;
use crate::snapshot::health::{self, Count, MEND_FABRIC, Xid, fabric_problem, recovery_action};
use crate::snapshot::reading::Explained;
use crate::snapshot::text::join;
use crate::snapshot::{Attempt, Fault, Fix, Gpu, Reading, Reason, Section, Unit, Why, xid};

const REREAD: Duration = Duration::from_secs(10);
const MAX_XIDS: usize = 16;
/// The most kinds of Xid that are counted, which is more than NVIDIA's catalogue has.
const MAX_KINDS: usize = 256;
const RESET_ACTION: u64 = 1;
/// `NVML_GPU_FABRIC_STATE_NOT_SUPPORTED`
const NO_FABRIC: u64 = 0;

/// For each count: NVML's field, gputop's name, its label, and the fault to report if it is not
/// zero.
const COUNTS: [(u32, Count, &str, Option<&str>); 7] = [
    (NVML_FI_DEV_ECC_SBE_VOL_TOTAL, Count::EccCorrected, "corrected ECC errors", None),
    (
        NVML_FI_DEV_ECC_DBE_VOL_TOTAL,
        Count::EccUncorrected,
        "uncorrected ECC errors",
        Some("uncorrected ECC errors since the driver was loaded"),
    ),
    (NVML_FI_DEV_REMAPPED_COR, Count::RowsRemappedCorrectable, "rows remapped, correctable", None),
    (
        NVML_FI_DEV_REMAPPED_UNC,
        Count::RowsRemappedUncorrectable,
        "rows remapped, uncorrectable",
        None,
    ),
    (
        NVML_FI_DEV_REMAPPED_PENDING,
        Count::RemapPending,
        "row remapping pending",
        Some("a memory row awaits remapping; reset the GPU"),
    ),
    (
        NVML_FI_DEV_REMAPPED_FAILURE,
        Count::RemapFailed,
        "row remapping failed",
        Some("remapping a memory row has failed"),
    ),
    (
        NVML_FI_DEV_RETIRED_PENDING,
        Count::RetirementPending,
        "page retirement pending",
        Some("a memory page awaits retirement; reset the GPU"),
    ),
];

/// A GPU's Xids. The backend shares them, because a collector is dropped when its GPU rests or is
/// lost.
pub type XidHistory = Arc<Mutex<Xids>>;

#[derive(Default)]
pub struct Xids {
    /// The Xids since gputop started, the latest last.
    ever: Vec<Xid>,
    /// The codes of the Xids since the GPU was last lost, in the order in which they came.
    active: Vec<u64>,
}

impl Xids {
    fn count(&mut self, code: u64) {
        let place = self.ever.iter().position(|xid| xid.code == code);
        let earlier = place.map_or(0, |place| self.ever.remove(place).count);
        if self.ever.len() < MAX_KINDS {
            self.ever.push(Xid { code, count: earlier + 1 });
        }
    }
}

pub struct HealthReader {
    watch: Attempt<XidWatch>,
    history: XidHistory,
    counts: Vec<Attempt<u64>>,
    recovery: Attempt<u64>,
    /// The fabric's state and status. A GPU that has no fabric is asked only once.
    fabric: Attempt<(u64, u64)>,
    /// How many NVLinks are up, and how many there are. They are read only as often as the counts.
    links: Option<Attempt<(u64, u64)>>,
    read_at: Option<Instant>,
}

impl HealthReader {
    pub fn new(handle: &Handle, history: XidHistory) -> Self {
        Self {
            watch: XidWatch::new(handle),
            history,
            counts: Vec::new(),
            recovery: Err(Why::NOT_REPORTED),
            fabric: Err(Why::NOT_SHOWN),
            links: None,
            read_at: None,
        }
    }

    /// Returns the GPU's faults. New Xids are taken on every call. The counts are read every ten
    /// seconds, or at once if `now` is set because they are being shown.
    pub fn faults(&mut self, handle: &Handle, now: bool) -> Reading<Vec<Fault>> {
        let arrivals = std::iter::from_fn(|| self.watch.as_ref().ok()?.next()).take(MAX_XIDS);
        for xid in arrivals {
            // An Xid may have changed the counts and the recovery action, so they are read again.
            self.read_at = None;
            let mut xids = lock(&self.history);
            if !xids.active.contains(&xid) && xids.active.len() < MAX_XIDS {
                xids.active.push(xid);
            }
            xids.count(xid);
        }
        if now || self.read_at.is_none_or(|time| time.elapsed() >= REREAD) {
            self.counts = handle.fields(COUNTS.map(|(id, ..)| id), false).into();
            self.recovery = match handle.fields([NVML_FI_DEV_GET_GPU_RECOVERY_ACTION], false) {
                [Err(why)] if asks_for_reset(&why) => Ok(RESET_ACTION),
                [action] => action,
            };
            if !self.fabric.as_ref().is_err_and(|why| why.reason == Reason::Unsupported) {
                let has_one = |(state, status)| (state != NO_FABRIC).then_some((state, status));
                self.fabric = handle.fabric().and_then(|it| has_one(it).ok_or(Why::NOT_REPORTED));
            }
            self.links = None;
            self.read_at = Some(Instant::now());
        }
        let counted = COUNTS.iter().zip(&self.counts).filter_map(|(&(.., fault), count)| {
            let detail = fault.filter(|_| count.as_ref().is_ok_and(|&count| count > 0))?;
            Some(Fault { detail: detail.into(), serious: true })
        });
        let xids = lock(&self.history).active.clone().into_iter().map(xid::describe);
        let faults: Vec<Fault> = xids
            .chain(counted)
            .chain(self.recovery.clone().ok().and_then(recovery_fault))
            .chain(self.fabric.clone().ok().and_then(fabric_fault))
            .collect();
        match self.watch.as_ref().err().cloned() {
            Some(why) if faults.is_empty() => Reading::Missing(why),
            caveat => Reading::with_caveat(faults, caveat),
        }
    }

    /// Returns the counts that [`Self::faults`] last read.
    pub fn counted(&self) -> health::Health {
        let xids = self.watch.is_ok().then(|| lock(&self.history).ever.clone());
        let mut health = health::Health { xids, ..Default::default() };
        for (&(_, name, ..), count) in COUNTS.iter().zip(&self.counts) {
            health.set(name, count.clone());
        }
        health.set(Count::RecoveryAction, self.recovery.clone());
        health.set(Count::FabricState, self.fabric.clone().map(|(state, _)| state));
        health.set(Count::FabricStatus, self.fabric.clone().map(|(_, status)| status));
        health
    }

    /// Adds energy, PCIe replays and NVLink counts. A `partitioned` GPU has no NVLink counts, as
    /// MIG turns its links off.
    pub fn count_links_and_energy(
        &mut self,
        handle: &Handle,
        partitioned: bool,
        health: &mut health::Health,
    ) {
        let device = handle.device();
        health.set(Count::EnergyMillijoules, device.total_energy_consumption().explained());
        health.set(Count::PcieReplays, device.pcie_replay_counter().explained().map(u64::from));
        if partitioned {
            return;
        }
        let links = self.links.get_or_insert_with(|| nvlinks(handle));
        health.set(Count::LinksUp, links.clone().map(|(up, _)| up));
        health.set(Count::Links, links.clone().map(|(_, all)| all));
        if links.is_ok() {
            let fields =
                [NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX];
            for (name, kib) in
                [Count::LinkRxKib, Count::LinkTxKib].into_iter().zip(handle.fields(fields, true))
            {
                health.set(name, kib);
            }
        }
    }

    /// Clears the active Xids. A lost GPU answers again only after a reset, which ends them.
    pub fn note_loss(&self) {
        lock(&self.history).active.clear();
    }

    pub fn section(&self) -> Section {
        let mut section = Section::new("Health");
        for (&(.., label, _), count) in COUNTS.iter().zip(&self.counts) {
            section.number(label, Unit::Count, count.clone());
        }
        section = section.without_unsupported();
        let history = &lock(&self.history).ever;
        let seen = || {
            if history.is_empty() {
                "none".into()
            } else {
                join(history.iter().map(|xid| xid.code).collect::<BTreeSet<_>>(), ", ")
            }
        };
        section.text(
            "Xid errors since gputop started",
            self.watch.as_ref().map(|_| seen()).map_err(Clone::clone),
        );
        section
    }
}

/// Returns how many NVLinks are up, and how many the driver gives a state for.
fn nvlinks(handle: &Handle) -> Attempt<(u64, u64)> {
    let ([links], device) =
        (handle.fields([NVML_FI_DEV_NVLINK_LINK_COUNT], false), handle.device());
    let (mut up, mut all) = (0, 0);
    for link in 0..links?.min(64) as u32 {
        match device.link_wrapper_for(link).is_active().explained() {
            Ok(is_up) => (up, all) = (up + u64::from(is_up), all + 1),
            Err(why) if why.reason == Reason::Unsupported => {}
            Err(why) => return Err(why),
        }
    }
    if all > 0 { Ok((up, all)) } else { Err(Why::NOT_REPORTED) }
}

/// Returns the fault that a `nvmlDeviceGpuRecoveryAction_t` stands for.
fn recovery_fault(action: u64) -> Option<Fault> {
    match action {
        1 | 4 | 6 => Some(reset_fault()),
        _ => recovery_action(action).map(|(text, action)| Fault {
            detail: format!("{text}; {action}").into(),
            serious: true,
        }),
    }
}

fn fabric_fault((state, status): (u64, u64)) -> Option<Fault> {
    let detail = format!("{}; {MEND_FABRIC}", fabric_problem(state, status)?).into();
    Some(Fault { detail, serious: true })
}

fn reset_fault() -> Fault {
    Fault { detail: NEEDS_RESET.detail, serious: true }
}

fn asks_for_reset(why: &Why) -> bool {
    why.fix == Some(Fix::ResetGpu)
}

/// Adds a fault if any reading says that the GPU needs a reset. Such a GPU may answer most calls,
/// and ask for the reset in only one.
pub fn add_reset_request(gpu: &mut Gpu) {
    let mut asked = false;
    gpu.visit_readings(&mut |_, reading| asked |= reading.missing().is_some_and(asks_for_reset));
    if let Some(health) = gpu.health.as_mut().filter(|_| asked) {
        health.set(Count::RecoveryAction, Ok(RESET_ACTION));
    }
    let fault = reset_fault();
    if asked && !gpu.faults.items().contains(&fault) {
        let caveat = gpu.faults.missing().or(gpu.faults.partial()).cloned();
        let faults = gpu.faults.items().iter().cloned().chain([fault]).collect();
        gpu.faults = Reading::with_caveat(faults, caveat);
    }
}
