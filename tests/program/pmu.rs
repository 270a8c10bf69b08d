//! The real `perf_event_open`, on a stand-in PMU: the kernel's software PMU, under a GPU's name.
//! The software PMU's event 0 counts nanoseconds, which reads as full load, and its event 9 counts
//! nothing.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::drm::kit::{
    NOBODY, NODE, column, detail, fdinfo, load, mounted, near, note, only, watch,
};
use crate::support::{Machine, Run, reason};

const BUILT_IN: &str = "0000:00:02.0";
const SLOT: &str = "0000:03:00.0";

fn pmu(machine: &Machine, name: &str, files: &[(&str, &str)]) {
    let dir = format!("sys/bus/event_source/devices/{name}");
    machine.fill(&dir, &[("type", "1"), ("cpumask", "0")]);
    machine.fill(&dir, files);
}

/// Describes an i915 PMU on which only the second of two video engines is busy.
fn i915_pmu(machine: &Machine, name: &str) {
    pmu(
        machine,
        name,
        &[
            ("format/i915_eventid", "config:0-20"),
            ("events/rcs0-busy", "config=0x9"),
            ("events/rcs0-busy.unit", "ns"),
            ("events/rcs0-wait", "config=0x0"),
            ("events/vcs0-busy", "config=0x9"),
            ("events/vcs1-busy", "config=0x0"),
            ("events/vecs0-busy", "config=0x9"),
        ],
    );
}

pub fn i915() -> Machine {
    let machine = Machine::new();
    machine.card(0, BUILT_IN, "i915", "8086:46a6");
    i915_pmu(&machine, "i915");
    machine
}

/// The engine instance has the same bits as under xe, so the kernel refuses every instance but the
/// first. The software PMU ignores `config1`.
fn xe(active: &str) -> Machine {
    let machine = Machine::new();
    let card = machine.card(0, SLOT, "xe", "8086:e20b");
    for engine in ["gt0/engines/rcs", "gt0/engines/ccs", "gt1/engines/vcs"] {
        fs::create_dir_all(machine.path(&format!("{card}/tile0/{engine}"))).unwrap();
    }
    pmu(
        &machine,
        "xe_0000_03_00.0",
        &[
            ("format/event", "config:0-11"),
            ("format/engine_instance", "config:12-19"),
            ("format/engine_class", "config1:20-27"),
            ("format/gt", "config1:60-63"),
            ("events/engine-active-ticks", active),
            ("events/engine-total-ticks", "event=0x00"),
        ],
    );
    machine
}

fn when_fully_busy(command: &mut Command) -> Value {
    watch(command, "full load", |gpu| near(&gpu["busy_percent"], 100.0))
}

#[test]
#[ignore = "needs root"]
fn i915s_load_is_that_of_its_busiest_engine_instance() {
    let gpu = when_fully_busy(&mut mounted(&i915(), 0));
    assert_eq!(column(&gpu["engines"], "name"), json!(["render", "video", "enhance"]));
    assert_eq!([load(&gpu, "render"), detail(&gpu, "Engine instances", "video 0")], [0.0, 0.0]);
    assert_eq!(detail(&gpu, "Engine instances", "video 1"), &gpu["busy_percent"]);
    // The class's load is divided by its two engines, as the load from fdinfo is.
    assert!(near(load(&gpu, "video"), 50.0), "{gpu}");
    assert!(gpu["counters"]["render_wait"].as_f64() > Some(50.0), "{gpu}");
    assert!(gpu["partial"].is_null(), "{gpu}");
}

#[test]
#[ignore = "needs root"]
fn only_the_gpu_at_the_built_in_address_takes_the_pmu_with_no_address() {
    let machine = i915();
    let function = machine.card(1, "0000:00:02.1", "i915", "8086:46a6");
    machine.link(&format!("{function}/physfn"), format!("../{BUILT_IN}"));
    machine.card(2, SLOT, "i915", "8086:56a5");
    i915_pmu(&machine, "i915_0000_03_00.0");
    let counted = |gpu: &Value| detail(gpu, "Engine instances", "video 1").is_number();
    let snapshot = mounted(&machine, 0).once();
    let gpus: Vec<bool> = snapshot["gpus"].as_array().unwrap().iter().map(counted).collect();
    assert_eq!(gpus, [true, false, true]);
}

