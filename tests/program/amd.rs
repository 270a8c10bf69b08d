//! AMD GPUs under amdgpu and radeon.

mod checks;
mod firmware;
mod link;
mod rocm;

use serde_json::json;

use crate::drm::kit::{
    GIB, MIB, NODE, column, detail, fdinfo, load, near, note, only, unprivileged, watch,
    while_counting,
};
use crate::support::{Machine, Run, reason};

const ADDRESS: &str = "0000:03:00.0";
const CARD: &str = "sys/devices/pci0000:00/0000:03:00.0";
const HWMON: &str = "sys/devices/pci0000:00/0000:03:00.0/hwmon/hwmon2";

/// A machine with one amdgpu card that offers nothing yet.
fn bare() -> Machine {
    let machine = Machine::new();
    machine.card(0, ADDRESS, "amdgpu", "1002:744c");
    machine
}

fn set_pool(machine: &Machine, pool: &str, used: u64, total: u64) {
    machine.put(&format!("{CARD}/mem_info_{pool}_used"), used);
    machine.put(&format!("{CARD}/mem_info_{pool}_total"), total);
}

fn discrete() -> Machine {
    let machine = bare();
    machine.put(&format!("{CARD}/gpu_busy_percent"), 87);
    set_pool(&machine, "vram", 6 * GIB, 24 * GIB);
    set_pool(&machine, "gtt", GIB, 32 * GIB);
    machine.fill(
        HWMON,
        &[
            ("name", "amdgpu"),
            ("temp1_label", "edge"),
            ("temp1_input", "61000"),
            ("temp2_label", "junction"),
            ("temp2_input", "78000"),
            ("temp2_crit", "110000"),
            ("power1_average", "288000000"),
            ("power1_input", "301000000"),
            ("power1_cap", "327000000"),
            ("freq1_input", "2480000000"),
            ("freq2_input", "1249000000"),
            ("fan1_input", "1450"),
            ("pwm1", "102"),
        ],
    );
    machine
}

#[test]
fn a_discrete_card_has_every_gauge_in_its_unit() {
    let machine = discrete();
    machine.process(50, "game");
    let memory = "drm-memory-vram:\t2048 KiB\ndrm-memory-gtt: \t4096 KiB";
    machine.open(50, 5, NODE, &fdinfo("amdgpu", ADDRESS, 1, memory));
    let gpu = only(&machine.once());
    let expected = json!({
        "vendor": "amd", "kind": "discrete", "busy_percent": 87.0, "temperature_celsius": 61.0,
        "power_watts": 288.0, "power_limit_watts": 327.0, "fan_percent": 40.0, "fan_rpm": 1450,
        "clock_mhz": 2480, "memory_clock_mhz": 1249, "hotspot_celsius": 78.0,
        "memory": {"kind": "dedicated", "total_bytes": 24 * GIB, "used_bytes": 6 * GIB, "free_bytes": 18 * GIB, "gtt_used_bytes": GIB, "full_in_seconds": null},
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&gpu[key], value, "{key}");
    }
    assert_eq!(detail(&gpu, "Sensors", "junction"), 78.0);
    assert_eq!(gpu["processes"][0]["memory_bytes"], 2 * MIB);
}

#[test]
fn each_sensor_fails_alone() {
    let machine = discrete();
    machine.remove(&format!("{HWMON}/temp1_input"));
    machine.put(&format!("{HWMON}/power1_average"), "");
    machine.put(&format!("{HWMON}/freq1_input"), "fast");
    machine.put(&format!("{CARD}/gpu_busy_percent"), 4_294_967_295u32);
    let gpu = only(&unprivileged(&machine, &[&format!("{HWMON}/fan1_input")], Run::once));
    assert_eq!([&gpu["temperature_celsius"], &gpu["power_watts"]], [78.0, 301.0]);
    assert_eq!(reason(&gpu, "clock_mhz"), "failed");
    assert_eq!(reason(&gpu, "busy_percent"), "failed");
    assert_eq!(reason(&gpu, "fan_rpm"), "permission");
    assert_eq!(gpu["memory_clock_mhz"], 1249);
}

#[test]
fn a_radeon_card_gives_its_few_sensors_and_no_load() {
    let machine = Machine::new();
    machine.card(0, ADDRESS, "radeon", "1002:6818");
    machine.fill(HWMON, &[("temp1_input", "27000"), ("pwm1", "51"), ("freq1_input", "300000000")]);
    let gpu = only(&machine.once());
    assert_eq!([&gpu["vendor"], &gpu["driver"], &gpu["kind"]], ["amd", "radeon", "discrete"]);
    assert_eq!([&gpu["temperature_celsius"], &gpu["fan_percent"]], [27.0, 20.0]);
    assert_eq!(gpu["clock_mhz"], 300);
    for path in ["busy_percent", "engines", "power_watts", "memory.used_bytes"] {
        assert_eq!(reason(&gpu, path), "unsupported");
    }
    assert!(note(&gpu, "missing", "fan_rpm").contains("duty cycle"));
}

