//! The dear calls are made only when something has changed.

use serde_json::{Value, json};

use super::{GIB, MIB, column};
use crate::support::nvml::{Gpu, Nvml, Process, Sample};
use crate::support::pty::Pty;
use crate::support::{Machine, Run, eventually};

const LISTS: [&str; 3] = ["GetComputeRunning", "GetGraphicsRunning", "GetMPSComputeRunning"];

fn pids(snapshot: &Value) -> Value {
    column(&snapshot["gpus"][0]["processes"], "pid")
}

fn after_more_samples(nvml: &Nvml, more: usize) {
    let wanted = nvml.count("GetUtilizationRates") + more;
    eventually("more samples", || (nvml.count("GetUtilizationRates") >= wanted).then_some(()));
}

#[test]
fn growth_costs_only_the_list_that_explains_it() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0).running(100, GIB, 10)]);
    let mut stream = nvml.gputop().stream("100ms");
    after_more_samples(&nvml, 6);
    assert_eq!(LISTS.map(|list| nvml.count(list)), [1, 1, 1]);

    nvml.edit_gpu(0, |gpu| (gpu.compute[0].bytes, gpu.memory.used) = (2 * GIB, 2 * GIB));
    stream.until("the growth", |s| s["gpus"][0]["processes"][0]["memory_bytes"] == 2 * GIB);
    assert_eq!(LISTS.map(|list| nvml.count(list)), [2, 1, 1]);
}

#[test]
fn a_new_process_shows_within_two_refreshes_whatever_gives_it_away() {
    let changes: [fn(&mut Gpu); 3] = [
        |gpu| {
            gpu.graphics.push(Process::new(200, 2 * MIB));
            gpu.memory.used += 2 * MIB;
        },
        |gpu| {
            gpu.mps.push(Process::new(200, 0));
            gpu.samples.push(Sample { pid: 200, sm: 5, ..Sample::default() });
        },
        |gpu| gpu.compute[0].pid = 200,
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let machine = Machine::new();
        machine.process(100, "python train.py");
        let nvml = Nvml::new(&machine, [Gpu::h100(0).running(100, GIB, 10)]);
        let mut stream = nvml.gputop().stream("100ms");
        stream.next();
        nvml.edit_gpu(0, change);
        if number == 2 {
            machine.remove("proc/100");
        }
        nvml.edit_gpu(0, |gpu| gpu.celsius = 77);
        let mut snapshot =
            stream.until("the change", |s| s["gpus"][0]["temperature_celsius"] == 77.0);
        if !pids(&snapshot).as_array().unwrap().contains(&json!(200)) {
            snapshot = stream.next();
        }
        assert_eq!(pids(&snapshot).as_array().unwrap().last(), Some(&json!(200)), "{number}");
    }
}

#[test]
fn a_program_that_drew_is_a_job_once_it_computes() {
    let machine = Machine::new();
    let mut gpu = Gpu::h100(0).running(100, GIB, 10);
    gpu.graphics = std::mem::take(&mut gpu.compute);
    let nvml = Nvml::new(&machine, [gpu]);
    let mut stream = nvml.gputop().stream("100ms");
    stream.next();
    nvml.edit_gpu(0, |gpu| {
        (gpu.graphics[0].bytes, gpu.memory.used) = (2 * GIB, 2 * GIB);
        gpu.compute = gpu.graphics.clone();
    });
    let grown = stream.until("growth", |s| s["gpus"][0]["processes"][0]["memory_bytes"] == 2 * GIB);
    assert_eq!(grown["gpus"][0]["processes"][0]["compute"], true);
}

#[test]
fn on_an_idle_gpu_a_successor_with_the_same_memory_shows_and_no_load_is_asked_for() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0).running(100, GIB, 0)]);
    let mut stream = nvml.gputop().stream("100ms");
    stream.next();
    nvml.edit_gpu(0, |gpu| gpu.compute[0].pid = 200);
    stream.until("the successor", |snapshot| pids(snapshot) == json!([200]));
    assert_eq!([nvml.count(LISTS[1]), nvml.count("GetProcessUtilization")], [1, 1]);
}

#[test]
fn a_game_in_the_live_view_is_spared_the_calls_that_make_it_stutter() {
    let machine = Machine::new();
    let mut gpu = Gpu::geforce(0).running(100, 4 * GIB, 99);
    gpu.graphics = std::mem::take(&mut gpu.compute);
    let nvml = Nvml::new(&machine, [gpu]);
    let _pty = Pty::start(nvml.gputop().args(["--interval", "100ms"]), 200, 50);
    after_more_samples(&nvml, 8);
    assert_eq!([nvml.count("PcieThroughput"), nvml.count("Reasons")], [0, 1]);

    nvml.edit_gpu(0, |gpu| gpu.mhz[0] = 1000);
    after_more_samples(&nvml, 4);
    assert_eq!(nvml.count("Reasons"), 2);
}

#[test]
fn a_link_is_checked_less_often_while_it_is_quiet_and_the_memory_works() {
    let start = |machine, memory_busy, kib_per_second| {
        let gpu = Gpu::geforce(0).running(100, GIB, 99);
        let gpu = Gpu { memory_busy, pcie_kib_per_second: [0, kib_per_second], ..gpu };
        let nvml = Nvml::new(machine, [gpu]);
        (Pty::start(nvml.gputop().args(["--interval", "200ms"]), 80, 24), nvml)
    };
    let machines = [Machine::new(), Machine::new(), Machine::new()];
    let (_pty, quiet) = start(&machines[0], 40, 1000);
    eventually("the first check", || (quiet.count("PcieThroughput") == 2).then_some(()));
    let others = [start(&machines[1], 0, 1000), start(&machines[2], 40, 20_000_000)];
    for (_, nvml) in &others {
        eventually("a second check", || (nvml.count("PcieThroughput") >= 4).then_some(()));
    }
    assert_eq!(quiet.count("PcieThroughput"), 2);
}
