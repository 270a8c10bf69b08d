//! Reads one Intel GPU. The load comes from the PMU where that is allowed, and else from fdinfo.

use super::engines::{self, EngineCounters, SampledCounters};
use super::gt::{self, Gt};
use super::query::Node;
use super::sensors::Sensors;
use super::{Driver, looks_integrated};
use crate::backends::{Collector, Options, SampleContext};
use crate::platform::linux::clients::{FdinfoFormat, Tally, is_system_region};
use crate::platform::linux::link::Link;
use crate::platform::linux::node::open_render_node;
use crate::platform::linux::pmu::Pmu;
use crate::platform::{Device, Root};
use crate::snapshot::gpu::{Counters, SystemMemory};
use crate::snapshot::{
    Attempt, Engine, Gpu, GpuKind, Pcie, Reading, Reason, Section, Unit, Vendor, Why,
};

const SUM_IN_VIEW: &str = "the sum of the processes in view; ";
const ON_BATTERY: Why = Why::new(
    Reason::NotRequested,
    "xe's PMU keeps the GPU out of its idle states, so on a laptop it needs --wake",
);

pub struct IntelCollector {
    root: Root,
    device: Device,
    driver: Driver,
    integrated: bool,
    node: Attempt<Node>,
    gts: Vec<Gt>,
    pmu: Attempt<Pmu>,
    engines: Attempt<EngineCounters>,
    sampled: Option<SampledCounters>,
    sensors: Sensors,
    link: Option<Link>,
    fp32_lanes: Option<u64>,
    max_clock_mhz: Attempt<u64>,
}

impl IntelCollector {
    pub fn new(options: &Options, device: &Device) -> Self {
        let (root, driver) = (&options.root, Driver::of(device));
        let node = open_render_node(root, device).map(|file| Node { file, driver });
        let regions = node.as_ref().ok().and_then(|node| node.regions().ok());
        let integrated =
            regions.map_or_else(|| looks_integrated(device), |regions| regions.vram_bytes == 0);
        let gts = Gt::all(device);
        let spare_battery =
            driver == Driver::Xe && !options.wake.is_on_for(Vendor::Intel) && has_battery(root);
        let pmu = if spare_battery {
            Err(ON_BATTERY)
        } else {
            engines::open_pmu(root, device, integrated)
        };
        Self {
            engines: pmu
                .as_ref()
                .map_err(Why::clone)
                .and_then(|pmu| EngineCounters::open(pmu, driver, &gts)),
            sampled: None,
            sensors: Sensors::new(root, device, integrated),
            link: (!integrated).then(|| Link::of(device)),
            fp32_lanes: node.as_ref().ok().and_then(Node::fp32_lanes),
            max_clock_mhz: gts.first().ok_or(Why::NOT_REPORTED).and_then(|gt| gt.megahertz("RP0")),
            root: root.clone(),
            device: device.clone(),
            driver,
            integrated,
            node,
            gts,
            pmu,
        }
    }

    fn tally(&self, context: &SampleContext) -> Tally {
        let counts = |region: &str| match self.integrated {
            true => is_system_region(region),
            false => region.starts_with("local") || region.starts_with("vram"),
        };
        let standard_engines = &["rcs", "bcs", "vcs", "vecs"];
        FdinfoFormat {
            engine: &engines::name,
            counts: &counts,
            standard_engines,
            omits_unused: false,
        }
        .tally(&context.clients)
    }

    /// Sets the engines and the GPU's load, and returns the section on each engine instance.
    fn read_load(&mut self, from_fdinfo: Reading<Vec<Engine>>, gpu: &mut Gpu) -> Section {
        let mut section = Section::new("Engine instances");
        match &mut self.engines {
            Ok(counters) => {
                let loads = counters.read();
                gpu.engines = Reading::Value(loads.engines);
                gpu.busy_percent = loads.busiest.into();
                loads
                    .instances
                    .into_iter()
                    .for_each(|(label, load)| section.number(label, Unit::Percent, load));
            }
            Err(why) => {
                gpu.engines = from_fdinfo;
                if why.reason == Reason::Permission {
                    Engine::set_all_partial(&mut gpu.engines, &why.after(SUM_IN_VIEW));
                }
                section.number("load", Unit::Percent, Err::<f64, _>(why.clone()));
                gpu.busy_percent = gpu.engines.and_then(|engines| Engine::busiest(engines));
            }
        }
        section
    }

    fn read_memory(&self, of_clients: Reading<u64>, gpu: &mut Gpu) {
        let regions = self.node.as_ref().map_err(Why::clone).and_then(Node::regions);
        if self.integrated {
            let system = SystemMemory::read(&self.root);
            // i915 may use all of RAM. xe's share depends on the kernel, so only the driver can
            // say.
            let all_of_ram =
                |why| if self.driver == Driver::I915 { system.total.clone() } else { Err(why) };
            let counted = regions.as_ref().ok().and_then(|regions| regions.system_used_bytes);
            gpu.memory.set_pool(
                regions.map(|regions| regions.system_bytes).or_else(all_of_ram),
                counted.map_or(of_clients, Reading::Value),
            );
            return gpu.memory.bound_by_ram(&system, 0, 0);
        }
        let total = regions.as_ref().map(|regions| regions.vram_bytes).map_err(Why::clone);
        let used = match (regions.and_then(|regions| regions.vram_used_bytes), of_clients.get()) {
            (Err(why), Some(seen)) if seen > 0 => {
                Reading::Partial(seen, why.after(SUM_IN_VIEW).into())
            }
            (used, _) => used.into(),
        };
        gpu.memory.set_pool(total, used);
    }

