//! What `/proc` adds to the PIDs that a driver names.
#![cfg(feature = "nvidia")]

use serde_json::{Value, json};

use crate::support::nvml::{Gpu, Nvml};
use crate::support::{Machine, Run, reason};

const GIB: u64 = 1 << 30;

fn running<'a>(machine: &'a Machine, pids: &[u32]) -> Nvml<'a> {
    Nvml::new(machine, [pids.iter().fold(Gpu::h100(0), |gpu, &pid| gpu.running(pid, GIB, 10))])
}

fn processes(machine: &Machine, pids: &[u32]) -> Value {
    running(machine, pids).once()["gpus"][0]["processes"].take()
}

fn first(snapshot: &Value) -> &Value {
    &snapshot["gpus"][0]["processes"][0]
}

fn stat(pid: u32, name: &str, start: u32) -> String {
    format!(
        "{pid} ({name}) S 1 1 1 0 -1 0 0 0 0 0 5 5 0 0 20 0 1 0 {start} 0 100{}",
        " 0".repeat(28)
    )
}

/// A machine whose `/proc` is a container's.
fn container() -> Machine {
    let machine = Machine::new();
    machine.remove("proc/2");
    machine
}

#[test]
fn a_process_has_its_command_user_memory_and_job() {
    let machine = Machine::new();
    machine.process(4194303, "python train.py --epochs 3");
    machine.put("proc/4194303/status", "Uid:\t3999999\t0\t0\t0");
    machine.put("proc/4194303/cgroup", "0::/system.slice/slurmstepd.scope/job_8812/step_0");
    let nvml = running(&machine, &[4194303]);
    let snapshot = nvml.once();
    let expected = json!({
        "pid": 4194303, "name": "python", "command": "python train.py --epochs 3",
        "user": "3999999", "state": "running", "cpu_percent": 0.0,
        "host_memory_bytes": 100 * rustix::param::page_size(),
        "workload": {"kind": "slurm", "id": "8812"},
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&first(&snapshot)[key], value, "{key}");
    }
    assert!(nvml.gputop().arg("--once").text().contains("4194303"));
}

#[test]
fn pods_that_share_a_gpu_each_get_their_own_load() {
    let (machine, pods) = (Machine::new(), [(10, "aa-1"), (20, "bb-2"), (40, "cc-3")]);
    let mut gpu = Gpu::h100(0);
    for (pid, pod) in pods {
        machine.process(pid, "serve");
        machine.put(&format!("proc/{pid}/cgroup"), format!("0::/kubepods/burstable/pod{pod}/abc"));
        gpu = gpu.running(pid, GIB, pid);
    }
    let gpu = &Nvml::new(&machine, [gpu]).once()["gpus"][0];
    assert_eq!(gpu["busy_percent"], 70.0);
    for (n, (percent, pod)) in pods.into_iter().enumerate() {
        assert_eq!(gpu["processes"][n]["busy_percent"], f64::from(percent));
        assert_eq!(gpu["processes"][n]["workload"], json!({"kind": "kubernetes", "id": pod}));
    }
}

#[test]
fn a_process_that_has_ended_keeps_its_gpu_data() {
    let machine = Machine::new();
    machine.process(42, "train");
    let mut stream = running(&machine, &[42, 999_999]).gputop().stream("50ms");
    let snapshot = stream.until("the process", |s| first(s)["command"] == "train");
    assert_eq!(snapshot["gpus"][0]["processes"][1]["state"], "gone");
    machine.remove("proc/42");
    let snapshot = stream.until("its end", |s| first(s)["state"] == "gone");
    assert_eq!(first(&snapshot)["memory_bytes"], GIB);
    assert_eq!(reason(first(&snapshot), "command"), "lost");
}

#[test]
fn a_reused_pid_does_not_keep_the_first_owners_command() {
    let machine = Machine::new();
    machine.process(42, "python first.py");
    let mut stream = running(&machine, &[42]).gputop().stream("50ms");
    stream.until("the first", |s| first(s)["command"] == "python first.py");
    machine.put("proc/42/cmdline", "python second.py");
    machine.put("proc/42/stat", stat(42, "python", 9000));
    let snapshot = stream.until("the second", |s| first(s)["command"] == "python second.py");
    assert_eq!(first(&snapshot)["state"], "running");
}

#[test]
fn in_a_container_a_host_pid_never_borrows_a_local_name() {
    let machine = container();
    machine.process(7, "bash");
    machine.open(7, 0, "/dev/pts/0", "");
    let processes = processes(&machine, &[7, 50_000]);
    for process in [&processes[0], &processes[1]] {
        assert_eq!(process["state"], "foreign");
        assert_eq!(process["memory_bytes"], GIB);
        assert_eq!(reason(process, "name"), "permission");
        assert!(process["missing"]["command"]["detail"].as_str().unwrap().contains("--pid=host"));
    }
}

