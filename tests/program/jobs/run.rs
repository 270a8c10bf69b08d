//! `run` reports on a command, and otherwise leaves it undisturbed.

use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::GIB;
use crate::support::nvml::{Fault, Gpu, Nvml};
use crate::support::pty::Pty;
use crate::support::{Background, Machine, Run, eventually, gputop, parse, side_by_side};

fn run(script: &str) -> Command {
    let mut command = gputop();
    command.args(["run", "--demo=gaming", "--", "sh", "-c", script]);
    command
}

#[test]
fn input_output_and_arguments_pass_untouched_and_the_report_goes_to_stderr() {
    let (input, mut writer) = io::pipe().unwrap();
    writer.write_all(b"in\x1b\n").unwrap();
    drop(writer);
    let mut command = gputop();
    command.args([
        "--demo=gaming",
        "run",
        "sh",
        "-c",
        "cat; echo \"$@\"; echo own >&2",
        "-",
        "--json",
        "-h",
    ]);
    let (status, stdout, stderr) = command.stdin(input).outcome();
    assert_eq!((status, &*stdout), (0, "in\x1b\n--json -h\n"));
    assert!(stderr.starts_with("own\ngputop: no process of the command was seen"), "{stderr}");
    assert!(stderr.contains("DEMO") && stderr.contains("Wh for the whole GPU"), "{stderr}");
}

#[test]
fn the_status_is_the_commands_as_a_shell_gives_it() {
    assert_eq!(run("exit 7").outcome().0, 7);
    assert_eq!(run("kill -9 $$").outcome().0, 137);
    for (program, status) in [("/no/such/program", 127), ("/dev/null", 126)] {
        let outcome = gputop().args(["--demo=gaming", "run", program]).outcome();
        assert_eq!(outcome.0, status);
        assert!(outcome.2.starts_with(&format!("gputop: cannot run {program}: ")), "{outcome:?}");
    }
}

#[test]
fn the_status_is_known_even_if_sigchld_was_left_ignored() {
    let script = "trap '' CHLD; exec \"$0\" --demo=gaming run sh -c 'exit 7'";
    assert_eq!(
        Command::new("bash").args(["-c", script]).arg(gputop().get_program()).outcome().0,
        7
    );
}

#[test]
fn without_processes_the_report_still_has_only_the_gpus_that_were_used() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [0, 1].map(Gpu::h100));
    let (input, hold) = io::pipe().unwrap();
    let words = ["run", "-P", "--interval=50ms", "sh", "-c", "echo pid $$; exec cat"];
    let mut job = Background::start(nvml.gputop().args(words).stdin(input));
    let pid = job.line_with("pid")[4..].parse().unwrap();
    machine.process(pid, "python");
    nvml.edit_gpu(1, |gpu| *gpu = Gpu::h100(1).running(pid, GIB, 60));
    let readings = || nvml.count("GetUtilizationRates 0000:02");
    let before = readings();
    eventually("a few samples", || (readings() > before + 10).then_some(()));
    drop(hold);
    let (status, report) = (job.status(), job.stderr());
    assert!(status == 0 && report.contains("GPU 1: "), "{report}");
    assert!(!["GPU 0: ", "python", "no process"].iter().any(|words| report.contains(words)));
}

#[test]
fn a_command_runs_where_there_is_no_gpu_or_the_driver_hangs() {
    let machine = Machine::new();
    let words = ["--timeout=100ms", "run", "sh", "-c", "echo ran; exit 3"];
    let (status, stdout, stderr) = machine.gputop().args(words).outcome();
    assert!(status == 3 && stdout == "ran\n" && stderr.contains("no GPU found"), "{stderr}");
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    nvml.edit(|driver| driver.hang("nvmlInit_v2"));
    assert_eq!(nvml.gputop().args(words).outcome().0, 3);
}

