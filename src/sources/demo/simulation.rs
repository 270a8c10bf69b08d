//! Computes the readings of a scenario's GPUs and programs at a given time.

use jiff::{SignedDuration, Timestamp};

use super::scenario::{GameScene, GpuScenario, Model, Program, Service};
use crate::backends::Demand;
use crate::snapshot::gpu::Temperature;
use crate::snapshot::health::{Count, Health};
use crate::snapshot::inference::Inference;
use crate::snapshot::moment::Moment;
use crate::snapshot::process::Waits;
use crate::snapshot::reading::tenths;
use crate::snapshot::tree::ProcessTree;
use crate::snapshot::units::MIB;
use crate::snapshot::{
    Engine, EngineClass, Gpu, Pcie, Process, Reading, Reason, Section, Text, Throttle, Unit,
    Vendor, Why, Workload,
};
use crate::specs::{Spec, Specs};

/// Returns a value that wanders smoothly between -1 and 1, on a different path for each `seed`.
pub fn noise(seconds: f64, seed: f64) -> f64 {
    // Two parabolas approximate a sine well enough, and avoid linking the maths library.
    let wave = |period: f64, phase: f64| {
        let turn = (seconds / period + seed * phase) / std::f64::consts::TAU;
        let x = 2.0 * (turn - turn.floor()) - 1.0;
        4.0 * x * (1.0 - x.abs())
    };
    0.55 * wave(7.3, 1.7) + 0.3 * wave(2.9, 4.1) + 0.15 * wave(1.1, 2.3)
}

impl GpuScenario {
    /// Returns the game's scene at this time, and the card's temperature, which moves evenly from
    /// the previous scene's.
    fn scene(&self, seconds: f64) -> Option<(&GameScene, f64)> {
        let mut into = seconds.rem_euclid(self.scenes.iter().map(|scene| scene.seconds).sum());
        let mut before = self.scenes.last()?.celsius;
        for scene in &self.scenes {
            if into < scene.seconds {
                return Some((scene, before + (scene.celsius - before) * into / scene.seconds));
            }
            (into, before) = (into - scene.seconds, scene.celsius);
        }
        None
    }

    pub fn load(&self, seconds: f64, seed: f64) -> f64 {
        let waiting = self.bursts && (seconds + 1.5 * noise(seconds, seed)).rem_euclid(9.0) > 4.5;
        let (mean, most_noise) = match self.scene(seconds) {
            Some((scene, _)) => (scene.busy, 6.0),
            None => (if waiting { 6.0 } else { self.busy }, 30.0),
        };
        (mean + noise(seconds, seed) * mean.min(100.0 - mean).min(most_noise)).round()
    }

