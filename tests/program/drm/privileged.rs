//! The queries of a render node, answered by a stand-in for the kernel.

use std::fs;

use serde_json::{Value, json};

use super::kit::{GIB, MIB, NOBODY, NODE, fdinfo, mounted, note, only};
use crate::support::{Machine, Run, eventually, reason};

const SLOT: &str = "0000:03:00.0";

/// What `--once` says of one of the stand-in's cards. A card without a name gets no render node.
fn read(name: Option<&str>, driver: &str, id: &str, user: u32) -> Value {
    let machine = Machine::new();
    machine.card(0, SLOT, driver, id);
    name.into_iter().for_each(|name| machine.put("dev/dri/renderD128", name));
    // Cargo builds the library beside the test program, where only root may be able to read it.
    let built = std::env::current_exe().unwrap().with_file_name("libstand_in_drm.so");
    fs::copy(built, machine.path("drm.so")).unwrap();
    only(&mounted(&machine, user).env("LD_PRELOAD", machine.path("drm.so")).once())
}

fn memory(gpu: &Value) -> [&Value; 2] {
    [&gpu["memory"]["used_bytes"], &gpu["memory"]["total_bytes"]]
}

#[test]
#[ignore = "needs root"]
fn amdgpu_says_what_the_chip_is_made_of() {
    let expected = json!({
        "pci_id": "1002:744c", "fp32_lanes": 6144, "memory_bus_bits": 384,
        "memory_megatransfers_per_second": 19_984, "cache_bytes": 96 * MIB,
    });
    assert_eq!(read(Some("RX 7900 XTX"), "amdgpu", "1002:744c", NOBODY)["hardware"], expected);
}

#[test]
#[ignore = "needs root"]
fn radeon_and_nouveau_give_their_vram() {
    let radeon = read(Some("HD 7870"), "radeon", "1002:6818", NOBODY);
    assert_eq!(memory(&radeon), [300 * MIB, 2 * GIB]);
    assert_eq!(radeon["max_clock_mhz"], 1000);
    let nouveau = read(Some("GTX 1050"), "nouveau", "10de:1c82", NOBODY);
    assert_eq!(memory(&nouveau), [500 * MIB, 4 * GIB]);
}

#[test]
#[ignore = "needs root"]
fn i915_tells_the_use_of_vram_only_to_root() {
    let gpu = read(Some("A380"), "i915", "8086:56a5", 0);
    assert_eq!(memory(&gpu), [GIB, 6 * GIB]);
    assert_eq!(gpu["hardware"]["fp32_lanes"], 1024);
    let gpu = read(Some("A380"), "i915", "8086:56a5", NOBODY);
    assert_eq!(gpu["memory"]["total_bytes"], 6 * GIB);
    assert_eq!(reason(&gpu, "memory.used_bytes"), "permission");
}

#[test]
#[ignore = "needs root"]
fn xe_counts_the_memory_of_a_card_and_of_integrated_graphics() {
    let card = read(Some("B580"), "xe", "8086:e20b", NOBODY);
    assert_eq!(memory(&card), [5 * GIB, 12 * GIB]);
    assert_eq!(card["hardware"]["fp32_lanes"], 2560);
    let integrated = read(Some("140V"), "xe", "8086:64a0", NOBODY);
    assert_eq!(memory(&integrated), [3 * GIB, 32 * GIB]);
}

#[test]
#[ignore = "needs root"]
fn integrated_graphics_at_another_address_are_known_by_their_memory_and_find_their_pmu() {
    let gpu = read(Some("UHD 770"), "i915", "8086:4680", 0);
    assert_eq!(gpu["kind"], "integrated");
    assert_eq!(gpu["detail"][0]["rows"][0]["missing"]["detail"], "this kernel has no i915 PMU");
}

#[test]
#[ignore = "needs root"]
fn a_node_that_is_absent_or_refuses_costs_only_its_values() {
    let absent = read(None, "xe", "8086:e20b", 0);
    assert!(
        note(&absent, "missing", "memory.total_bytes").contains("--device /dev/dri/renderD128")
    );
    let refusing = read(Some("unknown"), "radeon", "1002:6818", 0);
    assert_eq!(reason(&refusing, "memory.total_bytes"), "unsupported");
    assert_eq!([&absent["state"], &refusing["state"]], ["active"; 2]);
}

#[test]
#[ignore = "needs root"]
fn a_resting_card_has_its_render_node_closed() {
    let machine = Machine::new();
    let card = machine.card(0, SLOT, "xe", "8086:e20b");
    machine.fill(&card, &[("power/control", "auto"), ("power/autosuspend_delay_ms", "3600000")]);
    machine.put("dev/dri/renderD128", "");
    // A client with a busy engine keeps the card from resting. Its fdinfo gives the load in
    // percent.
    machine.process(50, "game");
    machine.open(50, 5, NODE, &fdinfo("xe", SLOT, 1, "rcs0:\t50.0%"));
    let mut stream = mounted(&machine, 0).stream("50ms");
    let folder = format!("/proc/{}/fd", stream.child.id());
    let holds_node = || {
        let mut links = fs::read_dir(&folder).unwrap().flatten();
        links.any(|link| link.path().read_link().is_ok_and(|to| to.ends_with("renderD128")))
    };
    eventually("an open node", || holds_node().then_some(()));
    machine.remove("proc/50");
    stream.until("a rest", |snapshot| snapshot["gpus"][0]["state"] == "resting");
    assert!(!holds_node());
}
