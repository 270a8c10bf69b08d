//! Cards that are asleep stay so, and idle ones are given the chance to be.
#![cfg(all(feature = "nvidia", feature = "amd"))]

use serde_json::Value;

use crate::drm::kit::{NODE, fdinfo};
use crate::support::nvml::{Gpu, Nvml, Process, code};
use crate::support::pty::Pty;
use crate::support::{Machine, Run, Stream, reason};

/// An autosuspend delay longer than any test, so that only a client or the card's sleep ends a
/// rest.
const AN_HOUR: u32 = 3_600_000;
/// amdgpu wakes a card, or keeps it awake, to answer a read of these files.
const AMD_SENSORS: [&str; 9] = [
    "gpu_busy_percent",
    "mem_busy_percent",
    "gpu_metrics",
    "pp_dpm_sclk",
    "pp_dpm_mclk",
    "current_link_speed",
    "current_link_width",
    "hwmon/hwmon0/temp1_input",
    "hwmon/hwmon0/power1_average",
];

fn radeon(machine: &Machine) -> String {
    let card = machine.card(0, "0000:03:00.0", "amdgpu", "1002:744c");
    machine.fill(&card, &[("gpu_busy_percent", "0"), ("hwmon/hwmon0/temp1_input", "40000")]);
    card
}

/// Makes a read of any sensor hang, which would turn the card stale.
fn forbid_sensor_reads(machine: &Machine, card: &str) {
    AMD_SENSORS.iter().for_each(|file| machine.block(&format!("{card}/{file}")));
}

fn set_power(machine: &Machine, card: &str, status: &str) {
    machine.put(&format!("{card}/power/runtime_status"), status);
}

fn allow_suspend(machine: &Machine, card: &str, delay_ms: u32) {
    machine.put(&format!("{card}/power/autosuspend_delay_ms"), delay_ms);
    machine.put(&format!("{card}/power/control"), "auto");
    set_runtime_d3(machine, card, "Enabled (fine-grained)");
}

/// Sets the status of runtime D3, which counts only for NVIDIA's cards.
fn set_runtime_d3(machine: &Machine, card: &str, status: &str) {
    let file = format!("proc/driver/nvidia/gpus/{}/power", card.rsplit('/').next().unwrap());
    machine.put(&file, format!("Runtime D3 status:          {status}\nVideo Memory:   Active"));
}

fn until_state(stream: &mut Stream, state: &str) -> Value {
    stream.until(state, |snapshot| snapshot["gpus"][0]["state"] == state)["gpus"][0].take()
}

/// Asserts that the first GPU never rests in the next `seconds` by gputop's own clock.
fn never_rests(stream: &mut Stream, seconds: i64) {
    let time =
        |snapshot: &Value| snapshot["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let start = time(&stream.next());
    stream.until("the time to pass", |snapshot| {
        assert_ne!(snapshot["gpus"][0]["state"], "resting");
        time(snapshot).duration_since(start).as_secs() >= seconds
    });
}

fn add_client(machine: &Machine, device: &str) {
    machine.process(100, "game");
    machine.open(100, 5, device, "");
}

#[test]
fn nvml_is_not_loaded_while_every_card_sleeps_unless_asked_to_wake() {
    let machine = Machine::new();
    machine.put("usr/share/hwdata/pci.ids", "10de  NVIDIA\n\t2702  AD103 [GeForce Test]");
    let nvml = Nvml::new(&machine, [Gpu::geforce(0)]);
    set_power(&machine, &nvml.card(0), "suspended");
    let gpu = &nvml.once()["gpus"][0];
    assert_eq!((&gpu["state"], &gpu["name"]), (&"asleep".into(), &"NVIDIA GeForce Test".into()));
    assert_eq!(reason(gpu, "temperature_celsius"), "asleep");
    assert_eq!(nvml.calls(), [""; 0]);
    assert_eq!(nvml.gputop().arg("--wake").once()["gpus"][0]["temperature_celsius"], 41.0);
}

#[test]
fn a_sleeping_nvidia_card_beside_an_active_one_is_asked_nothing() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::geforce(0), Gpu::geforce(1)]);
    set_power(&machine, &nvml.card(0), "suspended");
    let gpus = &nvml.once()["gpus"];
    assert_eq!((&gpus[0]["state"], &gpus[1]["state"]), (&"asleep".into(), &"active".into()));
    assert_eq!(nvml.count("0000:01:00.0"), 0);
}

#[test]
fn a_sleeping_radeon_has_no_sensor_read_unless_asked_to_wake() {
    let machine = Machine::new();
    let card = radeon(&machine);
    set_power(&machine, &card, "suspended");
    assert_eq!(machine.gputop().arg("--wake").once()["gpus"][0]["temperature_celsius"], 40.0);
    forbid_sensor_reads(&machine, &card);
    let gpu = &machine.once()["gpus"][0];
    assert_eq!(gpu["state"], "asleep");
    assert_eq!(reason(gpu, "busy_percent"), "asleep");
}

