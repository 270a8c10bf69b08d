//! Figures that amdgpu gives and that are wrong or misleading on real cards.

use serde_json::{Value, json};

use super::firmware::set_metrics;
use super::{ADDRESS, CARD, HWMON, bare, discrete, set_pool};
use crate::drm::kit::{GIB, MIB, NODE, column, fdinfo, load, near, only, watch, while_counting};
use crate::support::{Machine, Run, reason};

fn chip(device: &str) -> Machine {
    let machine = Machine::new();
    machine.card(0, ADDRESS, "amdgpu", &format!("1002:{device}"));
    machine
}

fn apu(device: &str) -> Machine {
    let machine = chip(device);
    machine.put(&format!("{HWMON}/in1_input"), 900);
    machine
}

/// Watches until `test` holds, while a client keeps one engine this busy.
fn under_load(
    machine: &Machine,
    engine: &str,
    percent: u64,
    test: impl Fn(&Value) -> bool,
) -> Value {
    machine.process(50, "program");
    machine.open(50, 5, NODE, "");
    let advance = |nanoseconds: u64| {
        let keys = format!(
            "drm-resident-vram:\t15800 MiB\ndrm-resident-gtt:\t6200 MiB\ndrm-engine-{engine}:\t{} ns",
            1 + nanoseconds * percent / 100
        );
        machine.put("proc/50/fdinfo/5", fdinfo("amdgpu", ADDRESS, 1, &keys));
    };
    while_counting(advance, || watch(&mut machine.gputop(), "the expected reading", test))
}

#[test]
fn a_load_file_that_is_absent_stuck_or_of_an_instant_gives_way_to_the_clients() {
    for (device, file) in [("13fe", None), ("744c", None), ("15d8", Some(100)), ("67df", Some(0))] {
        let machine = chip(device);
        file.inspect(|percent| machine.put(&format!("{CARD}/gpu_busy_percent"), percent));
        under_load(&machine, "gfx", 60, |gpu| near(&gpu["busy_percent"], 60.0));
    }
}

#[test]
fn full_load_is_believed_of_other_chips_and_of_a_raven_whose_file_moves() {
    let (navi, raven) = (bare(), chip("15dd"));
    let busy = format!("{CARD}/gpu_busy_percent");
    navi.put(&busy, 100);
    assert_eq!(only(&navi.once())["busy_percent"], 100.0);

    raven.put(&busy, 100);
    assert_eq!(only(&raven.once())["busy_percent"], 0.0);
    raven.put(&busy, 30);
    let mut stream = raven.gputop().stream("50ms");
    stream.until("30%", |s| s["gpus"][0]["busy_percent"] == 30.0);
    raven.put(&busy, 100);
    stream.until("100%", |s| s["gpus"][0]["busy_percent"] == 100.0);
}

#[test]
fn video_is_work_though_the_load_file_leaves_it_out() {
    let machine = bare();
    machine.put(&format!("{CARD}/gpu_busy_percent"), 0);
    let names_engine = |gpu: &Value| {
        gpu["verdict"]["evidence"].as_str().is_some_and(|text| text.starts_with("encode engine"))
    };
    let gpu = under_load(&machine, "enc", 90, names_engine);
    assert_eq!(json!([gpu["busy_percent"], gpu["verdict"]["kind"]]), json!([0.0, "busy"]));
}

#[test]
fn a_model_that_works_from_system_memory_is_spilling_only_while_vram_is_full() {
    for (used, kind) in [(16300, "spilling"), (9000, "underused")] {
        let machine = bare();
        machine.put(&format!("{CARD}/gpu_busy_percent"), 62);
        set_pool(&machine, "vram", used * MIB, 16 * GIB);
        let gpu = under_load(&machine, "compute", 60, is_compute_job);
        assert_eq!(gpu["processes"][0]["system_memory_bytes"], 6200 * MIB);
        assert_eq!(gpu["verdict"]["kind"], kind);
    }
}

