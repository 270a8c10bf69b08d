//! Dedicated memory, unified memory and MIG.

use serde_json::{Value, json};

use super::{GIB, MIB, column, failing, read, row};
use crate::support::nvml::{Gpu, Memory, Nvml, Process, code};
use crate::support::{Machine, reason};

const MEMORY_CALLS: [&str; 2] = ["nvmlDeviceGetMemoryInfo", "nvmlDeviceGetMemoryInfo_v2"];

fn memory_failing(gpu: Gpu, code: u32) -> Gpu {
    MEMORY_CALLS.iter().fold(gpu, |gpu, call| failing(gpu, call, code))
}

fn gb10() -> Gpu {
    let gpu = Gpu { name: "NVIDIA GB10".into(), capability: [12, 1], ..Gpu::geforce(0) };
    gpu.running(1, 60 * GIB, 90)
}

fn read_with_120_gib(gpu: Gpu) -> Value {
    let machine = Machine::new();
    machine
        .put("proc/meminfo", format!("MemTotal: {} kB\nMemAvailable: {} kB", 120 * MIB, 25 * MIB));
    Nvml::new(&machine, [gpu]).once()["gpus"][0].take()
}

#[test]
fn used_memory_leaves_out_the_drivers_reserve() {
    let gpu = read(Gpu::geforce(0));
    let expected = json!({"kind": "dedicated", "total_bytes": 16376 * MIB, "used_bytes": 0, "free_bytes": 16068 * MIB, "gtt_used_bytes": null, "full_in_seconds": null});
    assert_eq!(gpu["memory"], expected);
    assert_eq!(row(&gpu, "Memory", "reserved by the driver")["value"], 308 * MIB);
}

#[test]
fn an_old_driver_says_that_used_memory_includes_the_reserve() {
    let machine = Machine::new();
    let snapshot = Nvml::new(&machine, [Gpu::geforce(0)]).lacking(&["GetMemoryInfo_v2"]).once();
    let gpu = &snapshot["gpus"][0];
    assert_eq!(gpu["memory"]["used_bytes"], 308 * MIB);
    let why = &row(gpu, "Memory", "reserved by the driver")["missing"]["detail"];
    assert!(why.as_str().unwrap().contains("includes the driver's reserve"));
}

#[test]
fn unified_memory_is_what_the_processes_hold_of_the_systems() {
    let whole_ram = Memory { total: 120 * GIB, reserved: 0, used: 95 * GIB };
    for gpu in [memory_failing(gb10(), code::NOT_SUPPORTED), Gpu { memory: whole_ram, ..gb10() }] {
        let gpu = read_with_120_gib(gpu);
        let expected = json!({"kind": "unified", "total_bytes": 120 * GIB, "used_bytes": 60 * GIB, "free_bytes": 25 * GIB, "gtt_used_bytes": null, "full_in_seconds": null});
        assert_eq!(gpu["memory"], expected);
        assert_eq!(gpu["kind"], "integrated");
        assert_eq!(reason(&gpu, "pcie.generation"), "unsupported");
    }
}

#[test]
fn a_process_of_unknown_size_makes_unified_use_a_lower_bound() {
    let mut gpu = memory_failing(gb10(), code::NOT_SUPPORTED);
    gpu.graphics.push(Process::new(2, u64::MAX));
    let gpu = read_with_120_gib(gpu);
    assert_eq!(gpu["memory"]["used_bytes"], 60 * GIB);
    assert_eq!(gpu["partial"]["memory.used_bytes"]["reason"], "unsupported");
}

#[test]
fn a_failed_memory_call_is_not_taken_for_unified_memory() {
    for (gpu, code, why) in [
        (Gpu::geforce(0), code::NOT_SUPPORTED, "unsupported"),
        (gb10(), code::NO_PERMISSION, "permission"),
        (gb10(), code::GPU_IS_LOST, "lost"),
    ] {
        let gpu = read_with_120_gib(memory_failing(gpu, code));
        assert_eq!(reason(&gpu, "memory.total_bytes"), why);
    }
}

fn partitioned() -> Gpu {
    let instance = |id: u32, pid, used| Gpu {
        name: format!("MIG 1g.10gb #{id}").into(),
        memory: Memory { total: 10 * GIB, reserved: 0, used },
        compute: vec![Process { pid, bytes: used, instance: id }],
        ..Gpu::h100(id)
    };
    let mut mig = vec![None; 7];
    (mig[0], mig[2]) = (Some(instance(7, 1, GIB)), Some(instance(9, 2, 2 * GIB)));
    Gpu { mig, ..Gpu::h100(0) }
}

#[test]
fn mig_instances_are_listed_with_their_memory_and_processes_without_root() {
    let gpu = memory_failing(partitioned(), code::NO_PERMISSION);
    let gpu = read(failing(gpu, "nvmlDeviceGetComputeRunningProcesses_v3", code::NO_PERMISSION));
    assert_eq!(reason(&gpu, "busy_percent"), "unsupported");
    assert_eq!(row(&gpu, "MIG instance 0", "memory used")["value"], GIB);
    assert_eq!(row(&gpu, "MIG instance 1", "memory used"), &Value::Null);
    assert_eq!(row(&gpu, "MIG instance 2", "memory total")["value"], 10 * GIB);
    assert_eq!(row(&gpu, "MIG instance 2", "name")["value"], "MIG 1g.10gb #9");
    assert!(row(&gpu, "MIG instance 2", "processes")["value"].as_str().unwrap().starts_with("2 "));
    assert_eq!(column(&gpu["processes"], "memory_bytes"), json!([GIB, 2 * GIB]));
    assert_eq!(reason(&gpu["processes"][0], "busy_percent"), "unsupported");
    assert_eq!(gpu["memory"]["used_bytes"], 3 * GIB);
    assert_eq!(gpu["partial"]["memory.used_bytes"]["reason"], "permission");
    assert_eq!(gpu["partial"]["processes"]["reason"], "permission");
}

#[test]
fn a_process_in_two_mig_instances_holds_the_sum() {
    let compute = [7, 9].map(|instance| Process { pid: 1, bytes: GIB, instance }).into();
    let gpu = read(Gpu { compute, ..partitioned() });
    assert_eq!(column(&gpu["processes"], "memory_bytes"), json!([2 * GIB]));
    assert_eq!(gpu["memory"]["total_bytes"], 81559 * MIB);
}

#[test]
fn the_compute_slices_of_one_mig_instance_count_its_memory_once() {
    let slice = |instance, gib| {
        let memory = Memory { total: gib * GIB, reserved: 0, used: GIB };
        Some(Gpu { gpu_instance: Some(instance), memory, ..Gpu::default() })
    };
    let gpu = Gpu { mig: vec![slice(2, 40), slice(2, 40), slice(9, 10)], ..Gpu::h100(0) };
    let memory = &read(memory_failing(gpu, code::NO_PERMISSION))["memory"];
    assert_eq!([&memory["total_bytes"], &memory["used_bytes"]], [50 * GIB, 2 * GIB]);
}