#[test]
fn an_idle_nvidia_card_is_let_go_of_until_it_has_slept_and_woken() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    allow_suspend(&machine, &nvml.card(0), AN_HOUR);
    let mut stream = nvml.gputop().stream("50ms");
    let gpu = until_state(&mut stream, "resting");
    assert_eq!(reason(&gpu, "busy_percent"), "not_requested");
    assert_eq!(gpu["name"], "NVIDIA H100 80GB HBM3");
    stream.until("NVML closed", |_| nvml.count("nvmlShutdown") == 1);
    assert_eq!(nvml.count("EventSetFree"), nvml.count("EventSetCreate"));
    assert_eq!(nvml.count("GpmSampleFree"), nvml.count("GpmSampleAlloc"));

    let calls = nvml.calls();
    set_power(&machine, &nvml.card(0), "suspended");
    until_state(&mut stream, "asleep");
    // The appearance of a new card proves that a rediscovery has run.
    radeon(&machine);
    stream.until("a rediscovery", |snapshot| snapshot["gpus"][1].is_object());
    assert_eq!(nvml.calls(), calls);

    set_power(&machine, &nvml.card(0), "active");
    assert_eq!(until_state(&mut stream, "active")["temperature_celsius"], 41.0);
}

#[test]
fn a_new_client_ends_an_nvidia_cards_rest() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::geforce(0)]);
    allow_suspend(&machine, &nvml.card(0), AN_HOUR);
    let mut stream = nvml.gputop().stream("50ms");
    until_state(&mut stream, "resting");
    nvml.edit_gpu(0, |gpu| gpu.busy = 60);
    add_client(&machine, "/dev/nvidia0");
    stream.until("the load", |snapshot| snapshot["gpus"][0]["busy_percent"] == 60.0);
}

#[test]
fn a_resting_radeon_is_unread_until_a_client_comes() {
    let machine = Machine::new();
    let card = radeon(&machine);
    allow_suspend(&machine, &card, AN_HOUR);
    let mut stream = machine.gputop().stream("50ms");
    until_state(&mut stream, "resting");
    forbid_sensor_reads(&machine, &card);
    (0..10).for_each(|_| assert_eq!(stream.next()["gpus"][0]["state"], "resting"));
    AMD_SENSORS.iter().for_each(|file| machine.put(&format!("{card}/{file}"), 60));
    add_client(&machine, "/dev/dri/renderD128");
    stream.until("the load", |snapshot| snapshot["gpus"][0]["busy_percent"] == 60.0);
}

#[test]
fn cards_that_do_not_sleep_are_read_again() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::geforce(0)]);
    for card in [nvml.card(0), radeon(&machine)] {
        allow_suspend(&machine, &card, 0);
    }
    let mut stream = nvml.gputop().stream("50ms");
    for state in ["resting", "active"] {
        stream.until(state, |s| s["gpus"][0]["state"] == state && s["gpus"][1]["state"] == state);
    }
    never_rests(&mut stream, 3);
}

#[test]
fn wake_keeps_an_idle_card_from_resting() {
    let machine = Machine::new();
    allow_suspend(&machine, &radeon(&machine), AN_HOUR);
    never_rests(&mut machine.gputop().arg("--wake").stream("200ms"), 3);
}

#[test]
fn an_idle_card_does_not_rest_while_its_neighbour_keeps_nvml_open() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::geforce(0), Gpu::geforce(1).running(1, 1 << 30, 90)]);
    allow_suspend(&machine, &nvml.card(0), AN_HOUR);
    never_rests(&mut nvml.gputop().stream("500ms"), 3);
}

#[test]
fn a_card_that_is_lost_while_idle_does_not_pass_for_resting() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::geforce(0)]);
    let mut stream = nvml.gputop().stream("50ms");
    until_state(&mut stream, "active");
    nvml.edit_gpu(0, |gpu| gpu.fail("*", code::GPU_IS_LOST));
    until_state(&mut stream, "lost");
    allow_suspend(&machine, &nvml.card(0), AN_HOUR);
    never_rests(&mut stream, 3);
}

#[test]
fn once_reads_an_idle_card_however_long_another_takes() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::geforce(0)]);
    nvml.edit_gpu(0, |gpu| gpu.hang("nvmlDeviceGetPowerUsage"));
    allow_suspend(&machine, &radeon(&machine), AN_HOUR);
    assert_eq!(nvml.once()["gpus"][1]["state"], "active");
}

#[test]
fn an_idle_card_does_not_rest_beside_one_that_can_never_suspend() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::geforce(0), Gpu::geforce(1)]);
    allow_suspend(&machine, &nvml.card(0), AN_HOUR);
    never_rests(&mut nvml.gputop().stream("500ms"), 3);
}

