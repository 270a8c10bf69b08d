//! One GPU, in the same terms for every vendor.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoStaticStr};

use super::health::Health;
use super::notes::Notes;
use super::possible;
use super::reading::{Explained, within};
use super::specs::link_bytes_per_second;
use super::{Attempt, Engine, Partition, Process, Reading, Reason, Section, Text, Verdict, Why};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gpu {
    pub id: Text,
    pub index: u32,
    pub uuid: Reading<Text>,
    pub vendor: Vendor,
    pub driver: Reading<Text>,
    pub name: Text,
    pub kind: GpuKind,
    pub arch: Reading<Text>,
    pub state: GpuState,
    pub busy_percent: Reading<f64>,
    pub memory: Memory,
    pub memory_busy_percent: Reading<f64>,
    pub temperature_celsius: Reading<f64>,
    pub hotspot_celsius: Reading<f64>,
    pub memory_temperature_celsius: Reading<f64>,
    pub power_watts: Reading<f64>,
    pub power_limit_watts: Reading<f64>,
    pub fan_percent: Reading<f64>,
    pub fan_rpm: Reading<u64>,
    pub clock_mhz: Reading<u64>,
    pub max_clock_mhz: Reading<u64>,
    pub memory_clock_mhz: Reading<u64>,
    pub pcie: Pcie,
    pub engines: Reading<Vec<Engine>>,
    pub throttle: Reading<Vec<Throttle>>,
    pub faults: Reading<Vec<Fault>>,
    pub counters: Reading<Counters>,
    /// Read only while something shows or stores it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<Health>,
    pub hardware: Hardware,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub partitions: Vec<Partition>,
    pub processes: Reading<Vec<Process>>,
    pub verdict: Reading<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation: Option<Reservation>,
    pub detail: Vec<Section>,
    #[serde(skip_serializing_if = "Notes::is_empty")]
    pub missing: Notes,
    #[serde(skip_serializing_if = "Notes::is_empty")]
    pub partial: Notes,
    /// The load in the driver's own, shorter steps since the last snapshot. Like the fields
    /// after it, it is not stored or sent.
    #[serde(skip)]
    pub busy_steps: Vec<f64>,
    /// Before its processes were filtered.
    #[serde(skip)]
    pub had_compute_process: bool,
    /// Empty where `temperature_celsius` is all that is known.
    #[serde(skip)]
    pub temperatures: Vec<Temperature>,
    #[serde(skip)]
    pub awake_cause: Option<AwakeCause>,
    /// nvidia-smi's number for it now, which unlike `index` shifts when another GPU drops out.
    #[serde(skip)]
    pub nvml_index: Option<u32>,
}

/// Hardware counters by their short name, each in its base unit.
pub type Counters = BTreeMap<Text, Reading<f64>>;

impl Gpu {
    /// The same GPU with what identifies it and nothing that was measured.
    pub fn identity(&self) -> Self {
        Self {
            id: self.id.clone(),
            index: self.index,
            uuid: self.uuid.clone(),
            vendor: self.vendor,
            driver: self.driver.clone(),
            name: self.name.clone(),
            kind: self.kind,
            arch: self.arch.clone(),
            memory: Memory { kind: self.memory.kind, ..Memory::default() },
            hardware: self.hardware.clone(),
            ..Self::default()
        }
    }

    /// The name without the words that tell no card from another.
    pub fn short_name(&self) -> &str {
        let shared = [
            "NVIDIA ",
            "GeForce ",
            "AMD ",
            "Instinct ",
            "Intel ",
            "Qualcomm ",
            "Broadcom ",
            "Arm ",
        ];
        let name = shared.iter().fold(&*self.name, |name, word| name.trim_start_matches(word));
        let name =
            name.strip_prefix("Radeon ").filter(|rest| rest.starts_with("RX")).unwrap_or(name);
        let trailers = [" HBM3", " HBM3e", " Series", " Controller", " Graphics", " Integrated"];
        let name = trailers.iter().fold(name, |name, word| {
            name.strip_suffix(word).filter(|rest| rest.len() > 6).unwrap_or(name)
        });
        if name.starts_with("GPU") { &self.name } else { name }
    }

