//! Which devices count as GPUs, drivers that gputop does not know, and what all read from fdinfo.

mod boards;
mod clients;
pub mod kit;
mod npus;
mod privileged;

use serde_json::json;

use self::kit::{GIB, MIB, NODE, column, fdinfo, load, near, note, only, watch, while_counting};
use crate::support::{Machine, reason};

const MALI: &str = "sys/devices/platform/fb000000.gpu";

fn mali() -> Machine {
    let machine = Machine::new();
    machine.put(&format!("{MALI}/uevent"), "DRIVER=panfrost\nOF_NAME=gpu");
    machine.fill(
        &format!("{MALI}/devfreq/fb000000.gpu"),
        &[("cur_freq", "300000000"), ("max_freq", "800000000")],
    );
    machine.drm(MALI, 0);
    machine.process(50, "weston");
    machine
}

#[test]
fn a_gpu_on_a_system_on_a_chip_has_load_clock_and_shared_memory() {
    let machine = mali();
    machine.put(&format!("{MALI}/profiling"), 1);
    machine.open(50, 5, NODE, "");
    let advance = |ns: u64| {
        let engines = format!(
            "drm-engine-fragment:\t{} ns\ndrm-cycles-fragment:\t7\ndrm-maxfreq-fragment:\t800000000 Hz\n\
             drm-engine-vertex-tiler:\t0 ns",
            ns * 2 / 5
        );
        let memory = "drm-total-memory:\t90 MiB\ndrm-resident-memory:\t64 MiB";
        let text = format!("drm-driver:\tpanfrost\ndrm-client-id:\t3\n{engines}\n{memory}");
        machine.put("proc/50/fdinfo/5", text);
    };
    let gpu = while_counting(advance, || {
        watch(&mut machine.gputop(), "40% load", |gpu| near(&gpu["busy_percent"], 40.0))
    });
    assert_eq!([&gpu["id"], &gpu["vendor"], &gpu["kind"]], ["fb000000.gpu", "other", "integrated"]);
    assert_eq!(load(&gpu, "fragment"), &gpu["busy_percent"]);
    assert_eq!([&gpu["clock_mhz"], &gpu["max_clock_mhz"]], [300, 800]);
    assert_eq!([&gpu["memory"]["used_bytes"], &gpu["memory"]["total_bytes"]], [64 * MIB, 64 * GIB]);
    assert_eq!(reason(&gpu, "pcie.generation"), "unsupported");
}

#[test]
fn a_mali_that_is_not_profiling_says_how_to_turn_that_on() {
    let machine = mali();
    machine.put(&format!("{MALI}/profiling"), 0);
    machine.open(50, 5, NODE, "drm-driver:\tpanfrost\ndrm-client-id:\t3\ndrm-total-memory:\t4096");
    let gpu = only(&machine.once());
    for owner in [&gpu, &gpu["processes"][0]] {
        assert!(note(owner, "missing", "busy_percent").contains("fb000000.gpu/profiling"));
    }
    assert_eq!(gpu["processes"][0]["memory_bytes"], 4096);
}

#[test]
fn a_gpu_on_a_system_on_a_chip_is_read_though_it_suspends_between_frames() {
    let machine = mali();
    machine.put(&format!("{MALI}/power/runtime_status"), "suspended");
    machine.open(50, 5, NODE, "drm-driver:\tpanfrost\ndrm-engine-fragment:\t5 ns");
    let gpu = only(&machine.once());
    assert_eq!((&gpu["state"], &gpu["busy_percent"]), (&json!("active"), &json!(0.0)));
}

#[test]
fn nouveau_gives_its_fan_in_percent() {
    let machine = Machine::new();
    let card = machine.card(0, "0000:01:00.0", "nouveau", "10de:1c82");
    machine.put(&format!("{card}/hwmon/hwmon3/pwm1"), 40);
    assert_eq!(only(&machine.once())["fan_percent"], 40.0);
}

#[test]
fn an_instinct_with_no_driver_is_listed_and_another_accelerator_is_not() {
    let machine = Machine::new();
    for (slot, driver, id) in
        [("0000:00:0b.0", "habanalabs", "1da3:1020"), ("0000:c1:00.0", "", "1002:74a1")]
    {
        machine.put(&format!("{}/class", machine.pci(slot, driver, id)), "0x120000");
    }
    assert_eq!(only(&machine.once())["id"], "0000:c1:00.0");
}