#[test]
fn a_command_does_not_wait_for_a_gpu_that_hangs_and_the_others_are_reported() {
    side_by_side(["*", "nvmlDeviceGetPowerUsage"], |call| {
        let machine = Machine::new();
        let nvml = Nvml::new(&machine, [Gpu::h100(0), Gpu::h100(1)]);
        nvml.edit_gpu(0, |gpu| gpu.hang(call));
        // The command ends once the other GPU has been read twice.
        let script = "until [ $(grep -c 'PowerUsage.*02:00' nvml.log) -ge 2 ]; do sleep 0.1; done";
        let mut run = nvml.gputop();
        run.current_dir(machine.root()).args(["run", "--timeout=1h", "--json", "sh", "-c", script]);
        let (status, _, report) = run.outcome();
        assert_eq!((status, &parse(&report)["gpus"][1]["power_watts"]["peak"]), (0, &json!(72.0)));
    });
}

#[test]
fn a_driver_that_is_slow_to_start_is_no_event_and_no_outage() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    nvml.edit(|driver| driver.hang("nvmlInit_v2"));
    let script = "echo ready; until [ $(grep -c PowerUsage nvml.log) -ge 3 ]; do sleep 0.1; done";
    let mut command = nvml.gputop();
    command.current_dir(machine.root()).args(["run", "--timeout=1h", "--interval=100ms"]);
    command.args(["--on-event", "cat >> events", "-o", "report", "sh", "-c", script]);
    let mut run = Background::start(&mut command);
    run.line_with("ready");
    nvml.edit(|driver| driver.faults.clear());
    assert_eq!(run.status(), 0);
    let [events, report] =
        ["events", "report"].map(|name| std::fs::read_to_string(machine.path(name)).unwrap());
    assert!(!events.contains("unresponsive"), "{events}");
    assert!(report.contains("72 W") && !report.contains("finished starting"), "{report}");
}

#[test]
fn a_report_never_replaces_a_recording() {
    for name in ["day.jsonl", "day.gz"] {
        let machine = Machine::new();
        let run = |flag| {
            let mut command = gputop();
            command.args(["run", "--demo", "--json", flag]).arg(machine.path(name)).arg("true");
            command.outcome()
        };
        assert_eq!([run("-o").0, run("-o").0], [0, 0]);
        machine.remove(name);
        assert_eq!(run("--record").0, 0);
        let recording = std::fs::read(machine.path(name)).unwrap();
        let (status, _, message) = run("-o");
        assert!(status == 2 && message.contains("is a recording"), "{message}");
        assert_eq!(std::fs::read(machine.path(name)).unwrap(), recording);
    }
}

#[test]
fn a_signal_sent_to_gputop_reaches_the_command_which_decides() {
    let names = [
        ("HUP", Signal::HUP),
        ("INT", Signal::INT),
        ("TERM", Signal::TERM),
        ("USR1", Signal::USR1),
        ("ALRM", Signal::ALARM),
        ("XCPU", Signal::XCPU),
    ];
    // Whatever started the tests may have left some signals ignored, and a shell cannot trap an
    // ignored signal.
    let trappable = |(name, _): &(&str, Signal)| {
        Command::new("sh").args(["-c", &format!("kill -{name} $$")]).outcome().0 != 0
    };
    for (name, signal) in names.into_iter().filter(trappable) {
        let script =
            format!("trap 'exit 9' {name}; echo ready; while kill -0 $PPID; do sleep 0.05; done");
        let mut job = Background::start(run(&script).process_group(0));
        job.line_with("ready");
        job.signal(signal);
        assert_eq!(job.status(), 9, "{name}");
        assert!(job.stderr().contains("demo GPU 0"));
    }
}

#[test]
fn a_signal_to_the_whole_group_reaches_the_command_once() {
    let traps = "trap 'echo got' USR1; trap 'exit 9' TERM";
    let script = format!("{traps}; echo ready; while kill -0 $PPID; do sleep 0.05; done");
    let mut job = Background::start(run(&script).process_group(0));
    job.line_with("ready");
    job.signal_group(Signal::USR1);
    job.line_with("got");
    // Signals are passed on in order, so a second USR1 would come before this TERM.
    job.signal(Signal::TERM);
    assert_eq!((job.status(), &*job.stdout()), (9, "ready\ngot\n"));
}