    pub fn simulate(&self, model: &Model, index: u32, seconds: f64, demand: Demand) -> Gpu {
        let seed = f64::from(index);
        let (busy, drift) = (self.load(seconds, seed), noise(seconds / 4.0, seed));
        let effort = busy / 100.0;
        let scene = self.scene(seconds);
        let throttle = scene.map_or(self.throttle, |(scene, _)| scene.throttle);
        let (heat, watts, clock) = match (scene, throttle) {
            (Some((_, heat)), Some(_)) => (heat, 0.76 * effort, 0.72 + 0.04 * drift),
            (Some((_, heat)), None) => (heat, 0.3 + 0.66 * effort, 0.8 + 0.18 * effort),
            (None, Some(Throttle::Thermal)) => (88.0, 0.68, 0.62 + 0.04 * drift),
            (None, Some(_)) => (74.0, 0.99, 0.9 + 0.02 * drift),
            (None, None) => match self.power {
                Some(percent) => (36.0 + percent * 0.4, percent / 100.0, 1.0),
                None => (36.0 + self.busy * 0.36, 0.14 + 0.74 * effort, 1.0),
            },
        };
        let no_fan = || Reason::Unsupported.because("this card has no fan of its own");
        let fan =
            model.fan_rpm.map(|top| (top, (heat + 2.0 * drift - 20.0).round())).ok_or_else(no_fan);
        let mut processes: Vec<Process> = self
            .processes
            .iter()
            .map(|program| program.simulate(model, busy, noise(seconds, seed)))
            .collect();
        if let Some((game, (scene, _))) = processes.first_mut().zip(scene) {
            game.waits = Some(Waits { core_percent: scene.thread, ..Waits::default() });
            game.cpu_percent = Reading::Value(tenths(scene.thread * 4.0 + 9.0 * drift));
        }
        let mut gpu = Gpu {
            id: format!("0000:{:02x}:00.0", 0x10 + index).into(),
            index,
            uuid: Reading::Value(format!("GPU-demo-{index}").into()),
            vendor: model.vendor,
            driver: Reading::Value(model.driver.clone()),
            name: model.name.clone(),
            arch: model.arch.clone().ok_or(Why::NOT_REPORTED).into(),
            busy_percent: Reading::Value(busy),
            temperature_celsius: Reading::Value((heat + 2.0 * drift).round()),
            power_watts: Reading::Value(tenths(model.limit_watts * watts * (1.0 + 0.01 * drift))),
            power_limit_watts: Reading::Value(model.limit_watts),
            fan_percent: fan.clone().map(|(_, percent)| percent).into(),
            fan_rpm: fan.map(|(top, percent)| (top * percent / 100.0) as u64).into(),
            clock_mhz: Reading::Value((model.max_mhz as f64 * clock) as u64),
            max_clock_mhz: Reading::Value(model.max_mhz),
            memory_clock_mhz: model.memory_mhz.ok_or(Why::NOT_REPORTED).into(),
            pcie: model.link(watts * effort * (1.2 + drift)),
            engines: Reading::Value(model.engines(&processes)),
            throttle: Reading::Value(throttle.into_iter().collect()),
            faults: (model.vendor == Vendor::Nvidia).then(Vec::new).ok_or(Why::NOT_REPORTED).into(),
            hardware: model.hardware.clone(),
            ..Gpu::default()
        };
        gpu.memory_temperature_celsius = Reading::Value((heat - 4.0).round());
        if gpu.vendor == Vendor::Amd {
            gpu.hardware.rocm_id = gpu.uuid.value().cloned();
            let above_edge = if scene.is_some() { 26.0 * effort } else { 11.0 * effort };
            let celsius = (heat + above_edge).round();
            gpu.hotspot_celsius = Reading::Value(celsius);
            gpu.temperatures =
                vec![Temperature { name: "hotspot".into(), celsius, limit_celsius: Some(110.0) }];
            let mapped = processes.iter().filter_map(|process| process.system_memory_bytes.get());
            gpu.memory.gtt_used_bytes = Reading::Value(mapped.sum());
        }
        let used = processes.iter().filter_map(|process| process.memory_bytes.get()).sum();
        gpu.memory.set_pool(Ok(model.memory_mib * MIB), Reading::Value(used));
        gpu.processes = Reading::Value(processes);
        self.add_counters(&mut gpu, busy / self.busy.max(1.0));
        gpu.health = demand.wants_health().then(|| model.health());
        if demand.detail {
            let mut sensors = Section::new("Sensors (simulated)");
            sensors.number("voltage", Unit::Volts, Ok((700.0 + 300.0 * effort).round() / 1e3));
            gpu.detail.push(sensors);
        }
        gpu
    }

    fn add_counters(&self, gpu: &mut Gpu, level: f64) {
        if let Some(load) = self.memory_load {
            gpu.memory_busy_percent = Reading::Value((load * level).min(100.0).round());
        }
        let (Some(dram), Some(tensor)) = (self.dram, self.tensor) else { return };
        let means = [
            ("sm_activity", self.sm.unwrap_or(self.busy * 0.93)),
            ("sm_occupancy", self.busy * 0.4),
            ("tensor_activity", tensor),
            ("fp32_activity", tensor * 0.15),
            ("dram_utilization", dram),
        ];
        let counter = |(name, mean): (&'static str, f64)| {
            (name.into(), Reading::Value(tenths((mean * level).min(100.0))))
        };
        let traffic = Reading::Value((self.nvlink_bytes_per_second * level).round());
        let nvlink = ["nvlink_rx", "nvlink_tx"].map(|name| (name.into(), traffic.clone()));
        gpu.counters = Reading::Value(means.into_iter().map(counter).chain(nvlink).collect());
        gpu.memory_busy_percent = Reading::Value((dram * level * 1.1).min(100.0).round());
    }
}

impl Model {
    /// Returns the health of a card that has no faults.
    fn health(&self) -> Health {
        let mut health = Health::default();
        let mut counts =
            vec![(Count::PcieCorrectable, 0), (Count::PcieNonfatal, 0), (Count::PcieFatal, 0)];
        if self.fan_rpm.is_none() {
            counts.extend([
                (Count::EccCorrected, 0),
                (Count::EccUncorrected, 0),
                (Count::RetirementPending, 0),
            ]);
        }
        if self.vendor == Vendor::Amd && self.fan_rpm.is_none() {
            counts.extend([(Count::Links, 3), (Count::LinksUp, 3)]);
        }
        if self.vendor == Vendor::Nvidia {
            health.xids = Some(Vec::new());
            counts.extend([(Count::Links, 18), (Count::LinksUp, 18), (Count::RecoveryAction, 0)]);
            counts.extend([
                (Count::RemapPending, 0),
                (Count::RemapFailed, 0),
                (Count::PcieReplays, 0),
            ]);
        }
        counts.into_iter().for_each(|(count, number)| health.set(count, Ok(number)));
        health
    }

