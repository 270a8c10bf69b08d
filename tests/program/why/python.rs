//! Jobs in plain Python.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::trainer::Trainer;
use crate::support::pty::Pty;
use crate::support::{Background, Run, eventually, gputop, parse, side_by_side};

fn switches(pid: u32) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().filter(|line| line.contains("ctxt_switches")).collect()
}

#[test]
#[ignore = "needs python3"]
fn the_wait_is_in_the_thread_that_drives_the_gpu_and_not_in_a_helper() {
    for job in side_by_side(["starved", "in_a_thread"], |name| Trainer::plain(name).0.why(None)) {
        let top = &job["waits"][0];
        assert_eq!([&top["function"], &top["source"]], ["fetch_shard", "time.sleep(1.2)"], "{job}");
        assert!(top["percent"].as_f64() > Some(80.0), "{job}");
        assert!(!job.to_string().contains("send_heartbeats"), "{job}");
    }
}

#[test]
#[ignore = "needs python3"]
fn a_job_is_never_woken_and_a_stopped_one_is_read_and_stays_stopped() {
    let (trainer, pid) = Trainer::plain("hang");
    let function = || trainer.why(None)["stacks"][0]["frames"][0]["function"].take();
    assert_eq!(function(), "save_checkpoint");
    let before = switches(pid);
    assert_eq!(function(), "save_checkpoint");
    assert_eq!(switches(pid), before);

    kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::STOP).unwrap();
    let text = trainer.gputop(None).args(["why", "--for", "3"]).text();
    assert!(text.contains(&format!("`kill -CONT {pid}`")), "{text}");
    assert!(fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T "));
}

#[test]
#[ignore = "needs python3"]
fn a_deep_stack_is_partial_and_a_files_name_stays_text() {
    let job = Trainer::plain("deep").0.why(None);
    assert_eq!(job["stacks"][0]["frames"].as_array().unwrap().len(), 200);
    assert!(job["partial"]["stacks"]["detail"].as_str().unwrap().contains("200 frames"), "{job}");

    let (trainer, _) = Trainer::plain("hostile");
    let text = trainer.gputop(None).args(["why", "--for", "3", "--full"]).text();
    assert!(text.contains("wait  /tmp/\u{fffd}[2Jgone .py:1\n"), "{text}");
}

#[test]
#[ignore = "needs python3"]
fn a_file_that_was_edited_since_the_start_is_not_quoted() {
    let (trainer, _) = Trainer::plain("hang");
    std::thread::sleep(Duration::from_secs(2));
    trainer.host.machine.put("plain.py", "edited\n".repeat(100));
    let frame = trainer.why(None)["stacks"][0]["frames"][0].take();
    assert!(frame["function"] == "save_checkpoint" && frame["source"].is_null(), "{frame}");
}

#[test]
#[ignore = "needs python3"]
fn the_live_view_reads_stacks_only_once_the_key_is_pressed() {
    let (trainer, _) = Trainer::plain("starved");
    let mut command = trainer.gputop(None);
    let mut pty = Pty::start(command.args(["--record", "day.jsonl"]), 100, 30);
    pty.shows_line(&["starved", "(y: why)"]);
    let recorded = || fs::read_to_string(trainer.host.machine.path("day.jsonl")).unwrap();
    assert!(!recorded().contains("\"stacks\""));
    pty.press("y").shows_line(&["asleep", "fetch_shard:  time.sleep(1.2)"]);
    pty.press("\r").shows_line(&["starved  ", "plain.py:"]);
}

/// Runs a job under `gputop run` until `is_done`, and then ends it. Returns the report and the
/// events.
fn run(
    trainer: &Trainer,
    words: &[&str],
    is_done: impl Fn(&Value) -> bool,
) -> (String, Vec<Value>) {
    let mut command = trainer.gputop(None);
    command.args(["run", "--record", "run.jsonl", "--on-event", "cat >> events"]);
    let mut run = Background::start(command.args(words));
    let lines = |file| fs::read_to_string(trainer.host.machine.path(file)).unwrap_or_default();
    eventually("the recording's last line", || {
        std::thread::sleep(Duration::from_millis(500));
        let last = serde_json::from_str::<Value>(lines("run.jsonl").lines().last()?).ok()?;
        is_done(&last["jobs"][0]).then_some(())
    });
    run.signal(Signal::TERM);
    run.status();
    (run.stderr(), lines("events").lines().map(parse).collect())
}

