//! Identity, sensors, the link, throttling and counters.

use serde_json::{Value, json};

use super::{MIB, column, failing, read};
use crate::support::nvml::{Gpu, Nvml, code};
use crate::support::{Machine, Run, reason};

#[test]
fn every_gauge_comes_in_the_unit_that_its_key_names() {
    let gpu = read(Gpu {
        busy: 97,
        memory_busy: 55,
        encoder: 12,
        decoder: 34,
        celsius: 71,
        milliwatts: 287_450,
        fans: vec![[60, 1800], [104, 3100]],
        mhz: [2790, 2775, 11251, 2100],
        link: [3, 8],
        pcie_kib_per_second: [1000, 3000],
        ..Gpu::geforce(0)
    });
    let expected = json!({
        "id": "0000:01:00.0", "uuid": Gpu::geforce(0).uuid, "vendor": "nvidia", "driver": "nvidia",
        "name": "NVIDIA GeForce RTX 4080 SUPER", "kind": "discrete", "arch": "sm_89",
        "state": "active", "busy_percent": 97.0, "memory_busy_percent": 55.0,
        "temperature_celsius": 71.0, "power_watts": 287.45, "power_limit_watts": 320.0,
        "fan_percent": 104.0, "fan_rpm": 3100,
        "clock_mhz": 2790, "max_clock_mhz": 3165, "memory_clock_mhz": 11251,
        "pcie": {"generation": 3, "width": 8, "max_generation": 4, "max_width": 16,
                 "tx_bytes_per_second": 1_024_000, "rx_bytes_per_second": 3_072_000},
        "hardware": {"pci_id": "10de:2702", "fp32_lanes": 10240, "memory_bus_bits": 256,
                     "memory_megatransfers_per_second": 23002, "stock_power_limit_watts": 320.0},
        "processes": [], "throttle": [], "faults": [],
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&gpu[key], value, "{key}");
    }
    assert_eq!(column(&gpu["engines"], "name"), json!(["encode", "decode"]));
    assert_eq!(column(&gpu["engines"], "busy_percent"), json!([12.0, 34.0]));
}

#[test]
fn each_value_fails_alone_with_its_reason() {
    let mut gpu = Gpu::h100(0);
    gpu.fail("nvmlDeviceGetPowerUsage", code::NOT_SUPPORTED);
    gpu.fail("nvmlDeviceGetEnforcedPowerLimit", code::NO_PERMISSION);
    gpu.fail("nvmlDeviceGetCurrPcieLinkWidth", code::UNKNOWN);
    gpu.fail("nvmlDeviceGetClockInfo", code::TIMEOUT);
    gpu.fail("nvmlDeviceGetComputeRunningProcesses_v3", code::NO_PERMISSION);
    let gpu = read(gpu);
    assert_eq!(reason(&gpu, "power_watts"), "unsupported");
    assert_eq!(reason(&gpu, "power_limit_watts"), "permission");
    assert_eq!(reason(&gpu, "pcie.width"), "failed");
    assert_eq!(reason(&gpu, "clock_mhz"), "timed_out");
    assert_eq!(reason(&gpu, "processes"), "permission");
    assert_eq!(reason(&gpu, "fan_percent"), "unsupported");
    assert_eq!(gpu["temperature_celsius"], 41.0);
}

#[test]
fn impossible_values_are_missing_and_not_clamped() {
    let junk = u32::MAX;
    let gpu = read(Gpu { busy: junk, celsius: junk, milliwatts: junk, ..Gpu::geforce(0) });
    for path in ["busy_percent", "temperature_celsius", "power_watts"] {
        assert_eq!(reason(&gpu, path), "failed");
    }
}

#[test]
fn a_garbled_name_gives_way_to_the_pci_name() {
    for name in [vec![0xf8, 0x95, 0xa0], vec![b'x'; 96]] {
        let machine = Machine::new();
        machine.put("usr/share/hwdata/pci.ids", "10de  NVIDIA\n\t2702  AD103 [GeForce Test]");
        let snapshot = Nvml::new(&machine, [Gpu { name, ..Gpu::geforce(0) }]).once();
        assert_eq!(snapshot["gpus"][0]["name"], "NVIDIA GeForce Test");
    }
}

#[test]
fn only_the_clock_events_that_limit_a_gpu_are_throttle_causes() {
    let cases = [
        (99, 0x1 | 0x10 | 0x100, json!([])),
        (99, 0x4, json!(["power"])),
        (0, 0x4, json!([])),
        (99, 0x20, json!(["thermal"])),
        (99, 0x8 | 0x40, json!(["thermal"])),
        (99, 0x8 | 0x80, json!(["hardware"])),
        (99, 0x8, json!(["hardware"])),
        (99, 0x4 | 0x20 | 1 << 40, json!(["power", "thermal"])),
    ];
    let gpus = (0..).zip(&cases).map(|(n, &(busy, throttle_bits, _))| Gpu {
        busy,
        throttle_bits,
        celsius: 90,
        ..Gpu::geforce(n)
    });
    let snapshot = Nvml::new(&Machine::new(), gpus).once();
    let expected: Value = cases.into_iter().map(|(.., causes)| causes).collect();
    assert_eq!(column(&snapshot["gpus"], "throttle"), expected);
}

