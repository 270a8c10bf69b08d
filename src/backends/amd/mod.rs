//! Reads AMD GPUs from the kernel's files alone, with no ROCm or libdrm.
//!
//! `identity` names a card without waking it. Once the card is open, `collector` reads sysfs and
//! hwmon in each sample, and falls back on the firmware's `gpu_metrics`. It leaves some subjects to
//! other files: `load`, `throttle`, `health`, PCIe `traffic` and the `detail` view.
//!
//! `kfd` adds what ROCm's side of the kernel knows, including `partitions`, and `kfd_processes`
//! lists ROCm's processes for all GPUs at once. `chip` and `radeon` make the few ioctls.

mod chip;
mod collector;
mod detail;
mod gpu_metrics;
mod health;
mod identity;
mod kfd;
mod kfd_processes;
mod load;
mod partitions;
mod radeon;
mod throttle;
mod traffic;

use std::sync::Arc;

use self::collector::AmdCollector;
use self::kfd_processes::KfdProcesses;
use super::{Backend, Collector, Discovery, FoundGpu, Options};
use crate::platform::Device;
use crate::snapshot::{Attempt, Gpu, GpuKind, Vendor};

pub struct Amd {
    kfd_processes: Arc<KfdProcesses>,
}

impl Amd {
    pub fn new(options: &Options) -> Self {
        Self { kfd_processes: Arc::new(KfdProcesses::new(&options.root)) }
    }
}

impl Backend for Amd {
    fn vendor(&self) -> Vendor {
        Vendor::Amd
    }

    fn claims(&self, device: &Device) -> bool {
        device.has_driver_of(Vendor::Amd)
    }

    fn device_files(&self) -> &'static [&'static str] {
        &["/dev/kfd", "/dev/dri/"]
    }

    fn discover(&self, devices: &[Device], _: &[Device]) -> Discovery {
        if !devices.is_empty() {
            self.kfd_processes.reread_generation();
        }
        let if_none =
            "no card uses the amdgpu or radeon driver; if there is one, run `sudo modprobe amdgpu`";
        Discovery::of_devices(Vendor::Amd, devices, if_none)
    }

    fn describe(&self, device: &Device, gpu: &mut Gpu) {
        gpu.name = identity::name(&device.root, device);
        if identity::looks_integrated(device) {
            gpu.set_kind(GpuKind::Integrated);
        }
    }

    fn open(&self, target: &FoundGpu) -> Attempt<Box<dyn Collector>> {
        Ok(Box::new(AmdCollector::new(target.device()?, Arc::clone(&self.kfd_processes))))
    }
}