#[test]
fn a_card_under_nova_is_listed_with_its_link_and_not_as_broken() {
    let machine = Machine::new();
    let card = machine.pci("0000:01:00.0", "nova-core", "10de:2684");
    kit::set_link(&machine, &card, ("16.0", 16), ("16.0", 16));
    machine.put(&format!("{card}/nova-core.nova-drm.0/uevent"), "DRIVER=nova-drm");
    machine.drm(&format!("{card}/nova-core.nova-drm.0"), 0);
    machine.remove("sys/class/drm/renderD128");
    let gpu = only(&machine.once());
    assert_eq!([&gpu["vendor"], &gpu["state"]], ["nvidia", "active"]);
    assert_eq!(gpu["pcie"]["generation"], 4);
    assert!(note(&gpu, "missing", "busy_percent").contains("nova"));
}

#[test]
fn an_unknown_driver_is_listed_with_what_fdinfo_and_hwmon_give() {
    let machine = Machine::new();
    let card = machine.card(0, "0000:05:00.0", "novel", "1ed5:0100");
    machine.put(&format!("{card}/hwmon/hwmon3/temp1_input"), 61000);
    machine.process(50, "game");
    let keys = "drm-engine-shader:\t5 ns\ndrm-resident-local:\t32 MiB";
    machine.open(50, 5, NODE, &fdinfo("novel", "0000:05:00.0", 1, keys));
    let gpu = only(&machine.once());
    assert_eq!([&gpu["vendor"], &gpu["driver"], &gpu["state"]], ["other", "novel", "active"]);
    assert_eq!(gpu["temperature_celsius"], 61.0);
    assert_eq!(gpu["engines"], json!([{"name": "shader", "class": "other", "busy_percent": 0.0}]));
    assert_eq!(gpu["processes"][0]["memory_bytes"], 32 * MIB);
    assert_eq!(reason(&gpu, "memory.total_bytes"), "unsupported");
}

#[test]
fn a_driver_that_writes_no_fdinfo_has_processes_but_no_zeros() {
    let machine = Machine::new();
    machine.card(0, "0000:01:00.0", "nouveau", "10de:1c82");
    machine.process(50, "game");
    machine.open(50, 5, NODE, "");
    let gpu = only(&machine.once());
    assert_eq!(column(&gpu["processes"], "pid"), json!([50]));
    assert_eq!(reason(&gpu, "busy_percent"), "unsupported");
    assert_eq!(reason(&gpu, "memory.used_bytes"), "unsupported");
    assert_eq!(reason(&gpu["processes"][0], "memory_bytes"), "unsupported");
}

#[test]
fn a_servers_display_chip_is_not_listed() {
    let machine = Machine::new();
    machine.card(0, "0000:02:00.0", "ast", "1a03:2000");
    machine.remove("sys/class/drm/renderD128");
    machine.card(1, "0000:c1:00.0", "amdgpu", "1002:740f");
    let gpu = only(&machine.once());
    assert_eq!((&gpu["id"], &gpu["index"]), (&json!("0000:c1:00.0"), &json!(0)));
}

#[test]
fn a_card_with_no_graphics_driver_is_listed_with_the_reason() {
    for (driver, advice) in [("", "no kernel driver"), ("vfio-pci", "vfio-pci")] {
        let machine = Machine::new();
        machine.card(0, "0000:00:02.0", "i915", "8086:46a6");
        machine.pci("0000:03:00.0", driver, "1002:744c");
        let gpu = &machine.once()["gpus"][1];
        assert_eq!([&gpu["vendor"], &gpu["state"]], ["amd", "unavailable"]);
        assert_eq!(reason(gpu, "busy_percent"), "no_driver");
        assert!(note(gpu, "missing", "busy_percent").contains(advice));
    }
}

#[test]
fn virtual_functions_are_listed_only_if_this_machine_can_use_them() {
    let machine = Machine::new();
    let whole = machine.card(0, "0000:00:02.0", "i915", "8086:46a6");
    for function in [
        machine.card(1, "0000:00:02.1", "i915", "8086:46a6"),
        machine.pci("0000:00:02.2", "vfio-pci", "8086:46a6"),
        machine.pci("0000:00:02.3", "", "8086:46a6"),
    ] {
        machine.link(&format!("{function}/physfn"), machine.path(&whole));
    }
    assert_eq!(column(&machine.once()["gpus"], "id"), json!(["0000:00:02.0", "0000:00:02.1"]));
}
