//! NPUs, from the files whose reading does not wake them.

use std::time::{Duration, Instant};

use super::FDINFO;
use super::board::{Board, share_system_memory};
use crate::backends::{Collector, SampleContext};
use crate::platform::linux::ioctl::uint_at;
use crate::platform::linux::sysfs::Dir;
use crate::platform::meter::Meter;
use crate::platform::{Device, DeviceList};
use crate::snapshot::reading::{computed_percent, or_else, within};
use crate::snapshot::{Attempt, Gpu, Reason, Why, possible};

/// The least time between two reads of Intel's busy time. Each read takes the lock under which jobs
/// are submitted.
const BUSY_TIME_GAP: Duration = Duration::from_millis(900);

const NO_AMD_METRICS: Why = Why::new(
    Reason::Unsupported,
    "only an integrated Radeon from Strix Point on reports its NPU without waking it",
);

pub struct NpuCollector {
    device: Device,
    reader: Reader,
}

enum Reader {
    Intel(BusyTime),
    /// Holds the folder of the integrated GPU, whose firmware measures the NPU too.
    Amd(Option<Dir>),
    Rockchip(Box<Board>),
}

#[derive(Default)]
struct BusyTime {
    meter: Meter,
    measured: Option<(Instant, f64)>,
}

impl NpuCollector {
    pub fn new(device: &Device) -> Self {
        let reader = match device.driver.as_deref() {
            Some("intel_vpu") => Reader::Intel(BusyTime::default()),
            Some("amdxdna") => Reader::Amd(integrated_radeon(device)),
            _ => Reader::Rockchip(Box::new(Board::new(device))),
        };
        Self { device: device.clone(), reader }
    }
}

impl Collector for NpuCollector {
    fn sample(&mut self, context: &SampleContext, gpu: &mut Gpu) -> Attempt<()> {
        self.device.ensure_present()?;
        let (npu, root) = (&self.device.dir, &self.device.root);
        let tally = FDINFO.tally(&context.clients);
        gpu.processes = tally.processes;
        match &mut self.reader {
            Reader::Intel(busy_time) => {
                gpu.busy_percent = busy_time.percent(npu).into();
                let either = |old, new| {
                    or_else(npu.number(old), || npu.number(new))
                        .and_then(possible::megahertz)
                        .into()
                };
                gpu.clock_mhz = either("npu_current_frequency_mhz", "freq/current_freq");
                gpu.max_clock_mhz = either("npu_max_frequency_mhz", "freq/hw_max_freq");
                let resident = npu.number("npu_memory_utilization").and_then(possible::bytes);
                let used = if resident.is_ok() { resident.into() } else { tally.memory_bytes };
                share_system_memory(root, used, gpu);
            }
            Reader::Amd(radeon) => {
                let blob = radeon.as_ref().and_then(metrics_with_npu);
                read_amd_metrics(&blob.unwrap_or_default(), gpu);
                share_system_memory(root, tally.memory_bytes, gpu);
            }
            Reader::Rockchip(board) => {
                board.read(tally.memory_bytes, gpu);
                let load = root.dir("sys/kernel/debug/rknpu").text("load");
                gpu.busy_percent = load.and_then(|text| busiest_core(&text)).into();
            }
        }
        Ok(())
    }
}

impl BusyTime {
    fn percent(&mut self, npu: &Dir) -> Attempt<f64> {
        if let Some((_, percent)) = self.measured.filter(|(at, _)| at.elapsed() < BUSY_TIME_GAP) {
            return Ok(percent);
        }
        let microseconds = self.meter.per_second(npu.number("npu_busy_time_us"))?;
        let percent = computed_percent(microseconds / 1e6);
        self.measured = Some((Instant::now(), percent));
        Ok(percent)
    }
}

fn integrated_radeon(npu: &Device) -> Option<Dir> {
    let devices = DeviceList::new(&npu.root).devices().into_iter();
    let awake = devices.filter(|device| device.driver_is("amdgpu") && !device.is_suspended());
    awake.map(|device| device.dir).find(|dir| metrics_with_npu(dir).is_some())
}

/// Reads a Radeon's `gpu_metrics` if it is of revision 3.0, the only one that covers the NPU.
fn metrics_with_npu(radeon: &Dir) -> Option<Vec<u8>> {
    radeon.bytes("gpu_metrics").ok().filter(|blob| blob.get(2..4) == Some(&[3, 0]))
}

/// Sets the NPU's load, power and clock. The offsets come from `gpu_metrics_v3_0` in the kernel's
/// `kgd_pp_interface.h`.
fn read_amd_metrics(blob: &[u8], gpu: &mut Gpu) {
    let value = |offset| uint_at(blob, offset, 2).filter(|&it| it != 0xffff).ok_or(NO_AMD_METRICS);
    let busiest_column = (0..8).filter_map(|column| value(46 + 2 * column).ok()).max();
    let percent = busiest_column.ok_or(NO_AMD_METRICS).and_then(|percent| within(percent, 0, 100));
    gpu.busy_percent = percent.map(|percent| percent as f64).into();
    gpu.power_watts = value(116).map(|milliwatts| milliwatts as f64 / 1e3).into();
    gpu.clock_mhz = value(180).and_then(possible::megahertz).into();
}

/// Returns the highest load in a line such as `NPU load:  Core0: 41%, Core1:  0%,`.
fn busiest_core(text: &str) -> Attempt<f64> {
    let loads = text.split([' ', ',']).filter_map(|word| word.strip_suffix('%')?.parse().ok());
    within(loads.reduce(f64::max).ok_or(Why::NOT_REPORTED)?, 0.0, 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        crate::testing::fuzz_text(&["NPU load:  Core0: 12%, Core1:  0%, Core2: 40%,"], |text| {
            assert!(busiest_core(text).ok().is_none_or(|percent| (0.0..=100.0).contains(&percent)));
        });
        crate::testing::fuzz(&[&[1; 264]], |blob| read_amd_metrics(blob, &mut Gpu::default()));
    }
}
