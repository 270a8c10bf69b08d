//! Figures that a driver gives and that are wrong or misleading on real cards.

use serde_json::json;

use super::{GIB, MIB, column, failing, read};
use crate::support::nvml::{Gpu, Nvml, Process, Sample, code};
use crate::support::{Machine, Run, reason};

/// `NVML_FI_DEV_GET_GPU_RECOVERY_ACTION` and `NVML_FI_DEV_MEMORY_TEMP`.
const RECOVERY_ACTION: u32 = 230;
const MEMORY_TEMPERATURE: u32 = 82;

#[test]
fn load_is_the_mean_of_the_drivers_samples_and_not_its_latest_figure() {
    let steps = [vec![100, 0, 0, 0, 0], vec![50, 0, 0, 0, 0]];
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu { busy: 100, load_steps: steps, ..Gpu::geforce(0) }]);
    let snapshot = nvml.gputop().stream("10s").next();
    let load = |key: &str| snapshot["gpus"][0][key].as_f64().unwrap();
    assert!((18.0..=22.0).contains(&load("busy_percent")), "{snapshot}");
    assert!((9.0..=11.0).contains(&load("memory_busy_percent")), "{snapshot}");
    assert_eq!(load("busy_min_percent"), 0.0);
}

#[test]
fn without_samples_gpm_gives_the_load_of_the_interval() {
    let mut gpu = Gpu { busy: 100, ..Gpu::h100(0) };
    gpu.gpm.insert(1, 14.0);
    let gpu = read(gpu);
    assert_eq!(gpu["busy_percent"], 14.0);
    assert_eq!(crate::support::reason(&gpu, "busy_min_percent"), "unsupported");
}

#[test]
fn bursts_much_shorter_than_the_interval_read_starved() {
    let gpu = Gpu {
        load_steps: [[vec![97; 2], vec![0; 8]].concat(), Vec::new()],
        ..Gpu::geforce(0).running(1, GIB, 0)
    };
    let machine = Machine::new();
    let snapshot = Nvml::new(&machine, [gpu]).gputop().stream("10s").next();
    assert_eq!(snapshot["gpus"][0]["verdict"]["kind"], "starved");
}

#[test]
fn a_busy_encoder_is_work_but_no_part_of_the_load() {
    let load_steps = [vec![1], vec![0]];
    let gpu = read(Gpu { encoder: 97, load_steps, ..Gpu::geforce(0).running(1, GIB, 1) });
    assert_eq!(gpu["busy_percent"], 1.0);
    assert_eq!(
        gpu["verdict"],
        json!({"kind": "busy", "evidence": "encode engine at 97%", "cause": null,
               "advice": "that engine is the limit, and not the GPU's cores"})
    );
}

#[test]
fn a_gb10s_stuck_memory_load_is_missing_and_gives_no_verdict() {
    let gb10 = Gpu { capability: [12, 1], ..Gpu::geforce(0).running(1, GIB, 100) };
    let gpu = read(gb10);
    assert_eq!(reason(&gpu, "memory_busy_percent"), "unsupported");
    assert_eq!(gpu["verdict"]["kind"], "busy");
}

#[test]
fn power_far_from_what_the_card_can_draw_is_missing() {
    let drawing =
        |milliwatts| read(Gpu { milliwatts, limit_milliwatts: 80_000, ..Gpu::geforce(0) });
    assert_eq!(reason(&drawing(590_000), "power_watts"), "failed");
    assert_eq!(reason(&drawing(75), "power_watts"), "failed");
    assert_eq!(drawing(110_000)["power_watts"], 110.0);
    let laptop = Gpu { name: "RTX 4060 Laptop GPU".into(), milliwatts: 752_000, ..Gpu::geforce(0) };
    let without_limit = failing(laptop, "nvmlDeviceGetEnforcedPowerLimit", code::NOT_SUPPORTED);
    assert_eq!(reason(&read(without_limit), "power_watts"), "failed");
}

#[test]
fn a_thermal_bit_counts_only_if_some_sensor_is_warm() {
    let flagged = |celsius, milliwatts| Gpu {
        busy: 99,
        throttle_bits: 0x20,
        celsius,
        milliwatts,
        ..Gpu::geforce(0)
    };
    assert_eq!(read(flagged(38, 300_000))["throttle"], json!([]));
    assert_eq!(read(flagged(56, 60_000))["throttle"], json!([]));
    // A GeForce does not report its memory's temperature.
    let evidence = &read(flagged(56, 300_000))["verdict"]["evidence"];
    assert_eq!(evidence, "slowed by heat elsewhere on the board, core at 56°C, 210 of 3165 MHz");

    let mut hot_memory = flagged(48, 60_000);
    hot_memory.fields.insert(MEMORY_TEMPERATURE, 96);
    let evidence = &read(hot_memory)["verdict"]["evidence"];
    assert_eq!(evidence, "slowed by heat, memory at 96°C, 210 of 3165 MHz");
}