#[test]
#[ignore = "needs root"]
fn a_card_that_a_guest_has_at_the_built_in_address_may_have_a_pmu_with_that_address() {
    let machine = Machine::new();
    machine.card(0, BUILT_IN, "i915", "8086:56a5");
    i915_pmu(&machine, "i915_0000_00_02.0");
    assert!(detail(&only(&mounted(&machine, 0).once()), "Engine instances", "video 1").is_number());
}

#[test]
#[ignore = "needs root"]
fn xes_load_is_active_over_total_ticks_for_each_engine_that_opens() {
    let gpu = when_fully_busy(&mut mounted(&xe("event=0x00"), 0));
    assert_eq!(column(&gpu["engines"], "name"), json!(["render", "compute", "video"]));
    let instances = json!(["render 0, GT 0", "compute 0, GT 0", "video 0, GT 1"]);
    assert_eq!(column(&gpu["detail"][0]["rows"], "label"), instances);

    let idle = only(&mounted(&xe("event=0x09"), 0).once());
    assert_eq!(column(&idle["detail"][0]["rows"], "value"), json!([0.0, 0.0, 0.0]));
}

#[test]
#[ignore = "needs root"]
fn on_a_laptop_xes_pmu_is_opened_only_when_asked() {
    let machine = xe("event=0x00");
    machine.put("sys/class/power_supply/CMB0/type", "Battery");
    let gpu = only(&mounted(&machine, 0).once());
    assert_eq!(gpu["detail"][0]["rows"][0]["missing"]["reason"], "not_requested");
    let gpu = when_fully_busy(mounted(&machine, 0).arg("--wake"));
    assert!(detail(&gpu, "Engine instances", "render 0, GT 0").is_number());
}

#[test]
#[ignore = "needs root"]
fn integrated_power_is_rapls_count_times_its_scale() {
    let machine = i915();
    pmu(
        &machine,
        "power",
        &[
            ("format/event", "config:0-7"),
            ("events/energy-gpu", "event=0x00"),
            ("events/energy-gpu.scale", "1.5e-8"),
        ],
    );
    let gpu = watch(&mut mounted(&machine, 0), "power", |gpu| near(&gpu["power_watts"], 15.0));
    assert!(gpu["missing"]["power_watts"].is_null());
}

#[test]
#[ignore = "needs root"]
fn a_user_who_is_refused_the_pmu_gets_fdinfos_sum_and_the_missing_right() {
    let machine = i915();
    pmu(&machine, "power", &[("format/event", "config:0-7"), ("events/energy-gpu", "event=0x00")]);
    machine.process(50, "game");
    machine.open(50, 5, NODE, &fdinfo("i915", BUILT_IN, 1, "drm-engine-render:\t5 ns"));
    let gpu = only(&mounted(&machine, NOBODY).once());
    assert_eq!(column(&gpu["processes"], "pid"), json!([50]));

    let paranoia = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    if paranoia.trim().parse::<i32>().unwrap() <= 0 {
        // This kernel lets every user open perf counters.
        return assert!(gpu["partial"].is_null(), "{gpu}");
    }
    assert_eq!(gpu["busy_percent"], 0.0);
    assert_eq!(gpu["partial"]["busy_percent"]["reason"], "permission");
    assert!(note(&gpu, "partial", "busy_percent").contains("CAP_PERFMON"));
    assert_eq!(reason(&gpu, "power_watts"), "permission");
}

#[test]
fn no_perf_event_is_opened_for_a_tree_that_is_not_this_kernels() {
    let gpu = only(&i915().once());
    assert_eq!(gpu["busy_percent"], 0.0);
    let why = &gpu["detail"][0]["rows"][0]["missing"]["detail"];
    assert!(why.as_str().unwrap().contains("--root"), "{why}");
}
