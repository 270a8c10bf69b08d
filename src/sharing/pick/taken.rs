//! The GPUs that a caller has taken, and the ids and variables that hand them to a program.

use anyhow::{Context as _, Result, anyhow};

use super::suitability::uuid;
use super::visible::{CUDA, DEVICE_ORDER, HIP, ROCR, are_alike, cuda_numbers};
use crate::command::warn;
use crate::sharing::reservations::Held;
use crate::snapshot::text::join;
use crate::snapshot::{Gpu, Vendor};

pub struct Taken {
    pub gpus: Vec<Gpu>,
    pub held: Held,
    /// All of the vendor's GPUs.
    machine: Vec<Gpu>,
}

impl Taken {
    pub fn new(gpus: &[&Gpu], held: Held, machine: Vec<Gpu>) -> Self {
        Self { gpus: gpus.iter().copied().cloned().collect(), held, machine }
    }

    pub fn uuids(&self) -> Result<String> {
        let uuids: Result<Vec<_>, _> = self.gpus.iter().map(uuid).collect();
        Ok(join(uuids.map_err(|objection| anyhow!(objection))?, ","))
    }

    /// Lists the GPUs' numbers in rising order. NVIDIA's numbers are valid if `CUDA_DEVICE_ORDER`
    /// is `PCI_BUS_ID`.
    pub fn indices(&self) -> Result<String> {
        let number = |gpu: &Gpu| {
            let [counting_lost, skipping_lost] = cuda_numbers(gpu, &self.machine);
            gpu.hardware.rocm_index.or((counting_lost == skipping_lost).then_some(counting_lost))
        };
        let numbers: Option<Vec<u32>> = self.gpus.iter().map(number).collect();
        let mut numbers = numbers.context("a GPU is lost, so CUDA's numbers are unknown")?;
        numbers.sort();
        Ok(join(numbers, ","))
    }

    pub fn indices_hold_in_any_order(&self) -> bool {
        are_alike(&self.machine)
    }

    /// Returns the environment variables that give a program these GPUs and no others.
    pub fn environment(&self) -> Result<Vec<(&'static str, String)>> {
        if self.gpus.iter().any(|gpu| gpu.vendor == Vendor::Amd) {
            // HIP numbers only the GPUs that ROCr's variable leaves visible. Ray fails if that
            // variable is set alone, and vLLM fails unless HIP's and CUDA's are equal.
            let all = join(0..self.gpus.len(), ",");
            return Ok(vec![(ROCR, self.indices()?), (HIP, all.clone()), (CUDA, all)]);
        }
        // DeepSpeed and some versions of vLLM fail on UUIDs, so UUIDs are the last resort.
        let list = self.indices().or_else(|problem| {
            warn(format_args!("{problem}; {CUDA} has UUIDs instead"));
            self.uuids()
        })?;
        Ok(vec![(CUDA, list), (DEVICE_ORDER.0, DEVICE_ORDER.1.into())])
    }
}
