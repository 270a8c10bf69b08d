//! Reads one AMD GPU. Values come from hwmon and sysfs first, and `gpu_metrics` is the fallback.

use std::sync::Arc;

use super::chip::Chip;
use super::gpu_metrics::Metrics;
use super::health::{HealthReader, xgmi_peers};
use super::identity::{looks_integrated, shares_all_memory};
use super::kfd::{self, Kfd, RocmId};
use super::kfd_processes::KfdProcesses;
use super::load::LoadReader;
use super::radeon::Radeon;
use super::throttle::{self, ThrottleReader};
use super::traffic::Traffic;
use super::{detail, partitions};
use crate::backends::{Collector, Demand, SampleContext};
use crate::platform::Device;
use crate::platform::linux::clients::FdinfoFormat;
use crate::platform::linux::hwmon::Hwmon;
use crate::platform::linux::link::Link;
use crate::snapshot::gpu::{Counters, SystemMemory};
use crate::snapshot::reading::{or_else, within};
use crate::snapshot::{
    Attempt, Engine, EngineClass, Gpu, GpuKind, Hardware, Partition, Pcie, Reading, Reason, Text,
    Throttle, Why,
};

const LANES_PER_COMPUTE_UNIT: u64 = 64;

pub struct AmdCollector {
    device: Device,
    hwmon: Hwmon,
    kfd: Kfd,
    /// The queries of the older radeon driver, or `None` under amdgpu.
    radeon: Option<Radeon>,
    link: Link,
    traffic: Traffic,
    load: LoadReader,
    throttle: ThrottleReader,
    health: HealthReader,
    integrated: bool,
    /// Whether one ring both encodes and decodes, as from VCN 4 on. fdinfo calls that ring `enc`.
    one_video_ring: bool,
    arch: Attempt<Text>,
    uuid: Attempt<Text>,
    hardware: Hardware,
    partitions: Vec<Partition>,
    max_clock_mhz: Attempt<u64>,
    hotspot_critical: Option<f64>,
}

impl AmdCollector {
    pub fn new(device: &Device, kfd_processes: Arc<KfdProcesses>) -> Self {
        let (kfd, hwmon) = (Kfd::new(kfd_processes, device), Hwmon::of(&device.dir));
        let (chip, arch) = (Chip::query(&device.root, device).ok(), kfd.arch());
        let of_chip = |pick: fn(&Chip) -> u64| chip.as_ref().map(pick).filter(|&value| value > 0);
        // The ioctl counts the units of one partition only.
        let compute_units =
            kfd.compute_units().max(of_chip(|chip| chip.compute_units)).filter(|&units| units > 0);
        let video_version = ["UVD", "12"].iter().find_map(|block| {
            device.dir.number::<u32>(&format!("ip_discovery/die/0/{block}/0/major")).ok()
        });
        let radeon = device.driver_is("radeon").then(|| Radeon::open(&device.root, device));
        let highest_level = match &radeon {
            Some(radeon) => radeon.max_clock_mhz(),
            None => detail::clock_range(&device.dir, "sclk").map(|(_, highest)| highest),
        };
        Self {
            link: Link::of(device),
            traffic: Traffic::new(&device.dir),
            load: LoadReader::of(device),
            throttle: ThrottleReader::default(),
            health: HealthReader::default(),
            integrated: chip
                .as_ref()
                .map_or_else(|| looks_integrated(device), |chip| chip.integrated),
            one_video_ring: video_version.is_some_and(|major| major >= 4),
            uuid: kfd.uuid(device),
            hardware: Hardware {
                rocm_index: kfd.rocm_ids.first().map(|id| id.index),
                rocm_id: kfd.rocm_ids.first().map(RocmId::selector),
                fp32_lanes: compute_units.map(|units| units.saturating_mul(LANES_PER_COMPUTE_UNIT)),
                memory_bus_bits: of_chip(|chip| chip.memory_bus_bits),
                memory_megatransfers_per_second: chip
                    .as_ref()
                    .and_then(|chip| chip.memory_megatransfers(arch.as_deref().ok())),
                cache_bytes: of_chip(|chip| chip.cache_bytes),
                stock_power_limit_watts: hwmon.power_limit(&["power1_cap_default"]).ok(),
                lowest_memory_clock_mhz: detail::clock_range(&device.dir, "mclk")
                    .ok()
                    .map(|(lowest, _)| lowest),
                xgmi_peers: xgmi_peers(&device.dir),
                ..Hardware::default()
            },
            partitions: partitions::describe(&kfd, device),
            max_clock_mhz: highest_level.or_else(|why| kfd.max_clock_mhz().ok_or(why)),
            hotspot_critical: hwmon.celsius("temp2_crit").ok(),
            device: device.clone(),
            arch,
            hwmon,
            kfd,
            radeon,
        }
    }

