//! Apple Silicon, from captures that the tests write. `tests/hardware/apple.py` has a real one.

use serde_json::{Value, json};

use crate::drm::kit::{GIB, column};
use crate::support::{Machine, Run, parse, reason};

/// The clocks are out of order, as an M4 Max's are.
const CLOCKS_MHZ: [u32; 4] = [0, 400, 1600, 1200];

pub fn mac(machine: Machine, samples: &[Value]) -> Machine {
    chip(&machine, "Apple M4 Max", 40);
    for (number, sample) in samples.iter().enumerate() {
        machine.put(&format!("apple/{number}.json"), sample);
    }
    machine
}

fn chip(machine: &Machine, model: &str, cores: u32) {
    let row = |mhz: u32| [(mhz * 1_000_000).to_le_bytes(), 700u32.to_le_bytes()].concat();
    let chip = json!({
        "model": model, "gpu-core-count": cores, "IONameMatched": "gpu,t6041",
        "IOClass": "AGXAcceleratorG16X", "voltage-states9": CLOCKS_MHZ.map(row).concat(),
    });
    machine.put("apple/chip.json", chip);
}

/// A sample of one second, with these times spent in the states `OFF`, `P1` and so on.
pub fn sample(times: &[u64]) -> Value {
    let name = |state| if state == 0 { "OFF".into() } else { format!("P{state}") };
    let states: Vec<_> = (0..16).map(|n| (name(n), times.get(n).unwrap_or(&0))).collect();
    json!({
        "seconds": 1.0,
        "channels": {
            "GPUPH": {"states": states},
            "GPU Energy": {"unit": "nJ", "value": 122_000_000},
            "GPU_CLTM": {"states": [["P2", 0], ["NO_CLTM", 24]]},
            "GPU_PPM": {"states": [["50-59%", 0], ["100%", 24]]},
        },
        "PerformanceStatistics": {
            "Device Utilization %": 0, "In use system memory": 10 * GIB,
            "In use system memory (driver)": 0, "recoveryCount": 2,
        },
        "recommendedMaxWorkingSetSize": 48 * GIB,
        "available_bytes": 30 * GIB,
        "sensors": {"Tg0K": 5.0, "Tg0L": 91.25},
    })
}

pub fn client(pid: u32, name: &str, milliseconds: u64) -> Value {
    json!({
        "IOUserClientCreator": format!("pid {pid}, {name}"),
        "AppUsage": [{"API": "Metal", "accumulatedGPUTime": milliseconds * 1_000_000}],
    })
}

fn gpu_of(sample: Value) -> Value {
    mac(Machine::new(), &[sample]).once()["gpus"][0].take()
}

#[test]
fn the_gauges_come_from_states_energy_and_metals_limit() {
    let machine = mac(Machine::new(), &[sample(&[6, 6, 12])]);
    let gpu = &machine.gputop().args(["--gpu", "apple-t6041"]).once()["gpus"][0];
    let fields = ["vendor", "name", "kind", "busy_percent", "clock_mhz", "max_clock_mhz"];
    let expected = json!(["apple", "Apple M4 Max", "integrated", 75.0, 1200, 1600]);
    assert_eq!(json!(fields.map(|field| &gpu[field])), expected);
    assert_eq!([&gpu["power_watts"], &gpu["temperature_celsius"]], [0.122, 91.3]);
    let memory = ["kind", "total_bytes", "used_bytes", "free_bytes"].map(|it| &gpu["memory"][it]);
    assert_eq!(json!(memory), json!(["unified", 48 * GIB, 10 * GIB, 30 * GIB]));
    assert!(machine.gputop().arg("doctor").text().contains("experimental"));
}

#[test]
fn the_verdict_heeds_the_clock() {
    let desktop = gpu_of(sample(&[87, 13]));
    assert_eq!(desktop["verdict"]["kind"], "idle");
    let slow = gpu_of(sample(&[0, 24]));
    assert_eq!(slow["verdict"]["evidence"], "25% used: on 100% of the time, at 400 of 1600 MHz");
}

