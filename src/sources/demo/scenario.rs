//! The types into which the simulated machines of `assets/demo.toml` are parsed.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::snapshot::inference::ServerKind;
use crate::snapshot::stack::ThreadState;
use crate::snapshot::{EngineClass, Hardware, Text, Throttle, Vendor, WorkloadKind};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub models: BTreeMap<String, Model>,
    pub places: Places,
    pub server: Machine,
    pub gaming: Machine,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Machine {
    pub ram_gib: (u64, u64),
    pub gpus: Vec<GpuScenario>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub vendor: Vendor,
    pub driver: Text,
    pub name: Text,
    pub arch: Option<Text>,
    pub memory_mib: u64,
    pub limit_watts: f64,
    pub max_mhz: u64,
    pub memory_mhz: Option<u64>,
    pub link: (u64, u64),
    pub fan_rpm: Option<f64>,
    pub engines: Vec<(Text, EngineClass)>,
    pub hardware: Hardware,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GpuScenario {
    pub model: String,
    pub busy: f64,
    pub sm: Option<f64>,
    pub dram: Option<f64>,
    pub tensor: Option<f64>,
    #[serde(default)]
    pub nvlink_bytes_per_second: f64,
    /// The memory load in percent, for a GPU that has no counters to derive it from.
    pub memory_load: Option<f64>,
    pub power: Option<f64>,
    pub throttle: Option<Throttle>,
    #[serde(default)]
    pub bursts: bool,
    /// The scenes of the game that is the GPU's first process, if it runs one. They take the place
    /// of `busy` and `throttle`.
    #[serde(default)]
    pub scenes: Vec<GameScene>,
    pub processes: Vec<Program>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GameScene {
    pub seconds: f64,
    pub busy: f64,
    /// The share of a core that the game's busiest thread takes, in percent.
    pub thread: f64,
    /// The temperature that the card has reached at the end of the scene.
    pub celsius: f64,
    pub throttle: Option<Throttle>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Program {
    pub pid: u32,
    pub user: Text,
    pub command: Text,
    pub mib: f64,
    pub system_mib: Option<u64>,
    pub engine: Option<Text>,
    /// The program's share of the GPU's load, from 0 to 1.
    pub share: Option<f64>,
    pub workload: Option<(WorkloadKind, Text)>,
    pub age_minutes: u32,
    pub rank: Option<u32>,
    /// The PID and the command of the process that launched the program.
    pub launcher: Option<(u32, Text)>,
    pub serves: Option<Service>,
    /// The name of the list of places at which the program's code is found.
    pub places: Option<String>,
}

/// Lists of places in programs' code, by name.
pub type Places = BTreeMap<String, Vec<Place>>;

/// A frame's function, file, line and source. The source may be empty.
pub type FrameScenario = (Text, Text, u32, Text);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Place {
    /// How often the program is here, compared with the list's other places.
    pub weight: usize,
    /// If set, the program is here only while its GPU waits, or only while it works.
    pub in_gaps: Option<bool>,
    pub state: ThreadState,
    pub frames: Vec<FrameScenario>,
    /// The PID, the state and the frames of the worker that the program waits for.
    pub worker: Option<(u32, ThreadState, Vec<FrameScenario>)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Service {
    pub engine: ServerKind,
    pub model: Text,
    pub weight_bytes: u64,
    pub requests: u32,
    pub tokens_per_second: f64,
}