#[test]
fn a_radeon_that_reads_100_under_a_waiting_job_is_idle_only_at_its_lowest_memory_clock() {
    for (hertz, kind) in [(96_000_000, "idle"), (1_258_000_000, "stalled")] {
        let gpu = under_load(&radeon(0, 44, 160, hertz), "compute", 1, is_compute_job);
        assert_eq!(gpu["verdict"]["kind"], kind);
    }
}

#[test]
fn a_power_cap_under_its_default_is_named_with_both() {
    let gpu = under_load(&radeon(40, 119, 120, 1_258_000_000), "compute", 90, is_compute_job);
    assert_eq!(gpu["verdict"]["kind"], "power_capped");
    let advice = gpu["verdict"]["advice"].as_str().unwrap();
    assert!(advice.starts_with("its limit is 120 W, and 160 W at stock"), "{advice}");
}

/// A fully busy card whose stock limit is 160 W.
fn radeon(memory_load: u64, watts: u64, limit: u64, memory_hertz: u64) -> Machine {
    let machine = bare();
    machine.put(&format!("{CARD}/gpu_busy_percent"), 100);
    machine.put(&format!("{CARD}/mem_busy_percent"), memory_load);
    machine.put(&format!("{CARD}/pp_dpm_mclk"), "0: 96Mhz *\n1: 456Mhz\n2: 1258Mhz");
    machine.put(&format!("{HWMON}/freq2_input"), memory_hertz);
    for (file, watts) in [("average", watts), ("cap", limit), ("cap_default", 160)] {
        machine.put(&format!("{HWMON}/power1_{file}"), watts * 1_000_000);
    }
    machine
}

fn is_compute_job(gpu: &Value) -> bool {
    gpu["processes"][0]["compute"] == true
}

#[test]
fn an_apus_pool_is_bounded_by_the_ram_that_exists_and_is_available() {
    // The host has 64 GiB, half of it available. Only the MI300A's VRAM is part of that.
    for (device, expected) in [("1586", [96 + 64, 95 + 32]), ("74a0", [64, 32])] {
        let machine = apu(device);
        set_pool(&machine, "vram", GIB, 96 * GIB);
        set_pool(&machine, "gtt", 0, 108 * GIB);
        let memory = &only(&machine.once())["memory"];
        assert_eq!(
            [&memory["total_bytes"], &memory["free_bytes"]],
            expected.map(|gib| gib * GIB).each_ref()
        );
    }
}

#[test]
fn watts_that_the_kernel_took_for_milliwatts_are_missing() {
    let machine = apu("13c0");
    machine.put(&format!("{HWMON}/power1_input"), 47_000);
    assert_eq!(reason(&only(&machine.once()), "power_watts"), "failed");
}

#[test]
fn a_clock_above_the_rated_one_raises_the_maximum() {
    let machine = discrete();
    machine.put(&format!("{CARD}/pp_dpm_sclk"), "0: 500Mhz\n1: 2371Mhz *");
    machine.put(&format!("{HWMON}/freq1_input"), 2_900_000_000u64);
    let mut stream = machine.gputop().stream("50ms");
    stream.next();
    machine.put(&format!("{HWMON}/freq1_input"), 500_000_000);
    let gpu = only(&stream.until("the lower clock", |s| s["gpus"][0]["clock_mhz"] == 500));
    assert_eq!(gpu["max_clock_mhz"], 2900);
    assert!(gpu["partial"]["max_clock_mhz"].is_object());
}

#[test]
fn an_apus_own_throttle_bits_become_causes_without_those_of_the_cpu() {
    for (bits, expected) in [
        (1 << 1, json!(["power"])),
        (1 << 5 | 1 << 12, json!(["thermal", "current"])),
        (1 << 4 | 1 << 9 | 1 << 11, json!([])),
    ] {
        let machine = apu("15bf");
        machine.put(&format!("{CARD}/gpu_busy_percent"), 90);
        set_metrics(&machine, [2, 1], 120, &[(4, 9000), (108, bits), (110, 0)]);
        assert_eq!(only(&machine.once())["throttle"], expected);
    }
}

