//! A call that never returns costs only what depends on it.
#![cfg(all(feature = "nvidia", feature = "amd"))]

use serde_json::Value;

use crate::drm::kit::fdinfo;
use crate::support::nvml::{Fault, Gpu, Nvml};
use crate::support::{Machine, Run, reason};

fn radeon(machine: &Machine, number: u32) -> String {
    let card = machine.card(number, &format!("0000:8{number}:00.0"), "amdgpu", "1002:744c");
    machine.put(&format!("{card}/gpu_busy_percent"), 30);
    card
}

fn busy(snapshot: &Value, index: usize) -> Option<f64> {
    snapshot["gpus"][index]["busy_percent"].as_f64()
}

#[test]
fn a_gpu_whose_call_hangs_turns_stale_while_the_others_go_on() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0), Gpu::h100(1)]);
    let mut stream = nvml.gputop().stream("50ms");
    stream.until("a reading", |s| busy(s, 0).is_some());
    nvml.edit_gpu(0, |gpu| gpu.hang("nvmlDeviceGetPowerUsage"));
    let stale = &stream.until("staleness", |s| s["gpus"][0]["state"] == "stale")["gpus"][0];
    assert_eq!(reason(stale, "temperature_celsius"), "timed_out");
    assert_eq!(stale["name"], "NVIDIA H100 80GB HBM3");

    let calls = nvml.count("0000:01:00.0");
    nvml.edit_gpu(1, |gpu| gpu.busy = 77);
    stream.until("the other's load", |s| busy(s, 1) == Some(77.0));
    assert_eq!(nvml.count("0000:01:00.0"), calls, "one call is in flight at a time");

    nvml.edit_gpu(0, |gpu| *gpu = Gpu { busy: 5, ..Gpu::h100(0) });
    stream.until("the recovery", |s| busy(s, 0) == Some(5.0));
}

#[test]
fn once_answers_though_every_call_to_one_gpu_hangs() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0), Gpu::h100(1)]);
    nvml.edit_gpu(0, |gpu| gpu.hang("*"));
    let snapshot = nvml.once();
    assert_eq!(snapshot["gpus"][0]["state"], "stale");
    assert_eq!(snapshot["gpus"][0]["id"], "0000:01:00.0");
    assert_eq!(busy(&snapshot, 1), Some(0.0));
}

#[test]
fn other_vendors_are_read_while_nvml_will_not_start() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    radeon(&machine, 0);
    nvml.edit(|driver| driver.hang("nvmlInit_v2"));
    let snapshot = nvml.gputop().args(["--timeout", "1"]).once();
    assert_eq!(reason(&snapshot["gpus"][0], "busy_percent"), "timed_out");
    assert_eq!(snapshot["backends"][0]["available"], false);

    let mut stream = nvml.gputop().args(["--timeout", "100ms"]).stream("50ms");
    stream.until("the Radeon", |s| busy(s, 1) == Some(30.0));
    nvml.edit(|driver| driver.faults.clear());
    stream.until("the late start", |s| busy(s, 0) == Some(0.0));
}

#[test]
fn exit_does_not_wait_for_nvml_to_shut_down() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    nvml.edit(|driver| driver.hang("nvmlShutdown"));
    assert_eq!(busy(&nvml.once(), 0), Some(0.0));
}

#[test]
fn a_sysfs_read_that_blocks_costs_only_its_gpu() {
    let machine = Machine::new();
    let (stuck, _) = (radeon(&machine, 0), radeon(&machine, 1));
    machine.block(&format!("{stuck}/gpu_busy_percent"));
    let snapshot = machine.once();
    assert_eq!(snapshot["gpus"][0]["state"], "stale");
    assert_eq!(busy(&snapshot, 1), Some(30.0));
}

#[test]
fn an_fdinfo_read_that_blocks_costs_only_its_gpu() {
    let machine = Machine::new();
    for number in 0..2 {
        radeon(&machine, number);
        machine.process(50 + number, "game");
        let client = fdinfo("amdgpu", &format!("0000:8{number}:00.0"), 1, "");
        machine.open(50 + number, 5, &format!("/dev/dri/renderD{}", 128 + number), &client);
    }
    machine.block("proc/50/fdinfo/5");
    let gpus = &machine.once()["gpus"];
    assert_eq!(gpus[0]["state"], "stale");
    assert_eq!(gpus[1]["processes"][0]["pid"], 51);
}

