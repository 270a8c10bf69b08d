//! Reads every device that no vendor's backend claims: other GPUs, NPUs, and cards with no driver.
//!
//! Load and processes come from fdinfo, and sensors from hwmon. `board` adds what a system on a
//! chip keeps elsewhere, with the help of `jetson` and `v3d`. `nouveau` adds that driver's VRAM,
//! and `npu` has a collector of its own.

mod board;
mod jetson;
mod nouveau;
mod npu;
mod v3d;

use std::fs::File;

use self::board::Board;
use self::npu::NpuCollector;
use super::{Backend, Collector, Discovery, FoundGpu, SampleContext};
use crate::platform::Device;
use crate::platform::linux::clients::{FdinfoFormat, Tally};
use crate::platform::linux::hwmon::Hwmon;
use crate::platform::linux::link::Link;
use crate::platform::linux::names;
use crate::platform::linux::node::open_render_node;
use crate::snapshot::fix::{Command, shell_word};
use crate::snapshot::reading::Explained;
use crate::snapshot::{Attempt, Engine, EngineClass, Gpu, Reason, Text, Vendor, Why};

const NOVA: Why = Why::new(Reason::Unsupported, "the nova driver does not report it yet");

pub struct Generic;

impl Backend for Generic {
    fn vendor(&self) -> Vendor {
        Vendor::Other
    }

    fn claims(&self, _: &Device) -> bool {
        true
    }

    fn discover(&self, devices: &[Device], _: &[Device]) -> Discovery {
        Discovery::of_devices(Vendor::Other, devices, "no other driver has a render node")
    }

    fn describe(&self, device: &Device, gpu: &mut Gpu) {
        gpu.name = names::of_device(&device.root, device);
    }

    fn open(&self, target: &FoundGpu) -> Attempt<Box<dyn Collector>> {
        let device = target.device()?;
        let driver = device.driver.as_ref().ok_or(Device::UNBOUND)?;
        if device.is_npu() {
            return Ok(Box::new(NpuCollector::new(device)));
        }
        if matches!(&**driver, "nova-core" | "nova_core" | "NovaCore") {
            return Ok(Box::new(NovaCollector { link: Link::of(device), device: device.clone() }));
        }
        if device.pci.is_some() && device.render_minor.is_none() && device.primary.is_none() {
            let detail = format!(
                "it is bound to {driver}, which is no graphics driver; a virtual machine may own it"
            );
            return Err(Reason::NoDriver.because(detail));
        }
        Ok(Box::new(GenericCollector {
            hwmon: Hwmon::of(&device.dir),
            nouveau: device.driver_is("nouveau").then(|| open_render_node(&device.root, device)),
            bus: match device.pci {
                Some(_) => Bus::Pci(Link::of(device)),
                None => Bus::Chip(Box::new(Board::new(device))),
            },
            device: device.clone(),
        }))
    }
}

struct GenericCollector {
    device: Device,
    hwmon: Hwmon,
    /// The open render node, if the driver is nouveau.
    nouveau: Option<Attempt<File>>,
    bus: Bus,
}

enum Bus {
    Pci(Link),
    Chip(Box<Board>),
}

/// Reads a card under the nova driver, which gives only its PCIe link. nova's DRM device is a
/// separate one, with no render node and no values.
struct NovaCollector {
    device: Device,
    link: Link,
}

impl Collector for NovaCollector {
    fn sample(&mut self, _: &SampleContext, gpu: &mut Gpu) -> Attempt<()> {
        self.device.ensure_present()?;
        gpu.pcie = self.link.read();
        gpu.explain_unreported(&NOVA);
        Ok(())
    }
}

const FDINFO: FdinfoFormat =
    FdinfoFormat { engine: &engine, counts: &|_| true, standard_engines: &[], omits_unused: false };

fn engine(key: &str) -> (Text, EngineClass) {
    match key {
        "gpu" | "panthor" | "render" => ("render".into(), EngineClass::Render),
        "fragment" | "vertex-tiler" | "bin" => (Text::new(key), EngineClass::Render),
        "csd" | "compute" => ("compute".into(), EngineClass::Compute),
        "tfu" | "copy" => ("copy".into(), EngineClass::Copy),
        _ => (Text::new(key), EngineClass::Other),
    }
}

impl GenericCollector {
    /// Marks the loads as missing, with the command that turns profiling on. Mali's drivers count
    /// engine time only once root has asked them to.
    fn explain_profiling(&self, tally: &mut Tally) {
        // panthor has a bit for cycles and one for time.
        let on = if self.device.driver_is("panthor") { 3 } else { 1 };
        let switch = self.device.dir.join("profiling");
        let line = format!("echo {on} | sudo tee {}", shell_word(&switch.path().to_string_lossy()));
        let why = Reason::Unsupported.fixed_by(Command::new("the driver's profiling is off", line));
        tally.engines.set_missing(why.clone());
        for process in tally.processes.items_mut() {
            process.busy_percent.set_missing(why.clone());
            process.engines.set_missing(why.clone());
        }
    }
}

impl Collector for GenericCollector {
    fn sample(&mut self, context: &SampleContext, gpu: &mut Gpu) -> Attempt<()> {
        self.device.ensure_present()?;
        let mut tally = FDINFO.tally(&context.clients);
        if self.device.dir.is("profiling", "0") {
            self.explain_profiling(&mut tally);
        }
        gpu.busy_percent = tally.engines.and_then(|engines| Engine::busiest(engines));
        gpu.processes = tally.processes;
        gpu.engines = tally.engines;
        gpu.temperature_celsius = self.hwmon.temperature(&[]).into();
        gpu.power_watts = self.hwmon.power("power1").into();
        gpu.power_limit_watts = self.hwmon.power_limit(&["power1_cap", "power1_max"]).into();
        gpu.fan_percent = match self.nouveau {
            Some(_) => self.hwmon.fan_percent_of(100).into(),
            None => self.hwmon.fan_percent().into(),
        };
        gpu.fan_rpm = self.hwmon.fan_rpm().into();
        match &mut self.bus {
            Bus::Pci(link) => {
                gpu.pcie = link.read();
                let nonzero = |&bytes: &u64| (bytes > 0).then_some(bytes).ok_or(Why::NOT_REPORTED);
                let used = tally.memory_bytes.and_then(nonzero);
                match &self.nouveau {
                    Some(node) => nouveau::read_memory(node, &mut gpu.memory),
                    None => gpu.memory.set_pool(Err(Why::NOT_REPORTED), used),
                }
            }
            Bus::Chip(board) => board.read(tally.memory_bytes, gpu),
        }
        if context.demand.detail && self.hwmon.exists() {
            gpu.detail.push(self.hwmon.section());
        }
        Ok(())
    }
}
