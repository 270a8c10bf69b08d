//! Checks a driver's figures against each other, and drops or corrects impossible ones.
//! `docs/hardware.md` lists the cards that need these checks.

use crate::snapshot::gpu::is_cold;
use crate::snapshot::reading::{Explained, tenths};
use crate::snapshot::{Engine, Gpu, GpuKind, Reading, Reason, Throttle, Vendor, Why};

/// A boost can exceed the power limit for a moment, but by less than this factor.
const MAX_POWER_OVER_LIMIT: f64 = 2.5;
/// The highest power limit of any laptop GPU, assumed for the many that report no limit.
const LAPTOP_LIMIT_WATTS: f64 = 175.0;
/// A power below this share of the limit is impossible: even an idle card draws about a hundredth
/// of its limit.
const MIN_POWER_SHARE: f64 = 0.0025;
const MIN_WATTS: f64 = 0.5;
const MAX_CLOCK_OVER_RATED: u64 = 2;
/// Below this load, no power limit or clock setting holds any work back.
const WORKING_PERCENT: f64 = 20.0;

const RATED_CLOCK: Why =
    Why::new(Reason::Unsupported, "the highest clock seen; the driver gives a lower, rated one");

/// Checks one GPU's readings, and remembers the highest clock that the GPU has shown.
#[derive(Default)]
pub struct Plausibility {
    highest_clock_mhz: u64,
}

impl Plausibility {
    pub fn check(&mut self, gpu: &mut Gpu) {
        check_power(gpu);
        self.check_clock(gpu);
        check_throttle(gpu);
        check_process_loads(gpu);
    }

    fn check_clock(&mut self, gpu: &mut Gpu) {
        let Some(rated) = gpu.max_clock_mhz.get() else { return };
        match gpu.clock_mhz.get() {
            Some(mhz) if mhz > rated.saturating_mul(MAX_CLOCK_OVER_RATED) => {
                let detail = format!("the driver gave {mhz} MHz, with {rated} MHz as the most");
                gpu.clock_mhz.set_missing(Reason::Failed.because(detail));
            }
            Some(mhz) => self.highest_clock_mhz = self.highest_clock_mhz.max(mhz),
            None => {}
        }
        if self.highest_clock_mhz > rated {
            gpu.max_clock_mhz = Reading::Partial(self.highest_clock_mhz, RATED_CLOCK.into());
        }
    }
}

fn check_power(gpu: &mut Gpu) {
    let Some(watts) = gpu.power_watts.get() else { return };
    let limit = gpu.power_limit_watts.get().filter(|&limit| limit > 0.0);
    let usual_limit = gpu.name.contains("Laptop").then_some(LAPTOP_LIMIT_WATTS);
    let too_high = limit.or(usual_limit).is_some_and(|limit| watts > limit * MAX_POWER_OVER_LIMIT);
    // Integrated GPUs other than AMD's count only their own part of the chip, which can draw next
    // to nothing.
    let counts_whole_chip = match gpu.kind {
        GpuKind::Discrete => true,
        GpuKind::Integrated => gpu.vendor == Vendor::Amd,
        GpuKind::Npu => false,
    };
    let least = MIN_WATTS.max(limit.unwrap_or(0.0) * MIN_POWER_SHARE);
    let too_low = counts_whole_chip && watts > 0.0 && watts < least;
    if too_high || too_low {
        let detail = format!("the driver gave an impossible power, {watts} W");
        gpu.power_watts.set_missing(Reason::Failed.because(detail));
    }
}

/// Drops throttle causes that limit nothing: idle cards report a power cap, and cold cards report
/// thermal throttling.
fn check_throttle(gpu: &mut Gpu) {
    let idle = gpu.work_at_most_percent() < WORKING_PERCENT;
    let cold = is_cold(gpu);
    let Some(causes) = gpu.throttle.value_mut() else { return };
    causes.retain(|cause| match cause {
        Throttle::Power | Throttle::Current | Throttle::Setting => !idle,
        Throttle::Thermal => !cold,
        Throttle::Hardware => true,
    });
    causes.sort();
    causes.dedup();
}

/// Scales the processes' loads on each engine down to that engine's capacity. Their sum can exceed
/// it, as processes that take turns on an engine each count the time that they wait for it.
/// NVML also samples a process over less time than the GPU, and so may catch only its burst.
fn check_process_loads(gpu: &mut Gpu) {
    let vendor = gpu.vendor;
    // NVML has one figure for both compute and graphics, which is the GPU's load.
    let shares_cores = |engine: &Engine| vendor == Vendor::Nvidia && engine.class.uses_cores();
    let is_same = |a: &Engine, b: &Engine| a.name == b.name || (shares_cores(a) && shares_cores(b));
    let cores_percent = gpu.busy_percent.get().unwrap_or(100.0);

    let mut sums: Vec<EngineSum> = Vec::new();
    for engine in gpu.processes.items().iter().flat_map(|process| process.engines.items()) {
        let Some(percent) = engine.busy_percent.get().filter(|&percent| percent > 0.0) else {
            continue;
        };
        match sums.iter_mut().find(|sum| is_same(&sum.engine, engine)) {
            Some(sum) => sum.percent += percent,
            None => sums.push(EngineSum { engine: engine.clone(), percent }),
        }
    }
    for sum in sums {
        let capacity = if shares_cores(&sum.engine) { cores_percent } else { 100.0 };
        if sum.percent <= capacity {
            continue;
        }
        for process in gpu.processes.items_mut() {
            let engines = process.engines.items_mut();
            for engine in engines.iter_mut().filter(|engine| is_same(&sum.engine, engine)) {
                if let Some(percent) = engine.busy_percent.value_mut() {
                    *percent = tenths(*percent * capacity / sum.percent);
                }
            }
            if let (Some(busy), Ok(busiest)) =
                (process.busy_percent.value_mut(), Engine::busiest(engines))
            {
                *busy = busiest;
            }
        }
    }
}

/// The loads that all processes put on one engine.
struct EngineSum {
    engine: Engine,
    percent: f64,
}
