//! gputop on whatever real cards the machine has: against nvidia-smi, and under known loads.
#![cfg(feature = "nvidia")]

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;

use crate::support::{Run, gputop, parse};

const MIB: f64 = (1 << 20) as f64;
/// A busy card's gauges jump, so each has to agree in only one of this many rounds.
const ROUNDS: usize = 8;

/// Each pair is a field of nvidia-smi and the JSON pointer to the same text in gputop's output.
const TEXTS: [(&str, &str); 2] = [("name", "/name"), ("uuid", "/uuid")];

/// Each row is a field of nvidia-smi, gputop's JSON pointer, how many of gputop's units make one of
/// nvidia-smi's, and the tolerance in nvidia-smi's unit.
const NUMBERS: [(&str, &str, f64, f64); 16] = [
    ("index", "/index", 1.0, 0.0),
    ("utilization.gpu", "/busy_percent", 1.0, 15.0),
    ("memory.total", "/memory/total_bytes", MIB, 1.0),
    ("memory.used", "/memory/used_bytes", MIB, 32.0),
    ("memory.free", "/memory/free_bytes", MIB, 32.0),
    ("temperature.gpu", "/temperature_celsius", 1.0, 3.0),
    ("power.draw", "/power_watts", 1.0, 15.0),
    ("enforced.power.limit", "/power_limit_watts", 1.0, 0.01),
    ("fan.speed", "/fan_percent", 1.0, 10.0),
    ("clocks.current.graphics", "/clock_mhz", 1.0, 100.0),
    ("clocks.max.graphics", "/max_clock_mhz", 1.0, 0.0),
    ("clocks.current.memory", "/memory_clock_mhz", 1.0, 0.0),
    ("pcie.link.gen.current", "/pcie/generation", 1.0, 0.0),
    ("pcie.link.gen.max", "/pcie/max_generation", 1.0, 0.0),
    ("pcie.link.width.current", "/pcie/width", 1.0, 0.0),
    ("pcie.link.width.max", "/pcie/max_width", 1.0, 0.0),
];

fn on_real_cards() -> Command {
    let mut command = gputop();
    command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
    command.args(["--nvidia", "--wake", "--timeout", "60"]);
    command
}

/// A row of cells for each GPU or process.
fn nvidia_smi(query: &str, fields: &[&str]) -> Vec<Vec<String>> {
    let output = Command::new("nvidia-smi")
        .args([&format!("--query-{query}={}", fields.join(",")), "--format=csv,noheader,nounits"])
        .output()
        .expect("this test needs an NVIDIA GPU, and nvidia-smi on the PATH");
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success(),
        "this test needs a working NVIDIA GPU; nvidia-smi says: {text}"
    );
    text.lines().map(|line| line.split(", ").map(String::from).collect()).collect()
}

/// Where nvidia-smi has no number there is nothing to disagree with.
fn agrees(theirs: &str, ours: &Value, scale: f64, tolerance: f64) -> bool {
    let close =
        |theirs: f64| ours.as_f64().is_some_and(|ours| (ours / scale - theirs).abs() <= tolerance);
    theirs.parse().ok().is_none_or(close)
}

/// Each value on which gputop and nvidia-smi differ, and how they differ.
fn disagreements() -> Vec<(String, String)> {
    let mut fields = vec!["pci.bus_id", "driver_version"];
    fields.extend(TEXTS.map(|(field, _)| field).iter().chain(&NUMBERS.map(|(field, ..)| field)));
    let rows = nvidia_smi("gpu", &fields);
    assert!(!rows.is_empty(), "this test needs an NVIDIA GPU, and nvidia-smi lists none");
    let apps = nvidia_smi("compute-apps", &["gpu_bus_id", "pid", "used_gpu_memory"]);
    let snapshot = on_real_cards().once();

    let mut found = Vec::new();
    for row in rows {
        let is_it = |gpu: &&Value| row[0].to_lowercase().ends_with(gpu["id"].as_str().unwrap());
        let gpu = snapshot["gpus"].as_array().unwrap().iter().find(is_it);
        let gpu = gpu.unwrap_or_else(|| panic!("{} is not in {snapshot}", row[0]));
        let mut check = |what: &str, same: bool, theirs: &str, ours: &Value| {
            if !same {
                found.push((
                    format!("{} {what}", row[0]),
                    format!("nvidia-smi {theirs}, gputop {ours}"),
                ));
            }
        };
        let version = &snapshot["backends"][0]["driver_version"];
        check("driver_version", *version == row[1], &row[1], version);
        for ((field, path), theirs) in TEXTS.into_iter().zip(&row[2..]) {
            let ours = gpu.pointer(path).unwrap();
            check(field, ours == theirs, theirs, ours);
        }
        for ((field, path, scale, tolerance), theirs) in
            NUMBERS.into_iter().zip(&row[2 + TEXTS.len()..])
        {
            let ours = gpu.pointer(path).unwrap();
            // nvidia-smi gives an integrated GPU a link that it does not have.
            let exempt = gpu["kind"] == "integrated" && path.starts_with("/pcie");
            check(field, exempt || agrees(theirs, ours, scale, tolerance), theirs, ours);
        }
        for app in apps.iter().filter(|app| app[0] == row[0]) {
            let mut listed = gpu["processes"].as_array().into_iter().flatten();
            let ours = listed.find(|process| process["pid"].as_u64() == app[1].parse().ok());
            let same = ours.is_some_and(|ours| agrees(&app[2], &ours["memory_bytes"], MIB, 32.0));
            check(&format!("process {}", app[1]), same, &app[2], ours.unwrap_or(&Value::Null));
        }
    }
    found
}

