//! The sensors of a GPU or an NPU on a system on a chip.
//!
//! sysfs keeps these sensors apart from the device's driver. The clock is in devfreq, the
//! temperature is in the thermal zones, and a Jetson's power is in a monitor of the board's rails.

use super::sysfs::{Dir, Root};
use crate::snapshot::reading::{or_else, tenths, within};
use crate::snapshot::{Attempt, Reason, Why, possible};

const NO_ZONE: Why = Why::new(Reason::Unsupported, "the board has no thermal zone for it");
const HERTZ_PER_MHZ: u64 = 1_000_000;

pub struct Devfreq(pub Dir);

impl Devfreq {
    pub fn of_device(device: &Dir) -> Option<Self> {
        let folder = device.join("devfreq");
        folder.names().first().map(|name| Self(folder.join(name)))
    }

    pub fn clock_mhz(&self) -> Attempt<u64> {
        megahertz(&self.0, "cur_freq")
    }

    /// Returns the highest available clock. `max_freq` is only the fallback, because heat or the
    /// user may have lowered it.
    pub fn max_clock_mhz(&self) -> Attempt<u64> {
        let steps = self.0.text("available_frequencies").unwrap_or_default();
        let highest = steps.split_whitespace().filter_map(|hertz| hertz.parse::<u64>().ok()).max();
        highest.map_or_else(
            || megahertz(&self.0, "max_freq"),
            |hertz| possible::megahertz(hertz / HERTZ_PER_MHZ),
        )
    }
}

pub fn megahertz(dir: &Dir, file: &str) -> Attempt<u64> {
    possible::megahertz(dir.number::<u64>(file)? / HERTZ_PER_MHZ)
}

pub struct ThermalZones(Vec<Dir>);

impl ThermalZones {
    /// Finds the thermal zones whose type contains `word`.
    pub fn named(root: &Root, word: &str) -> Self {
        let zones = root.dir("sys/class/thermal").numbered("thermal_zone").into_iter();
        let is_named =
            |zone: &Dir| zone.text("type").is_ok_and(|it| it.to_lowercase().contains(word));
        Self(zones.map(|(_, zone)| zone).filter(is_named).collect())
    }

    pub fn hottest(&self) -> Attempt<f64> {
        // A Jetson's zone reads -256 while its GPU is powered off.
        let read = |zone: &Dir| possible::celsius(zone.number::<i64>("temp")? as f64 / 1e3);
        let hotter = |one: Attempt<f64>, other: Attempt<f64>| match (one, other) {
            (Ok(one), Ok(other)) => Ok(one.max(other)),
            (one, other) => or_else(one, || other),
        };
        self.0.iter().map(read).reduce(hotter).unwrap_or(Err(NO_ZONE))
    }
}

/// The channel of a Jetson's power monitor that feeds the GPU. It often feeds other parts too.
pub struct GpuRail {
    monitor: Dir,
    channel: u32,
}

impl GpuRail {
    pub fn find(root: &Root) -> Option<Self> {
        let monitors =
            root.dir("sys/class/hwmon").numbered("hwmon").into_iter().map(|(_, dir)| dir);
        monitors.filter(|dir| dir.is("name", "ina3221")).find_map(|monitor| {
            let feeds_gpu =
                |n: &u32| monitor.text(&format!("in{n}_label")).is_ok_and(|it| it.contains("GPU"));
            let channel = (1..=3).find(feeds_gpu)?;
            Some(Self { monitor, channel })
        })
    }

    pub fn watts(&self) -> Attempt<f64> {
        let millivolts: f64 = self.monitor.number(&format!("in{}_input", self.channel))?;
        let milliamperes: f64 = self.monitor.number(&format!("curr{}_input", self.channel))?;
        within(tenths(millivolts * milliamperes / 1e6), 0.0, 500.0)
    }
}
