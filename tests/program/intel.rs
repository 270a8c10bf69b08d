//! Intel GPUs under i915 and xe, without their PMU.

use serde_json::{Value, json};

use crate::drm::kit::{
    GIB, MIB, NODE, Opens, bridge, column, detail, fdinfo, load, near, note, only, set_link,
    unprivileged, watch, while_counting,
};
use crate::support::{Machine, Run, eventually, reason};

const BUILT_IN: &str = "0000:00:02.0";
const I915_CARD: &str = "sys/devices/pci0000:00/0000:00:02.0/drm/card0";
const SLOT: &str = "0000:03:00.0";
const ARC: &str = "sys/devices/pci0000:00/0000:03:00.0";
const HWMON: &str = "sys/devices/pci0000:00/0000:03:00.0/hwmon/hwmon4";

fn integrated() -> Machine {
    let machine = Machine::new();
    machine.card(0, BUILT_IN, "i915", "8086:46a6");
    machine
}

/// A B580, with a GT for rendering and one for media.
fn battlemage() -> Machine {
    let machine = Machine::new();
    machine.card(0, SLOT, "xe", "8086:e20b");
    for (gt, name, actual, highest) in
        [(0, "gt0-rc", "2650", "2850"), (1, "gt1-mc", "1200", "1500")]
    {
        machine.fill(
            &format!("{ARC}/tile0/gt{gt}"),
            &[
                ("gtidle/name", name),
                ("freq0/act_freq", actual),
                ("freq0/cur_freq", highest),
                ("freq0/rp0_freq", highest),
            ],
        );
    }
    machine.fill(
        HWMON,
        &[
            ("name", "xe"),
            ("temp2_label", "pkg"),
            ("temp2_input", "52000"),
            ("temp3_label", "vram"),
            ("temp3_input", "58000"),
            ("power1_max", "0"),
            ("power1_cap", "190000000"),
            ("power1_crit", "380000000"),
            ("fan1_input", "0"),
            ("fan2_input", "1116"),
        ],
    );
    machine
}

#[test]
fn an_xe_card_shows_its_render_clock_and_the_sensors_found_by_label() {
    let gpu = only(&battlemage().once());
    assert_eq!([&gpu["vendor"], &gpu["driver"], &gpu["kind"]], ["intel", "xe", "discrete"]);
    assert_eq!([&gpu["clock_mhz"], &gpu["max_clock_mhz"], &gpu["fan_rpm"]], [2650, 2850, 1116]);
    assert_eq!([&gpu["temperature_celsius"], &gpu["power_limit_watts"]], [52.0, 190.0]);
    assert_eq!(detail(&gpu, "GT 0 (render)", "requested clock"), 2850);
    assert_eq!(detail(&gpu, "GT 1 (media)", "actual clock"), 1200);
    assert_eq!(detail(&gpu, "Sensors", "vram"), 58.0);
}

#[test]
fn i915s_actual_clock_is_found_with_or_without_a_folder_for_each_gt() {
    let machine = integrated();
    let clocks = |gpu: &Value| json!([gpu["clock_mhz"], gpu["max_clock_mhz"]]);
    machine.fill(
        I915_CARD,
        &[("gt_act_freq_mhz", "1300"), ("gt_cur_freq_mhz", "1350"), ("gt_RP0_freq_mhz", "1400")],
    );
    assert_eq!(clocks(&only(&machine.once())), json!([1300, 1400]));

    machine.fill(
        &format!("{I915_CARD}/gt"),
        &[
            ("gt0/rps_act_freq_mhz", "800"),
            ("gt0/rps_RP0_freq_mhz", "2250"),
            ("gt1/rps_act_freq_mhz", "1300"),
        ],
    );
    let gpu = only(&machine.once());
    assert_eq!(clocks(&gpu), json!([800, 2250]));
    assert_eq!(detail(&gpu, "GT 1", "actual clock"), 1300);
}