#[test]
fn foreign_processes_are_explained_once_for_all_of_them() {
    let text = running(&container(), &[50_000, 50_001]).gputop().arg("--once").text();
    assert_eq!(text.matches("(in another PID namespace)").count(), 2, "{text}");
    assert_eq!(text.matches("--pid=host").count(), 1, "{text}");
}

#[test]
fn a_user_is_chosen_by_name_or_by_uid() {
    let machine = Machine::new();
    machine.process(42, "train");
    machine.put("proc/42/status", "Uid:\t3999999\t0\t0\t0");
    let nvml = running(&machine, &[1, 42, 999_999]);
    for (user, pid) in [("root", 1), ("0", 1), ("3999999", 42)] {
        // The look-up of a user's name can take longer than one sample.
        nvml.gputop().args(["--user", user]).stream("50ms").until(user, |snapshot| {
            let gpu = &snapshot["gpus"][0];
            first(snapshot)["pid"] == pid
                && gpu["processes"][1].is_null()
                && gpu["partial"].is_null()
        });
    }
}

#[test]
fn a_list_filtered_by_user_is_partial_if_a_process_has_no_known_user() {
    let snapshot = running(&container(), &[50_000]).gputop().args(["--user", "root"]).once();
    assert_eq!(snapshot["gpus"][0]["processes"], json!([]));
    assert_eq!(snapshot["gpus"][0]["partial"]["processes"]["reason"], "permission");
}

#[test]
fn in_a_container_a_process_with_the_gpu_open_is_the_one_meant() {
    let machine = container();
    machine.process(7, "python train.py");
    machine.open(7, 5, "/dev/nvidiactl", "");
    assert_eq!(processes(&machine, &[7])[0]["command"], "python train.py");
}

#[test]
fn a_command_line_stays_one_line_of_harmless_text() {
    let machine = Machine::new();
    machine.process(42, "x");
    machine.put_bytes(
        "proc/42/cmdline",
        &[b"a\nb\rc\td\0\x1b[2J\xff\0", "漢字🙂\0".as_bytes()].concat(),
    );
    assert_eq!(processes(&machine, &[42])[0]["command"], "a b c d \u{fffd}[2J\u{fffd} 漢字🙂");
}

#[test]
fn a_huge_command_line_is_cut_and_an_empty_one_gives_way_to_the_name() {
    let machine = Machine::new();
    machine.process(42, &format!("java {}", "x".repeat(128 << 10)));
    machine.process(43, "worker");
    machine.put_bytes("proc/43/cmdline", b"");
    let processes = processes(&machine, &[42, 43]);
    assert_eq!(processes[0]["command"], format!("java {}…", "x".repeat(4088)));
    assert_eq!(processes[1]["command"], "worker");
}

#[test]
fn a_name_may_look_like_the_rest_of_stat() {
    let machine = Machine::new();
    machine.process(42, "x");
    machine.put("proc/42/stat", stat(42, "a) R (b", 1));
    let process = &processes(&machine, &[42])[0];
    assert_eq!(process["name"], "a) R (b");
    assert_eq!(process["host_memory_bytes"], 100 * rustix::param::page_size());
}

#[test]
fn a_malformed_stat_costs_only_its_process() {
    let machine = Machine::new();
    for (pid, stat) in [(41, "41) (x"), (42, "42 (a) b)"), (43, "43 (a) "), (44, "")] {
        machine.put_bytes(&format!("proc/{pid}/stat"), stat.as_bytes());
    }
    let processes = processes(&machine, &[1, 41, 42, 43, 44]);
    assert_eq!(processes[0]["name"], "systemd");
    (1..=4).for_each(|n| assert_eq!(reason(&processes[n], "name"), "failed"));
}

#[test]
fn a_zombie_says_so_in_a_container_too() {
    for machine in [Machine::new(), container()] {
        machine.process(42, "python");
        let stat = std::fs::read_to_string(machine.path("proc/42/stat")).unwrap();
        machine.put("proc/42/stat", stat.trim().replace(") S", ") Z"));
        machine.link("proc/42/task/43/fd/5", "/dev/nvidia0");
        let nvml = running(&machine, &[42]);
        assert_eq!(first(&nvml.once())["state"], "zombie");
        assert!(nvml.gputop().arg("--once").text().contains("(zombie) python"));
    }
}

#[test]
fn only_a_containers_list_is_partial() {
    let partial = |machine| running(&machine, &[]).once()["gpus"][0]["partial"].take();
    assert_eq!(partial(Machine::new()), Value::Null);
    assert_eq!(partial(container())["processes"]["reason"], "permission");
}
