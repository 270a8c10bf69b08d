//! One machine at one moment.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::gpu::SystemMemory;
use super::notes::Notes;
use super::tree::ProcessTree;
use super::{Attempt, Gpu, Job, Process, Reading, Reason, Text, Vendor, Why, gpu_list, moment};

pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub schema: u32,
    /// Only documents that are no snapshots have one. It is read in order to refuse them.
    #[serde(default, skip_serializing)]
    pub kind: Option<Text>,
    #[serde(with = "moment")]
    pub time: Timestamp,
    /// The time that the sampler aimed to leave between snapshots. A longer silence is a gap.
    #[serde(default)]
    pub interval_seconds: f64,
    #[serde(default)]
    pub demo: bool,
    #[serde(default)]
    pub host: Host,
    #[serde(default)]
    pub backends: Vec<BackendStatus>,
    #[serde(deserialize_with = "gpu_list::bounded")]
    pub gpus: Vec<Gpu>,
    #[serde(default)]
    pub jobs: Vec<Job>,
    #[serde(skip)]
    pub tree: ProcessTree,
}

impl Snapshot {
    pub fn new(time: Timestamp, host: Host) -> Self {
        Self {
            schema: SCHEMA,
            kind: None,
            time,
            interval_seconds: 1.0,
            demo: false,
            host,
            backends: Vec::new(),
            gpus: Vec::new(),
            jobs: Vec::new(),
            tree: ProcessTree::default(),
        }
    }

    /// One that is on several GPUs comes once for each.
    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        self.gpus.iter().flat_map(|gpu| gpu.processes.items())
    }

    /// The longest silence before this snapshot that its values can be taken to cover.
    pub fn longest_step_seconds(&self) -> f64 {
        if self.interval_seconds > 0.0 {
            (self.interval_seconds * 3.0).clamp(2.0, 3.0 * 3600.0)
        } else {
            60.0
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    pub name: Text,
    pub cpu_percent: Reading<f64>,
    pub memory_used_bytes: Reading<u64>,
    pub memory_total_bytes: Reading<u64>,
    /// Set on a remote host that gives no data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreachable: Option<Why>,
    #[serde(skip_serializing_if = "Notes::is_empty")]
    pub missing: Notes,
}

impl Host {
    pub fn measured(name: Text, cpu_percent: Attempt<f64>, memory: SystemMemory) -> Self {
        let SystemMemory { total, available } = memory;
        let used = total.clone().and_then(|total| Ok(total.saturating_sub(available?)));
        Self {
            name,
            cpu_percent: cpu_percent.into(),
            memory_used_bytes: used.into(),
            memory_total_bytes: total.into(),
            ..Self::default()
        }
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

    use crate::model::{Reason, Text, Why};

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