#[test]
fn throttle_reasons_are_sorted_into_causes() {
    let (i915, xe) = (integrated(), battlemage());
    i915.put(&format!("{I915_CARD}/gt/gt0/rps_act_freq_mhz"), 800);
    xe.put(&format!("{HWMON}/temp2_input"), 95_000);
    let i915_prefix = format!("{I915_CARD}/gt/gt0/throttle_reason_");
    let xe_folder = format!("{ARC}/tile0/gt0/freq0/throttle");
    for (machine, status, prefix) in [
        (&i915, format!("{i915_prefix}status"), i915_prefix),
        (&xe, format!("{xe_folder}/status"), format!("{xe_folder}/reason_")),
    ] {
        // The client makes the load unknown, so that no throttle cause is dismissed as that of an
        // idle GPU.
        machine.process(50, "game");
        machine.open(50, 5, NODE, "");
        for (active, expected) in [
            (&[][..], json!([])),
            (&["pl1", "pl4", "vr_tdc"], json!(["power", "current"])),
            (&["prochot", "vr_thermalert"], json!(["thermal"])),
        ] {
            machine.put(&status, u8::from(!active.is_empty()));
            for name in ["pl1", "pl4", "vr_tdc", "prochot", "vr_thermalert"] {
                machine.put(&format!("{prefix}{name}"), u8::from(active.contains(&name)));
            }
            assert_eq!(only(&machine.once())["throttle"], expected, "{prefix}");
        }
    }
}

#[test]
fn a_gpu_that_mostly_sleeps_is_not_power_capped_even_where_its_load_is_partial() {
    let (machine, gt) = (battlemage(), format!("{ARC}/tile0/gt0"));
    machine.remove("proc/2");
    machine.fill(&format!("{gt}/freq0/throttle"), &[("status", "1"), ("reason_pl1", "1")]);
    for (asleep, expected) in [(95, json!([])), (50, json!(["power"]))] {
        let residency = format!("{gt}/gtidle/idle_residency_ms");
        let seen = |gpu: &Value| near(&gpu["counters"]["idle_residency"], asleep as f64);
        let gpu = while_counting(
            |ns| machine.put(&residency, ns * asleep / 100_000_000),
            || watch(&mut machine.gputop(), "the residency", seen),
        );
        assert!(gpu["partial"]["busy_percent"].is_object());
        assert_eq!(gpu["throttle"], expected);
    }
}

#[test]
fn power_is_the_growth_of_energy_and_missing_when_the_counter_resets() {
    let (machine, counter) = (battlemage(), format!("{HWMON}/energy1_input"));
    let advance = |ns: u64| machine.put(&counter, 5_000_000_000 + ns * 35 / 1000);
    let mut stream = while_counting(advance, || {
        let mut stream = machine.gputop().stream("200ms");
        stream.until("35 W", |snapshot| near(&snapshot["gpus"][0]["power_watts"], 35.0));
        stream
    });
    // The energy counter keeps falling, so that any sample can catch the reset.
    let reset = |snapshot: &Value| {
        let note = &snapshot["gpus"][0]["missing"]["power_watts"]["detail"];
        note.as_str().is_some_and(|note| note.contains("reset"))
    };
    let fall = |ns: u64| machine.put(&counter, 1_000_000_000 - ns / 1000);
    let gpu = only(&while_counting(fall, || stream.until("the reset", reset)));
    assert_eq!(reason(&gpu, "power_watts"), "warming_up");
}

#[test]
fn the_packages_energy_stands_in_where_the_cards_reads_zero() {
    let machine = battlemage();
    machine.put(&format!("{HWMON}/energy1_input"), 0);
    let advance = |ns: u64| machine.put(&format!("{HWMON}/energy2_input"), 1 + ns * 20 / 1000);
    let gpu = while_counting(advance, || {
        watch(&mut machine.gputop(), "20 W", |gpu| near(&gpu["power_watts"], 20.0))
    });
    assert!(gpu["missing"]["power_watts"].is_null());
}

