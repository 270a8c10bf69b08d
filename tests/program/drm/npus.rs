//! Intel's and AMD's NPUs.

use serde_json::json;

use super::kit::{MIB, column, fdinfo, near, while_counting};
use crate::support::{Machine, Run, reason};

/// Adds an NPU that is suspended, as NPUs are between jobs. Returns its folder.
fn npu(machine: &Machine, address: &str, driver: &str, id: &str) -> String {
    let dir = machine.pci(address, driver, id);
    machine.fill(&dir, &[("class", "0x120000"), ("power/runtime_status", "suspended")]);
    machine.link(&format!("{dir}/accel/accel0/device"), machine.path(&dir));
    machine.link("sys/class/accel/accel0", machine.path(&format!("{dir}/accel/accel0")));
    dir
}

#[test]
fn intels_npu_comes_last_with_its_load_clock_memory_and_processes() {
    let machine = Machine::new();
    let dir = npu(&machine, "0000:00:0b.0", "intel_vpu", "8086:643e");
    machine.card(0, "0000:03:00.0", "novel", "1ed5:0100");
    machine.fill(&dir, &[("freq/current_freq", "1400"), ("npu_memory_utilization", "68722688")]);
    machine.process(50, "whisper");
    let keys = fdinfo("intel_vpu", "0000:00:0b.0", 1, "drm-resident-memory:\t32 MiB");
    machine.open(50, 5, "/dev/accel/accel0", &keys);
    let advance = |ns: u64| machine.put(&format!("{dir}/npu_busy_time_us"), ns / 4000);
    let snapshot = while_counting(advance, || {
        let mut stream = machine.gputop().stream("200ms");
        stream.until("25% load", |snapshot| near(&snapshot["gpus"][1]["busy_percent"], 25.0))
    });
    let npu = &snapshot["gpus"][1];
    assert_eq!([&npu["vendor"], &npu["kind"], &npu["state"]], ["intel", "npu", "active"]);
    assert_eq!((&npu["name"], &npu["index"]), (&json!("Intel NPU (Lunar Lake)"), &json!(1)));
    assert_eq!([&npu["clock_mhz"], &npu["memory"]["used_bytes"]], [1400, 68_722_688]);
    assert_eq!(column(&npu["processes"], "memory_bytes"), json!([32 * MIB]));
}

#[test]
fn amds_npu_is_read_from_the_integrated_gpus_metrics() {
    let machine = Machine::new();
    npu(&machine, "0000:c4:00.1", "amdxdna", "1022:17f0");
    assert_eq!(reason(&machine.once()["gpus"][0], "busy_percent"), "unsupported");

    let radeon = machine.card(0, "0000:c5:00.0", "amdgpu", "1002:150e");
    let mut blob = vec![0; 264];
    blob[..4].copy_from_slice(&[8, 1, 3, 0]);
    for (offset, value) in [(46, 12_u16), (60, 71), (116, 1850), (180, 1267)] {
        blob[offset..offset + 2].copy_from_slice(&value.to_le_bytes());
    }
    machine.put_bytes(&format!("{radeon}/gpu_metrics"), &blob);
    let npu = &machine.once()["gpus"][1];
    assert_eq!([&npu["vendor"], &npu["name"]], ["amd", "AMD XDNA 2 NPU"]);
    assert_eq!([&npu["busy_percent"], &npu["power_watts"]], [71.0, 1.85]);
    assert_eq!(npu["clock_mhz"], 1267);
}
