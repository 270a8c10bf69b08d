//! NVML's costly calls are made only when something has changed.

use std::time::Instant;

use serde_json::{Value, json};

use super::{GIB, MIB, column};
use crate::support::nvml::{Fault, Gpu, Nvml, Process, Sample};
use crate::support::pty::Pty;
use crate::support::{Machine, Run, eventually, side_by_side};

const LISTS: [&str; 3] = ["GetComputeRunning", "GetGraphicsRunning", "GetMPSComputeRunning"];

/// gputop repeats these calls after so many seconds, even if nothing has changed.
const LISTS_SECONDS: u64 = 60;
const USED_LIST_SECONDS: u64 = 8;
const REASONS_SECONDS: u64 = 30;
const QUIET_LINK_SECONDS: u64 = 15;

fn is_read(snapshot: &Value) -> bool {
    snapshot["gpus"][0]["state"] == "active"
}

fn pids(snapshot: &Value) -> Value {
    column(&snapshot["gpus"][0]["processes"], "pid")
}

/// Asserts a count of calls, allowing one more each time that a timer of gputop's can have run out.
#[track_caller]
fn assert_calls(count: usize, expected: usize, started: Instant, timer_seconds: u64) {
    let most = expected + (started.elapsed().as_secs() / timer_seconds) as usize;
    assert!((expected..=most).contains(&count), "{count} calls, not {expected}");
}

fn samples(nvml: &Nvml) -> usize {
    nvml.count("GetUtilizationRates")
}

#[test]
fn growth_costs_only_the_list_that_explains_it() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0).running(100, GIB, 10)]);
    let started = Instant::now();
    let assert_reads = |expected: [usize; 3]| {
        for (list, expected) in LISTS.into_iter().zip(expected) {
            assert_calls(nvml.count(list), expected, started, USED_LIST_SECONDS);
        }
    };
    let mut stream = nvml.gputop().stream("100ms");
    eventually("six samples", || (samples(&nvml) >= 6).then_some(()));
    assert_reads([1, 1, 1]);

    nvml.edit_gpu(0, |gpu| (gpu.compute[0].bytes, gpu.memory.used) = (2 * GIB, 2 * GIB));
    stream.until("the growth", |s| s["gpus"][0]["processes"][0]["memory_bytes"] == 2 * GIB);
    assert_reads([2, 1, 1]);
}

#[test]
fn a_new_process_shows_within_two_refreshes_whatever_gives_it_away() {
    let changes: [fn(&mut Gpu); 3] = [
        |gpu| {
            gpu.graphics.push(Process::new(200, 2 * MIB));
            gpu.memory.used += 2 * MIB;
        },
        |gpu| {
            gpu.mps.push(Process::new(200, 0));
            gpu.samples.push(Sample { pid: 200, sm: 5, ..Sample::default() });
        },
        |gpu| gpu.compute[0].pid = 200,
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let machine = Machine::new();
        machine.process(100, "python train.py");
        let nvml = Nvml::new(&machine, [Gpu::h100(0).running(100, GIB, 10).running(101, GIB, 10)]);
        let mut stream = nvml.gputop().stream("100ms");
        stream.next();
        nvml.edit_gpu(0, change);
        if number == 2 {
            machine.remove("proc/100");
        }
        nvml.edit_gpu(0, |gpu| gpu.celsius = 77);
        let mut snapshot =
            stream.until("the change", |s| s["gpus"][0]["temperature_celsius"] == 77.0);
        if !pids(&snapshot).as_array().unwrap().contains(&json!(200)) {
            snapshot = stream.until("the next reading", is_read);
        }
        assert_eq!(pids(&snapshot).as_array().unwrap().last(), Some(&json!(200)), "{number}");
    }
}