#[test]
fn a_signal_to_the_group_does_not_stand_in_for_another_to_gputop_alone() {
    let (one, two) = ((Signal::USR1, "USR1"), (Signal::USR2, "USR2"));
    for ((to_group, heard), (to_gputop, last)) in [(one, two), (two, one)] {
        let traps = format!("trap 'echo got' {heard}; trap 'exit 9' {last}");
        let script = format!("{traps}; echo ready; while kill -0 $PPID; do sleep 0.05; done");
        let mut job = Background::start(run(&script).process_group(0));
        job.line_with("ready");
        // After the stop, gputop finds both signals pending, and cannot tell which came first.
        job.signal(Signal::STOP);
        job.signal_group(to_group);
        job.line_with("got");
        job.signal(to_gputop);
        job.signal(Signal::CONT);
        assert_eq!((job.status(), &*job.stdout()), (9, "ready\ngot\n"));
    }
}

#[test]
fn ctrl_c_is_left_to_the_terminal_and_the_report_still_comes() {
    let mut terminal = Pty::start(&mut run("echo ready; exec cat"), 100, 30);
    terminal.shows("ready").press("typed\r").until("the echo and the copy", |terminal| {
        terminal.screen().contents().matches("typed").count() == 2
    });
    assert_eq!(terminal.press("\x03").shows("demo GPU 0").ends().signal(), Some(libc::SIGINT));

    // The terminal's SIGINT does not reach this command, so only a SIGINT from gputop could end it.
    let script = "exec setsid sh -c 'echo ready; read line; exit 5'";
    let mut terminal = Pty::start(&mut run(script), 100, 30);
    terminal.shows("ready").press("\x03").shows("^C").press("\r");
    assert_eq!(terminal.ends().code(), Some(5));
}

#[test]
fn ctrl_c_stops_a_shell_loop() {
    let script =
        "for n in 1 2; do \"$0\" --demo=gaming run sh -c \"echo round $n; exec cat\"; done";
    let mut bash = Command::new("bash");
    let mut terminal = Pty::start(bash.args(["-c", script]).arg(gputop().get_program()), 100, 200);
    assert_eq!(terminal.shows("round 1").press("\x03").ends().signal(), Some(libc::SIGINT));
    assert!(!terminal.screen().contents().contains("round 2"));
}

#[test]
fn a_script_without_a_first_line_that_names_its_shell_runs() {
    let machine = Machine::new();
    machine.put("job", "echo \"$1\"; exit 4");
    Command::new("chmod").arg("+x").arg(machine.path("job")).text();
    let outcome =
        gputop().args(["--demo=gaming", "run"]).arg(machine.path("job")).arg("a b").outcome();
    assert_eq!((outcome.0, &*outcome.1), (4, "a b\n"));
}

#[test]
fn a_crash_in_the_driver_costs_neither_the_job_nor_its_status() {
    let (start, gauge) = ("nvmlInit_v2", "nvmlDeviceGetPowerUsage");
    let cases = [(start, Fault::Crash), (gauge, Fault::Crash), (gauge, Fault::Exit)];
    side_by_side(cases, |(call, fault)| {
        let machine = Machine::new();
        let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
        nvml.edit(|driver| {
            driver.faults.insert(call.into(), fault);
            driver.gpus[0].faults.insert(call.into(), fault);
        });
        let words = ["--timeout=2", "run", "sh", "-c", "echo ran; exit 3"];
        let (status, stdout, stderr) = nvml.gputop().args(words).outcome();
        assert_eq!((status, &*stdout), (3, "ran\n"));
        assert!(stderr.contains("crashed, so the report is incomplete"), "{stderr}");
    });
}

#[test]
fn a_crash_in_the_driver_leaves_the_live_views_terminal_restored() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    let mut terminal = Pty::start(&mut nvml.gputop(), 100, 30);
    terminal.shows("H100");
    nvml.edit_gpu(0, |gpu| _ = gpu.faults.insert("*".into(), Fault::Crash));
    assert_eq!(terminal.ends().signal(), Some(libc::SIGABRT));
    assert!(terminal.is_restored());
}

