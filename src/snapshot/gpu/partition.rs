//! A share of a GPU with cores and memory of its own: a MIG instance or an Instinct's partition.

use serde::{Deserialize, Serialize};

use super::{Gpu, Hardware, Memory};
use crate::snapshot::{Reading, Text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Partition {
    /// The partition's UUID, or else the GPU's address, a slash and the partition's number.
    pub id: Text,
    pub name: Text,
    pub memory: PartitionMemory,
    pub busy_percent: Reading<f64>,
    /// How many processes use the partition. A process that uses several partitions counts in each.
    pub process_count: Reading<u64>,
    /// ROCm's number for the partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rocm_index: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PartitionMemory {
    pub total_bytes: Reading<u64>,
    pub used_bytes: Reading<u64>,
    pub free_bytes: Reading<u64>,
}

impl Partition {
    pub fn state_word(&self) -> &'static str {
        match self.process_count.get() {
            Some(0) => "free",
            Some(_) => "in use",
            None => "",
        }
    }

    /// Returns this partition of `whole` as a [`Gpu`], for code that can treat the two alike.
    pub fn as_gpu(&self, whole: &Gpu) -> Gpu {
        let mut processes = whole.processes.clone();
        if let Some(list) = processes.value_mut() {
            list.retain(|process| process.partition.as_ref() == Some(&self.id));
        }
        let PartitionMemory { total_bytes, used_bytes, free_bytes } = self.memory.clone();
        Gpu {
            id: self.id.clone(),
            uuid: Reading::Value(self.id.clone()),
            name: self.name.clone(),
            state: whole.state,
            busy_percent: self.busy_percent.clone(),
            memory: Memory { total_bytes, used_bytes, free_bytes, ..Memory::default() },
            hardware: Hardware {
                rocm_index: self.rocm_index,
                rocm_id: self.rocm_index.map(|index| index.to_string().into()),
                ..Hardware::default()
            },
            processes,
            ..whole.identity()
        }
    }
}
