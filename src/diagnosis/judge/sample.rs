//! The figures that the rules keep from each snapshot of a GPU, and means over several samples.

use jiff::Timestamp;

use super::purpose::{Purpose, Subject};
use crate::snapshot::gpu::PastLoads;
use crate::snapshot::{Gpu, Throttle};

/// The seconds of samples that most rules look at. The search for bursts uses [`LONG_WINDOW`].
pub const SHORT_WINDOW: f64 = 10.0;
pub const LONG_WINDOW: f64 = 60.0;
/// Below this share of its power limit, a card's cores do next to nothing.
pub const RESTING_POWER_PERCENT: f64 = 45.0;
/// Below this memory load, a GPU moves next to nothing.
pub const RESTING_MEMORY_PERCENT: f64 = 5.0;
/// From this load on, the GPU is what its program waits for.
pub const FULL_LOAD_PERCENT: f64 = 90.0;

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
#[derive(Default)]
pub struct Sample {
    pub time: f64,
    /// Whether the sample is from the driver's past, and so has only the loads.
    pub is_recalled: bool,
    /// Whether a later reading is still to settle the loads and the counters.
    pub is_provisional: bool,
    pub busy: f64,
    /// The load of the busiest engine, video included.
    pub work: f64,
    /// The load of the busiest engine apart from the cores.
    side_work: f64,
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
    /// The RDMA traffic that the GPU's job may be making, in both directions.
    pub network_bytes_per_second: Option<f64>,
    /// The load on one core of a game's busiest thread, while the game's threads are read.
    pub game_thread: Option<f64>,
}

impl Sample {
    /// Returns `None` if the GPU's load is unknown.
    pub fn of(gpu: &Gpu, subject: Subject, time: f64, peak_bandwidth: Option<f64>) -> Option<Self> {
        let (busy, work) = (gpu.busy_percent.get()?, gpu.work_percent()?);
        if only_seems_busy(gpu, subject) {
            return Some(Self { time, busy, steps: vec![0.0], ..Self::default() });
        }
        let side_work = gpu.side_work_percent();
        let steps = match gpu.busy_steps.as_slice() {
            [] => vec![work],
            steps => with_side_work(steps, side_work),
        };
        let game = subject.process(gpu).filter(|_| subject.purpose == Purpose::Game);
        let moved =
            || Some(gpu.counter("dram_read_throughput")? + gpu.counter("dram_write_throughput")?);
        let nvlink = ["nvlink_rx", "nvlink_tx"].into_iter().filter_map(|name| gpu.counter(name));
        Some(Self {
            time,
            is_recalled: false,
            is_provisional: gpu.is_provisional,
            busy,
            work,
            side_work,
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
            network_bytes_per_second: subject.network_bytes_per_second,
            game_thread: game.and_then(|game| Some(game.waits?.core_percent)),
        })
    }

    /// Makes a sample of a second that the driver remembers. The driver keeps no past of the video
    /// engines, so they are taken to have worked as they do `now`.
    pub fn of_past(second: &PastLoads, gpu: &Gpu, now: f64) -> Self {
        let (time, side_work) = (now - second.seconds_ago, gpu.side_work_percent());
        let mut sample = Self { time, is_recalled: true, side_work, ..Self::default() };
        sample.set_loads(second);
        sample
    }

    /// Gives a provisional sample the loads of its whole interval, if `gpu` has them, and the
    /// counters of `full`, which is the sample of `gpu`.
    pub fn settle(&mut self, gpu: &Gpu, full: &Self) {
        let Some(loads) = gpu.settled_loads(full.time - self.time) else { return };
        self.is_provisional = false;
        self.set_loads(loads);
        (self.dram, self.sm, self.pipes) = (full.dram, full.sm, full.pipes);
        self.nvlink_bytes_per_second = full.nvlink_bytes_per_second;
        if gpu.counter("pcie_rx").is_some() {
            self.pcie = full.pcie;
        }
    }

    fn set_loads(&mut self, loads: &PastLoads) {
        let mean = |loads: &[f64]| loads.iter().sum::<f64>() / loads.len() as f64;
        self.busy = mean(&loads.busy_steps);
        self.steps = with_side_work(&loads.busy_steps, self.side_work);
        self.work = mean(&self.steps);
        self.work_at_most = self.work;
        self.memory_load = loads.memory_busy_percent;
    }

    pub fn pipe(&self, pipe: Pipe) -> Option<f64> {
        self.pipes[pipe as usize]
    }
}

fn with_side_work(steps: &[f64], side_work: f64) -> Vec<f64> {
    steps.iter().map(|step| step.max(side_work)).collect()
}

/// Whether a Radeon reads as fully busy only because ROCm has queues open on it (llama.cpp's pull
/// request 24237). The card then draws little, and leaves its memory at the lowest clock. A rank
/// that spins in a collective may look the same, so a job with several ranks is left out, as
/// are the Instinct cards, which are of the gfx9 family.
pub fn only_seems_busy(gpu: &Gpu, subject: Subject) -> bool {
    let memory_clocks = gpu.memory_clock_mhz.get().zip(gpu.hardware.lowest_memory_clock_mhz);
    let power = gpu.power_watts.get().zip(gpu.power_limit_watts.get());
    subject.is_compute_job()
        && (subject.purpose.serves() || !subject.has_peers)
        && gpu.busy_percent.get() >= Some(FULL_LOAD_PERCENT)
        && gpu.arch.value().is_none_or(|arch| !arch.starts_with("gfx9"))
        && memory_clocks.is_some_and(|(mhz, lowest)| mhz <= lowest)
        && power.is_some_and(|(watts, limit)| watts / limit * 100.0 < RESTING_POWER_PERCENT)
        && gpu.memory_busy_percent.get().is_none_or(|load| load < RESTING_MEMORY_PERCENT)
}

/// Returns a time in Unix seconds, as samples keep it.
pub fn seconds(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1e3
}

/// The samples of the last ten seconds.
pub fn recent(samples: &[Sample]) -> &[Sample] {
    within(samples, SHORT_WINDOW)
}

pub fn within(samples: &[Sample], seconds: f64) -> &[Sample] {
    let now = samples.last().map_or(0.0, |sample| sample.time);
    &samples[samples.partition_point(|sample| now - sample.time >= seconds)..]
}

pub fn mean(samples: &[Sample], value: impl Fn(&Sample) -> Option<f64>) -> Option<f64> {
    let (sum, count) = samples
        .iter()
        .filter_map(value)
        .fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}