#[test]
fn a_clock_that_a_limit_holds_down_is_no_sign_of_little_work() {
    for (channel, cause, kind) in
        [("GPU_CLTM", "thermal", "thermal"), ("GPU_PPM", "power", "power_capped")]
    {
        let mut sample = sample(&[0, 24]);
        sample["channels"][channel]["states"][0][1] = json!(240);
        let gpu = gpu_of(sample);
        assert_eq!((&gpu["throttle"], &gpu["verdict"]["kind"]), (&json!([cause]), &json!(kind)));
    }
}

#[test]
fn a_processs_load_is_the_growth_of_each_of_its_clients() {
    let mut sample = sample(&[0, 24]);
    sample["clients_before"] = json!({
        "1": client(50, "Python", 9000), "2": client(50, "Python", 100), "4": client(60, "Dock", 7),
    });
    sample["clients"] = json!({
        "2": client(50, "Python", 400), "3": client(50, "Python", 200), "4": client(60, "Dock", 7),
        "5": client(70, "unused", 0), "6": {"IOUserClientCreator": "kernel"},
    });
    let machine = mac(Machine::new(), &[sample]);
    machine.process(50, "Python train.py");
    let gpu = &machine.once()["gpus"][0];
    assert_eq!(column(&gpu["processes"], "pid"), json!([50, 60]));
    assert_eq!(column(&gpu["processes"], "busy_percent"), json!([50.0, 0.0]));
    assert_eq!(reason(&gpu["processes"][0], "memory_bytes"), "unsupported");
    assert_eq!(gpu["verdict"]["kind"], "underused");
}

#[test]
fn without_ioreport_the_drivers_load_is_a_lower_bound_and_proves_no_idleness() {
    let mut sample = sample(&[]);
    sample["channels"] = json!({});
    let gpu = gpu_of(sample);
    assert_eq!(gpu["partial"]["busy_percent"]["reason"], "unsupported");
    assert_eq!([reason(&gpu, "verdict"), reason(&gpu, "clock_mhz")], ["unsupported"; 2]);
}

#[test]
fn what_cannot_be_made_sense_of_is_missing_alone() {
    let mut sample = sample(&[0, 0, 0, 0, 24]);
    sample["channels"]["GPU Energy"] = json!({"unit": "nJ", "value": i64::MIN});
    sample["PerformanceStatistics"]["In use system memory"] = json!(50 * GIB);
    let gpu = gpu_of(sample);
    assert_eq!([reason(&gpu, "clock_mhz"), reason(&gpu, "power_watts")], ["unsupported"; 2]);
    assert_eq!(gpu["busy_percent"], 100.0);
    assert_eq!([&gpu["memory"]["used_bytes"], &gpu["memory"]["free_bytes"]], [50 * GIB, 0]);
}

#[test]
fn a_reset_while_gputop_runs_is_a_fault() {
    let mut later = sample(&[24]);
    later["PerformanceStatistics"]["recoveryCount"] = json!(3);
    let gpu = &mac(Machine::new(), &[sample(&[24]), later]).once()["gpus"][0];
    assert_eq!(gpu["faults"][0]["detail"], "GPU resets since gputop started: 1");
}

#[test]
fn the_spec_sheet_tells_chips_apart_by_their_cores() {
    let machine = mac(Machine::new(), &[sample(&[24])]);
    for (model, cores, gigabytes) in [
        ("Apple M4 Max", 40, 546.0),
        ("Apple M4 Max", 32, 410.0),
        ("Apple M4 Pro", 16, 273.0),
        ("Apple M4", 10, 120.0),
    ] {
        chip(&machine, model, cores);
        let sheet = parse(&machine.gputop().args(["specs", "--json"]).text());
        let bandwidth = &sheet["gpus"][0]["specs"]["memory_bytes_per_second"]["value"];
        assert_eq!(bandwidth.as_f64(), Some(gigabytes * 1e9), "{model}: {sheet}");
    }
}
