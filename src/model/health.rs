//! What a GPU counts of its errors, its links and its energy.

pub mod findings;
pub mod kernel_log;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoStaticStr};

use super::{Attempt, Reason, Text, Why};

#[derive(Clone, Copy, Debug, PartialEq, IntoStaticStr, EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Count {
    /// Since the driver was loaded. On AMD, the RAS counts of all blocks.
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
    /// NVML's mask.
    ClockEventReasons,
    /// How far the GPU's registration with its NVLink fabric has come: NVML's `nvmlGpuFabricState_t`.
    FabricState,
    /// The `nvmlReturn_t` with which that registration was completed.
    FabricStatus,
    /// NVLinks or XGMI links.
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

/// What `gputop health` looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    #[strum(to_string = "anything")]
    Gpus,
    #[strum(to_string = "a pending reset")]
    Reset,
    #[strum(to_string = "ECC")]
    Ecc,
    #[strum(to_string = "remapped rows or retired pages")]
    Remapping,
    #[strum(to_string = "links between GPUs")]
    Links,
    #[strum(to_string = "the NVLink fabric")]
    Fabric,
    #[strum(to_string = "PCIe errors")]
    Pcie,
    #[strum(to_string = "heat")]
    Heat,
    #[strum(to_string = "leftover processes")]
    Leftovers,
    #[strum(to_string = "Xids and resets in the kernel log")]
    KernelLog,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    /// Those that are known, by the name of their [`Count`].
    pub counts: BTreeMap<Text, u64>,
    /// Since gputop started, the latest last. Nothing where they cannot be watched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub xids: Option<Vec<Xid>>,
    /// Why a count is unknown, if the card has it. It is not stored or sent.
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

    /// What still holds of a GPU that cannot be read.
    pub fn remembered(&self) -> Option<Self> {
        Some(Self { xids: Some(self.xids.clone()?), ..Self::default() })
    }
}