#[test]
fn a_clock_setting_counts_only_under_load() {
    let locked = |busy| read(Gpu { throttle_bits: 0x2, ..Gpu::geforce(0).running(1, GIB, busy) });
    assert_eq!(locked(0)["throttle"], json!([]));
    let working = locked(80);
    assert_eq!(working["throttle"], json!(["setting"]));
    let evidence = "80% busy, held down by a clock setting, 210 of 3165 MHz";
    assert!(working["verdict"]["evidence"].as_str().unwrap().starts_with(evidence), "{working}");
}

#[test]
fn processes_that_take_turns_share_the_gpus_load() {
    let mut gpu = Gpu::geforce(0).running(1, GIB, 99).running(2, GIB, 99);
    gpu.graphics.push(Process::new(3, MIB));
    gpu.samples.push(Sample { pid: 3, sm: 2, ..Sample::default() });
    assert_eq!(column(&read(gpu)["processes"], "busy_percent"), json!([49.5, 49.5, 1.0]));
}

#[test]
fn a_request_for_a_reset_is_a_fault_however_the_driver_makes_it() {
    let recovering = |action| {
        let mut gpu = Gpu::geforce(0);
        gpu.fields.insert(RECOVERY_ACTION, action);
        gpu
    };
    assert_eq!(read(recovering(0))["verdict"]["kind"], "idle");
    let calls = ["FanSpeed_v2", "PowerUsage", "FieldValues", "EncoderUtilization"];
    let refusing = calls.map(|call| {
        failing(Gpu::geforce(0), &format!("nvmlDeviceGet{call}"), code::RESET_REQUIRED)
    });
    let without_load = failing(recovering(1), "nvmlDeviceGetUtilizationRates", code::NOT_SUPPORTED);
    for gpu in [recovering(1), recovering(2), without_load].into_iter().chain(refusing) {
        let gpu = read(gpu);
        assert_eq!(gpu["verdict"]["kind"], "fault", "{gpu}");
        assert_eq!(column(&gpu["faults"], "serious"), json!([true]));
    }
}

#[test]
fn an_xid_is_serious_if_the_catalogue_asks_for_more_than_a_restart_of_the_program() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0), Gpu::h100(1)]);
    let mut stream = nvml.gputop().stream("50ms");
    stream.next();
    let harmless = [8, 13, 31, 32, 43, 45, 63, 69, 92, 94, 121, 137];
    let serious = [48, 62, 64, 74, 79, 95, 109, 119, 140, 999];
    nvml.edit(|driver| {
        driver.gpus[0].xids.extend(harmless);
        driver.gpus[1].xids.extend(serious);
    });
    let has_all = |s: &serde_json::Value| (0..2).all(|n| s["gpus"][n]["faults"] != json!([]));
    let gpus = &stream.until("the Xids", has_all)["gpus"];
    assert_eq!(column(&gpus[0]["faults"], "serious"), json!(harmless.map(|_| false)));
    assert_eq!(column(&gpus[1]["faults"], "serious"), json!(serious.map(|_| true)));
    assert_eq!([&gpus[0]["verdict"]["kind"], &gpus[1]["verdict"]["kind"]], ["idle", "fault"]);
}

#[test]
fn a_desktops_programs_are_no_compute_jobs_though_nvml_lists_them_so() {
    let machine = Machine::new();
    let programs = [
        ("nautilus", 30 * MIB),
        ("kwin_wayland", 2 * GIB),
        ("Z:\\games\\Game.exe", 6 * GIB),
        ("python simulate.py", 4 * GIB),
    ];
    let mut gpu = Gpu::geforce(0);
    for (pid, (command, bytes)) in (50..).zip(programs) {
        machine.process(pid, command);
        gpu.compute.push(Process::new(pid, bytes));
        gpu.graphics.push(Process::new(pid, bytes));
    }
    let processes = &Nvml::new(&machine, [gpu]).once()["gpus"][0]["processes"];
    assert_eq!(column(processes, "compute"), json!([false, false, false, true]));
}

#[test]
fn a_game_or_a_transcode_with_a_compute_context_is_not_underused() {
    let kind = |command: &str, change: fn(&mut Gpu)| {
        let machine = Machine::new();
        machine.process(50, command);
        let mut gpu = Gpu::geforce(0).running(50, 4 * GIB, 20);
        change(&mut gpu);
        Nvml::new(&machine, [gpu]).once()["gpus"][0]["verdict"]["kind"].take()
    };
    let draws = |gpu: &mut Gpu| gpu.graphics = gpu.compute.clone();
    assert_eq!([kind("python", draws), kind("game", draws)], ["underused", "busy"]);
    assert_eq!(kind("ffmpeg", |gpu| gpu.encoder = 15), "busy");
}
