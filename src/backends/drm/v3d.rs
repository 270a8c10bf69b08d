//! A Raspberry Pi's GPU. `gpu_stats` covers every user's work, and anyone may read it.

use super::engine;
use crate::platform::Device;
use crate::platform::linux::board_sensors::megahertz;
use crate::platform::linux::sysfs::Dir;
use crate::snapshot::reading::computed_percent;
use crate::snapshot::{Engine, Gpu, Reading, Why};

pub struct V3d {
    gpu: Dir,
    /// The clock's folder in debugfs. The firmware sets the clock, and nothing else shows it.
    clock: Dir,
    previous: Vec<Queue>,
}

/// A line of `gpu_stats`. Both of its times are in nanoseconds.
struct Queue {
    name: String,
    timestamp: u64,
    runtime: u64,
}

impl V3d {
    pub fn new(device: &Device) -> Self {
        let clock = device.root.dir("sys/kernel/debug/clk/fw-clk-v3d");
        Self { gpu: device.dir.clone(), clock, previous: Vec::new() }
    }

    pub fn read(&mut self, gpu: &mut Gpu) {
        gpu.clock_mhz = megahertz(&self.clock, "clk_rate").into();
        // Old kernels have no such file.
        let Ok(table) = self.gpu.text("gpu_stats") else { return };
        // The `cpu` queue is left out, as it is work that the kernel does on the GPU's behalf.
        let queues: Vec<Queue> =
            table.lines().filter_map(Queue::parse).filter(|queue| queue.name != "cpu").collect();
        let measure = |queue: &Queue| {
            let before = self.previous.iter().find(|before| before.name == queue.name);
            let load = before.and_then(|before| queue.percent_since(before));
            let (name, class) = engine(&queue.name);
            Engine::new(name, class, load.ok_or(Why::NEEDS_TWO_SAMPLES))
        };
        let mut engines: Vec<Engine> = queues.iter().map(measure).collect();
        engines.sort_by_key(|engine| engine.class);
        self.previous = queues;
        gpu.busy_percent = Engine::busiest(&engines).into();
        gpu.engines = Reading::Value(engines);
    }
}

impl Queue {
    fn parse(line: &str) -> Option<Self> {
        let [name, timestamp, _jobs, runtime] = line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (timestamp, runtime) = (timestamp.parse().ok()?, runtime.parse().ok()?);
        Some(Self { name: name.into(), timestamp, runtime })
    }

    fn percent_since(&self, before: &Self) -> Option<f64> {
        let elapsed = self.timestamp.checked_sub(before.timestamp).filter(|&time| time > 0)?;
        let busy = self.runtime.checked_sub(before.runtime)?;
        Some(computed_percent(busy as f64 / elapsed as f64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        crate::testing::fuzz_text(&["bin\t100\t1\t10\nbin\t200\t2\t60"], |text| {
            let queues: Vec<Queue> = text.lines().filter_map(Queue::parse).collect();
            let mut loads = queues.windows(2).filter_map(|pair| pair[1].percent_since(&pair[0]));
            assert!(loads.all(|percent| (0.0..=100.0).contains(&percent)));
        });
    }
}
