//! Why a job leaves its GPU waiting.

use std::fs;
use std::process::Command;

use serde_json::Value;

use super::GIB;
use crate::support::host::Host;
use crate::support::nvml::{Gpu, Nvml};
use crate::support::{Machine, Run};

fn has_cause(snapshot: &Value, cause: &str) -> bool {
    [&snapshot["jobs"][0], &snapshot["gpus"][0]].iter().all(|it| it["verdict"]["cause"] == cause)
}

/// A trainer with one loader worker, whose only thread is in this state.
fn trainer(machine: &Machine, state: &str) {
    machine.process(42, "python train.py");
    machine.child(42, 43, "python train.py");
    let stat = fs::read_to_string(machine.path("proc/43/stat")).unwrap();
    machine.put("proc/43/task/43/stat", stat.trim().replace(") S ", &format!(") {state} ")));
}

#[test]
fn a_real_worker_that_is_never_idle_is_the_cause() {
    let mut host = Host::new();
    // The scheduler shares the cores by session, so in its own the worker gets its share beside
    // other tests.
    let main = host.script("train.sh", "setsid sh -c \"while kill -0 $$; do :; done\" & wait");
    host.place(&[main], 15);
    let snapshot = host.gputop().stream("200ms").until("the cause", |it| has_cause(it, "cpu"));
    let verdict = &snapshot["jobs"][0]["verdict"];
    assert!(verdict["advice"].as_str().unwrap().contains("more workers"), "{verdict}");
}

#[test]
fn a_worker_that_waits_on_the_disk_is_the_cause() {
    let machine = Machine::new();
    trainer(&machine, "D");
    let nvml = Nvml::new(&machine, [Gpu::h100(0).running(42, GIB, 15)]);
    nvml.gputop().stream("50ms").until("the cause", |snapshot| has_cause(snapshot, "disk"));
}

#[test]
fn a_quota_on_a_cgroup_above_its_own_is_the_cause_under_both_versions() {
    for (line, folder) in [("0::/pod/app", "pod"), ("4:cpu,cpuacct:/pod/app\n0::/", "cpu/pod")] {
        let machine = Machine::new();
        trainer(&machine, "R");
        machine.put("proc/43/cgroup", line);
        let nvml = Nvml::new(&machine, [Gpu::h100(0).running(42, GIB, 15)]);
        let periods = std::cell::Cell::new(0);
        nvml.gputop().stream("50ms").until("the cause", |snapshot| {
            let count = periods.replace(periods.get() + 10);
            let text = format!("nr_periods {count}\nnr_throttled {count}\nthrottled_usec 5");
            machine.put(&format!("sys/fs/cgroup/{folder}/cpu.stat"), text);
            has_cause(snapshot, "cpu_quota")
        });
    }
}

#[test]
fn the_threads_of_a_job_that_keeps_its_gpu_busy_are_never_read() {
    let machine = Machine::new();
    trainer(&machine, "D");
    machine.block("proc/43/task/43/stat");
    let mut gpu = Gpu::h100(0).running(42, GIB, 99);
    gpu.gpm.extend([(2, 95.0), (5, 70.0)]);
    let nvml = Nvml::new(&machine, [gpu]);
    let lines = nvml.gputop().args(["--json", "--interval", "150ms", "--count", "6"]).text();
    let last = crate::support::parse(lines.lines().last().unwrap());
    let job = &last["jobs"][0];
    assert_eq!(job["verdict"]["kind"], "compute_bound");
    assert!(job["verdict"]["cause"].is_null() && job["cpu_percent"].is_number(), "{job}");
}

#[test]
#[ignore = "needs root, and a cgroup hierarchy with the CPU controller that it may write to"]
fn a_real_cgroups_quota_is_the_cause() {
    let is_first_version = fs::exists("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").unwrap();
    let (mount, limit) = match is_first_version {
        true => ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us"),
        false => ("/sys/fs/cgroup", "cpu.max"),
    };
    let group = format!("{mount}/gputop-test-{}", std::process::id());
    fs::create_dir(&group).unwrap();
    fs::write(format!("{group}/{limit}"), "10000").unwrap();
    let mut host = Host::new();
    let main = host.start(Command::new("sh").args(["-c", "while :; do :; done"]));
    fs::write(format!("{group}/cgroup.procs"), main.to_string()).unwrap();
    host.place(&[main], 15);
    host.gputop().stream("300ms").until("the cause", |it| has_cause(it, "cpu_quota"));
    drop(host);
    fs::remove_dir(group).unwrap();
}