#[test]
fn the_command_inherits_ignored_and_blocked_signals_as_it_would_without_gputop() {
    let masks = |wrapper: &str| {
        let script =
            format!("trap '' HUP INT; exec {wrapper} grep -E '^Sig(Ign|Blk)' /proc/self/status");
        Command::new("sh").args(["-c", &script]).arg(gputop().get_program()).text()
    };
    assert_eq!(masks("\"$0\" --demo=gaming run"), masks(""));
}

#[test]
fn the_report_covers_descendants_even_orphans_and_no_one_else() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [0, 1, 2].map(|n| Gpu { milliwatts: 360_000, ..Gpu::h100(n) }));
    // Every process of the job ends when this pipe is closed.
    let (input, hold) = io::pipe().unwrap();
    let script = "exec 3<&0; (cat <&3 & echo orphan $!); cat <&3 & echo child $!; wait";
    let words = ["run", "--json", "--interval=50ms", "sh", "-c", script];
    let mut job = Background::start(nvml.gputop().args(words).stdin(input));
    let pid_of = |role| job.line_with(role)[role.len()..].trim().parse().unwrap();
    let (orphan, child, stranger) = (pid_of("orphan"), pid_of("child"), std::process::id());
    [orphan, child, stranger].into_iter().for_each(|pid| machine.process(pid, "python"));
    nvml.edit(|driver| {
        let [first, second, third] = [0, 1, 2].map(|n| driver.gpus[n].clone());
        driver.gpus = vec![
            first.running(child, 3 * GIB, 60).running(stranger, GIB, 30),
            second.running(stranger, GIB, 30),
            third.running(orphan, 5 * GIB, 20),
        ];
    });
    let readings = || nvml.count("GetProcessUtilization");
    eventually("a few samples", || (readings() > 60).then_some(()));
    drop(hold);
    assert_eq!(job.status(), 0);

    let report = parse(&job.stderr());
    let summary = |gpu: &Value| {
        let processes = gpu["processes"].as_array().unwrap().iter();
        let each = processes
            .map(|p| json!([p["pid"], p["busy_percent"]["peak"], p["memory_bytes"]["peak"]]));
        json!([gpu["index"], gpu["busy_percent"]["peak"], Value::from_iter(each)])
    };
    assert_eq!(
        Value::from_iter(report["gpus"].as_array().unwrap().iter().map(summary)),
        json!([[0, 90.0, [[child, 60.0, 3 * GIB]]], [2, 20.0, [[orphan, 20.0, 5 * GIB]]]])
    );
}

#[test]
fn energy_covers_a_command_that_is_shorter_than_the_interval() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu { milliwatts: 360_000, ..Gpu::h100(0) }]);
    let (_, _, stderr) =
        nvml.gputop().args(["run", "--json", "--interval=1h", "sleep", "0.3"]).outcome();
    let gpu = &parse(&stderr)["gpus"][0];
    let [seconds, watt_hours] =
        ["seconds", "energy_watt_hours"].map(|key| gpu[key].as_f64().unwrap());
    assert!(seconds >= 0.3 && (watt_hours - seconds / 10.0).abs() < 1e-3, "{gpu}");
}

#[test]
fn an_earlier_report_outlives_a_command_that_does_not_start() {
    let machine = Machine::new();
    machine.put("report", "earlier");
    let status = |words: &str| {
        gputop().current_dir(machine.root()).arg("--demo=gaming").args(words.split(' ')).outcome().0
    };
    let report = || std::fs::read_to_string(machine.path("report")).unwrap();
    assert_eq!((status("run -o report /no/such/program"), report()), (127, "earlier\n".into()));
    assert_eq!(status("run -o both --record ./both true"), 2);
    assert_eq!(status("run -o report true"), 0);
    assert!(report().contains("DEMO") && !report().contains("earlier"));
}

#[test]
fn a_real_time_signal_and_the_rarer_ones_reach_the_command_too() {
    for signal in
        [libc::SIGRTMIN(), libc::SIGRTMIN() + 3, libc::SIGRTMAX(), libc::SIGPWR, libc::SIGIO]
    {
        let script = format!(
            "trap 'exit 9' {signal}; kill -{signal} $PPID; while kill -0 $PPID; do sleep 0.05; done"
        );
        assert_eq!(run(&script).process_group(0).outcome().0, 9, "{signal}");
    }
}
