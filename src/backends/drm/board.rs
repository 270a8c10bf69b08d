//! A GPU or an NPU on a system on a chip: its clock from devfreq, its temperature from the thermal
//! zones, and its memory from the system's.

use super::jetson::Jetson;
use super::v3d::V3d;
use crate::platform::linux::board_sensors::{Devfreq, ThermalZones};
use crate::platform::linux::sysfs::Dir;
use crate::platform::{Device, Root};
use crate::snapshot::gpu::SystemMemory;
use crate::snapshot::reading::within;
use crate::snapshot::{Attempt, Gpu, GpuKind, Pcie, Reading};

pub struct Board {
    device: Device,
    devfreq: Option<Devfreq>,
    zones: ThermalZones,
    jetson: Option<Jetson>,
    v3d: Option<V3d>,
}

impl Board {
    pub fn new(device: &Device) -> Self {
        let is_v3d = device.driver_is("v3d");
        let zone_word = match (is_v3d, device.is_npu()) {
            // A Raspberry Pi has one sensor for the whole chip.
            (true, _) => "cpu",
            (_, true) => "npu",
            _ => "gpu",
        };
        Self {
            devfreq: Devfreq::of_device(&device.dir),
            zones: ThermalZones::named(&device.root, zone_word),
            jetson: (device.is_jetson() && device.render_minor.is_none())
                .then(|| Jetson::new(device)),
            v3d: is_v3d.then(|| V3d::new(device)),
            device: device.clone(),
        }
    }

    /// Adds the board's values to those that fdinfo and hwmon gave. `used` is the clients' memory.
    pub fn read(&mut self, used: Reading<u64>, gpu: &mut Gpu) {
        gpu.set_kind(if self.device.is_npu() { GpuKind::Npu } else { GpuKind::Integrated });
        if gpu.temperature_celsius.get().is_none() {
            gpu.temperature_celsius = self.zones.hottest().into();
        }
        if let Some(devfreq) = &self.devfreq {
            gpu.clock_mhz = devfreq.clock_mhz().into();
            gpu.max_clock_mhz = devfreq.max_clock_mhz().into();
            if let Some(load) = rockchip_load(&devfreq.0).filter(|_| !self.device.is_npu()) {
                gpu.busy_percent = load.into();
            }
        }
        if let Some(v3d) = &mut self.v3d {
            v3d.read(gpu);
        }
        let used = self.jetson.as_mut().map_or(used, |jetson| jetson.read(gpu));
        share_system_memory(&self.device.root, used, gpu);
    }
}

pub fn share_system_memory(root: &Root, used: Reading<u64>, gpu: &mut Gpu) {
    let system = SystemMemory::read(root);
    gpu.pcie = Pcie::of_integrated_gpu();
    gpu.memory.set_pool(system.total, used);
    gpu.memory.free_bytes = system.available.into();
}

/// Reads the `load` file that Rockchip's kernels add to devfreq, which holds a line such as
/// `37@300000000Hz`.
fn rockchip_load(devfreq: &Dir) -> Option<Attempt<f64>> {
    let percent = devfreq.text("load").ok()?.split_once('@')?.0.parse().ok()?;
    Some(within(percent, 0.0, 100.0))
}
