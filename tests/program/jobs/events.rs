//! `--on-event`.

use std::fs;

use serde_json::Value;

use super::GIB;
use crate::support::nvml::{Gpu, Nvml, code};
use crate::support::pty::Pty;
use crate::support::{Background, Machine, Run, eventually, gputop, parse};

/// It is slow, and writes where it must not be seen.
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

#[test]
fn run_tells_of_its_commands_end_with_the_status_and_does_not_wait() {
    let machine = Machine::new();
    let mut command = gputop();
    command.current_dir(machine.root()).args(["run", "--demo", "--on-event", COMMAND]);
    let (status, stdout, stderr) = command.args(["sh", "-c", "exit 3"]).outcome();
    assert!(status == 3 && stdout.is_empty() && !stderr.contains("noise"), "{stderr}");
    let [ended] = &events(&machine, 1)[..] else { panic!() };
    assert!(ended["event"] == "job_ended" && ended["exit_status"] == 3, "{ended}");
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
