//! A Jetson up to Orin, whose driver, nvgpu, has files of its own in place of fdinfo.

use std::collections::{BTreeMap, HashMap};

use crate::platform::linux::board_sensors::GpuRail;
use crate::platform::linux::sysfs::Dir;
use crate::platform::{Device, ProcessView, Root};
use crate::snapshot::reading::within;
use crate::snapshot::units::KIB;
use crate::snapshot::{Fix, Gpu, Process, Reading, Reason, Why};

const NEEDS_ROOT: Why = Why::with_fix(
    Reason::Permission,
    "a Jetson lists its GPU's processes and memory only for root",
    Fix::RunAsRoot,
);

pub struct Jetson {
    gpu: Dir,
    memory_manager: Dir,
    rail: Option<GpuRail>,
    root: Root,
    /// Whether each process has loaded CUDA, with the memory that it held when that was looked up.
    cuda_by_pid: HashMap<u32, (u64, bool)>,
}

impl Jetson {
    pub fn new(device: &Device) -> Self {
        Self {
            gpu: device.dir.clone(),
            memory_manager: device.root.dir("sys/kernel/debug/nvmap/iovmm"),
            rail: GpuRail::find(&device.root),
            root: device.root.clone(),
            cuda_by_pid: HashMap::new(),
        }
    }

    /// Sets the GPU's load, power and processes, and returns the memory in use.
    pub fn read(&mut self, gpu: &mut Gpu) -> Reading<u64> {
        let per_mille = self.gpu.number::<u32>("load").and_then(|load| within(load, 0, 1000));
        gpu.busy_percent = per_mille.map(|load| f64::from(load) / 10.0).into();
        gpu.engines = Reading::default();
        if let Some(rail) = &self.rail {
            gpu.power_watts = rail.watts().into();
        }
        let held = self.memory_manager.text("maps").map(|table| memory_by_pid(&table));
        let held = held.map_err(|why| match why.reason {
            Reason::Permission => NEEDS_ROOT,
            _ => why,
        });
        let earlier = std::mem::take(&mut self.cuda_by_pid);
        let mut process = |(&pid, &bytes): (&u32, &u64)| {
            // A process that loads CUDA later takes memory as it does so.
            let known = earlier.get(&pid).filter(|&&(held, compute)| compute || held == bytes);
            let compute = known.map_or_else(|| has_loaded_cuda(&self.root, pid), |known| known.1);
            self.cuda_by_pid.insert(pid, (bytes, compute));
            Process { memory_bytes: Reading::Value(bytes), compute, ..Process::new(pid) }
        };
        gpu.processes = held.clone().map(|held| held.iter().map(&mut process).collect()).into();
        held.map(|held| held.into_values().fold(0, u64::saturating_add)).into()
    }
}

/// Whether a process has loaded CUDA. This marks a compute job, as nvmap does not say what a
/// process uses the GPU for.
fn has_loaded_cuda(root: &Root, pid: u32) -> bool {
    ProcessView::new(root, pid).mapped_files().iter().any(|path| path.contains("/libcuda.so"))
}

/// Sums each process's memory from lines such as `user python3 2210 812340K`. A name may contain
/// spaces, so a line is read from its end.
fn memory_by_pid(table: &str) -> BTreeMap<u32, u64> {
    let client = |line: &str| {
        let mut words = line.strip_prefix("user")?.split_whitespace().rev();
        let kibibytes: u64 = words.next()?.strip_suffix('K')?.parse().ok()?;
        Some((words.next()?.parse::<u32>().ok()?, kibibytes.saturating_mul(KIB)))
    };
    let mut held = BTreeMap::new();
    for (pid, bytes) in table.lines().filter_map(client) {
        let sum: &mut u64 = held.entry(pid).or_default();
        *sum = sum.saturating_add(bytes);
    }
    held
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        crate::testing::fuzz_text(&["user python3 2210 812340K\nuser a b 2210 4K"], |table| {
            drop(memory_by_pid(table))
        });
    }
}