    fn percent(&self, file: &str) -> Attempt<f64> {
        within(self.device.dir.number::<u32>(file)?, 0, 100).map(f64::from)
    }

    fn read_gauges(&self, metrics: &Metrics, gpu: &mut Gpu) {
        let hwmon = &self.hwmon;
        let real = |first: Attempt<f64>, second: Option<f64>| {
            Reading::from(first.or_else(|why| second.ok_or(why)))
        };
        let whole = |first: Attempt<u64>, second: Option<f64>| {
            Reading::from(first.or_else(|why| second.map(|n| n as u64).ok_or(why)))
        };
        gpu.memory_busy_percent = real(self.percent("mem_busy_percent"), metrics.memory_busy);
        gpu.temperature_celsius =
            real(hwmon.temperature(&["edge", "junction"]), metrics.edge.or(metrics.hotspot));
        gpu.hotspot_celsius = real(hwmon.temperature_labelled("junction"), metrics.hotspot);
        gpu.memory_temperature_celsius =
            real(hwmon.temperature_labelled("mem"), metrics.memory_temperature);
        gpu.power_watts = real(hwmon.power("power1"), metrics.power);
        gpu.power_limit_watts = hwmon.power_limit(&["power1_cap"]).into();
        gpu.fan_percent = hwmon.fan_percent().into();
        // For a board with no fan, such as the MI250, the driver writes zero in `gpu_metrics`.
        let turning = metrics.fan_rpm.filter(|&rpm| rpm > 0.0 || hwmon.has("fan1_input"));
        gpu.fan_rpm = whole(hwmon.fan_rpm(), turning);
        gpu.clock_mhz = whole(hwmon.megahertz("freq1_input"), metrics.clock);
        gpu.memory_clock_mhz = whole(hwmon.megahertz("freq2_input"), metrics.memory_clock);
        gpu.max_clock_mhz = self.max_clock_mhz.clone().into();
        gpu.counters = counters(metrics, gpu.memory_busy_percent.get()).into();
    }

    /// Sets the GPU's memory. For an APU it adds GTT to VRAM, because the VRAM is only a carve-out
    /// of RAM and the APU draws on GTT just as freely.
    fn read_memory(&self, gpu: &mut Gpu) {
        if let Some(radeon) = &self.radeon {
            return gpu.memory.set_pool(radeon.vram_bytes.clone(), radeon.vram_used_bytes().into());
        }
        let pool = |name: &str, part: &str| {
            self.device.dir.number::<u64>(&format!("mem_info_{name}_{part}"))
        };
        let (vram_total, vram_used) = (pool("vram", "total"), pool("vram", "used"));
        if !self.integrated {
            gpu.memory.gtt_used_bytes = pool("gtt", "used").into();
            return gpu.memory.set_pool(vram_total, vram_used.into());
        }
        let with_gtt = |vram: &Attempt<u64>, part: &str| match vram {
            Err(why) if why.reason == Reason::Unsupported => pool("gtt", part),
            vram => Ok(vram.clone()?.saturating_add(pool("gtt", part)?)),
        };
        gpu.memory.set_pool(with_gtt(&vram_total, "total"), with_gtt(&vram_used, "used").into());
        // The size of GTT is a limit, which can be set above the size of the RAM. An MI300A's VRAM
        // is that same RAM, so none of it is reserved.
        let reserved = if shares_all_memory(&self.device) { 0 } else { vram_total.unwrap_or(0) };
        let reserved_free = reserved.saturating_sub(vram_used.unwrap_or(0));
        gpu.memory.bound_by_ram(&SystemMemory::read(&self.device.root), reserved, reserved_free);
    }

    fn read_throttle(&mut self, metrics: &Attempt<Metrics>, gpu: &mut Gpu) {
        let metrics = metrics.as_ref().map_err(Why::clone);
        let causes =
            metrics.clone().and_then(|all| self.throttle.causes(all, self.hotspot_critical));
        gpu.throttle = causes.into();
        if let Some(metrics) =
            metrics.ok().filter(|_| gpu.throttle.items().contains(&Throttle::Thermal))
        {
            gpu.temperatures = throttle::temperatures(&self.hwmon, metrics);
        }
        if let Some(causes) = gpu.throttle.value_mut()
            && throttle::is_clock_fixed(&self.device.dir)
        {
            causes.push(Throttle::Setting);
        }
    }

