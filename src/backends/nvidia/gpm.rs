//! GPM: the hardware counters that NVML gives for free, from Hopper on.

use std::time::{Duration, Instant};

use super::errors::Explain;
use super::raw::{GpmSample, Handle};
use crate::snapshot::gpu::Counters;
use crate::snapshot::reading::{tenths, within};
use crate::snapshot::units::MIB;
use crate::snapshot::{Attempt, Reason, Why};

const NO_GPM: Why = Why::new(
    Reason::Unsupported,
    "NVML has counters only from Hopper on, with driver R520 or later",
);
/// NVML needs its two samples to be further apart than this.
const MIN_WINDOW: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
enum Scale {
    Percent,
    MebibytesPerSecond,
}

/// Each counter's name in gputop, its `nvmlGpmMetricId_t` and its unit.
const METRICS: [(&str, u32, Scale); 13] = [
    ("graphics_activity", 1, Scale::Percent),
    ("sm_activity", 2, Scale::Percent),
    ("sm_occupancy", 3, Scale::Percent),
    ("integer_activity", 4, Scale::Percent),
    ("tensor_activity", 5, Scale::Percent),
    ("dram_utilization", 10, Scale::Percent),
    ("fp64_activity", 11, Scale::Percent),
    ("fp32_activity", 12, Scale::Percent),
    ("fp16_activity", 13, Scale::Percent),
    ("pcie_tx", 20, Scale::MebibytesPerSecond),
    ("pcie_rx", 21, Scale::MebibytesPerSecond),
    ("nvlink_rx", 60, Scale::MebibytesPerSecond),
    ("nvlink_tx", 61, Scale::MebibytesPerSecond),
];

pub struct Gpm {
    supported: bool,
    /// The GPU instance that is measured under MIG, or `None` for the whole GPU.
    instance: Option<u32>,
    baseline: Option<(Instant, GpmSample)>,
    latest: Attempt<Counters>,
}

impl Gpm {
    pub fn new(handle: &Handle, instance: Option<u32>) -> Self {
        let support = handle.device().gpm_support().explained();
        let supported = matches!(support, Ok(true));
        let latest = match support {
            Ok(true) => Err(Why::NEEDS_TWO_SAMPLES),
            Err(why) if why.reason != Reason::Unsupported => Err(why),
            _ => Err(NO_GPM),
        };
        Self { supported, instance, baseline: None, latest }
    }

    pub fn read(&mut self, handle: &Handle) -> Attempt<Counters> {
        let due = self.baseline.as_ref().is_none_or(|(taken, _)| taken.elapsed() > MIN_WINDOW);
        if self.supported && due {
            self.latest = self.measure(handle);
        }
        self.latest()
    }

    /// Returns the counters as they were last read.
    pub fn latest(&self) -> Attempt<Counters> {
        self.latest.clone()
    }

    fn measure(&mut self, handle: &Handle) -> Attempt<Counters> {
        let earlier = self.baseline.take();
        let sample = GpmSample::take(handle, self.instance)?;
        let (_, sample) = self.baseline.insert((Instant::now(), sample));
        let (_, earlier) = earlier.ok_or(Why::NEEDS_TWO_SAMPLES)?;
        let values = sample.since(&earlier, METRICS.map(|(_, id, _)| id))?;
        let counter = |((name, _, scale), value): ((&'static str, u32, Scale), Attempt<f64>)| {
            let value = value.and_then(|value| match scale {
                Scale::Percent => within(tenths(value), 0.0, 100.0),
                Scale::MebibytesPerSecond => within((value * MIB as f64).round(), 0.0, 1e14),
            });
            (name.into(), value.into())
        };
        Ok(METRICS.into_iter().zip(values).map(counter).collect())
    }
}
