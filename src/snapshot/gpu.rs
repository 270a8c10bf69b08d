//! One GPU, in the same terms for every vendor.

mod activity;
mod awake;
mod hardware;
mod memory;
pub mod metrics;
pub mod partition;
pub mod pcie;
mod temperature;
mod vendor;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoStaticStr};

pub use self::awake::AwakeCause;
pub use self::hardware::Hardware;
pub use self::memory::{Memory, MemoryKind, SystemMemory};
use self::metrics::METRICS;
use self::partition::Partition;
pub use self::pcie::{Pcie, link_bytes_per_second};
pub use self::temperature::{Temperature, is_cold};
pub use self::vendor::Vendor;
use super::health::Health;
use super::notes::Notes;
use super::process::distinct_servers;
use super::queue::Waiter;
use super::reading::Explained;
use super::{Engine, Process, Reading, Reason, Section, Text, Verdict, Why};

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
    /// The lowest of the driver's own, shorter samples since the last snapshot.
    pub busy_min_percent: Reading<f64>,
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
    /// Counts of errors, links and energy, which are read only while something shows or stores
    /// them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<Health>,
    pub hardware: Hardware,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub partitions: Vec<Partition>,
    pub processes: Reading<Vec<Process>>,
    pub verdict: Reading<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation: Option<Reservation>,
    /// The waiter for whom the GPU is kept free until it has all that it wants.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_for: Option<Waiter>,
    pub detail: Vec<Section>,
    #[serde(skip_serializing_if = "Notes::is_empty")]
    pub missing: Notes,
    #[serde(skip_serializing_if = "Notes::is_empty")]
    pub partial: Notes,
    /// The load in the driver's own, shorter steps since the last snapshot. This field and those
    /// after it are not stored or sent.
    #[serde(skip)]
    pub busy_steps: Vec<f64>,
    /// The time at which each of `busy_steps` ended.
    #[serde(skip)]
    pub busy_step_ends: Vec<Timestamp>,
    /// What the driver remembers of the time before `busy_steps`, the oldest second first. Only a
    /// GPU's first reading has it.
    #[serde(skip)]
    pub past: Vec<PastLoads>,
    /// Whether the driver was spared its costly calls. The counters, and the PCIe traffic that they
    /// give, are then those of the last full reading, and the loads may cover only a moment.
    #[serde(skip)]
    pub is_provisional: bool,
    /// The loads over the interval of each provisional reading that came just before this one, the
    /// oldest first. This reading's counters cover those intervals too.
    #[serde(skip)]
    pub settled: Vec<PastLoads>,
    /// Whether the GPU had a compute process before its processes were filtered.
    #[serde(skip)]
    pub had_compute_process: bool,
    /// The GPU's named sensors. The list is empty where only `temperature_celsius` is known.
    #[serde(skip)]
    pub temperatures: Vec<Temperature>,
    #[serde(skip)]
    pub awake_cause: Option<AwakeCause>,
    /// nvidia-smi's current number for the GPU. Unlike `index`, it shifts when another GPU drops
    /// out.
    #[serde(skip)]
    pub nvml_index: Option<u32>,
}

/// Up to this load, one of the driver's steps is a gap in the GPU's work.
pub const GAP_PERCENT: f64 = 20.0;

/// A GPU's loads over a time that the driver remembers, in percent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PastLoads {
    /// How long before the reading this time ended.
    pub seconds_ago: f64,
    /// The load in the driver's own steps, of which there is at least one.
    pub busy_steps: Vec<f64>,
    pub memory_busy_percent: Option<f64>,
}

/// Hardware counters by their short name, each in its base unit.
pub type Counters = BTreeMap<Text, Reading<f64>>;

impl Gpu {
    /// Returns a copy with what identifies the GPU, and nothing that was measured.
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

    /// Returns the name without the words that many cards share, such as the brand.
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

    /// Returns the rate of the inference servers on this GPU together, with the ceiling on that.
    /// Each server counts in full, even if it has other GPUs too.
    pub fn tokens_per_second(&self) -> (Reading<f64>, Option<f64>) {
        let servers = || distinct_servers(self.processes.items()).map(|(_, inference)| inference);
        let rate = Reading::total(servers().map(|it| &it.tokens_per_second), |a, b| a + b);
        (rate, servers().map(|it| it.ceiling_tokens_per_second.get()).sum())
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
        self.state == GpuState::Stale || self.awaits_its_driver()
    }

    /// Whether the GPU's driver has not finished starting.
    pub fn awaits_its_driver(&self) -> bool {
        self.state == GpuState::Unavailable
            && self.busy_percent.missing().is_some_and(|why| why.reason == Reason::TimedOut)
    }