    pub fn set_kind(&mut self, kind: GpuKind) {
        self.kind = kind;
        self.memory.kind = match kind {
            GpuKind::Discrete => MemoryKind::Dedicated,
            GpuKind::Integrated | GpuKind::Npu => MemoryKind::Unified,
        };
    }

    /// Whether the GPU's driver is not answering, or has not finished starting.
    pub fn is_unresponsive(&self) -> bool {
        let timed_out =
            self.busy_percent.missing().is_some_and(|why| why.reason == Reason::TimedOut);
        self.state == GpuState::Stale || (self.state == GpuState::Unavailable && timed_out)
    }

    pub fn counter(&self, name: &str) -> Option<f64> {
        self.counters.value()?.get(name)?.get()
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Vendor {
    Nvidia,
    Amd,
    Intel,
    Apple,
    #[default]
    #[serde(other)]
    Other,
}

impl Vendor {
    pub fn of_pci_id(vendor: u16) -> Self {
        match vendor {
            0x10de => Self::Nvidia,
            0x1002 => Self::Amd,
            0x8086 => Self::Intel,
            _ => Self::Other,
        }
    }

    /// Whether this is one of its own kernel drivers.
    pub fn has_driver(self, driver: &str) -> bool {
        let own: &[&str] = match self {
            Self::Nvidia => &["nvidia"],
            Self::Amd => &["amdgpu", "radeon"],
            Self::Intel => &["i915", "xe"],
            Self::Apple | Self::Other => &[],
        };
        own.contains(&driver)
    }

    pub fn brand(self) -> &'static str {
        match self {
            Self::Nvidia => "NVIDIA",
            Self::Amd => "AMD",
            Self::Intel => "Intel",
            Self::Apple => "Apple",
            Self::Other => "Other",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum GpuKind {
    Integrated,
    Npu,
    #[default]
    #[serde(other)]
    Discrete,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum GpuState {
    #[default]
    Active,
    Asleep,
    /// Idle, and left unread so that it can fall asleep.
    Resting,
    /// Its driver has not answered for too long.
    Stale,
    Lost,
    #[serde(other)]
    Unavailable,
}

impl GpuState {
    pub fn is_dormant(self) -> bool {
        matches!(self, Self::Asleep | Self::Resting)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub kind: MemoryKind,
    pub total_bytes: Reading<u64>,
    pub used_bytes: Reading<u64>,
    pub free_bytes: Reading<u64>,
    /// System memory that a discrete GPU has mapped.
    pub gtt_used_bytes: Reading<u64>,
    /// At its steady rate of growth, if it has one.
    pub full_in_seconds: Option<u64>,
}

impl Memory {
    /// Sets a pool whose free part is all that is not used.
    pub fn set_pool(&mut self, total: Attempt<u64>, used: Reading<u64>) {
        self.total_bytes = total.and_then(possible::capacity).into();
        self.used_bytes = match (used, self.total_bytes.get()) {
            (Reading::Value(used), Some(total)) => within(used, 0, total).into(),
            (used, _) => used,
        };
        self.free_bytes = match &self.used_bytes {
            Reading::Value(used) => self.total_bytes.and_then(|total| Ok(total - used)),
            Reading::Partial(_, why) => Reading::Missing(Why::clone(why)),
            Reading::Missing(why) => Reading::Missing(why.clone()),
        };
    }

    /// Bounds a pool that draws on system memory. Its first `reserved` bytes are the GPU's alone,
    /// and `reserved_free` of those are unused.
    pub fn bound_by_ram(&mut self, ram: &SystemMemory, reserved: u64, reserved_free: u64) {
        if let (Some(total), Ok(ram)) = (self.total_bytes.value_mut(), &ram.total) {
            *total = reserved.saturating_add(*ram).min(*total);
        }
        if let (Some(free), Ok(available)) = (self.free_bytes.value_mut(), &ram.available) {
            *free = reserved_free.saturating_add(*available).min(*free);
        }
    }

    pub fn used_fraction(&self) -> Option<f64> {
        let total = self.total_bytes.get().filter(|&total| total > 0)?;
        Some(self.used_bytes.get()? as f64 / total as f64)
    }
}

/// The host's RAM, in bytes.
pub struct SystemMemory {
    pub total: Attempt<u64>,
    pub available: Attempt<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryKind {
    Unified,
    #[default]
    #[serde(other)]
    Dedicated,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pcie {
    pub generation: Reading<u64>,
    pub width: Reading<u64>,
    pub max_generation: Reading<u64>,
    pub max_width: Reading<u64>,
    pub rx_bytes_per_second: Reading<u64>,
    pub tx_bytes_per_second: Reading<u64>,
}

impl Pcie {
    /// What the link carries at best, each way, as it is now.
    pub fn bytes_per_second(&self) -> Option<f64> {
        link_bytes_per_second(self.generation.get()?, self.width.get()?)
    }

    /// Of that, in the busier direction.
    pub fn traffic_percent(&self) -> Option<f64> {
        let traffic = self.rx_bytes_per_second.get().max(self.tx_bytes_per_second.get())?;
        Some((traffic as f64 / self.bytes_per_second()? * 100.0).min(100.0))
    }

    pub fn of_integrated_gpu() -> Self {
        let none = Reading::Missing(Reason::Unsupported.because("an integrated GPU has no link"));
        Self {
            generation: none.clone(),
            width: none.clone(),
            max_generation: none.clone(),
            max_width: none.clone(),
            rx_bytes_per_second: none.clone(),
            tx_bytes_per_second: none,
        }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Throttle {
    Power,
    Thermal,
    Current,
    /// Application clocks or locked clocks.
    Setting,
    #[serde(other)]
    Hardware,
}

/// One of a GPU's temperature sensors.
#[derive(Clone, Debug, PartialEq)]
pub struct Temperature {
    pub name: Text,
    pub celsius: f64,
    /// Where the GPU slows down.
    pub limit_celsius: Option<f64>,
}

impl Temperature {
    /// The degrees that are left below its limit, or below a usual one.
    pub fn headroom(&self) -> f64 {
        const USUAL_LIMIT_CELSIUS: f64 = 100.0;
        self.limit_celsius.unwrap_or(USUAL_LIMIT_CELSIUS) - self.celsius
    }

    /// Firmware starts to slow down some degrees early.
    pub fn is_at_limit(&self) -> bool {
        self.headroom() <= 10.0
    }
}

/// Why an idle discrete GPU is not suspended.
#[derive(Clone, Debug, PartialEq)]
pub enum AwakeCause {
    /// A screen on the connector of this name.
    Display(Text),
    /// The kernel's runtime power management is off for it.
    Policy,
    /// Its driver will not suspend it.
    Driver,
    WakeFlag,
    /// Nothing forbids it, so at most its processes do.
    Clients,
}

/// An error that the GPU itself reported.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub detail: Text,
    /// False for one that an application usually causes, and that leaves the GPU fit for use.
    pub serious: bool,
}

/// What the driver says the chip is made of. The spec sheet is derived from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hardware {
    /// Vendor and device, as in `10de:2330`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pci_id: Option<Text>,
    /// CUDA cores, stream processors, or execution units times their width.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fp32_lanes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_bus_bits: Option<u64>,
    /// Per pin, at the highest memory clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_megatransfers_per_second: Option<u64>,
    /// The last-level cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_bytes: Option<u64>,
    /// The number that ROCm knows it by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rocm_index: Option<u32>,
    /// What `ROCR_VISIBLE_DEVICES` takes for it: its UUID if ROCm can tell it by that, else its number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rocm_id: Option<Text>,
    /// On an SR-IOV virtual function, the address of the GPU that it is a share of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub virtual_function_of: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub numa_node: Option<u32>,
    /// The addresses of the GPUs and switches at the far ends of its NVLinks. They are read only to
    /// choose several GPUs, and with its details.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nvlink_peers: Vec<Text>,
    /// The addresses of the other GPUs in its XGMI hive.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub xgmi_peers: Vec<Text>,
    /// The N of `/dev/nvidiaN`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minor_number: Option<u32>,
}

/// A claim of `gputop run` or `gputop pick` on a GPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reservation {
    pub user: Option<Text>,
}
