//! `--on-event`.

use std::fs;

use serde_json::Value;

use super::GIB;
use crate::support::nvml::{Gpu, Nvml, code};
use crate::support::pty::Pty;
use crate::support::{Background, Machine, Run, eventually, gputop, parse};

/// An `--on-event` command that is slow, and whose output must not reach gputop's.
const COMMAND: &str =
    "cat >> events; echo noise; echo noise >&2; while [ -e events ]; do sleep 1; done";

fn events(machine: &Machine, count: usize) -> Vec<Value> {
    eventually("the events", || {
        let text = fs::read_to_string(machine.path("events")).ok()?;
        (text.matches('\n').count() >= count).then(|| text.lines().map(parse).collect())
    })
}

#[test]
fn a_jobs_end_arrives_on_stdin_and_a_slow_command_delays_no_sample() {
    let machine = Machine::new();
    machine.process(42, "python $(touch${IFS}hacked).py");
    let nvml = Nvml::new(&machine, [Gpu::h100(0).running(42, GIB, 90), Gpu::h100(1)]);
    let mut stream =
        nvml.gputop().current_dir(machine.root()).args(["--on-event", COMMAND]).stream("50ms");
    stream.next();
    nvml.edit(|driver| driver.gpus[0] = Gpu::h100(0));
    let ended = &events(&machine, 1)[0];
    assert_eq!([&ended["kind"], &ended["event"]], ["event", "job_ended"]);
    assert_eq!(ended["job"]["program"], "python $(touch${IFS}hacked).py");
    nvml.edit_gpu(1, |gpu| gpu.fail("*", code::GPU_IS_LOST));
    stream.until("the loss", |snapshot| snapshot["gpus"][1]["state"] == "lost");
    let fault = &events(&machine, 2)[1];
    assert!(fault["event"] == "fault" && fault["gpu"]["index"] == 1, "{fault}");
    assert!(!machine.path("hacked").exists());
}

#[test]
fn the_config_key_works_in_the_live_view_record_and_serve_but_not_in_one_snapshot() {
    for words in ["", "record day.gz", "serve --listen 0"] {
        let machine = Machine::new();
        machine.put("gputop/config.toml", format!("on_event = '{COMMAND}'"));
        let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
        nvml.edit_gpu(0, |gpu| gpu.fail("*", code::GPU_IS_LOST));
        let command = || {
            let mut command = nvml.gputop();
            command.current_dir(machine.root()).env("XDG_CONFIG_HOME", machine.root());
            command
        };
        command().once();
        assert!(!machine.path("events").exists());
        let _running = match words {
            "" => (Some(Pty::start(&mut command(), 80, 24)), None),
            _ => (None, Some(Background::start(command().args(words.split(' '))))),
        };
        assert_eq!(events(&machine, 1)[0]["event"], "fault", "{words}");
    }
}

fn run_with(machine: &Machine, on_event: &str) -> (i32, String, String) {
    let mut command = gputop();
    command.current_dir(machine.root()).args(["run", "--demo=gaming", "--on-event", on_event]);
    command.args(["sh", "-c", "exit 3"]).outcome()
}

#[test]
fn run_tells_of_its_commands_end_with_the_status_and_waits_until_that_is_done() {
    let machine = Machine::new();
    let (status, stdout, stderr) = run_with(&machine, "sleep 1.5; cat > events; exit 4");
    let ended = parse(&fs::read_to_string(machine.path("events")).unwrap());
    assert!(ended["event"] == "job_ended" && ended["exit_status"] == 3, "{ended}");
    assert!(status == 3 && stdout.is_empty(), "{stderr}");
    assert!(stderr.ends_with("the --on-event command failed: exit status 4\n"), "{stderr}");
}

#[test]
fn run_does_not_wait_for_ever() {
    let (status, _, stderr) = run_with(&Machine::new(), COMMAND);
    assert!(status == 3 && !stderr.contains("noise"), "{stderr}");
    assert!(stderr.ends_with("the --on-event command has not ended after 10s\n"), "{stderr}");
}

#[test]
fn a_hung_driver_is_an_event_whose_failing_command_run_reports_at_once() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0), Gpu::h100(1)]);
    let mut command = nvml.gputop();
    command.current_dir(machine.root()).args(["run", "--on-event", "cat >> events; exit 4"]);
    let run = Background::start(command.args([
        "sh",
        "-c",
        "echo ready; while kill -0 $PPID; do sleep 1; done",
    ]));
    run.line_with("ready");
    nvml.edit(|driver| driver.gpus.iter_mut().for_each(|gpu| gpu.hang("*")));
    run.line_with("--on-event command failed: exit status 4");
    let [event] = &events(&machine, 1)[..] else { panic!() };
    assert_eq!(event["event"], "unresponsive");
}

#[test]
fn a_command_that_cannot_be_started_has_ended_too() {
    let machine = Machine::new();
    let mut run = Nvml::new(&machine, [Gpu::h100(0)]).gputop();
    run.current_dir(machine.root()).args(["run", "--on-event", "cat > events", "no-such-command"]);
    assert_eq!(run.outcome().0, 127);
    let event = parse(&fs::read_to_string(machine.path("events")).unwrap());
    assert!(event["event"] == "job_ended" && event["exit_status"] == 127, "{event}");
}

#[test]
fn a_signal_cuts_the_wait_for_the_last_event_short() {
    let machine = Machine::new();
    let mut run = Nvml::new(&machine, [Gpu::h100(0)]).gputop();
    let insist = "while kill $(cat gputop); do sleep 0.1; done";
    run.current_dir(machine.root()).args(["run", "--on-event", insist]);
    let (status, _, stderr) = run.args(["sh", "-c", "echo $PPID > gputop; exit 3"]).outcome();
    assert!(status == 3 && !stderr.contains("has not ended"), "{stderr}");
}

#[test]
fn a_stream_that_ends_waits_for_its_last_event_too() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    nvml.edit_gpu(0, |gpu| gpu.fail("*", code::GPU_IS_LOST));
    let flags = ["--csv", "--count=2", "--interval=50ms", "--on-event", "sleep 1.5; cat > events"];
    nvml.gputop().current_dir(machine.root()).args(flags).text();
    assert_eq!(parse(&fs::read_to_string(machine.path("events")).unwrap())["event"], "fault");
}

#[test]
fn a_command_that_fails_is_reported_and_a_mode_with_no_events_refuses_the_flag() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    nvml.edit_gpu(0, |gpu| gpu.fail("*", code::GPU_IS_LOST));
    let flags = ["--csv", "--interval", "50ms", "--on-event", "no-such-command"];
    Background::start(nvml.gputop().args(flags)).line_with("--on-event command failed");
    for word in ["--once", "pick", "doctor"] {
        assert_eq!(gputop().args(["--on-event", "true", word]).outcome().0, 2, "{word}");
    }
}