#[test]
#[ignore = "needs python3"]
fn a_starved_runs_places_are_in_its_recording_and_its_report() {
    let trainer = Trainer::new(1);
    let since = std::cell::OnceCell::new();
    let (report, _) = run(&trainer, &["python3", "plain.py", "starved"], |job| {
        job["waits"][0]["function"] == "fetch_shard"
            && since.get_or_init(Instant::now).elapsed() > Duration::from_secs(10)
    });
    assert!(report.contains("fetch_shard:  time.sleep(1.2)"), "{report}");
    let lines =
        gputop().arg("replay").arg(trainer.host.machine.path("run.jsonl")).arg("--json").text();
    assert!(lines.contains("\"function\":\"fetch_shard\""));
}

#[test]
#[ignore = "needs python3"]
fn no_stacks_keeps_a_starved_runs_code_out_of_all_that_it_writes() {
    let trainer = Trainer::new(1);
    let since = std::cell::OnceCell::new();
    let (report, events) =
        run(&trainer, &["--no-stacks", "python3", "plain.py", "starved"], |job| {
            job["verdict"]["kind"] == "starved"
                && since.get_or_init(Instant::now).elapsed() > Duration::from_secs(10)
        });
    let recording = fs::read_to_string(trainer.host.machine.path("run.jsonl")).unwrap();
    for text in [report, recording, Value::from(events).to_string()] {
        assert!(text.contains("python3"), "{text}");
        assert!(!text.contains("fetch_shard") && !text.contains("\"stacks\""), "{text}");
    }
}

#[test]
#[ignore = "needs python3; takes over a minute"]
fn a_run_that_hangs_raises_job_idle_with_its_stack_and_a_server_raises_none() {
    let is_long_held = |job: &Value| {
        let evidence = job["verdict"]["evidence"].as_str().unwrap_or_default();
        evidence.contains("no work for 1m1")
    };
    let [(report, of_hang), (_, of_server)] = side_by_side(["hang", "serve"], |name| {
        run(&Trainer::new(1), &["python3", "plain.py", name], is_long_held)
    });
    let kinds = |events: &[Value]| Vec::from_iter(events.iter().map(|it| it["event"].clone()));
    assert_eq!(kinds(&of_hang), ["job_idle", "job_ended"]);
    assert_eq!(kinds(&of_server), ["job_ended"]);
    assert!(of_hang[0]["summary"].as_str().unwrap().contains(", in save_checkpoint (plain.py:"));
    assert_eq!(of_hang[0]["job"]["stacks"][0]["frames"][0]["source"], "time.sleep(3600)");
    assert!(report.contains("Where it stood still at the end"), "{report}");
}

#[test]
#[ignore = "needs python3"]
fn an_event_loop_is_a_servers_only_if_it_has_a_port() {
    let awaits = |name| Trainer::plain(name).0.why(None)["awaits_requests"] == true;
    assert_eq!(side_by_side(["serve_async", "hang_async"], awaits), [true, false]);
}

#[test]
#[ignore = "needs python3"]
fn workers_that_live_for_under_a_second_are_followed() {
    let job = Trainer::plain("new_pools").0.why(None);
    let top = &job["waits"][0];
    assert!(top["function"] == "decode" && top["percent"].as_f64() > Some(60.0), "{job}");
}

#[test]
#[ignore = "needs python3"]
fn an_optimised_call_has_only_the_programs_frames() {
    let frames = Trainer::plain("in_constructor").0.why(None)["stacks"][0]["frames"].take();
    let is_own = |frame: &Value| frame["file"].as_str().unwrap().ends_with("plain.py");
    assert_eq!(
        Vec::from_iter(frames.as_array().unwrap().iter().map(is_own)),
        [true; 5],
        "{frames}"
    );
}