#[test]
fn only_the_process_whose_command_line_blocks_goes_by_its_name() {
    let machine = Machine::new();
    machine.process(42, "python train.py");
    machine.block("proc/42/cmdline");
    machine.process(43, "python serve.py");
    let gpu = Gpu::h100(0).running(42, 1 << 30, 50).running(43, 1 << 30, 50);
    let processes = &Nvml::new(&machine, [gpu]).once()["gpus"][0]["processes"];
    assert_eq!(processes[0]["command"], "python");
    assert_eq!(processes[0]["cpu_percent"], 0.0);
    assert_eq!(processes[1]["command"], "python serve.py");
}

#[test]
fn gpu_data_keeps_coming_while_a_stat_read_blocks() {
    let machine = Machine::new();
    machine.process(42, "python train.py");
    let nvml = Nvml::new(&machine, [Gpu::h100(0).running(42, 1 << 30, 50)]);
    let mut stream = nvml.gputop().stream("50ms");
    let process = |snapshot: &Value| snapshot["gpus"][0]["processes"][0].clone();
    stream.until("the process", |s| process(s)["command"] == "python train.py");
    machine.block("proc/42/stat");
    stream.until("the stall", |s| process(s)["missing"]["cpu_percent"]["reason"] == "timed_out");
    nvml.edit_gpu(0, |gpu| gpu.busy = 77);
    let snapshot = stream.until("the new load", |s| process(s)["busy_percent"] == 77.0);
    assert_eq!(process(&snapshot)["command"], "python train.py");
    assert_eq!(reason(&process(&nvml.once()), "command"), "timed_out");
}

#[test]
fn cards_that_appear_and_vanish_are_noticed() {
    let machine = Machine::new();
    let first = radeon(&machine, 0);
    let mut stream = machine.gputop().stream("50ms");
    stream.until("the first card", |s| busy(s, 0).is_some());
    radeon(&machine, 1);
    machine.remove(&first);
    let snapshot = stream.until("the second card alone", |s| {
        s["gpus"][0]["id"] == "0000:81:00.0" && busy(s, 0).is_some() && s["gpus"][1].is_null()
    });
    assert_eq!(snapshot["gpus"][0]["index"], 1, "the first card's index is not given again");
}

#[test]
fn a_slow_driver_is_waited_for_and_its_values_are_of_the_snapshots_time() {
    let machine = Machine::new();
    let mut gpu = Gpu { busy: 10, ..Gpu::geforce(0) };
    // A driver that has been quick is waited for only 0.5 s at this interval.
    gpu.faults.insert("nvmlDeviceGetPowerUsage".into(), Fault::Slow(1000));
    let nvml = Nvml::new(&machine, [gpu]);
    let mut stream = nvml.gputop().args(["--timeout", "60"]).stream("1s");
    assert_eq!(busy(&stream.next(), 0), Some(10.0));
    // The first snapshot takes two readings, and each later snapshot takes one.
    let mut readings_shown = 2;
    for load in [20, 30] {
        nvml.edit_gpu(0, |gpu| gpu.busy = load);
        let readings_begun = nvml.count("GetUtilizationRates");
        for _ in readings_shown..readings_begun {
            assert!(busy(&stream.next(), 0).is_some());
        }
        assert_eq!(busy(&stream.next(), 0), Some(load.into()));
        readings_shown = readings_begun + 1;
    }
}

#[test]
fn a_hung_drivers_last_answer_is_not_repeated_and_its_late_one_not_shown() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu { busy: 10, ..Gpu::geforce(0) }]);
    let mut stream = nvml.gputop().stream("200ms");
    // The first snapshot takes two readings.
    let mut readings_shown = 2;
    stream.next();
    // The load is read before the call that hangs.
    nvml.edit_gpu(0, |gpu| {
        gpu.busy = 20;
        gpu.hang("nvmlDeviceGetPowerUsage");
    });
    let gap = stream.until("a gap, with no reading shown twice before it", |snapshot| {
        readings_shown += usize::from(busy(snapshot, 0).is_some());
        // The reading that hangs has begun, and gives no snapshot a value.
        busy(snapshot, 0).is_none() && readings_shown < nvml.count("GetUtilizationRates")
    });
    assert_eq!(reason(&gap["gpus"][0], "busy_percent"), "timed_out");
    nvml.edit_gpu(0, |gpu| *gpu = Gpu { busy: 30, ..Gpu::geforce(0) });
    let recovered = stream.until("a reading", |s| busy(s, 0).is_some());
    assert_eq!(busy(&recovered, 0), Some(30.0));
}