    fn engine(&self, key: &str) -> (Text, EngineClass) {
        match key {
            "gfx" => ("render".into(), EngineClass::Render),
            "compute" => ("compute".into(), EngineClass::Compute),
            "dma" | "sdma" => ("copy".into(), EngineClass::Copy),
            "dec" | "enc" | "enc_1" if self.one_video_ring => ("media".into(), EngineClass::Video),
            "dec" => ("decode".into(), EngineClass::Video),
            "enc" | "enc_1" => ("encode".into(), EngineClass::Video),
            "jpeg" => ("jpeg".into(), EngineClass::Video),
            "vpe" => ("enhance".into(), EngineClass::Video),
            other => (Text::new(other), EngineClass::Other),
        }
    }

    fn read_clients(&self, context: &SampleContext, metrics: &Metrics, gpu: &mut Gpu) {
        let standard_engines: &[&str] =
            if self.radeon.is_none() { &["gfx", "compute", "dma", "dec"] } else { &[] };
        let format = FdinfoFormat {
            engine: &|key| self.engine(key),
            counts: &|region| region == "vram" || (self.integrated && region == "gtt"),
            standard_engines,
            omits_unused: true,
        };
        let tally = format.tally(&context.clients);
        gpu.processes = tally.processes;
        gpu.engines = tally.engines;
        let contained = context.clients.as_ref().is_ok_and(|clients| clients.contained);
        let runs_rocm = self.kfd.merge_into(&mut gpu.processes, contained, context.started);
        for Engine { name, busy_percent, .. } in gpu.engines.items_mut() {
            if *name == "compute" && runs_rocm {
                *busy_percent = Reading::Missing(kfd::NO_LOAD);
            } else if *name == "media" {
                // The firmware's figure also covers the clients that we may not see.
                let whole = or_else(self.percent("vcn_busy_percent"), || {
                    metrics.video_busy.ok_or(Why::NOT_REPORTED)
                });
                if let Ok(whole) = whole {
                    *busy_percent =
                        Reading::Value(busy_percent.get().map_or(whole, |seen| seen.max(whole)));
                }
            }
        }
    }

    fn read_link(&mut self, metrics: &Metrics, demand: Demand) -> Pcie {
        if self.integrated {
            return Pcie::of_integrated_gpu();
        }
        let rates = self.traffic.rates(demand);
        Pcie {
            rx_bytes_per_second: rates.clone().map(|(received, _)| received).into(),
            tx_bytes_per_second: rates.map(|(_, sent)| sent).into(),
            ..self.link.read_with_firmware(metrics.link)
        }
    }
}

fn counters(metrics: &Metrics, memory_busy: Option<f64>) -> Attempt<Counters> {
    let offered = [
        ("memory_activity", memory_busy),
        ("video_activity", metrics.video_busy),
        ("dram_read_throughput", metrics.dram_read),
        ("dram_write_throughput", metrics.dram_write),
    ];
    let counters: Counters = offered
        .into_iter()
        .filter_map(|(name, value)| Some((name.into(), Reading::Value(value?))))
        .collect();
    Some(counters)
        .filter(|all| !all.is_empty())
        .ok_or(Reason::Unsupported.because("this chip's firmware reports no counters"))
}

impl Collector for AmdCollector {
    fn sample(&mut self, context: &SampleContext, gpu: &mut Gpu) -> Attempt<()> {
        self.device.ensure_present()?;
        if self.kfd.is_outdated() {
            *self = Self::new(&self.device, Arc::clone(&self.kfd.kfd_processes));
        }
        let blob = self.device.dir.bytes("gpu_metrics").and_then(|bytes| Metrics::parse(&bytes));
        let none = Metrics::default();
        let metrics = blob.as_ref().unwrap_or(&none);
        self.integrated |= metrics.integrated;
        gpu.set_kind(if self.integrated { GpuKind::Integrated } else { GpuKind::Discrete });
        gpu.arch = self.arch.clone().into();
        gpu.uuid = self.uuid.clone().into();
        gpu.hardware = Hardware {
            pci_id: gpu.hardware.pci_id.take(),
            virtual_function_of: gpu.hardware.virtual_function_of.take(),
            numa_node: gpu.hardware.numa_node,
            ..self.hardware.clone()
        };
        self.read_gauges(metrics, gpu);
        self.read_memory(gpu);
        self.read_clients(context, metrics, gpu);
        gpu.partitions = self.partitions.clone();
        partitions::read_use(&self.kfd, context.started, gpu);
        let firmware = self.percent("gpu_busy_percent").or_else(|why| metrics.busy.ok_or(why));
        gpu.busy_percent = self.load.busy_percent(firmware, gpu);
        gpu.pcie = self.read_link(metrics, context.demand);
        self.read_throttle(&blob, gpu);
        gpu.health =
            context.demand.wants_health().then(|| self.health.read(&self.device.dir, metrics));
        if context.demand.detail {
            gpu.detail = detail::sections(&self.device.dir, &self.hwmon, blob.as_ref().ok());
        }
        Ok(())
    }
}
