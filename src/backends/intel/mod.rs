//! Reads Intel GPUs under the i915 and xe drivers.
//!
//! `collector` puts each sample together. The load comes from the PMU through `engines`, or else
//! from fdinfo. `gt` reads clocks, sleep and throttling from sysfs, `sensors` reads power and
//! temperature, and `query` asks the render node for memory and execution units.

mod collector;
mod engines;
mod gt;
mod query;
mod sensors;

use self::collector::IntelCollector;
use super::{Backend, Collector, Discovery, FoundGpu, Options};
use crate::platform::Device;
use crate::platform::linux::names;
use crate::snapshot::{Attempt, Gpu, GpuKind, Vendor};

pub struct Intel {
    options: Options,
}

#[derive(Clone, Copy, PartialEq)]
enum Driver {
    I915,
    Xe,
}

impl Driver {
    fn of(device: &Device) -> Self {
        if device.driver_is("xe") { Self::Xe } else { Self::I915 }
    }
}

/// Guesses whether the GPU is integrated. Integrated graphics and their virtual functions are
/// device 2 of the root bus, and have no hwmon.
fn looks_integrated(device: &Device) -> bool {
    device.id.starts_with("0000:00:02.") && device.dir.join("hwmon").names().is_empty()
}

impl Intel {
    pub fn new(options: &Options) -> Self {
        Self { options: options.clone() }
    }
}

impl Backend for Intel {
    fn vendor(&self) -> Vendor {
        Vendor::Intel
    }

    fn claims(&self, device: &Device) -> bool {
        device.has_driver_of(Vendor::Intel)
    }

    fn discover(&self, devices: &[Device], _: &[Device]) -> Discovery {
        let if_none =
            "no card uses the i915 or xe driver; if there is one, run `sudo modprobe -a i915 xe`";
        Discovery::of_devices(Vendor::Intel, devices, if_none)
    }

    fn describe(&self, device: &Device, gpu: &mut Gpu) {
        gpu.name = names::of_device(&self.options.root, device);
        if looks_integrated(device) {
            gpu.set_kind(GpuKind::Integrated);
        }
    }

    fn open(&self, target: &FoundGpu) -> Attempt<Box<dyn Collector>> {
        Ok(Box::new(IntelCollector::new(&self.options, target.device()?)))
    }
}
