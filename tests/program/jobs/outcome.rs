//! What `run` and events say of a job that ran out of memory.

use std::fs;
use std::io::{self, Write};

use serde_json::json;

use super::GIB;
use crate::support::nvml::{Gpu, Nvml};
use crate::support::{Background, Machine, Run, eventually, parse};

/// Runs a command that holds some GiB of a GPU and then runs `end`. Returns its report and event.
fn ending(gibibytes: u64, is_oom_killed: bool, end: &str) -> [serde_json::Value; 2] {
    let machine = Machine::new();
    machine.put("proc/vmstat", "nr_free_pages 9\noom_kill 4");
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    let (input, mut go) = io::pipe().unwrap();
    let mut command = nvml.gputop();
    command.args(["run", "--interval=50ms", "--json", "-o", "report", "--record", "samples"]);
    command.args([
        "--on-event",
        "cat > event",
        "sh",
        "-c",
        &format!("echo pid $$; read go; {end}"),
    ]);
    let mut job = Background::start(command.current_dir(machine.root()).stdin(input));
    let pid = job.line_with("pid")[4..].parse().unwrap();
    machine.process(pid, "python train.py");
    let mut working = Gpu::h100(0).running(pid, gibibytes * GIB, 99);
    // A GPU that is busy with no traffic to its memory (GPM's metric 10) would be stalled.
    working.gpm.insert(10, 30.0);
    nvml.edit(|driver| driver.gpus[0] = working);
    let read = |name| fs::read_to_string(machine.path(name)).unwrap();
    eventually("the job", || (read("samples").matches("\"jobs\":[{").count() > 2).then_some(()));
    machine.put("proc/vmstat", format!("oom_kill {}", 4 + u8::from(is_oom_killed)));
    go.write_all(b"\n").unwrap();
    job.status();
    ["report", "event"].map(|name| parse(&read(name)))
}

#[test]
fn a_failed_run_is_told_the_likely_cause_and_gets_no_advice_on_speed() {
    for (gibibytes, is_oom_killed, end, status, note) in [
        (78, false, "exit 1", 1, "so it may have run out of GPU memory."),
        (9, true, "kill -9 $$", 137, "It was ended likely by the kernel's OOM killer"),
        (9, false, "kill -9 $$", 137, "The GPUs show no cause"),
    ] {
        let [report, event] = ending(gibibytes, is_oom_killed, end);
        assert!(
            report["outcome"]["note"].as_str().unwrap().contains(note),
            "{}",
            report["outcome"]
        );
        assert_eq!([&report["total"]["exit_status"], &event["exit_status"]], [status; 2]);
        assert_eq!(report["total"]["advice"], json!([]));
        assert_eq!(event["ending"], report["outcome"]["ending"]);
        assert!(report["total"]["peak_host_memory_bytes"].is_u64());
        let summary = event["summary"].as_str().unwrap();
        assert_eq!(
            [summary.contains("nearly full"), summary.contains("OOM")],
            [gibibytes == 78, is_oom_killed]
        );
    }
}

#[test]
fn a_run_that_succeeds_is_not_blamed_for_anothers_death() {
    let [report, _] = ending(9, true, "true");
    assert_eq!(report["outcome"]["ending"]["oom_killed"], false);
}

#[test]
fn the_end_of_one_run_of_a_sweep_names_its_arguments_and_its_full_gpu() {
    let machine = Machine::new();
    machine.process(41, "python train.py --bf16 --batch 32");
    machine.process(42, "python train.py --bf16 --batch 64");
    let gpus = [Gpu::h100(0).running(41, 40 * GIB, 90), Gpu::h100(1).running(42, 78 * GIB, 90)];
    let nvml = Nvml::new(&machine, gpus);
    let mut command = nvml.gputop();
    let mut stream =
        command.current_dir(machine.root()).args(["--on-event", "cat > event"]).stream("50ms");
    stream.next();
    nvml.edit(|driver| driver.gpus[1] = Gpu::h100(1));
    let read = || fs::read_to_string(machine.path("event")).ok().filter(|it| it.ends_with('\n'));
    let event = parse(&eventually("the event", read));
    let summary = event["summary"].as_str().unwrap();
    assert!(
        summary.contains(": python train.py --batch 64 (42")
            && summary.contains(", with GPU 1 nearly full (78."),
        "{summary}"
    );
    assert_eq!(event["arguments"], "--batch 64");
}

#[test]
fn without_processes_neither_the_report_nor_the_event_has_the_arguments() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    let (input, hold) = io::pipe().unwrap();
    let mut command = nvml.gputop();
    command.args(["run", "-P", "--interval=50ms", "-o", "page.html", "--record", "samples"]);
    command.args(["--on-event", "cat > event", "sh", "-c", "echo pid $$; exec cat", "PRIVATE"]);
    let mut job = Background::start(command.current_dir(machine.root()).stdin(input));
    let pid = job.line_with("pid")[4..].parse().unwrap();
    machine.process(7, "torchrun train.py PRIVATE");
    machine.child(7, pid, "python train.py PRIVATE");
    nvml.edit(|driver| driver.gpus[0] = Gpu::h100(0).running(pid, GIB, 99));
    let read = |name| fs::read_to_string(machine.path(name)).unwrap();
    eventually("the job", || read("samples").contains("torchrun train.py").then_some(()));
    drop(hold);
    assert_eq!(job.status(), 0);
    assert!(
        read("event").contains("torchrun train.py")
            && !(read("event") + &read("page.html")).contains("PRIVATE")
    );
}
