//! A GPU's own counts of its errors, its links and its energy.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoStaticStr};

use super::{Attempt, Reason, Text, Why};

#[derive(Clone, Copy, Debug, PartialEq, IntoStaticStr, EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Count {
    /// Corrected ECC errors since the driver was loaded. On AMD, the RAS counts of all blocks.
    EccCorrected,
    EccUncorrected,
    RowsRemappedCorrectable,
    RowsRemappedUncorrectable,
    RemapPending,
    RemapFailed,
    PagesRetired,
    RetirementPending,
    RetirementFailed,
    /// NVML's `nvmlDeviceGpuRecoveryAction_t`.
    RecoveryAction,
    /// NVML's bit mask of the reasons why the clock is held down.
    ClockEventReasons,
    /// How far the GPU's registration with its NVLink fabric has come: NVML's
    /// `nvmlGpuFabricState_t`.
    FabricState,
    /// The `nvmlReturn_t` with which that registration was completed.
    FabricStatus,
    /// How many NVLinks or XGMI links the GPU has.
    Links,
    LinksUp,
    LinkRxKib,
    LinkTxKib,
    PcieReplays,
    PcieCorrectable,
    PcieNonfatal,
    PcieFatal,
    EnergyMillijoules,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    /// The known counts, by the name of their [`Count`].
    pub counts: BTreeMap<Text, u64>,
    /// The Xids since gputop started, the latest last. `None` where Xids cannot be watched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub xids: Option<Vec<Xid>>,
    /// Why each count that the card supports could not be read. This field is not stored or sent.
    #[serde(skip)]
    pub failures: Vec<(Count, Why)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Xid {
    pub code: u64,
    pub count: u64,
}

impl Health {
    pub fn get(&self, count: Count) -> Option<u64> {
        self.counts.get(<&str>::from(count)).copied()
    }

    pub fn set(&mut self, count: Count, value: Attempt<u64>) {
        match value {
            Ok(value) => _ = self.counts.insert(Text::literal(count.into()), value),
            Err(why) if why.reason == Reason::Unsupported => {}
            Err(why) => self.failures.push((count, why)),
        }
    }

    /// Returns what stays true of a GPU that cannot be read, which is its Xids.
    pub fn remembered(&self) -> Option<Self> {
        Some(Self { xids: Some(self.xids.clone()?), ..Self::default() })
    }
}

pub const RESET: &str = "drain the GPU and reset it";

pub const MEND_FABRIC: &str =
    "check that nvidia-fabricmanager runs, and is of the driver's version";

/// Returns what the driver asks for with this code, and what to do about it. The driver keeps
/// asking until the action is done.
pub fn recovery_action(code: u64) -> Option<(String, &'static str)> {
    Some(match code {
        0 => return None,
        1 | 4 | 6 => ("the driver asks for a reset".into(), RESET),
        2 | 7 => ("the driver asks for a reboot".into(), "drain the node and reboot it"),
        3 => ("the driver asks that traffic between the GPUs be stopped".into(), "drain the node"),
        other => (format!("the driver asks for recovery action {other}"), "see `nvidia-smi -q`"),
    })
}

/// Describes a fabric that is not ready. Until a GPU on an NVSwitch has joined its fabric, every
/// start of CUDA fails with error 802, though all links are up (gpu-operator's issue 2511).
pub fn fabric_problem(state: u64, status: u64) -> Option<String> {
    const NOT_STARTED: u64 = 1;
    const IN_PROGRESS: u64 = 2;
    const COMPLETED: u64 = 3;
    let what = match (state, status) {
        (NOT_STARTED | IN_PROGRESS, _) => "has not come up".into(),
        (COMPLETED, error @ 1..) => format!("has failed with NVML's error {error}"),
        _ => return None,
    };
    Some(format!("its NVLink fabric {what}, so CUDA cannot start"))
}
