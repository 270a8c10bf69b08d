//! A GPU or an NPU on a system on a chip: its clock from devfreq, its temperature from the thermal
//! zones, and its memory from the system's.

use super::jetson::Jetson;
use super::v3d::V3d;
use crate::model::gpu::SystemMemory;
use crate::model::possible;
use crate::model::reading::{or_else, within};
use crate::model::{Attempt, Gpu, GpuKind, Pcie, Reading, Reason, Why};
use crate::platform::linux::devices::Device;
use crate::platform::linux::sysfs::{Dir, Root};

const NO_ZONE: Why = Why::new(Reason::Unsupported, "the board has no thermal zone for it");
const HERTZ_PER_MHZ: u64 = 1_000_000;

pub struct Board {
    device: Device,
    devfreq: Option<Dir>,
    zones: Vec<Dir>,
    jetson: Option<Jetson>,
    v3d: Option<V3d>,
}

impl Board {
    pub fn new(device: &Device) -> Self {
        let devfreq = device.dir.join("devfreq");
        let is_v3d = device.driver_is("v3d");
        let zone_word = match (is_v3d, device.is_npu()) {
            // A Raspberry Pi has one sensor for the whole chip.
            (true, _) => "cpu",
            (_, true) => "npu",
            _ => "gpu",
        };
        Self {
            devfreq: devfreq.names().first().map(|name| devfreq.join(name)),
            zones: thermal_zones(&device.root, zone_word),
            jetson: (device.is_jetson() && device.render_minor.is_none())
                .then(|| Jetson::new(device)),
            v3d: is_v3d.then(|| V3d::new(device)),
            device: device.clone(),
        }
    }

    /// Adds to what fdinfo and hwmon gave. `used` is the clients' memory.
    pub fn read(&mut self, used: Reading<u64>, gpu: &mut Gpu) {
        gpu.set_kind(if self.device.is_npu() { GpuKind::Npu } else { GpuKind::Integrated });
        if gpu.temperature_celsius.get().is_none() {
            gpu.temperature_celsius = self.hottest().into();
        }
        if let Some(devfreq) = &self.devfreq {
            gpu.clock_mhz = megahertz(devfreq, "cur_freq").into();
            gpu.max_clock_mhz = highest_clock(devfreq).into();
            if let Some(load) = rockchip_load(devfreq).filter(|_| !self.device.is_npu()) {
                gpu.busy_percent = load.into();
            }
        }
        if let Some(v3d) = &mut self.v3d {
            v3d.read(gpu);
        }
        let used = self.jetson.as_ref().map_or(used, |jetson| jetson.read(gpu));
        share_system_memory(&self.device.root, used, gpu);
    }

    fn hottest(&self) -> Attempt<f64> {
        // A Jetson's zone reads -256 while its GPU is powered off.
        let read = |zone: &Dir| possible::celsius(zone.number::<i64>("temp")? as f64 / 1e3);
        let hotter = |one: Attempt<f64>, other: Attempt<f64>| match (one, other) {
            (Ok(one), Ok(other)) => Ok(one.max(other)),
            (one, other) => or_else(one, || other),
        };
        self.zones.iter().map(read).reduce(hotter).unwrap_or(Err(NO_ZONE))
    }
}

pub fn share_system_memory(root: &Root, used: Reading<u64>, gpu: &mut Gpu) {
    let system = SystemMemory::read(root);
    gpu.pcie = Pcie::of_integrated_gpu();
    gpu.memory.set_pool(system.total, used);
    gpu.memory.free_bytes = system.available.into();
}

pub fn megahertz(dir: &Dir, file: &str) -> Attempt<u64> {
    possible::megahertz(dir.number::<u64>(file)? / HERTZ_PER_MHZ)
}

fn thermal_zones(root: &Root, word: &str) -> Vec<Dir> {
    let zones = root.dir("sys/class/thermal").numbered("thermal_zone").into_iter();
    let is_named = |zone: &Dir| zone.text("type").is_ok_and(|it| it.to_lowercase().contains(word));
    zones.map(|(_, zone)| zone).filter(is_named).collect()
}

/// `max_freq` is the present ceiling, which heat or the user may have lowered.
fn highest_clock(devfreq: &Dir) -> Attempt<u64> {
    let steps = devfreq.text("available_frequencies").unwrap_or_default();
    let highest = steps.split_whitespace().filter_map(|hertz| hertz.parse::<u64>().ok()).max();
    highest.map_or_else(
        || megahertz(devfreq, "max_freq"),
        |hertz| possible::megahertz(hertz / HERTZ_PER_MHZ),
    )
}

/// Rockchip's kernels add this file, as in `37@300000000Hz`.
fn rockchip_load(devfreq: &Dir) -> Option<Attempt<f64>> {
    let percent = devfreq.text("load").ok()?.split_once('@')?.0.parse().ok()?;
    Some(within(percent, 0.0, 100.0))
}
