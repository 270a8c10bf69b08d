//! Works out which GPUs the inherited `CUDA_VISIBLE_DEVICES` and its ROCm equivalents allow.

use std::env;

use anyhow::{Result, ensure};

use crate::snapshot::text::join;
use crate::snapshot::{Gpu, GpuState, Text, Vendor};

pub const CUDA: &str = "CUDA_VISIBLE_DEVICES";
pub const HIP: &str = "HIP_VISIBLE_DEVICES";
pub const ROCR: &str = "ROCR_VISIBLE_DEVICES";
/// This setting makes CUDA number GPUs as nvidia-smi does.
pub const DEVICE_ORDER: (&str, &str) = ("CUDA_DEVICE_ORDER", "PCI_BUS_ID");

pub struct VisibleDevices {
    vendor: Vendor,
    /// Variables and their values. Each list numbers only the GPUs that the list before it leaves.
    lists: Vec<(&'static str, String)>,
}

/// GPUs, each with the number by which a list would name it.
type Numbered<'a> = Vec<(u32, &'a Gpu)>;

pub fn is_ordered_by_address() -> bool {
    env::var(DEVICE_ORDER.0).is_ok_and(|order| order == DEVICE_ORDER.1)
}

impl VisibleDevices {
    /// Reads the vendor's variables, if any is set. HIP obeys CUDA's variable if its own is unset
    /// (`Device::init` in ROCm's `rocdevice.cpp`).
    pub fn inherited(vendor: Vendor) -> Option<Self> {
        let read = |name| Some((name, env::var_os(name)?.to_string_lossy().into_owned()));
        let lists: Vec<_> = match vendor {
            Vendor::Amd => read(ROCR).into_iter().chain(read(HIP).or_else(|| read(CUDA))).collect(),
            _ => read(CUDA).into_iter().collect(),
        };
        (!lists.is_empty()).then_some(Self { vendor, lists })
    }

    pub fn variables(&self) -> String {
        join(self.lists.iter().map(|(name, _)| name), " and ")
    }

    fn names_mig_instances(&self) -> bool {
        self.lists.iter().any(|(_, list)| list.to_lowercase().contains("mig-"))
    }

    /// Whether the lists name partitions. ROCm's always do, as ROCm counts every partition as a
    /// GPU.
    pub fn has_partitions(&self) -> bool {
        self.vendor == Vendor::Amd || self.names_mig_instances()
    }

    pub fn among_whole(&self, gpus: &[Gpu]) -> Result<Vec<Text>> {
        ensure!(
            !self.names_mig_instances(),
            "{} names MIG instances; use it as it is, or choose among them with --partition",
            self.variables()
        );
        self.among(gpus)
    }

    /// Returns the ids of the GPUs that are allowed.
    pub fn among(&self, gpus: &[Gpu]) -> Result<Vec<Text>> {
        const USE_UUIDS: &str =
            "put UUIDs in it, or for unlike GPUs set CUDA_DEVICE_ORDER=PCI_BUS_ID";
        let mut entries = self.lists.iter().flat_map(|(_, list)| list.split(','));
        let has_numbers = entries.any(|entry| entry.trim().parse::<u32>().is_ok());
        ensure!(
            !has_numbers || is_ordered_by_address() || are_alike(gpus),
            "{CUDA} has numbers, and CUDA may not number these GPUs as nvidia-smi does; {USE_UUIDS}"
        );
        let numbered = |way: usize| {
            let number = |gpu: &Gpu| match gpu.vendor {
                Vendor::Amd => gpu.hardware.rocm_index,
                _ => Some(cuda_numbers(gpu, gpus)[way]).filter(|_| way == 0 || !is_lost(gpu)),
            };
            gpus.iter().filter_map(|gpu| Some((number(gpu)?, gpu))).collect()
        };
        // CUDA may count a lost GPU or skip it. Only a GPU that is allowed both ways is certain to
        // be the caller's.
        let mut allowed = self.narrow(numbered(0));
        let names_any = !allowed.is_empty();
        if has_numbers {
            let if_skipped = self.narrow(numbered(1));
            allowed.retain(|gpu| is_lost(gpu) || if_skipped.iter().any(|it| it.id == gpu.id));
        }
        let settings = self.lists.iter().rev().map(|(name, list)| format!("{name}='{list}'"));
        ensure!(
            names_any,
            "{} names no GPU; unset it to choose among all",
            join(settings, " within ")
        );
        ensure!(
            !allowed.is_empty(),
            "a GPU is lost, so the numbers in {CUDA} are unclear; put UUIDs in it"
        );
        Ok(allowed.into_iter().map(|gpu| gpu.id.clone()).collect())
    }

