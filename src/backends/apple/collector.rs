//! Turns a Mac's raw samples into a GPU.

use super::raw::{Chip, Probe, Sample};
use super::{capture, processes};
use crate::backends::{Collector, SampleContext};
use crate::platform::Root;
use crate::snapshot::gpu::Memory;
use crate::snapshot::reading::{tenths, within};
use crate::snapshot::{
    Attempt, Fault, Gpu, GpuKind, Pcie, Reading, Reason, Section, Text, Unit, Why, possible,
};

const LANES_PER_CORE: u64 = 128;

const NO_SENSOR: Why = Why::new(Reason::Unsupported, "the SMC has no sensor for it");
const NO_LIMIT: Why = Why::new(Reason::Unsupported, "macOS gives no power limit in watts");
const UNRELIABLE: Why = Why::new(
    Reason::Unsupported,
    "IOReport gives no load, and this one from the driver can stay at 0 under full load",
);

pub struct AppleCollector {
    probe: Box<dyn Probe>,
    root: Root,
    samples_taken: u64,
    /// The number of GPU resets since boot, as of the first sample.
    first_resets: Option<u64>,
}

impl AppleCollector {
    pub fn new(probe: Box<dyn Probe>, root: &Root) -> Self {
        Self { probe, root: root.clone(), samples_taken: 0, first_resets: None }
    }

    fn faults(&mut self, sample: &Sample) -> Attempt<Vec<Fault>> {
        let count = sample.statistics.resets.ok_or(Why::NOT_REPORTED)?;
        let new = count.saturating_sub(*self.first_resets.get_or_insert(count));
        let detail = format!("GPU resets since gputop started: {new}").into();
        Ok((new > 0).then_some(Fault { detail, serious: false }).into_iter().collect())
    }
}

impl Collector for AppleCollector {
    fn sample(&mut self, context: &SampleContext, gpu: &mut Gpu) -> Attempt<()> {
        let sample = self.probe.sample()?;
        let chip = self.probe.chip();
        capture::note(&self.root, chip, self.samples_taken, &sample);
        self.samples_taken += 1;

        identify(chip, gpu);
        let clocks = chip.clocks_mhz();
        let highest = clocks.iter().map(|&mhz| mhz.round() as u64).max().filter(|&mhz| mhz > 0);
        gpu.busy_percent = busy(&sample);
        gpu.clock_mhz = sample.clock_mhz(&clocks).into();
        gpu.max_clock_mhz = highest.ok_or(Why::NOT_REPORTED).into();
        gpu.power_watts = sample.watts().into();
        gpu.power_limit_watts = Reading::Missing(NO_LIMIT);
        gpu.throttle = sample.throttle().into();
        gpu.temperature_celsius = temperature(&sample).into();
        gpu.pcie = Pcie::of_integrated_gpu();
        read_memory(&sample, &mut gpu.memory);
        gpu.processes = Reading::Value(processes::of(&sample));
        if context.demand.detail {
            gpu.detail.push(detail(chip, &sample));
        }
        gpu.faults = self.faults(&sample).into();
        Ok(())
    }
}

fn identify(chip: &Chip, gpu: &mut Gpu) {
    gpu.name = chip.model.clone().unwrap_or_default();
    gpu.driver = chip.class.clone().ok_or(Why::NOT_REPORTED).into();
    gpu.arch = chip.system_on_chip().map(Text::new).ok_or(Why::NOT_REPORTED).into();
    gpu.set_kind(GpuKind::Integrated);
    gpu.hardware.fp32_lanes = chip.cores.and_then(|cores| cores.checked_mul(LANES_PER_CORE));
}

fn busy(sample: &Sample) -> Reading<f64> {
    let of_driver = sample.statistics.utilization_percent.filter(|&percent| percent <= 100);
    match (sample.powered_percent(), of_driver) {
        (Err(why), Some(percent)) if why.reason == Reason::Unsupported => {
            Reading::Partial(percent as f64, UNRELIABLE.into())
        }
        (powered, _) => powered.into(),
    }
}

/// Returns the hottest sensor's value, because a sensor on a part that is off reads a few degrees.
fn temperature(sample: &Sample) -> Attempt<f64> {
    let hottest = sample.sensors.values().copied().reduce(f32::max).ok_or(NO_SENSOR)?;
    within(tenths(hottest.into()), 10.0, 150.0)
}

/// Sets the GPU's memory. The total is Metal's limit, which is soft, so more than that can be in
/// use.
fn read_memory(sample: &Sample, memory: &mut Memory) {
    let total = sample.working_set_bytes.ok_or(Why::NOT_REPORTED);
    let used = sample.statistics.in_use_bytes.ok_or(Why::NOT_REPORTED);
    memory.total_bytes = total.and_then(possible::capacity).into();
    memory.used_bytes = used.clone().and_then(possible::bytes).into();
    let available = sample.available_bytes.unwrap_or(u64::MAX);
    memory.free_bytes =
        memory.total_bytes.and_then(|total| Ok(total.saturating_sub(used?).min(available)));
}

fn detail(chip: &Chip, sample: &Sample) -> Section {
    let mut section = Section::new("Apple Silicon (experimental)");
    let mut add = |label: &'static str, unit, value: Option<u64>| {
        section.number(label, unit, value.ok_or(Why::NOT_REPORTED));
    };
    add("cores", Unit::Count, chip.cores);
    add("memory allocated", Unit::Bytes, sample.statistics.allocated_bytes);
    add("resets since boot", Unit::Count, sample.statistics.resets);
    section
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        let seed = r#"{"seconds":1.0,"channels":{"GPUPH":{"states":[["OFF",6],["P1",6],["P2",9]]},
    "GPU Energy":{"unit":"nJ","value":122000},"GPU_PPM":{"states":[["0-9%",1],["100%",2]]}},
    "clients":{"1":{"IOUserClientCreator":"pid 5, a","AppUsage":[{"accumulatedGPUTime":7}]}},
    "PerformanceStatistics":{"In use system memory":9},"recommendedMaxWorkingSetSize":48}"#;
        crate::testing::fuzz_text(&[seed], |text| {
            let Ok(sample) = serde_json::from_str::<Sample>(text) else { return };
            assert!(busy(&sample).get().is_none_or(|percent| (0.0..=100.0).contains(&percent)));
            drop((sample.clock_mhz(&[0.0, 400.0]), sample.watts(), sample.throttle()));
            drop(processes::of(&sample));
            read_memory(&sample, &mut Memory::default());
        });
    }
}