#[test]
fn an_energy_counter_that_stands_still_is_not_zero_watts() {
    let machine = battlemage();
    machine.put(&format!("{HWMON}/energy1_input"), 5_000_000_000u64);
    assert!(note(&only(&machine.once()), "missing", "power_watts").contains("not moved"));
}

#[test]
fn the_processors_sensors_serve_integrated_graphics_and_no_card() {
    let machine = integrated();
    machine.card(1, SLOT, "i915", "8086:56a5");
    machine.fill(
        "sys/devices/platform/coretemp.0/hwmon/hwmon1",
        &[("name", "coretemp"), ("temp1_label", "Package id 0"), ("temp1_input", "64000")],
    );
    let (cores, graphics) =
        ("sys/class/powercap/intel-rapl:0:0", "sys/class/powercap/intel-rapl:0:1");
    machine.fill(cores, &[("name", "core"), ("energy_uj", "5")]);
    machine.fill(graphics, &[("name", "uncore"), ("max_energy_range_uj", "262143328850")]);
    let counter = format!("{graphics}/energy_uj");
    let snapshot = while_counting(
        |ns| machine.put(&counter, ns * 6 / 1000),
        || {
            let mut stream = machine.gputop().stream("200ms");
            stream.until("6 W", |snapshot| near(&snapshot["gpus"][0]["power_watts"], 6.0))
        },
    );
    assert_eq!(column(&snapshot["gpus"], "temperature_celsius"), json!([64.0, null]));
    assert_eq!(reason(&snapshot["gpus"][1], "power_watts"), "unsupported");

    let snapshot = unprivileged(&machine, &[&counter], Run::once);
    assert_eq!(reason(&snapshot["gpus"][0], "power_watts"), "permission");
}

#[test]
fn integrated_graphics_may_use_all_of_ram_but_only_what_is_available_is_free() {
    let machine = integrated();
    machine.process(50, "game");
    let memory = "drm-total-system0:\t2048 MiB\ndrm-resident-system0:\t900 MiB\n\
                  drm-resident-stolen-system0:\t8 MiB";
    machine.open(50, 5, NODE, &fdinfo("i915", BUILT_IN, 1, memory));
    let gpu = only(&machine.once());
    let expected = json!({"kind": "unified", "total_bytes": 64 * GIB, "used_bytes": 900 * MIB, "free_bytes": 32 * GIB, "gtt_used_bytes": null, "full_in_seconds": null});
    assert_eq!((&gpu["kind"], &gpu["memory"]), (&json!("integrated"), &expected));
}

#[test]
fn a_single_snapshot_has_the_load_of_the_busiest_engine() {
    let machine = integrated();
    machine.process(50, "game");
    machine.open(50, 5, NODE, "");
    let advance = |ns: u64| {
        let half = ns / 2;
        let times = format!(
            "drm-engine-render:\t{half} ns\ndrm-engine-video:\t{half} ns\n\
             drm-engine-capacity-video:\t2\ndrm-engine-video-enhance:\t0 ns"
        );
        machine.put("proc/50/fdinfo/5", fdinfo("i915", BUILT_IN, 1, &times));
    };
    let half_busy = || Some(only(&machine.once())).filter(|gpu| near(&gpu["busy_percent"], 50.0));
    let gpu = while_counting(advance, || eventually("50% load", half_busy));
    assert_eq!(gpu["processes"][0]["busy_percent"], gpu["busy_percent"]);
    assert!(near(load(&gpu, "video"), load(&gpu, "render").as_f64().unwrap() / 2.0), "{gpu}");
    assert_eq!(column(&gpu["engines"], "name"), json!(["render", "copy", "video", "enhance"]));
}

