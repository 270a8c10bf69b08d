//! The data that macOS gives, under Apple's own names and before any arithmetic. A capture stores
//! these types. Apple documents none of the keys, so each may be absent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::snapshot::{Attempt, Text};

pub trait Probe {
    fn chip(&self) -> &Chip;

    fn sample(&mut self) -> Attempt<Sample>;
}

/// The accelerator's properties that never change.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Chip {
    pub model: Option<Text>,
    #[serde(rename = "gpu-core-count")]
    pub cores: Option<u64>,
    /// The name that the driver matched, such as `gpu,t6040`.
    #[serde(rename = "IONameMatched")]
    pub matched: Option<Text>,
    #[serde(rename = "IOClass")]
    pub class: Option<Text>,
    #[serde(rename = "IOSourceVersion")]
    pub driver_version: Option<Text>,
    /// The power manager's table of states, from `OFF` on. Each row holds hertz and millivolts, in
    /// 32 bits each.
    #[serde(rename = "voltage-states9")]
    pub clock_table: Vec<u8>,
}

impl Chip {
    pub fn system_on_chip(&self) -> Option<&str> {
        self.matched.as_ref()?.strip_prefix("gpu,")
    }

    /// Returns an id made from the chip's name, because the registry's own id changes with each
    /// boot.
    pub fn id(&self) -> Text {
        format!("apple-{}", self.system_on_chip().unwrap_or("gpu")).into()
    }

    /// Returns the clock of each state. The states are not in order of speed.
    pub fn clocks_mhz(&self) -> Vec<f64> {
        let (rows, _) = self.clock_table.as_chunks::<8>();
        let mhz = |&[a, b, c, d, ..]: &[u8; 8]| f64::from(u32::from_le_bytes([a, b, c, d])) / 1e6;
        rows.iter().map(mhz).collect()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    /// The time since the previous sample, or `None` in the first.
    pub seconds: Option<f64>,
    /// IOReport's changes over that time, by the channel's name.
    pub channels: BTreeMap<String, Channel>,
    pub clients: Clients,
    pub clients_before: Clients,
    #[serde(rename = "PerformanceStatistics")]
    pub statistics: Statistics,
    #[serde(rename = "recommendedMaxWorkingSetSize")]
    pub working_set_bytes: Option<u64>,
    /// The available memory of the whole system.
    pub available_bytes: Option<u64>,
    /// The SMC's values by their key.
    pub sensors: BTreeMap<String, f32>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Channel {
    pub unit: String,
    pub value: Option<i64>,
    /// Each state's name, and the time spent in it.
    pub states: Vec<(String, i64)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Statistics {
    #[serde(rename = "Device Utilization %")]
    pub utilization_percent: Option<u64>,
    #[serde(rename = "In use system memory")]
    pub in_use_bytes: Option<u64>,
    #[serde(rename = "Alloc system memory")]
    pub allocated_bytes: Option<u64>,
    #[serde(rename = "recoveryCount")]
    pub resets: Option<u64>,
}

/// The GPU's clients, by their id in the registry.
pub type Clients = BTreeMap<u64, Client>;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Client {
    /// The process that opened the client, such as `pid 669, WindowServer`.
    #[serde(rename = "IOUserClientCreator")]
    pub creator: String,
    #[serde(rename = "AppUsage")]
    pub usage: Vec<Usage>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    #[serde(rename = "accumulatedGPUTime")]
    pub nanoseconds: u64,
}

impl Client {
    pub fn pid_and_name(&self) -> Option<(u32, &str)> {
        let (pid, name) = self.creator.strip_prefix("pid ")?.split_once(',')?;
        Some((pid.parse().ok()?, name.trim()))
    }

    pub fn nanoseconds(&self) -> u64 {
        self.usage.iter().map(|usage| usage.nanoseconds).fold(0, u64::saturating_add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        let seed = r#"{"model":"Apple M4","IONameMatched":"gpu,t6040",
"voltage-states9":[0,0,0,0,125,0,0,0,128,120,37,20,98,2,0,0]}"#;
        crate::testing::fuzz_text(&[seed], |text| {
            let Ok(chip) = serde_json::from_str::<Chip>(text) else { return };
            drop((chip.system_on_chip(), chip.id(), chip.clocks_mhz()));
        });
    }
}