#[test]
fn a_program_that_drew_is_a_job_once_it_computes() {
    let machine = Machine::new();
    let mut gpu = Gpu::h100(0).running(100, GIB, 10);
    gpu.graphics = std::mem::take(&mut gpu.compute);
    let nvml = Nvml::new(&machine, [gpu]);
    let mut stream = nvml.gputop().stream("100ms");
    stream.next();
    nvml.edit_gpu(0, |gpu| {
        (gpu.graphics[0].bytes, gpu.memory.used) = (2 * GIB, 2 * GIB);
        gpu.compute = gpu.graphics.clone();
    });
    let grown = stream.until("growth", |s| s["gpus"][0]["processes"][0]["memory_bytes"] == 2 * GIB);
    assert_eq!(grown["gpus"][0]["processes"][0]["compute"], true);
}

#[test]
fn on_an_idle_gpu_a_successor_with_the_same_memory_shows_and_no_load_is_asked_for() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0).running(100, GIB, 0)]);
    let started = Instant::now();
    let mut stream = nvml.gputop().stream("100ms");
    stream.next();
    nvml.edit_gpu(0, |gpu| gpu.compute[0].pid = 200);
    stream.until("the successor", |snapshot| is_read(snapshot) && pids(snapshot) == json!([200]));
    assert_calls(nvml.count(LISTS[1]), 1, started, LISTS_SECONDS);
    assert_eq!(nvml.count("GetProcessUtilization"), 0);
}

#[test]
fn on_a_working_gpu_a_successor_with_the_same_memory_shows_within_ten_refreshes() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0).running(100, GIB, 99)]);
    let mut stream = nvml.gputop().stream("1s");
    stream.next();
    nvml.edit_gpu(0, |gpu| gpu.compute[0].pid = 200);
    assert!((0..10).any(|_| pids(&stream.next()) == json!([200])));
}

#[test]
fn a_gpus_only_process_gets_the_gpus_loads_without_a_call_for_its_own() {
    let machine = Machine::new();
    let gpu = Gpu { busy: 70, encoder: 30, ..Gpu::geforce(0).running(100, GIB, 5) };
    let nvml = Nvml::new(&machine, [gpu]);
    let engines = nvml.once()["gpus"][0]["processes"][0]["engines"].take();
    assert_eq!(column(&engines, "busy_percent"), json!([70.0, 30.0, 0.0]));
    assert_eq!(nvml.count("GetProcessUtilization"), 0);
}

/// Starts the live view on an H100 whose gauge reads 99%, and whose samples are these steps.
fn view_of_steps<'a>(machine: &'a Machine, steps: &[u32]) -> (Nvml<'a>, Pty) {
    let load_steps = [steps.into(), vec![40]];
    let nvml = Nvml::new(machine, [Gpu { load_steps, ..Gpu::h100(0).running(100, GIB, 99) }]);
    let view = Pty::start(nvml.gputop().args(["--interval", "250ms"]), 200, 50);
    (nvml, view)
}

#[test]
fn the_live_view_asks_for_samples_and_counters_every_four_seconds_and_for_bursts_at_once() {
    side_by_side([(&[99, 60][..], false), (&[99, 0][..], true)], |(steps, has_gaps)| {
        let machine = Machine::new();
        let (nvml, mut view) = view_of_steps(&machine, steps);
        let counts = || ["GetSamples", "GpmMetricsGet", "LinkWidth"].map(|it| nvml.count(it));
        view.until("the start to be over", |_| samples(&nvml) >= 10);
        let (started, before, first) = (Instant::now(), counts(), samples(&nvml));
        view.until("more samples", |_| samples(&nvml) >= first + 20);
        let after = counts();
        let [sampled, counted, widths] = [0, 1, 2].map(|n| after[n] - before[n]);
        let most = 2 + started.elapsed().as_secs() as usize / 3;
        assert!((1..=most).contains(&counted) && widths <= most, "{counted}, {widths}");
        assert!(if has_gaps { sampled >= 19 } else { sampled <= most * 2 }, "{sampled}");
    });
}

