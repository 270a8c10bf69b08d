//! Reads from sysfs the gauges that NVML lacks for a system on a chip, such as a Jetson Thor.

use crate::platform::Root;
use crate::platform::linux::board_sensors::{Devfreq, GpuRail, ThermalZones};
use crate::snapshot::reading::Explained;
use crate::snapshot::{Attempt, Gpu, Reading, Reason};

/// The clock of Thor's cores. `gpu-nvd-0` beside it is the clock of the video engines
/// (jetson_stats's issue 885).
const THOR_DEVFREQ: &str = "sys/class/devfreq/gpu-gpc-0";

pub struct Board {
    devfreq: Devfreq,
    zones: ThermalZones,
    rail: Option<GpuRail>,
}

impl Board {
    pub fn new(root: &Root) -> Self {
        Self {
            devfreq: Devfreq(root.dir(THOR_DEVFREQ)),
            zones: ThermalZones::named(root, "gpu"),
            rail: GpuRail::find(root),
        }
    }

    pub fn fill_in(&self, gpu: &mut Gpu) {
        fill(&mut gpu.clock_mhz, || self.devfreq.clock_mhz());
        fill(&mut gpu.max_clock_mhz, || self.devfreq.max_clock_mhz());
        fill(&mut gpu.temperature_celsius, || self.zones.hottest());
        if let Some(rail) = &self.rail {
            fill(&mut gpu.power_watts, || rail.watts());
        }
    }
}

/// Replaces a missing reading with the value from sysfs. NVML's reason stays if the GPU is lost, or
/// if sysfs has no value either.
fn fill<T>(reading: &mut Reading<T>, from_sysfs: impl FnOnce() -> Attempt<T>) {
    let is_lacking = reading.missing().is_some_and(|why| why.reason != Reason::Lost);
    if is_lacking && let Ok(value) = from_sysfs() {
        *reading = Reading::Value(value);
    }
}