#[test]
fn xe_counts_load_against_its_own_clock_and_only_vram_on_a_card() {
    let machine = battlemage();
    machine.process(50, "game");
    machine.open(50, 5, NODE, "");
    let advance = |ns: u64| {
        let keys = format!(
            "drm-resident-gtt:\t64 MiB\ndrm-resident-vram0:\t3072 MiB\n\
             drm-cycles-ccs:\t{}\ndrm-total-cycles-ccs:\t{}\ndrm-engine-capacity-ccs:\t4",
            ns * 3,
            ns + 777
        );
        machine.put("proc/50/fdinfo/5", fdinfo("xe", SLOT, 1, &keys));
    };
    let gpu = while_counting(advance, || {
        watch(&mut machine.gputop(), "a load", |gpu| load(gpu, "compute").is_number())
    });
    assert_eq!([&gpu["busy_percent"], load(&gpu["processes"][0], "compute")], [75.0, 75.0]);
    assert_eq!([&gpu["memory"]["used_bytes"], &gpu["processes"][0]["memory_bytes"]], [3 * GIB; 2]);
    assert!(gpu["partial"]["memory.used_bytes"].is_object());
}

#[test]
fn without_root_the_totals_are_those_of_ones_own_processes_and_say_so() {
    let machine = integrated();
    for pid in [50, 60] {
        machine.process(pid, "game");
        let keys = "drm-engine-render:\t5 ns\ndrm-resident-system0:\t100 MiB";
        machine.open(pid, 5, NODE, &fdinfo("i915", BUILT_IN, pid, keys));
    }
    let gpu = only(&unprivileged(&machine, &["proc/60/fd", "proc/60/fdinfo"], Run::once));
    assert_eq!(column(&gpu["processes"], "pid"), json!([50]));
    assert_eq!(gpu["memory"]["used_bytes"], 100 * MIB);
    for path in ["busy_percent", "engines.render.busy_percent", "memory.used_bytes", "processes"] {
        assert_eq!(gpu["partial"][path]["reason"], "permission");
        assert!(note(&gpu, "partial", path).contains("root"));
    }
}

#[test]
fn a_suspended_xe_cards_fdinfo_and_sensors_are_never_read() {
    let machine = battlemage();
    machine.card(1, BUILT_IN, "i915", "8086:46a6");
    machine.put(&format!("{ARC}/power/runtime_status"), "suspended");
    machine.process(50, "compositor");
    machine.open(50, 5, NODE, &fdinfo("xe", SLOT, 1, ""));
    machine.open(50, 6, "/dev/dri/renderD129", &fdinfo("i915", BUILT_IN, 2, ""));
    let clocks = format!("{ARC}/tile0/gt0/freq0");
    let waking = ["proc/50/fdinfo/5", HWMON, &clocks].map(|path| Opens::of(&machine, path));

    let gpus = &machine.once()["gpus"];
    assert_eq!(column(gpus, "state"), json!(["active", "asleep"]));
    assert_eq!(column(&gpus[0]["processes"], "pid"), json!([50]));
    assert_eq!(waking.each_ref().map(Opens::count), [0; 3]);

    machine.put(&format!("{ARC}/power/runtime_status"), "active");
    machine.once();
    assert!(waking.iter().all(|opens| opens.count() > 0));
}

#[test]
#[cfg(feature = "amd")]
fn an_xe_card_that_a_filter_leaves_out_has_no_fdinfo_read() {
    let machine = battlemage();
    machine.card(1, "0000:05:00.0", "amdgpu", "1002:15bf");
    machine.process(50, "compositor");
    machine.open(50, 5, NODE, &fdinfo("xe", SLOT, 1, ""));
    let opens = Opens::of(&machine, "proc/50/fdinfo/5");
    assert_eq!(only(&machine.gputop().arg("--amd").once())["processes"], json!([]));
    assert_eq!(opens.count(), 0);
}

