//! The GPUs that an inherited `CUDA_VISIBLE_DEVICES` or `ROCR_VISIBLE_DEVICES` allows.

use std::env;

use anyhow::{Result, ensure};

use crate::model::{Gpu, GpuState, Text, Vendor};

/// It makes CUDA number GPUs as nvidia-smi does.
pub const DEVICE_ORDER: (&str, &str) = ("CUDA_DEVICE_ORDER", "PCI_BUS_ID");

pub struct VisibleDevices {
    variable: &'static str,
    list: String,
}

pub fn variable_of(vendor: Vendor) -> &'static str {
    if vendor == Vendor::Amd { "ROCR_VISIBLE_DEVICES" } else { "CUDA_VISIBLE_DEVICES" }
}

pub fn is_ordered_by_address() -> bool {
    env::var(DEVICE_ORDER.0).is_ok_and(|order| order == DEVICE_ORDER.1)
}

impl VisibleDevices {
    pub fn inherited(vendor: Vendor) -> Option<Self> {
        let variable = variable_of(vendor);
        Some(Self { variable, list: env::var_os(variable)?.to_string_lossy().into_owned() })
    }

    fn names_mig_instances(&self) -> bool {
        self.list.to_lowercase().contains("mig-")
    }

    /// ROCm counts every partition as a GPU.
    pub fn has_partitions(&self) -> bool {
        self.variable == variable_of(Vendor::Amd) || self.names_mig_instances()
    }

    pub fn among_whole(&self, gpus: &[Gpu]) -> Result<Vec<Text>> {
        ensure!(
            !self.names_mig_instances(),
            "{} names MIG instances; use it as it is, or choose among them with --partition",
            self.variable
        );
        self.among(gpus)
    }

    /// Their ids. As for CUDA, the list ends at an entry that names no GPU, or several.
    pub fn among(&self, gpus: &[Gpu]) -> Result<Vec<Text>> {
        let (variable, mut allowed) = (self.variable, Vec::new());
        for entry in self.list.to_lowercase().split(',').map(str::trim) {
            let number = entry.parse::<u32>().ok();
            ensure!(
                number.is_none() || numbers_are_known(gpus, is_ordered_by_address()),
                "{variable} has numbers, and CUDA may not number these GPUs as nvidia-smi does; \
                 put UUIDs in it, or for unlike GPUs set CUDA_DEVICE_ORDER=PCI_BUS_ID"
            );
            let named = |gpu: &&Gpu| match (number, gpu.uuid.value()) {
                (Some(_), _) if gpu.vendor == Vendor::Amd => gpu.hardware.rocm_index == number,
                (Some(number), _) => gpu.nvml_index.unwrap_or(gpu.index) == number,
                (None, Some(uuid)) => {
                    (entry.starts_with("gpu-") || entry.starts_with("mig-"))
                        && uuid.to_lowercase().starts_with(entry)
                }
                (None, None) => false,
            };
            let [gpu] = gpus.iter().filter(named).collect::<Vec<_>>()[..] else { break };
            allowed.push(gpu.id.clone());
        }
        ensure!(
            !allowed.is_empty(),
            "{variable}='{}' names no GPU; unset it to choose among all",
            self.list
        );
        Ok(allowed)
    }
}

/// CUDA puts the fastest GPU first unless it is told otherwise, and may skip a lost one.
pub fn numbers_are_known(gpus: &[Gpu], by_address: bool) -> bool {
    let nvidias = || {
        let own_driver = |gpu: &&Gpu| gpu.driver.value().is_some_and(|name| *name == "nvidia");
        gpus.iter().filter(own_driver)
    };
    let alike = nvidias().zip(nvidias().skip(1)).all(|(one, next)| one.name == next.name);
    (by_address || alike) && nvidias().all(|gpu| gpu.state != GpuState::Lost)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        let gpus = crate::testing::demo_snapshot(0).gpus;
        crate::testing::fuzz_text(&["0, 2,GPU-1a,MIG-2b"], |list| {
            drop(VisibleDevices { variable: "A", list: list.into() }.among(&gpus));
        });
    }
}
