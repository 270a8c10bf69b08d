//! Reads an NVIDIA GPU's PCIe link. Without GPM counters, measuring traffic blocks for 20 ms each
//! way.

use std::time::{Duration, Instant};

use nvml_wrapper::enum_wrappers::device::PcieUtilCounter;

use super::errors::ranged;
use super::raw::Handle;
use crate::snapshot::units::KIB;
use crate::snapshot::{Attempt, Gpu, GpuKind, Pcie, Why};

/// How often a working GPU's traffic is measured for the verdict when nothing shows it.
const CHECK_GAP: Duration = Duration::from_secs(5);
/// Replaces [`CHECK_GAP`] if the link was quiet at the last check, and the GPU is working on its
/// own memory.
const QUIET_CHECK_GAP: Duration = Duration::from_secs(15);
/// A link with less traffic than this is quiet. It is half of the least traffic that a verdict
/// blames.
const QUIET_LINK_PERCENT: f64 = 5.0;
/// From this memory load on, a GPU is working on its own memory. Below half of this load, only the
/// link's traffic tells a copy from a stall.
const WORKING_MEMORY_PERCENT: f64 = 10.0;
/// A link with at most this many lanes is narrow, like that of an external GPU or a chipset's slot.
const NARROW_LINK: u64 = 4;

pub struct LinkReader {
    max_generation: Attempt<u64>,
    max_width: Attempt<u64>,
    /// The link's generation and width at the last reading.
    last_link: [Attempt<u64>; 2],
    /// When the traffic was last measured, and whether it was low.
    last_check: Option<(Instant, bool)>,
}

impl LinkReader {
    pub fn new(handle: &Handle) -> Self {
        Self {
            max_generation: ranged(handle.device().max_pcie_link_gen(), 1, 8),
            max_width: ranged(handle.device().max_pcie_link_width(), 1, 32),
            last_link: [const { Err(Why::NOT_REPORTED) }; 2],
            last_check: None,
        }
    }

    /// Reads the link. `gpu` must already have its loads, counters and processes.
    pub fn read(&mut self, handle: &Handle, gpu: &Gpu, is_shown: bool, is_first: bool) -> Pcie {
        if gpu.kind == GpuKind::Integrated {
            return Pcie::of_integrated_gpu();
        }
        let device = handle.device();
        let generation = ranged(device.current_pcie_link_gen(), 1, 8);
        // Asking for the width takes as long as all the other gauges together.
        let width = match &self.last_link {
            [last, width] if gpu.is_provisional && *last == generation => width.clone(),
            _ => ranged(device.current_pcie_link_width(), 1, 32),
        };
        self.last_link = [generation.clone(), width.clone()];
        // The first sample skips the blocking measurement, to be quick.
        let may_block = if is_first {
            Err(Why::NEEDS_TWO_SAMPLES)
        } else if is_shown
            || (may_be_link_bound(gpu, &width) && self.is_check_due(gpu, Instant::now()))
        {
            Ok(())
        } else {
            Err(Why::NOT_SHOWN)
        };
        let measure = |direction: PcieUtilCounter| {
            may_block.clone()?;
            Ok(ranged(device.pcie_throughput(direction), 0, 1 << 29)? * KIB)
        };
        let traffic = |counter: &str, direction: PcieUtilCounter| -> Attempt<u64> {
            gpu.counter(counter).map_or_else(|| measure(direction), |bytes| Ok(bytes as u64))
        };
        let pcie = Pcie {
            generation: generation.into(),
            width: width.into(),
            max_generation: self.max_generation.clone().into(),
            max_width: self.max_width.clone().into(),
            rx_bytes_per_second: traffic("pcie_rx", PcieUtilCounter::Receive).into(),
            tx_bytes_per_second: traffic("pcie_tx", PcieUtilCounter::Send).into(),
        };
        if may_block.is_ok() {
            let is_quiet = pcie.traffic_percent().is_some_and(|used| used < QUIET_LINK_PERCENT);
            self.last_check = Some((Instant::now(), is_quiet));
        }
        pcie
    }

    fn is_check_due(&self, gpu: &Gpu, now: Instant) -> bool {
        let Some((checked, was_quiet)) = self.last_check else { return true };
        let uses_memory = gpu.memory_busy_percent.get() >= Some(WORKING_MEMORY_PERCENT);
        now - checked >= if was_quiet && uses_memory { QUIET_CHECK_GAP } else { CHECK_GAP }
    }
}

/// Whether the link could be what limits the GPU. A game on a wide link is ruled out: such a link
/// does not hold a game up, and the measurement would make it stutter.
fn may_be_link_bound(gpu: &Gpu, width: &Attempt<u64>) -> bool {
    let is_narrow = width.as_ref().is_ok_and(|&lanes| lanes <= NARROW_LINK);
    gpu.work_percent().is_some_and(|work| work > 0.0)
        && (is_narrow || gpu.has_compute_job() || gpu.processes.items().is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Reading;

    #[test]
    fn a_link_is_checked_every_5_seconds_or_every_15_while_it_is_quiet_and_the_memory_works() {
        let checked = Instant::now();
        for (was_quiet, memory_busy, gap) in [(true, 40.0, 15), (true, 0.0, 5), (false, 40.0, 5)] {
            let last_check = Some((checked, was_quiet));
            let (max_generation, max_width, last_link) = (Ok(4), Ok(16), [Ok(4), Ok(16)]);
            let reader = LinkReader { max_generation, max_width, last_link, last_check };
            let gpu = Gpu { memory_busy_percent: Reading::Value(memory_busy), ..Gpu::default() };
            let is_due =
                |&seconds: &u64| reader.is_check_due(&gpu, checked + Duration::from_secs(seconds));
            assert_eq!((0..60).find(is_due), Some(gap));
        }
    }
}