    /// Returns i915's sampled counters and the idle residencies. `idle` holds the residency of each
    /// GT.
    fn read_counters(&mut self, idle: &[Attempt<f64>], shown: bool) -> Counters {
        let open = || {
            self.pmu
                .as_ref()
                .ok()
                .filter(|_| self.driver == Driver::I915)
                .map(SampledCounters::open)
        };
        self.sampled = if shown { self.sampled.take().or_else(open) } else { None };
        let sampled = self.sampled.as_mut().map(SampledCounters::read).unwrap_or_default();
        // Among the render GTs or the media GTs, the one that slept the least counts.
        let least_idle = |media: bool| {
            let of_kind = self.gts.iter().zip(idle).filter(|(gt, _)| gt.is_media == media);
            of_kind.map(|(_, idle)| idle.clone()).reduce(|a, b| Ok(a?.min(b?)))
        };
        sampled
            .into_iter()
            .chain([("idle_residency", least_idle(false).unwrap_or(Err(Why::NOT_REPORTED)))])
            .chain(least_idle(true).map(|idle| ("media_idle_residency", idle)))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }
}

/// Whether the machine runs on a battery. A battery may have any name, and that of a mouse or the
/// like has the scope `Device`.
fn has_battery(root: &Root) -> bool {
    let supplies = root.dir("sys/class/power_supply");
    let powers_the_machine = |name: &String| {
        let supply = supplies.join(name);
        supply.is("type", "Battery") && !supply.is("scope", "Device")
    };
    supplies.names().iter().any(powers_the_machine)
}

impl Collector for IntelCollector {
    fn sample(&mut self, context: &SampleContext, gpu: &mut Gpu) -> Attempt<()> {
        self.device.ensure_present()?;
        gpu.set_kind(if self.integrated { GpuKind::Integrated } else { GpuKind::Discrete });
        gpu.hardware.fp32_lanes = self.fp32_lanes;
        let tally = self.tally(context);
        gpu.processes = tally.processes;
        let instances = self.read_load(tally.engines, gpu);
        let render = self.gts.first().ok_or(Why::NOT_REPORTED);
        // The clock is read before the files that wake the GT and so raise its clock.
        gpu.clock_mhz = render.and_then(|gt| gt.megahertz("act")).into();
        gpu.throttle = gt::throttle_of_all(&self.gts).into();
        gpu.max_clock_mhz = self.max_clock_mhz.clone().into();
        self.read_memory(tally.memory_bytes, gpu);
        self.sensors.read(gpu);
        gpu.pcie = self.link.as_ref().map_or_else(Pcie::of_integrated_gpu, Link::read);

        let idle: Vec<Attempt<f64>> = self.gts.iter_mut().map(Gt::idle_percent).collect();
        gpu.counters = Reading::Value(self.read_counters(&idle, context.demand.detail));
        if context.demand.detail {
            gpu.detail.push(instances);
            gpu.detail.extend(self.gts.iter().zip(idle).map(|(gt, idle)| gt.section(idle)));
            gpu.detail.push(self.sensors.section());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::{Duration, Instant};

    use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

    use super::*;
    use crate::backends::Demand;
    use crate::platform::Clients;
    use crate::platform::linux::clients::Client;

    /// Makes the real system call, on the kernel's software PMU, from a thread with no capability.
    #[test]
    fn a_refused_pmu_leaves_the_sum_of_the_clients_and_names_the_missing_right() {
        let folder = tempfile::tempdir().unwrap();
        let root = Root::at(folder.path());
        fs::create_dir(root.dir("events").path()).unwrap();
        for (name, text) in [("type", "1"), ("events/rcs0-busy", "config=0x0")] {
            fs::write(root.dir(name).path(), text).unwrap();
        }
        let pmu = Pmu::named(&Root::default(), folder.path().to_str().unwrap()).unwrap();
        let open = || {
            let held = capabilities(None).unwrap();
            set_capabilities(None, CapabilitySets { effective: CapabilitySet::empty(), ..held })
                .unwrap();
            EngineCounters::open(&pmu, Driver::I915, &[])
        };
        let engines = std::thread::scope(|scope| scope.spawn(open).join().unwrap());

        let device = Device {
            id: "0000:00:02.0".into(),
            root: root.clone(),
            dir: root.dir(""),
            driver: Some("i915".into()),
            pci: None,
            primary: None,
            render_minor: None,
            accel_minor: None,
            compatible: Vec::new(),
        };
        let options = Options { root, ..Options::default() };
        let mut collector = IntelCollector { engines, ..IntelCollector::new(&options, &device) };
        let loads = vec![("render".into(), Ok(40.0))];
        let list = vec![Client {
            pid: 50,
            reports: true,
            engines: loads,
            totals: Vec::new(),
            regions: Vec::new(),
        }];
        let context = SampleContext {
            demand: Demand::gauges(Duration::from_secs(1)),
            started: Instant::now(),
            clients: Ok(Clients { list, warm: true, hidden: None, contained: false }),
        };
        let mut gpu = Gpu::default();
        collector.sample(&context, &mut gpu).unwrap();
        assert_eq!(gpu.processes.items()[0].busy_percent, Reading::Value(40.0));

        // At a paranoia level of 0 or below, the kernel refuses nobody.
        let paranoia = Root::default().dir("proc/sys/kernel").number::<i32>("perf_event_paranoid");
        if paranoia.is_ok_and(|level| level > 0) {
            for load in [&gpu.busy_percent, &gpu.engines.items()[0].busy_percent] {
                let names_right = |why: &Why| why.detail.contains("CAP_PERFMON");
                assert!(
                    matches!(load, Reading::Partial(40.0, why) if names_right(why)),
                    "{load:?}"
                );
            }
        }
    }
}
