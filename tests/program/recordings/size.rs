//! What a day on a busy server takes on disk.
#![cfg(feature = "nvidia")]

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::{fs, thread};

use super::{Shelf, read_strictly};
use crate::support::nvml::{Gpu, Nvml};
use crate::support::{Machine, Run};

const SAMPLES: u32 = 20;
const MIB: u64 = 1 << 20;

/// The same numbers on every run, with no pattern that zipping could use.
#[derive(Default)]
struct Noise(u64);

impl Noise {
    fn within(&mut self, range: Range<u32>) -> u32 {
        self.0 += 1;
        let bits = BuildHasherDefault::<DefaultHasher>::default().hash_one(self.0);
        range.start + bits as u32 % (range.end - range.start)
    }
}

/// An H100 with a new value for all that can change under load.
fn busy_gpu(machine: &Machine, number: u32, processes: u32, second: u32, noise: &mut Noise) -> Gpu {
    let mut gpu = Gpu::h100(number);
    let mut own = Noise(u64::from(number) << 32);
    gpu.uuid = format!("GPU-{}", [(); 4].map(|()| format!("{:08x}", own.within(0..!0))).join("-"));
    for pid in (0..processes).map(|rank| 41_200 + 4 * number + rank) {
        let ticks = second * 100 + noise.within(0..100);
        let pages = noise.within(2_000_000..3_000_000);
        let stat =
            format!("{pid} (python) S 1 1 1 0 -1 0 0 0 0 0 {ticks} 0 0 0 20 0 1 0 1 0 {pages}");
        machine.put(&format!("proc/{pid}/stat"), stat + &" 0".repeat(28));
        gpu = gpu.running(pid, u64::from(noise.within(10_000..19_000)) * MIB, noise.within(10..25));
    }
    (gpu.memory_busy, gpu.celsius) = (noise.within(20..90), noise.within(60..85));
    (gpu.milliwatts, gpu.mhz[0]) = (noise.within(400_000..700_000), noise.within(1400..1980));
    gpu.pcie_kib_per_second = [(); 2].map(|()| noise.within(0..20_000_000));
    // gputop works out a rate from this counter, and that rate varies with the timing of each
    // sample.
    gpu.nvlink_kib_per_second = [(); 2].map(|()| own.within(1_000_000..9_000_000).into());
    for (&id, value) in &mut gpu.gpm {
        // GPM's metrics from id 20 on are in MiB/s, and the others are percentages.
        *value = f64::from(noise.within(0..100_000_000)) / if id < 20 { 1e6 } else { 1e3 };
    }
    gpu
}

/// The size of a zipped recording of eight GPUs, with this many processes on each.
fn megabytes_a_day(processes: u32) -> f64 {
    let (machine, shelf, mut noise) = (Machine::new(), Shelf::new(), Noise::default());
    for pid in 41_200..41_232 {
        let options = "--config configs/llm-70b.yaml --output-dir /data/runs/llm-70b --bf16";
        machine.process(pid, &format!("python train.py {options} --rank {}", pid % 32));
    }
    let mut gpus_at = |second| {
        Vec::from_iter((0..8).map(|n| busy_gpu(&machine, n, processes, second, &mut noise)))
    };
    let nvml = Nvml::new(&machine, gpus_at(0));
    let mut command = nvml.gputop();
    command.arg(format!("--count={SAMPLES}")).arg("--record").arg(shelf.path("day.gz"));
    let mut stream = command.stream("1");
    let mut plain_bytes = 0;
    for second in 1..=SAMPLES {
        plain_bytes += stream.next().to_string().len();
        nvml.edit(|driver| driver.gpus = gpus_at(second));
    }
    stream.child.wait().unwrap();

    let stored = read_strictly(&shelf.path("day.gz"));
    let power = |snapshot: &serde_json::Value| snapshot["gpus"][7]["power_watts"].clone();
    let changes = stored.windows(2).filter(|pair| power(&pair[0]) != power(&pair[1])).count();
    assert!(changes > stored.len() / 2, "the values stood still");
    let per_day = |bytes: f64| bytes / f64::from(SAMPLES) * 86_400.0 / 1e6;
    let zipped = per_day(fs::metadata(shelf.path("day.gz")).unwrap().len() as f64);
    let plain = per_day(plain_bytes as f64);
    println!("{processes} on each GPU: {zipped:.0} MB a day zipped, and {plain:.0} MB plain");
    zipped
}

#[test]
#[ignore = "needs 20 seconds"]
fn a_day_of_eight_busy_gpus_stays_within_what_the_manual_says() {
    let sizes = [1, 2, 4].map(|processes| thread::spawn(move || megabytes_a_day(processes)));
    let [one, two, four] = sizes.map(|size| size.join().unwrap());
    assert!(one < 285.0 && two < 340.0 && four < 445.0);
}