#[test]
fn heat_is_laid_to_the_sensor_at_its_limit_in_the_users_unit() {
    let machine = discrete();
    machine.fill(HWMON, &[("temp1_crit", "100000"), ("temp2_input", "109000")]);
    let hotspot_bit = [(6, 109), (112, 0), (114, 0), (116, 1 << 4), (118, 0)];
    set_metrics(&machine, [1, 3], 120, &hotspot_bit);
    let text = |flags: &[&str]| machine.gputop().arg("--once").args(flags).text();
    assert!(text(&[]).contains("slowed by heat, hotspot at 109°C"));
    for flags in [&["--fahrenheit"][..], &["--fahrenheit", "--json"]] {
        assert!(text(flags).contains("slowed by heat, hotspot at 228°F"));
    }
}

#[test]
fn a_fixed_performance_level_is_a_throttle_cause() {
    let machine = discrete();
    set_metrics(&machine, [1, 3], 120, &[(112, 0), (114, 0), (116, 0), (118, 0)]);
    for (level, expected) in [("manual", json!([])), ("low", json!(["setting"]))] {
        machine.put(&format!("{CARD}/power_dpm_force_performance_level"), level);
        assert_eq!(only(&machine.once())["throttle"], expected);
    }
}

#[test]
fn a_program_that_opens_every_gpu_is_listed_where_it_uses_one() {
    let machine = bare();
    machine.card(1, "0000:04:00.0", "amdgpu", "1002:744c");
    machine.process(50, "python");
    let holding = |kib: u64| format!("drm-resident-gtt:\t2048 KiB\ndrm-resident-vram:\t{kib} KiB");
    machine.open(50, 5, NODE, &fdinfo("amdgpu", ADDRESS, 1, &holding(12)));
    machine.open(
        50,
        6,
        "/dev/dri/renderD129",
        &fdinfo("amdgpu", "0000:04:00.0", 2, &holding(1 << 20)),
    );
    let gpus = &machine.once()["gpus"];
    assert_eq!(gpus[0]["processes"], json!([]));
    assert_eq!(column(&gpus[1]["processes"], "pid"), json!([50]));
}

#[test]
fn a_card_gets_its_name_where_the_systems_lists_are_old_or_unhelpful() {
    for (device, revision, name) in [
        ("7550", "0xc0", "AMD Radeon RX 9070 XT"),
        ("1586", "0xc1", "AMD Radeon 8060S (Strix Halo)"),
        ("163f", "0xae", "AMD Steam Deck GPU (Van Gogh)"),
        ("7550", "0xee", "AMD Radeon RX 9070 Newer"),
    ] {
        let machine = chip(device);
        machine.put(&format!("{CARD}/revision"), revision);
        let list = "163F,\tAE,\tAMD Custom GPU 0405\n1586,\tC1,\tAMD Radeon Graphics\n\
                    7550,\tEE,\tAMD Radeon RX 9070 Newer";
        machine.put("usr/share/libdrm/amdgpu.ids", list);
        assert_eq!(only(&machine.once())["name"], name);
    }
}

#[test]
fn a_polaris_that_is_kept_full_out_of_view_does_not_read_as_its_compositor() {
    let machine = chip("67df");
    machine.remove("proc/2");
    machine.put(&format!("{CARD}/gpu_busy_percent"), 100);
    let gpu = under_load(&machine, "gfx", 20, |gpu| near(load(gpu, "render"), 20.0));
    assert_eq!(gpu["busy_percent"], 100.0);
}

#[test]
fn a_program_is_a_compute_job_if_it_hardly_renders() {
    for (render, compute) in [(41_000u64, true), (30_000_000_000, false)] {
        let machine = discrete();
        machine.process(50, "program");
        let keys = format!("drm-engine-gfx:\t{render} ns\ndrm-engine-compute:\t90000000000 ns");
        machine.open(50, 5, NODE, &fdinfo("amdgpu", ADDRESS, 1, &keys));
        assert_eq!(only(&machine.once())["processes"][0]["compute"], compute);
    }
}