    fn link(&self, level: f64) -> Pcie {
        let (generation, width) = self.link;
        Pcie {
            generation: Reading::Value(generation),
            width: Reading::Value(width),
            max_generation: Reading::Value(generation),
            max_width: Reading::Value(width),
            rx_bytes_per_second: Reading::Value((level * 9e8) as u64),
            tx_bytes_per_second: Reading::Value((level * 2e8) as u64),
        }
    }

    fn engines(&self, processes: &[Process]) -> Vec<Engine> {
        let engine = |(name, class): &(Text, EngineClass)| {
            let uses = processes
                .iter()
                .flat_map(|process| process.engines.items())
                .filter(|engine| engine.name == *name);
            let busy = uses.filter_map(|engine| engine.busy_percent.get()).fold(0.0, f64::max);
            Engine::new(name.clone(), *class, Ok(busy))
        };
        self.engines.iter().map(engine).collect()
    }
}

impl Service {
    pub fn simulate(&self, pid: u32, specs: &Specs, seconds: f64) -> Inference {
        let wander = noise(seconds, 5.0);
        // A forward pass reads all the weights once, and makes one token for each request.
        let ceiling = specs.value(Spec::MemoryBytesPerSecond).ok_or(Why::NOT_REPORTED);
        let ceiling =
            ceiling.map(|rate| rate / self.weight_bytes as f64 * f64::from(self.requests));
        let rate = tenths(self.tokens_per_second * (1.0 + 0.1 * wander));
        Inference {
            model: Reading::Value(self.model.clone()),
            model_bytes: Reading::Value(self.weight_bytes),
            tokens_per_second: Reading::Value(rate),
            ceiling_tokens_per_second: ceiling.clone().map(tenths).into(),
            ceiling_percent: ceiling.map(|most| tenths(rate / most * 100.0).min(100.0)).into(),
            requests_running: Reading::Value(self.requests.into()),
            requests_waiting: Reading::Value((3.0 * wander).round() as u64),
            cache_percent: Reading::Value(tenths(45.0 + 20.0 * wander)),
            ..Inference::unread(self.engine, pid, &Why::NOT_REPORTED)
        }
    }
}

impl Program {
    /// Sets the process's start time and parent, and adds the process and its launcher to `tree`.
    pub fn place(&self, process: &mut Process, origin: Timestamp, tree: &mut ProcessTree) {
        let started = origin.checked_sub(SignedDuration::from_mins(self.age_minutes.into()));
        process.started = Reading::Value(Moment(started.unwrap_or(origin)));
        process.parent_pid = Reading::Value(self.launcher.as_ref().map_or(1, |(pid, _)| *pid));
        tree.insert(process.clone());
        if let Some((pid, command)) = &self.launcher {
            tree.insert(Process {
                user: process.user.clone(),
                command: Reading::Value(command.clone()),
                started: process.started.clone(),
                parent_pid: Reading::Value(1),
                cpu_percent: Reading::Value(0.0),
                ..Process::new(*pid)
            });
        }
    }

    fn simulate(&self, model: &Model, gpu_busy: f64, wander: f64) -> Process {
        let busy = (gpu_busy * self.share.unwrap_or(1.0)).round();
        let named = model.engines.iter().find(|(name, _)| Some(name) == self.engine.as_ref());
        let (engine, class) = named.cloned().unwrap_or(("compute".into(), EngineClass::Compute));
        let growth = if gpu_busy > 0.0 { 1.0 + 0.01 * wander } else { 1.0 };
        let executable = self.command.split(' ').next().unwrap_or_default();
        Process {
            user: Reading::Value(self.user.clone()),
            name: Reading::Value(Text::new(executable.rsplit('/').next().unwrap_or_default())),
            command: Reading::Value(self.command.clone()),
            busy_percent: Reading::Value(busy),
            memory_bytes: Reading::Value((self.mib * growth) as u64 * MIB),
            system_memory_bytes: self
                .system_mib
                .map(|mib| mib * MIB)
                .ok_or(Why::NOT_REPORTED)
                .into(),
            engines: Reading::Value(vec![Engine::new(engine, class, Ok(busy))]),
            compute: class == EngineClass::Compute,
            cpu_percent: Reading::Value(tenths(busy * 1.08)),
            host_memory_bytes: Reading::Value((self.mib * 0.11 + 240.0) as u64 * MIB),
            workload: self.workload.clone().map(|(kind, id)| Workload::new(kind, id)),
            rank: self.rank,
            ..Process::new(self.pid)
        }
    }
}