#[test]
fn the_live_view_finds_gaps_that_the_gauge_never_shows() {
    let machine = Machine::new();
    let (nvml, mut view) = view_of_steps(&machine, &[99]);
    view.until("the start to be over", |_| samples(&nvml) >= 10);
    nvml.edit_gpu(0, |gpu| gpu.load_steps[0] = vec![99, 0, 0]);
    view.shows("starved");
}

#[test]
fn a_driver_whose_samples_are_slow_does_not_turn_stale_after_its_quick_readings() {
    let machine = Machine::new();
    let mut gpu = Gpu { load_steps: [vec![99], vec![40]], ..Gpu::h100(0).running(100, GIB, 99) };
    gpu.faults.insert("nvmlDeviceGetSamples".into(), Fault::Slow(1000));
    let nvml = Nvml::new(&machine, [gpu]);
    let mut view = Pty::start(nvml.gputop().arg("--timeout=60"), 120, 40);
    view.until("the start to be over", |_| samples(&nvml) >= 5).shows("99%");
    let wanted = nvml.count("GetSamples") + 3;
    view.until("more full readings", |view| {
        assert!(!view.screen().contents().contains("stale"));
        nvml.count("GetSamples") >= wanted
    });
}

#[test]
fn a_stream_has_new_samples_and_counters_in_every_line() {
    let machine = Machine::new();
    let gpu = Gpu { load_steps: [vec![99], vec![40]], ..Gpu::h100(0).running(100, GIB, 99) };
    let nvml = Nvml::new(&machine, [gpu]);
    nvml.gputop().args(["--csv", "--interval", "250ms", "--count", "12"]).text();
    assert!(nvml.count("GpmMetricsGet") >= 11 && nvml.count("GetSamples") >= 24);
}

#[test]
fn a_game_in_the_live_view_is_spared_the_calls_that_make_it_stutter() {
    let machine = Machine::new();
    let mut gpu = Gpu::geforce(0).running(100, 4 * GIB, 99);
    gpu.graphics = std::mem::take(&mut gpu.compute);
    let nvml = Nvml::new(&machine, [gpu]);
    let started = Instant::now();
    let mut view = Pty::start(nvml.gputop().args(["--interval", "100ms"]), 200, 50);
    let mut view_more_samples = |more: usize| {
        let wanted = samples(&nvml) + more;
        view.until("more samples", |_| samples(&nvml) >= wanted);
    };
    view_more_samples(8);
    assert_eq!(nvml.count("PcieThroughput"), 0);
    assert_calls(nvml.count("Reasons"), 1, started, REASONS_SECONDS);

    nvml.edit_gpu(0, |gpu| gpu.mhz[0] = 1000);
    view_more_samples(4);
    assert_calls(nvml.count("Reasons"), 2, started, REASONS_SECONDS);
}

#[test]
fn a_link_is_checked_less_often_while_it_is_quiet_and_the_memory_works() {
    side_by_side([(40, 1000, true), (0, 1000, false), (40, 20_000_000, false)], |case| {
        let (memory_busy, kib_per_second, is_spared) = case;
        let gpu = Gpu::geforce(0).running(100, GIB, 99);
        let gpu = Gpu { memory_busy, pcie_kib_per_second: [0, kib_per_second], ..gpu };
        let machine = Machine::new();
        let (nvml, started) = (Nvml::new(&machine, [gpu]), Instant::now());
        let mut view = Pty::start(nvml.gputop().args(["--interval", "200ms"]), 80, 24);
        // A check measures both directions.
        let checks = || nvml.count("PcieThroughput") / 2;
        view.until("the first check", |_| checks() >= 1);
        // These samples take over 5 s, which is the usual time between checks.
        let wanted = samples(&nvml) + 30;
        view.until("more samples", |_| samples(&nvml) >= wanted);
        match is_spared {
            true => assert_calls(checks(), 1, started, QUIET_LINK_SECONDS),
            false => assert!(checks() >= 2, "{case:?}"),
        }
    });
}
