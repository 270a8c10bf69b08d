//! `--log`.
#![cfg(feature = "nvidia")]

use std::fs;

use crate::support::nvml::{Fault, Gpu, Nvml, code};
use crate::support::{Machine, Run};

#[test]
fn the_log_has_discovery_and_each_failed_or_slow_call_once() {
    let machine = Machine::new();
    let mut gpu = Gpu::geforce(0);
    gpu.fail("nvmlDeviceGetPowerUsage", code::UNKNOWN);
    gpu.faults.insert("nvmlDeviceGetMemoryInfo_v2".into(), Fault::Slow(80));
    let nvml = Nvml::new(&machine, [gpu]);
    machine.put("log", "an earlier line");
    let flags = ["--json", "--count=3", "--interval=50ms", "--log"];
    let (status, _, stderr) = nvml.gputop().args(flags).arg(machine.path("log")).outcome();
    assert_eq!((status, &*stderr), (0, ""));

    let log = fs::read_to_string(machine.path("log")).unwrap();
    for once in [
        "an earlier line",
        "found the device 0000:01:00.0, with the driver nvidia",
        "starting the nvidia backend",
        "the nvidia backend has the GPU 0000:01:00.0",
        "0000:01:00.0: power_watts: failed",
    ] {
        assert_eq!(log.matches(once).count(), 1, "{once}: {log}");
    }
    assert!(!log.contains("verdict"), "{log}");
    assert!(log.contains("slow call: NVML memory of 0000:01:00.0 took"), "{log}");
}

#[test]
fn the_log_names_a_gpu_that_hangs() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::geforce(0)]);
    nvml.edit_gpu(0, |gpu| gpu.hang("nvmlDeviceGetPowerUsage"));
    nvml.gputop().args(["--timeout=2", "--log"]).arg(machine.path("log")).once();
    let log = fs::read_to_string(machine.path("log")).unwrap();
    assert!(log.contains("0000:01:00.0 is stale"), "{log}");
}

#[test]
fn a_log_that_cannot_be_written_is_an_error_that_names_it() {
    let (status, stdout, stderr) = Machine::new().gputop().args(["--log", "/none/log"]).outcome();
    assert_eq!((status, &*stdout), (1, ""));
    assert!(stderr.contains("cannot write the log /none/log"), "{stderr}");
}
