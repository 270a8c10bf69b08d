//! The figures that the rules keep from each snapshot of a GPU, and means over several samples.

use crate::snapshot::{Gpu, Throttle};

/// The seconds of samples that most rules look at. The search for bursts uses [`LONG_WINDOW`].
pub const SHORT_WINDOW: f64 = 10.0;
pub const LONG_WINDOW: f64 = 60.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Pipe {
    Tensor,
    Fp16,
    Fp32,
    Fp64,
    Integer,
}

impl Pipe {
    pub const ALL: [Self; 5] = [Self::Tensor, Self::Fp16, Self::Fp32, Self::Fp64, Self::Integer];

    fn counter(self) -> &'static str {
        match self {
            Self::Tensor => "tensor_activity",
            Self::Fp16 => "fp16_activity",
            Self::Fp32 => "fp32_activity",
            Self::Fp64 => "fp64_activity",
            Self::Integer => "integer_activity",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Tensor => "tensor cores",
            Self::Fp16 => "FP16 units",
            Self::Fp32 => "FP32 units",
            Self::Fp64 => "FP64 units",
            Self::Integer => "integer units",
        }
    }
}

/// One GPU's figures at one time. Loads and shares are in percent.
pub struct Sample {
    pub time: f64,
    pub busy: f64,
    /// The load of the busiest engine, video included.
    pub work: f64,
    /// An upper bound on the work, which is above `work` if that counts only some processes.
    pub work_at_most: f64,
    /// `work` in the driver's own, shorter steps where it has them, else as one step.
    pub steps: Vec<f64>,
    pub clock_mhz: Option<f64>,
    pub throttle: Vec<Throttle>,
    pub watts: Option<f64>,
    /// The share of the time in which memory was in use, which is not the share of its bandwidth.
    pub memory_load: Option<f64>,
    /// DRAM traffic, as a share of the peak bandwidth.
    pub dram: Option<f64>,
    pub sm: Option<f64>,
    pipes: [Option<f64>; Pipe::ALL.len()],
    /// PCIe traffic in the busier direction, as a share of the link's rate.
    pub pcie: Option<f64>,
    /// NVLink traffic in the busier direction.
    pub nvlink_bytes_per_second: Option<f64>,
}

impl Sample {
    /// Returns `None` if the GPU's load is unknown.
    pub fn of(gpu: &Gpu, time: f64, peak_bandwidth: Option<f64>) -> Option<Self> {
        let (busy, work) = (gpu.busy_percent.get()?, gpu.work_percent()?);
        let side_work = gpu.busiest_side_engine().map_or(0.0, |(_, percent)| percent);
        let steps = match gpu.busy_steps.as_slice() {
            [] => vec![work],
            steps => steps.iter().map(|step| step.max(side_work)).collect(),
        };
        let moved =
            || Some(gpu.counter("dram_read_throughput")? + gpu.counter("dram_write_throughput")?);
        let nvlink = ["nvlink_rx", "nvlink_tx"].into_iter().filter_map(|name| gpu.counter(name));
        Some(Self {
            time,
            busy,
            work,
            work_at_most: gpu.work_at_most_percent(),
            steps,
            clock_mhz: gpu.clock_mhz.get().map(|mhz| mhz as f64),
            throttle: gpu.throttle.items().to_vec(),
            watts: gpu.power_watts.get(),
            memory_load: gpu.memory_busy_percent.get(),
            dram: gpu
                .counter("dram_utilization")
                .or_else(|| Some((moved()? / peak_bandwidth? * 100.0).min(100.0))),
            sm: gpu.counter("sm_activity"),
            pipes: Pipe::ALL.map(|pipe| gpu.counter(pipe.counter())),
            pcie: gpu.pcie.traffic_percent(),
            nvlink_bytes_per_second: nvlink.reduce(f64::max),
        })
    }

    pub fn pipe(&self, pipe: Pipe) -> Option<f64> {
        self.pipes[pipe as usize]
    }
}

/// The samples of the last ten seconds.
pub fn recent(samples: &[Sample]) -> &[Sample] {
    let now = samples.last().map_or(0.0, |sample| sample.time);
    &samples[samples.partition_point(|sample| now - sample.time >= SHORT_WINDOW)..]
}

pub fn mean(samples: &[Sample], value: impl Fn(&Sample) -> Option<f64>) -> Option<f64> {
    let (sum, count) = samples
        .iter()
        .filter_map(value)
        .fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}