#[test]
fn memory_that_an_idle_client_holds_keeps_only_an_nvidia_card_from_resting() {
    let machine = Machine::new();
    let graphics = vec![Process::new(100, 100 << 20)];
    let nvml = Nvml::new(&machine, [Gpu { graphics, ..Gpu::geforce(0) }]);
    for card in [nvml.card(0), radeon(&machine)] {
        allow_suspend(&machine, &card, AN_HOUR);
    }
    machine.process(100, "steam");
    let client = fdinfo("amdgpu", "0000:03:00.0", 1, "drm-memory-vram:\t102400 KiB");
    machine.open(100, 5, NODE, &client);
    let mut stream = nvml.gputop().stream("200ms");
    stream.until("the Radeon at rest", |snapshot| snapshot["gpus"][1]["state"] == "resting");
    never_rests(&mut stream, 1);
}

#[test]
fn a_resting_card_still_shows_who_keeps_it_awake() {
    let machine = Machine::new();
    machine.process(100, "firefox");
    let graphics = vec![Process::new(100, 20 << 20)];
    let nvml = Nvml::new(&machine, [Gpu { graphics, ..Gpu::geforce(0) }]);
    machine.drm(&nvml.card(0), 1);
    allow_suspend(&machine, &nvml.card(0), AN_HOUR);
    let mut pty = Pty::start(&mut nvml.gputop(), 80, 24);
    pty.shows_line(&["resting", "awake and held open by firefox"]);
    pty.shows_line(&["100", "root", "firefox"]);
    let mut stream = nvml.gputop().stream("200ms");
    let gpu = until_state(&mut stream, "resting");
    assert_eq!(gpu["partial"]["processes"]["reason"], "not_requested");
    assert_eq!(reason(&gpu["processes"][0], "memory_bytes"), "not_requested");
    machine.remove("proc/100");
    stream.until("no process", |it| it["gpus"][0]["processes"] == serde_json::json!([]));
}

#[test]
fn an_xid_outlasts_a_rest() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::geforce(0).running(1, 1 << 30, 90)]);
    allow_suspend(&machine, &nvml.card(0), AN_HOUR);
    let mut stream = nvml.gputop().stream("50ms");
    stream.until("the job", |snapshot| snapshot["gpus"][0]["busy_percent"] == 90.0);
    nvml.edit_gpu(0, |gpu| *gpu = Gpu { xids: vec![119], ..Gpu::geforce(0) });
    assert_eq!(until_state(&mut stream, "resting")["faults"][0]["serious"], true);
    add_client(&machine, "/dev/nvidia0");
    assert_eq!(until_state(&mut stream, "active")["faults"][0]["serious"], true);
}

#[test]
fn an_nvidia_card_whose_driver_cannot_suspend_it_never_rests() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    allow_suspend(&machine, &nvml.card(0), AN_HOUR);
    set_runtime_d3(&machine, &nvml.card(0), "Not supported");
    never_rests(&mut nvml.gputop().stream("200ms"), 4);
}

#[test]
fn a_card_that_only_decodes_never_rests() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu { decoder: 30, ..Gpu::geforce(0) }]);
    allow_suspend(&machine, &nvml.card(0), AN_HOUR);
    never_rests(&mut nvml.gputop().stream("200ms"), 4);
}

#[test]
fn an_idle_card_says_what_keeps_it_awake() {
    let machine = Machine::new();
    machine.process(100, "firefox");
    let graphics = vec![Process::new(100, 200 << 20)];
    let nvml = Nvml::new(&machine, [Gpu { graphics, ..Gpu::geforce(0) }]);
    let card = nvml.card(0);
    machine.drm(&card, 1);
    let says = |cause: &str| {
        assert_eq!(nvml.once()["gpus"][0]["verdict"]["evidence"], format!("0% busy, {cause}"));
    };
    allow_suspend(&machine, &card, AN_HOUR);
    says("awake and held open by firefox");
    set_runtime_d3(&machine, &card, "Disabled by default");
    says("kept awake as the driver's runtime D3 is off");
    machine.put(&format!("{card}/power/control"), "on");
    says("kept awake as runtime power management is off");
    machine.put(&format!("{card}/drm/card1/card1-HDMI-A-1/enabled"), "enabled");
    says("kept awake by the display on HDMI-A-1");

    // An H200 gives this report.
    let report = "Runtime D3 status:          Disabled by default\nVideo Memory:               Active\n\n\
        GPU Hardware Support:\n Video Memory Self Refresh: Not Supported\n Video Memory Off:          Not Supported";
    machine.put("proc/driver/nvidia/gpus/0000:01:00.0/power", report);
    assert_eq!(nvml.once()["gpus"][0]["verdict"]["evidence"], "0% busy");
}