#[test]
#[ignore = "needs an NVIDIA GPU and nvidia-smi"]
fn a_real_card_reads_as_it_does_in_nvidia_smi() {
    let mut lasting = disagreements();
    for _ in 1..ROUNDS {
        if !lasting.is_empty() {
            let again = disagreements();
            lasting.retain(|(what, _)| again.iter().any(|(still, _)| still == what));
        }
    }
    assert!(lasting.is_empty(), "{lasting:#?}");
}

/// Each load of `tests/hardware/loads.py`, its verdict, and the samples that it takes to form.
const LOADS: [(&str, &str, usize); 14] = [
    ("matrix_product", "compute_bound", 2),
    ("fp32_product", "compute_bound", 2),
    ("training", "compute_bound", 2),
    ("memory_copy", "memory_bound", 2),
    ("matrix_vector", "memory_bound", 2),
    ("host_copy", "link_bound", 2),
    ("pageable_copy", "link_bound", 2),
    ("spin", "stalled", 2),
    ("spin_everywhere", "stalled", 2),
    ("tiny_kernels", "underused", 2),
    ("small_model", "underused", 2),
    ("bursts", "starved", 5),
    ("slow_bursts", "starved", 13),
    ("holding", "holding", 63),
];

/// Runs a load, takes this many samples, and returns the first GPU of the last sample.
fn under_load(name: &str, samples: usize) -> Value {
    let mut python = Command::new("python3");
    python.args(["tests/hardware/loads.py", name]).stdout(Stdio::piped()).process_group(0);
    let mut load = python.spawn().unwrap();
    let ready = BufReader::new(load.stdout.take().unwrap()).lines().next();
    assert!(ready.is_some(), "{name} did not start");
    // The first sample looks a second back.
    thread::sleep(Duration::from_millis(1500));
    let lines = on_real_cards().args(["--json", "--count", &samples.to_string()]).text();
    kill_process_group(Pid::from_child(&load), Signal::KILL).unwrap();
    load.wait().unwrap();
    let gpu = parse(lines.lines().last().unwrap())["gpus"][0].take();
    println!("{name}: {}", gpu["verdict"]);
    gpu
}

#[test]
#[ignore = "needs one NVIDIA GPU that nothing else uses, PyTorch and CuPy; takes four minutes"]
fn loads_whose_limit_is_known_get_their_verdicts() {
    let wrong = LOADS.into_iter().filter_map(|(name, expected, samples)| {
        (under_load(name, samples)["verdict"]["kind"] != expected).then_some(name)
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
#[ignore = "needs one NVIDIA GPU that nothing else uses, PyTorch and CuPy; takes two minutes"]
fn a_slow_jobs_cause_is_found_and_a_leak_is_forecast() {
    let loads = ["slow_loader", "tiny_kernels", "bursts"];
    let causes = loads.map(|name| under_load(name, 10)["verdict"]["cause"].take());
    let memory = under_load("leak", 66)["memory"].take();
    assert_eq!(causes, ["cpu".into(), "cpu".into(), Value::Null]);
    let expected = memory["free_bytes"].as_f64().unwrap() / (100.0 * MIB);
    let forecast = memory["full_in_seconds"].as_f64().unwrap();
    assert!((forecast / expected - 1.0).abs() < 0.1, "{forecast} s, and not {expected}");
}

/// Runs a load of `tests/python/train.py` on CUDA, and returns the job that `gputop why` finds.
#[cfg(feature = "stacks")]
fn why_under(load: &str, ranks: u32) -> Value {
    let mut host = crate::support::host::Host::new();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/train.py");
    let mut python = Command::new("python3");
    python.arg("-B").args(crate::why::loads::torchrun(script, load, ranks));
    host.start(python.env("GLOO_SOCKET_IFNAME", "lo").env("PYTHONDONTWRITEBYTECODE", "1"));
    let pids = Vec::from_iter((0..ranks).map(|rank| host.pid_in(&format!("ready{rank}"))));
    let text = on_real_cards().args(["why", "--json", "--pid", &pids[0].to_string()]).text();
    println!("{load}: {text}");
    parse(&text)["jobs"][0].take()
}

/// With fewer GPUs than ranks, the ranks share them and meet over gloo.
#[test]
#[cfg(feature = "stacks")]
#[ignore = "needs NVIDIA GPUs that nothing else uses, and PyTorch; takes two minutes"]
fn the_line_of_code_is_found_although_a_waiting_thread_spins() {
    use crate::why::loads::{check_healthy, check_hung_rank, check_slow_worker};
    check_slow_worker(&why_under("slow_worker", 1));
    check_hung_rank(&why_under("hung_rank", 3));
    check_healthy(&why_under("healthy", 2));
}
