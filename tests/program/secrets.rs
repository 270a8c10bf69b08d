//! A key in a command line reaches no output.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use crate::support::host::Host;
use crate::support::pty::Pty;
use crate::support::{Machine, Run, gputop};

const ARGUMENTS: [&str; 5] = ["--max-tokens", "512", "--api-key", "NOT REAL", "db://ml:REAL@host"];
const SHOWN: &str = "--max-tokens 512 --api-key *** db://ml:***@host";

#[test]
fn a_real_process_is_masked_in_every_output_and_on_the_screen() {
    let mut host = Host::new();
    let script = ["-c", "echo $$ > pid; sleep 600; :"];
    host.start(Command::new("sh").args(script).args(ARGUMENTS));
    host.place(&[host.pid_in("pid")], 50);
    let recording = host.machine.path("day.jsonl");
    let printed = host.gputop().args(["--once", "--json", "--record"]).arg(&recording).text();
    for text in [printed, fs::read_to_string(&recording).unwrap(), host.gputop().text()] {
        assert!(text.contains(SHOWN) && !text.contains("REAL"), "{text}");
    }
    Pty::start(&mut host.gputop(), 250, 30).shows(SHOWN);
}

#[test]
fn a_recording_that_has_a_key_is_printed_without_it() {
    let process = json!({"pid": 7, "state": "running", "command": "serve --api-key REAL -n 1"});
    let line =
        json!({"schema": 1, "time": "2026-01-31T03:00:00Z", "gpus": [{"processes": [process]}]});
    let machine = Machine::new();
    machine.put("old.jsonl", line);
    for words in [&["replay", "--json"][..], &["replay"], &["report", "--json"], &["report"]] {
        let text = gputop().args(words).arg(machine.path("old.jsonl")).text();
        assert!(text.contains("--api-key *** -n 1"), "{text}");
    }
}

#[test]
fn the_report_of_run_is_as_private_as_a_recording() {
    let machine = Machine::new();
    gputop()
        .current_dir(machine.root())
        .args(["run", "--demo=gaming", "-o", "report", "true"])
        .text();
    assert_eq!(machine.path("report").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