#[test]
fn a_resting_xe_card_has_no_fdinfo_or_sensor_read() {
    let machine = battlemage();
    machine.fill(ARC, &[("power/control", "auto"), ("power/autosuspend_delay_ms", "3600000")]);
    machine.process(50, "compositor");
    let keys = "drm-cycles-rcs:\t5\ndrm-total-cycles-rcs:\t9";
    machine.open(50, 5, NODE, &fdinfo("xe", SLOT, 1, keys));
    let mut stream = machine.gputop().stream("50ms");
    stream.until("a rest", |snapshot| snapshot["gpus"][0]["state"] == "resting");
    let waking = ["proc/50/fdinfo/5", HWMON].map(|path| Opens::of(&machine, path));
    (0..10).for_each(|_| assert_eq!(stream.next()["gpus"][0]["state"], "resting"));
    assert_eq!(waking.each_ref().map(Opens::count), [0; 2]);
}

#[test]
fn an_arc_cards_link_is_that_of_its_upstream_port() {
    let machine = Machine::new();
    let (root, upstream) = ("0000:00:01.0", "0000:00:01.0/0000:01:00.0");
    let downstream = format!("{upstream}/0000:02:01.0");
    let card = machine.card(0, &format!("{downstream}/{SLOT}"), "xe", "8086:e20b");
    set_link(&machine, &card, ("2.5", 1), ("2.5", 1));
    bridge(&machine, &downstream, "8086", ("2.5", 1));
    bridge(&machine, upstream, "8086", ("16.0", 8));
    bridge(&machine, root, "8086", ("16.0", 8));
    let pcie = &only(&machine.once())["pcie"];
    assert_eq!([&pcie["generation"], &pcie["width"], &pcie["max_generation"]], [4, 8, 4]);

    let guest = battlemage();
    set_link(&guest, ARC, ("2.5", 1), ("2.5", 1));
    assert_eq!(reason(&only(&guest.once()), "pcie.generation"), "unsupported");
}

#[test]
fn work_on_the_media_gt_is_work_though_its_process_is_hidden() {
    let machine = battlemage();
    machine.process(50, "ffmpeg");
    machine.open(50, 5, NODE, &fdinfo("xe", SLOT, 1, ""));
    let sleep_on_render_gt = |nanoseconds: u64| {
        let residency = |gt| format!("{ARC}/tile0/gt{gt}/gtidle/idle_residency_ms");
        machine.put(&residency(0), nanoseconds / 1_000_000);
        machine.put(&residency(1), 0);
    };
    let render_sleeps = |gpu: &Value| gpu["counters"]["idle_residency"].as_f64() > Some(90.0);
    let gpu = while_counting(sleep_on_render_gt, || {
        unprivileged(&machine, &["proc/50/fd"], |gputop| watch(gputop, "an idle GT", render_sleeps))
    });
    assert_eq!(gpu["counters"]["media_idle_residency"], 0.0);
    assert_eq!(gpu["verdict"]["evidence"], "its media GT is awake 100% of the time");
}

#[test]
fn a_lowered_highest_clock_is_a_throttle_cause_once_it_is_reached() {
    let machine = battlemage();
    machine.process(50, "game");
    machine.open(50, 5, NODE, "");
    machine.put(&format!("{ARC}/tile0/gt0/freq0/throttle/status"), 0);
    for (allowed, expected) in [(2850, json!([])), (2700, json!([])), (2650, json!(["setting"]))] {
        machine.put(&format!("{ARC}/tile0/gt0/freq0/max_freq"), allowed);
        assert_eq!(only(&machine.once())["throttle"], expected);
    }
}

#[test]
fn a_virtual_function_is_marked_as_one() {
    let machine = battlemage();
    let function = machine.card(1, "0000:03:00.1", "xe", "8086:e20b");
    machine.link(&format!("{function}/physfn"), format!("../{SLOT}"));
    let gpus = &machine.once()["gpus"];
    assert_eq!(column(gpus, "name"), json!(["Intel Arc B580", "Intel Arc B580 VF"]));
    assert_eq!(column(&column(gpus, "hardware"), "virtual_function_of"), json!([null, SLOT]));
}