    /// Applies each list in turn. As in CUDA and ROCm, a list ends at an entry that names no GPU,
    /// or several.
    fn narrow<'a>(&self, mut gpus: Numbered<'a>) -> Vec<&'a Gpu> {
        for (_, list) in &self.lists {
            let list = list.to_lowercase();
            // A UUID that no GPU shows may be that of a GPU that cannot be read.
            let mut unread = gpus.iter().map(|&(_, gpu)| gpu).filter(|gpu| is_unread(gpu));
            let named = |entry: &str| {
                only_match(entry, &gpus).or_else(|| is_uuid(entry).then(|| unread.next())?)
            };
            gpus = (0..).zip(list.split(',').map(str::trim).map_while(named)).collect();
        }
        gpus.into_iter().map(|(_, gpu)| gpu).collect()
    }
}

/// Returns the GPU that `entry` names, if it names exactly one. `entry` is a number, or the start
/// of a UUID in lower case.
fn only_match<'a>(entry: &str, gpus: &Numbered<'a>) -> Option<&'a Gpu> {
    let mut named = gpus.iter().filter(|(number, gpu)| {
        let has_uuid = || gpu.uuid.value().is_some_and(|it| it.to_lowercase().starts_with(entry));
        entry.parse() == Ok(*number) || (is_uuid(entry) && has_uuid())
    });
    named.next().filter(|_| named.next().is_none()).map(|&(_, gpu)| gpu)
}

fn is_uuid(entry: &str) -> bool {
    entry.starts_with("gpu-") || entry.starts_with("mig-")
}

/// Whether the driver has not given this GPU's UUID, as when the GPU is lost or hung.
fn is_unread(gpu: &Gpu) -> bool {
    gpu.vendor == Vendor::Nvidia && gpu.uuid.value().is_none()
}

fn is_lost(gpu: &Gpu) -> bool {
    gpu.state == GpuState::Lost
}

/// Returns CUDA's two possible numbers for a GPU, in the order of addresses: first if CUDA counts
/// the lost GPUs among `all`, then if it skips them. The driver does not say which way CUDA counts.
pub fn cuda_numbers(gpu: &Gpu, all: &[Gpu]) -> [u32; 2] {
    let number = |gpu: &Gpu| gpu.nvml_index.unwrap_or(gpu.index);
    let lost_before = all.iter().filter(|it| is_lost(it) && number(it) < number(gpu)).count();
    [number(gpu), number(gpu).saturating_sub(lost_before as u32)]
}

/// Whether all NVIDIA GPUs are of one model. If not, CUDA's numbers may differ from nvidia-smi's,
/// as CUDA puts the fastest GPU first unless told otherwise. An unreadable GPU is left out, as it
/// may have only the name from the list of PCI ids.
pub fn are_alike(gpus: &[Gpu]) -> bool {
    let has_own_driver = |gpu: &&Gpu| gpu.driver.value().is_some_and(|name| *name == "nvidia");
    let read = || gpus.iter().filter(has_own_driver).filter(|gpu| !is_lost(gpu) && !is_unread(gpu));
    read().zip(read().skip(1)).all(|(one, next)| one.name == next.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        let gpus = crate::testing::demo_snapshot(0).gpus;
        crate::testing::fuzz_text(&["0, 2,GPU-1a,MIG-2b"], |list| {
            drop(
                VisibleDevices {
                    vendor: Vendor::Amd,
                    lists: vec![(ROCR, list.into()), (HIP, list.into())],
                }
                .among(&gpus),
            );
        });
    }
}