    /// Whether the GPU may have processes that cannot be listed for now.
    pub fn hides_processes(&self) -> bool {
        self.processes.value().is_none() && !self.state.is_dormant() && self.state != GpuState::Lost
    }

    /// Returns the settled loads of the provisional reading that was taken `seconds_ago`.
    pub fn settled_loads(&self, seconds_ago: f64) -> Option<&PastLoads> {
        // A snapshot's time is taken a moment before its GPUs are read.
        const TOLERANCE_SECONDS: f64 = 0.3;
        let distance = |loads: &PastLoads| (loads.seconds_ago - seconds_ago).abs();
        let near = self.settled.iter().filter(|loads| distance(loads) < TOLERANCE_SECONDS);
        near.min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }

    pub fn counter(&self, name: &str) -> Option<f64> {
        self.counters.value()?.get(name)?.get()
    }

    /// Returns a copy with what stays true once the GPU cannot be read: its identity, faults and
    /// Xids.
    pub fn remembered(&self) -> Self {
        let health = self.health.as_ref().and_then(Health::remembered);
        Self { faults: self.faults.clone(), health, ..self.identity() }
    }

    /// Returns a copy in `state`, with every measurement missing for the reason `why`. The faults
    /// and Xids are kept, with the faults marked as partial, as there may have been more since.
    pub fn unread(&self, state: GpuState, why: &Why) -> Self {
        let mut gpu = Self { state, ..self.remembered() };
        gpu.visit_readings(&mut |_, reading| {
            if reading.missing().is_some() {
                reading.set_missing(why.clone());
            }
        });
        gpu.faults.set_partial(why.clone());
        gpu
    }

    /// Replaces the default reason with `why` in each value that nothing has set.
    pub fn explain_unreported(&mut self, why: &Why) {
        self.visit_readings(&mut |_, reading| {
            if reading.missing() == Some(&Why::NOT_REPORTED) {
                reading.set_missing(why.clone());
            }
        });
    }

    /// Calls `visit` with the dotted path of every reading but those inside a process.
    pub fn visit_readings(&mut self, visit: &mut dyn FnMut(&str, &mut dyn Explained)) {
        visit("uuid", &mut self.uuid);
        visit("driver", &mut self.driver);
        visit("arch", &mut self.arch);
        for metric in METRICS {
            visit(metric.key, (metric.get_mut)(self));
        }
        visit("busy_min_percent", &mut self.busy_min_percent);
        Engine::visit_readings(&mut self.engines, visit);
        visit("throttle", &mut self.throttle);
        visit("faults", &mut self.faults);
        visit("counters", &mut self.counters);
        for (name, counter) in self.counters.value_mut().into_iter().flatten() {
            visit(&format!("counters.{name}"), counter);
        }
        for (number, partition) in self.partitions.iter_mut().enumerate() {
            let path = |field: &str| format!("partitions.{number}.{field}");
            visit(&path("busy_percent"), &mut partition.busy_percent);
            visit(&path("process_count"), &mut partition.process_count);
            visit(&path("memory.total_bytes"), &mut partition.memory.total_bytes);
            visit(&path("memory.used_bytes"), &mut partition.memory.used_bytes);
            visit(&path("memory.free_bytes"), &mut partition.memory.free_bytes);
        }
        visit("processes", &mut self.processes);
        visit("verdict", &mut self.verdict);
    }

    /// Returns where a process runs: the GPU's index, or such as `0:3` for the fourth partition of
    /// GPU 0.
    pub fn place_of(&self, process: &Process) -> String {
        let is_its_own = |partition: &Partition| process.partition.as_ref() == Some(&partition.id);
        match self.partitions.iter().position(is_its_own) {
            Some(number) => format!("{}:{number}", self.index),
            None => self.index.to_string(),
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
    /// The GPU is idle, and is left unread so that it can fall asleep.
    Resting,
    /// The GPU's driver has not answered for too long.
    Stale,
    Lost,
    #[serde(other)]
    Unavailable,
}

impl GpuState {
    pub fn is_dormant(self) -> bool {
        matches!(self, Self::Asleep | Self::Resting)
    }

    /// Whether the GPU gives no readings, for another reason than that it saves power.
    pub fn is_unreadable(self) -> bool {
        self != Self::Active && !self.is_dormant()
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

/// An error that the GPU itself reported.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub detail: Text,
    /// False for an error that an application usually causes, and that leaves the GPU fit for use.
    pub serious: bool,
}

/// A claim of `gputop run` or `gputop pick` on a GPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reservation {
    pub user: Option<Text>,
}
