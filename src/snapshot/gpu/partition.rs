//! A share of a GPU with cores and memory of its own: a MIG instance or an Instinct's partition.

use serde::{Deserialize, Serialize};

use super::{Gpu, Hardware, Memory};
use crate::snapshot::{Reading, Text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Partition {
    /// Its UUID, or else the GPU's address, a slash and its number.
    pub id: Text,
    pub name: Text,
    pub memory: PartitionMemory,
    pub busy_percent: Reading<f64>,
    /// Counts a process that uses several partitions in each.
    pub process_count: Reading<u64>,
    /// The number that ROCm knows it by.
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

    /// This partition of `whole`, in the shape of a GPU, for all that can treat the two alike.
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
