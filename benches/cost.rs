//! Measures the CPU time of a refresh and of a frame, as the machine grows and as time passes.
#![allow(clippy::unwrap_used)]

#[path = "../tests/soak/host.rs"]
mod host;

use std::time::Duration;

use gputop::bench::View;
use procfs_core::FromRead;
use procfs_core::process::Status;
use rustix::time::{ClockId, clock_gettime};

use self::host::Host;

/// The CPU time that all threads together use while `work` runs.
fn cpu_time<T>(work: impl FnOnce() -> T) -> Duration {
    let now = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap();
    let start = now();
    std::hint::black_box(work());
    now() - start
}

/// Prints the medians, and the memory and descriptors that are held at the end.
fn measure(label: &str, host: &mut Host, view: &mut View, rounds: usize) {
    let (mut refreshes, mut frames) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        host.churn();
        refreshes.push(cpu_time(|| view.refresh(1)));
        frames.push(cpu_time(|| view.frame(200, 50).unwrap()));
    }
    let [refresh, frame] = [refreshes, frames].map(|mut times| {
        times.sort();
        times[rounds / 2].as_secs_f64() * 1e3
    });
    let heap = Status::from_file("/proc/self/status").unwrap().rssanon.unwrap() as f64 / 1024.0;
    let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().count();
    println!("{label:<28}{refresh:>11.2}{frame:>10.2}{heap:>10.1}{descriptors:>13}");
}

fn main() {
    println!("{:<28} refresh ms  frame ms  heap MiB  descriptors", "");
    let mut host = Host::new(8, 32);
    let mut view = View::of_root(host.root(), None).unwrap();
    for tenth in 1..=10 {
        measure(&format!("up to refresh {}", tenth * 10_000), &mut host, &mut view, 10_000);
    }
    drop(view);
    for (gpus, processes) in [(1, 10), (8, 100), (64, 1000), (64, 10_000)] {
        let mut host = Host::new(gpus, processes);
        let mut view = View::of_root(host.root(), None).unwrap();
        measure(&format!("{gpus} GPUs, {processes} processes"), &mut host, &mut view, 50);
    }
}