#[test]
fn an_apu_and_its_processes_count_the_carve_out_and_gtt_together() {
    // A small carve-out shows that a card is an APU. With a large carve-out, the northbridge's
    // voltage sensor shows it.
    for (carve_out, sensor) in [(512 * MIB, "in0_input"), (16 * GIB, "in1_input")] {
        let machine = bare();
        machine.put(&format!("{HWMON}/{sensor}"), 800);
        set_pool(&machine, "vram", 100 * MIB, carve_out);
        set_pool(&machine, "gtt", 25 * GIB, 48 * GIB);
        machine.process(50, "llama-server");
        let memory = "drm-memory-vram:\t4096 KiB\ndrm-memory-gtt: \t25165824 KiB";
        machine.open(50, 5, NODE, &fdinfo("amdgpu", ADDRESS, 1, memory));
        let gpu = only(&machine.once());
        assert_eq!([&gpu["kind"], &gpu["memory"]["kind"]], ["integrated", "unified"]);
        assert_eq!(gpu["memory"]["total_bytes"], carve_out + 48 * GIB);
        assert_eq!(gpu["memory"]["used_bytes"], 100 * MIB + 25 * GIB);
        assert_eq!(gpu["processes"][0]["memory_bytes"], 4 * MIB + 24 * GIB);
        assert_eq!(detail(&gpu, "Memory pools", "VRAM total"), carve_out);
        assert_eq!(detail(&gpu, "Memory pools", "Borrowed RAM total"), 48 * GIB);
        assert_eq!(reason(&gpu, "pcie.width"), "unsupported");
    }
}

#[test]
fn the_name_is_the_boards_own_then_the_marketed_one_then_the_chips() {
    let machine = bare();
    let name = || only(&machine.once())["name"].clone();
    let chips = |name: &str| format!("1002  Advanced Micro Devices\n\t744c  {name}");
    machine.put("usr/share/hwdata/pci.ids", chips("Navi 31 [Radeon RX 7900 XT/7900 XTX]"));
    assert_eq!(name(), "AMD Radeon RX 7900 XT/7900 XTX");
    machine.put("usr/share/hwdata/pci.ids", chips("VanGogh [AMD Custom GPU 0405]"));
    assert_eq!(name(), "AMD Custom GPU 0405");

    machine.put(
        "usr/share/libdrm/amdgpu.ids",
        "# ids\n1.0.0\n744C,\tC8,\tAMD Radeon RX 7900 XTX\n744C,\tCC,\tAMD Radeon RX 7900 XT",
    );
    machine.fill(CARD, &[("revision", "0xcc"), ("product_name", "")]);
    assert_eq!(name(), "AMD Radeon RX 7900 XT");
    machine.put(&format!("{CARD}/product_name"), "AMD Instinct MI300X OAM");
    assert_eq!(name(), "AMD Instinct MI300X OAM");
}

#[test]
fn the_present_clock_is_not_taken_for_an_end_of_the_range() {
    let machine = bare();
    for levels in [
        "0: 500Mhz\n1: 31Mhz *\n2: 2219Mhz",
        "0: 500Mhz\n1: 2710Mhz *\n2: 2219Mhz",
        "S: 19Mhz *\n0: 500Mhz\n1: 2219Mhz",
        "0: 2219Mhz\n1: 500Mhz *\n2: 0Mhz",
    ] {
        machine.put(&format!("{CARD}/pp_dpm_sclk"), levels);
        let gpu = only(&machine.once());
        let range = [detail(&gpu, "Clock ranges", "core lowest"), &gpu["max_clock_mhz"]];
        assert_eq!(range, [500, 2219], "{levels}");
    }
}

#[test]
fn video_is_one_media_figure_where_one_ring_both_encodes_and_decodes() {
    for (version, engine, video_engines) in
        [(4, "media", json!(["media"])), (3, "encode", json!(["decode", "encode"]))]
    {
        let machine = bare();
        machine.put(&format!("{CARD}/ip_discovery/die/0/UVD/0/major"), version);
        machine.process(50, "mpv");
        machine.open(50, 5, NODE, "");
        let advance = |ns: u64| {
            let time = format!("drm-engine-enc:\t{} ns", ns * 3 / 10);
            machine.put("proc/50/fdinfo/5", fdinfo("amdgpu", ADDRESS, 1, &time));
        };
        let mut gpu = while_counting(advance, || {
            watch(&mut machine.gputop(), "30% video", |gpu| near(load(gpu, engine), 30.0))
        });
        assert_eq!(load(&gpu["processes"][0], engine), load(&gpu, engine));
        gpu["engines"].as_array_mut().unwrap().retain(|engine| engine["class"] == "video");
        assert_eq!(column(&gpu["engines"], "name"), video_engines);
    }
}
