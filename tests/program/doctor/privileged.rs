//! The advice on perf counters, and what gputop does with the capability that it recommends.

use std::collections::BTreeMap;
use std::fs;
use std::process::{Command, Stdio};

use serde_json::json;

use super::{diagnosis, findings, mentioning};
use crate::drm::kit::{NOBODY, mounted, only, set_mode};
use crate::pmu::i915;
use crate::support::nvml::{Gpu, Nvml};
use crate::support::{Machine, Run, eventually};

/// From the kernel's `include/uapi/linux/capability.h`.
const PERFMON: u64 = 1 << 38;

/// Gives the machine a binary of its own, with these capabilities.
fn install(machine: &Machine, capabilities: &str) {
    // A copy made by this process could still be open for writing in a child of another test.
    Command::new("cp").arg(super::PROGRAM).arg(machine.path("gputop")).text();
    Command::new("setcap").arg(format!("{capabilities}=ep")).arg(machine.path("gputop")).text();
}

/// The permitted capabilities of gputop's threads, by thread name, once it is sampling.
fn permitted(command: &mut Command) -> BTreeMap<String, Vec<u64>> {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let threads = eventually("gputop's threads", || {
        assert_eq!(child.try_wait().unwrap(), None);
        let mut threads: BTreeMap<String, Vec<u64>> = BTreeMap::new();
        for task in fs::read_dir(format!("/proc/{}/task", child.id())).ok()? {
            let status = fs::read_to_string(task.ok()?.path().join("status")).ok()?;
            let field =
                |key| status.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim();
            // A thread that has yet to run still has its parent's name and capabilities.
            if !field("State:").starts_with('S') {
                return None;
            }
            let set = u64::from_str_radix(field("CapPrm:"), 16).unwrap();
            threads.entry(field("Name:").into()).or_default().push(set);
        }
        // A GPU's worker starts after every vendor's discovery has begun, and NVIDIA's is first.
        threads.contains_key("gpu").then_some(threads)
    });
    child.kill().unwrap();
    child.wait().unwrap();
    threads
}

#[test]
#[ignore = "needs root and setcap"]
fn the_advice_on_perf_counters_is_exact_and_works() {
    let real = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let machine = i915();
    if real.trim().parse::<i32>().unwrap() <= 0 {
        // This kernel lets every user open perf counters.
        return assert!(mentioning(&findings(&mut mounted(&machine, NOBODY)), "perf").is_empty());
    }
    // The made-up /proc does not say where the binary is.
    let setcap = "sudo setcap cap_perfmon=ep gputop";
    let sysctl = "echo kernel.perf_event_paranoid=2 | sudo tee /etc/sysctl.d/60-gputop.conf";
    for (level, fix) in [(2, json!([setcap])), (3, json!([sysctl, "sudo sysctl --system", setcap]))]
    {
        machine.put("proc/sys/kernel/perf_event_paranoid", level);
        let found = findings(&mut mounted(&machine, NOBODY));
        let words = format!("kernel.perf_event_paranoid is {level}");
        assert_eq!(diagnosis(&found, &words), json!(["limited", fix]));
    }

    install(&machine, "cap_perfmon");
    let found = findings(&mut mounted(&machine, NOBODY));
    assert_eq!(diagnosis(&found, "an ordinary user, with CAP_PERFMON")[0], "ok");
    // Ubuntu's and Debian's stricter levels need the sysctl as well, which no test may change.
    if real.trim() <= "2" {
        assert!(mentioning(&found, "perf counters").is_empty(), "{found:#?}");
        assert!(only(&mounted(&machine, NOBODY).once())["partial"].is_null());
    }
}

#[test]
#[ignore = "needs root and setcap"]
fn only_perfmon_is_kept_and_not_by_the_thread_that_loads_nvml() {
    let machine = i915();
    install(&machine, "cap_perfmon,cap_dac_read_search,cap_sys_admin");
    let threads = permitted(mounted(&machine, NOBODY).arg("--json"));
    assert_eq!([&threads["binary"], &threads["gpu"]], [&[PERFMON]; 2]);
    let mut scouts = threads["discovery"].clone();
    scouts.sort();
    assert_eq!(scouts, [0, PERFMON, PERFMON, PERFMON]);
}

#[test]
#[ignore = "needs root and setcap"]
fn nothing_is_kept_for_a_tree_a_library_or_a_program_that_the_user_names() {
    let machine = i915();
    install(&machine, "cap_perfmon");
    fs::copy(Nvml::without_cards(&machine, [Gpu::h100(0)]).library, machine.path("nvml.so"))
        .unwrap();
    let (root, library) = (machine.root().to_str().unwrap(), machine.path("nvml.so"));
    for arguments in [
        &["--json", "--root", root][..],
        &["--json", "--nvml-library", library.to_str().unwrap()],
        &["counters", "--cupti", "--cupti-library", "/none/cupti.so"],
        &["run", "--", "cat"],
    ] {
        let mut command = mounted(&machine, NOBODY);
        command.env(stand_in_nvml::SCENARIO_VARIABLE, machine.path("nvml.json"));
        let threads = permitted(command.args(arguments).stdin(Stdio::piped()));
        assert!(threads.values().flatten().all(|&set| set == 0), "{arguments:?}: {threads:?}");
    }
}

#[test]
#[ignore = "needs root and setcap"]
fn nothing_is_kept_while_ssh_is_started() {
    let machine = i915();
    install(&machine, "cap_perfmon");
    machine.put("bin/ssh", format!("#!/bin/sh\necho > {}", machine.path("ran").display()));
    machine.put("ran", "no");
    machine.put("dev/null", "");
    let mut command = mounted(&machine, NOBODY);
    ["ran", "dev/null"].iter().for_each(|file| set_mode(&machine.path(file), 0o666));
    let path = format!("{}:{}", machine.path("bin").display(), std::env::var("PATH").unwrap());
    let stream = command.env("PATH", path).args(["--ssh", "node1"]).stream("1");
    eventually("ssh", || (fs::read(machine.path("ran")).unwrap() == b"\n").then_some(()));
    let status = fs::read_to_string(format!("/proc/{}/status", stream.child.id())).unwrap();
    assert!(status.contains("CapPrm:\t0000000000000000"), "{status}");
}

#[test]
#[ignore = "needs root and setcap"]
fn a_setuid_binary_refuses_to_run() {
    let machine = i915();
    install(&machine, "cap_perfmon");
    let mut command = mounted(&machine, NOBODY);
    set_mode(&machine.path("gputop"), 0o4755);
    let (status, _, error) = command.arg("--once").outcome();
    assert!(status == 1 && error.contains("setuid"), "{error}");
}
