//! The machine that a snapshot describes, and the state of its backends.

use serde::{Deserialize, Serialize};

use super::gpu::SystemMemory;
use super::network::{Network, Traffic};
use super::notes::Notes;
use super::{Attempt, Reading, Reason, Text, Vendor, Why};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    pub name: Text,
    /// The mean load of all cores.
    pub cpu_percent: Reading<f64>,
    pub busiest_core_percent: Reading<f64>,
    pub memory_used_bytes: Reading<u64>,
    pub memory_total_bytes: Reading<u64>,
    /// How many processes the kernel's OOM killer has ended since the machine started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oom_kills: Option<u64>,
    /// The host's InfiniBand or RoCE ports, if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<Box<Network>>,
    /// Why a remote host gives no data, if it gives none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreachable: Option<Why>,
    #[serde(skip_serializing_if = "Notes::is_empty")]
    pub missing: Notes,
    #[serde(skip_serializing_if = "Notes::is_empty")]
    pub partial: Notes,
}

/// The load of a host's cores, in percent.
#[derive(Clone)]
pub struct CpuLoad {
    pub mean: f64,
    pub busiest_core: Attempt<f64>,
}

impl Host {
    pub fn measured(name: Text, cpu: Attempt<CpuLoad>, memory: SystemMemory) -> Self {
        let SystemMemory { total, available } = memory;
        let used = total.clone().and_then(|total| Ok(total.saturating_sub(available?)));
        Self {
            name,
            cpu_percent: cpu.clone().map(|cpu| cpu.mean).into(),
            busiest_core_percent: cpu.and_then(|cpu| cpu.busiest_core).into(),
            memory_used_bytes: used.into(),
            memory_total_bytes: total.into(),
            ..Self::default()
        }
    }

    pub fn traffic(&self) -> Option<&Traffic> {
        self.network.as_ref().map(|network| &network.traffic)
    }

    pub fn is_connecting(&self) -> bool {
        self.unreachable.as_ref().is_some_and(|why| why.reason == Reason::WarmingUp)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BackendStatus {
    pub vendor: Vendor,
    pub available: bool,
    #[serde(with = "detail_only")]
    pub reason: Option<Why>,
    pub driver_version: Option<Text>,
    pub cuda_version: Option<Text>,
}

impl BackendStatus {
    pub fn available(vendor: Vendor) -> Self {
        Self { vendor, available: true, ..Self::default() }
    }

    pub fn unavailable(vendor: Vendor, why: Why) -> Self {
        Self { vendor, reason: Some(why), ..Self::default() }
    }
}

/// In JSON, a backend's reason is a plain string.
mod detail_only {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::snapshot::{Reason, Text, Why};

    pub fn serialize<S: Serializer>(why: &Option<Why>, serializer: S) -> Result<S::Ok, S::Error> {
        why.as_ref().map(|why| &why.detail).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Why>, D::Error> {
        let detail = Option::<Text>::deserialize(deserializer)?;
        Ok(detail.map(|detail| Reason::NoDriver.because(detail)))
    }
}