#[test]
fn an_old_driver_gives_what_it_has() {
    let machine = Machine::new();
    let gpu = Gpu { throttle_bits: 0x4, ..Gpu::geforce(0).running(1, MIB, 50) };
    let newer = [
        "RunningProcesses_v3",
        "GetMemoryInfo_v2",
        "nvmlGpm",
        "GetNumFans",
        "FanSpeedRPM",
        "GetNumGpuCores",
        "GetMemoryBusWidth",
        "ClocksEventReasons",
        "GetTemperatureV",
        "GetSamples",
    ];
    let gpu = &Nvml::new(&machine, [gpu]).lacking(&newer).once()["gpus"][0];
    assert_eq!(gpu["fan_percent"], 30.0);
    assert_eq!(gpu["temperature_celsius"], 41.0);
    assert_eq!(gpu["throttle"], json!(["power"]));
    assert_eq!(gpu["processes"][0]["memory_bytes"], MIB);
    assert_eq!(reason(gpu, "fan_rpm"), "unsupported");
    assert_eq!(reason(gpu, "counters"), "unsupported");
}

#[test]
fn a_driver_that_has_dropped_deprecated_calls_is_read_through_their_successors() {
    let mut gpu = Gpu { throttle_bits: 0x20, celsius: 91, ..Gpu::geforce(0) };
    gpu.fail("nvmlDeviceGetTemperature", code::DEPRECATED);
    gpu.fail("nvmlDeviceGetCurrentClocksThrottleReasons", code::DEPRECATED);
    let gpu = read(gpu);
    assert_eq!(gpu["temperature_celsius"], 91.0);
    assert_eq!(gpu["throttle"], json!(["thermal"]));
}

#[test]
fn gpm_gives_counters_and_link_traffic_without_the_blocking_call() {
    let machine = Machine::new();
    let ids = [1, 2, 3, 4, 5, 10, 12, 20, 21, 60, 61];
    let gpm = ids.map(|id| (id, f64::from(id))).into_iter().chain([(13, 250.0)]);
    let nvml = Nvml::new(&machine, [Gpu { gpm: gpm.collect(), ..Gpu::h100(0) }]);
    let gpu = &nvml.once()["gpus"][0];
    let rate = |mebibytes: u64| (mebibytes * MIB) as f64;
    let expected = json!({
        "graphics_activity": 1.0, "sm_activity": 2.0, "sm_occupancy": 3.0, "integer_activity": 4.0,
        "tensor_activity": 5.0, "dram_utilization": 10.0, "fp32_activity": 12.0,
        "fp64_activity": null, "fp16_activity": null,
        "pcie_tx": rate(20), "pcie_rx": rate(21), "nvlink_rx": rate(60), "nvlink_tx": rate(61),
    });
    assert_eq!(gpu["counters"], expected);
    assert_eq!(reason(gpu, "counters.fp64_activity"), "unsupported");
    assert_eq!(reason(gpu, "counters.fp16_activity"), "failed");
    assert_eq!(gpu["pcie"]["rx_bytes_per_second"], 21 * MIB);
    assert_eq!(nvml.count("PcieThroughput"), 0);
}

#[test]
fn link_traffic_is_measured_the_slow_way_when_gpm_is_refused() {
    let gpu = Gpu { pcie_kib_per_second: [1, 2], ..Gpu::h100(0) };
    let gpu = read(failing(gpu, "nvmlGpmSampleGet", code::NO_PERMISSION));
    assert_eq!(reason(&gpu, "counters"), "permission");
    assert_eq!(gpu["pcie"]["rx_bytes_per_second"], 2048);
}

#[test]
fn a_fast_stream_reads_static_facts_once_and_frees_its_gpm_samples() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    let mut stream = nvml.gputop().stream("50ms");
    stream.until("several samples", |snapshot| {
        assert_ne!(snapshot["gpus"][0]["missing"]["counters"]["reason"], "failed");
        nvml.count("GpmMetricsGet") >= 5
    });
    drop(stream);
    assert!(nvml.count("GpmSampleAlloc") <= nvml.count("GpmSampleFree") + 2);
    for call in ["nvmlInit", "GetName", "GetNumGpuCores", "CudaDriverVersion"] {
        assert_eq!(nvml.count(call), 1, "{call}");
    }
}
