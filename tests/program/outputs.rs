//! `--once`, `--json` and `--csv`, the filters, and the exit statuses.

use std::io::{self, BufRead, BufReader, PipeWriter, Read, Write};
use std::process::Stdio;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::drm::kit::column;
use crate::support::nvml::{Gpu, Nvml, code};
use crate::support::pty::Pty;
use crate::support::{Background, Machine, Run, eventually, gputop, parse, reason, side_by_side};

/// Two NVIDIA GPUs and a Radeon. Root runs process 42, and user 54321 runs 43.
fn workstation(machine: &Machine) -> Nvml<'_> {
    machine.process(42, "python train.py");
    machine.process(43, "blender");
    machine.put("proc/43/status", "Uid:\t54321\t54321\t54321\t54321");
    let radeon = machine.card(0, "0000:81:00.0", "amdgpu", "1002:744c");
    machine.put(&format!("{radeon}/gpu_busy_percent"), 30);
    let busy = Gpu::h100(0).running(42, 2 << 30, 60).running(43, 1 << 30, 10);
    Nvml::new(machine, [busy, Gpu::geforce(1)])
}

fn rows(text: &str) -> Vec<std::collections::HashMap<String, String>> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[test]
fn a_pipe_gets_one_readable_snapshot() {
    let machine = Machine::new();
    let text = workstation(&machine).gputop().text();
    let has_line = |parts: &[&str]| text.lines().any(|l| parts.iter().all(|part| l.contains(part)));
    assert!(has_line(&["H100 80GB", "0000:01:00.0", "70%", "3.0/79.6 GiB", "41°C"]), "{text}");
    assert!(has_line(&["0000:81:00.0", "30%"]), "{text}");
    assert!(has_line(&["42", "root", "60%", "2.0 GiB", "python train.py"]), "{text}");
    assert!(!text.contains('\x1b'));
}

#[test]
fn free_gpus_are_free_in_every_text_and_share_their_evidence() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, (0..3).map(Gpu::h100));
    let text = |flags: &[&str]| nvml.gputop().args(flags).text();
    let once = text(&["--once"]);
    assert_eq!(
        [once.matches(" free\n").count(), once.matches("0% busy").count()],
        [3, 1],
        "{once}"
    );
    assert!(text(&["--brief", "--gpu", "1"]).ends_with(" free\n"));
    assert_eq!(text(&["--once", "--gpu", "1", "--format", "{verdict}"]), "free\n");
    assert_eq!(nvml.once()["gpus"][1]["verdict"]["kind"], "idle");
}

#[test]
fn a_snapshot_names_ranks_and_hardware_video() {
    let text = gputop().args(["--demo", "--once"]).text();
    let after = |header: &str, start: &str| {
        let line = text.lines().find(|line| line.trim_start().starts_with(start)).unwrap();
        line.split_whitespace().skip_while(|&word| word != header).nth(2).map(str::to_owned)
    };
    assert_eq!(
        [after("USER", "PID"), after("ml", "41202")],
        ["RANK", "2"].map(|it| Some(it.into()))
    );
    assert!(text.contains("GPU 7: hardware video for ffmpeg"), "{text}");
}

#[test]
fn a_terminal_gets_lines_that_fit_it() {
    for width in [40, 60, 80, 200] {
        let mut terminal = Pty::start(gputop().args(["--demo", "--once"]), width, 24);
        assert!(terminal.ends().success());
        let text = String::from_utf8_lossy(&terminal.output);
        assert!(text.lines().all(|line| line.chars().count() <= width.into()), "{text}");
        assert_eq!(text.contains("PARENT"), width == 200, "{text}");
        assert!(width < 60 || text.contains("STATE") && text.contains("COMMAND"), "{text}");
    }
}

#[test]
fn why_a_gpu_is_lost_is_said_once() {
    let machine = Machine::new();
    let nvml = workstation(&machine);
    nvml.edit_gpu(1, |gpu| gpu.fail("*", code::GPU_IS_LOST));
    let why = &nvml.once()["gpus"][1]["missing"]["busy_percent"]["detail"];
    assert_eq!(nvml.gputop().text().matches(why.as_str().unwrap()).count(), 1);
}

#[test]
fn with_no_gpu_once_fails_with_each_reason_and_valid_json() {
    let (status, stdout, stderr) = Machine::new().gputop().args(["--once", "--json"]).outcome();
    let snapshot = parse(&stdout);
    assert_eq!((status, &snapshot["schema"], &snapshot["gpus"]), (1, &json!(1), &json!([])));
    assert_eq!(column(&snapshot["backends"], "vendor"), json!(["nvidia", "amd", "intel"]));
    for backend in snapshot["backends"].as_array().unwrap() {
        assert_eq!(backend["available"], false);
        assert!(stderr.contains(backend["reason"].as_str().unwrap()), "{stderr}");
    }
}

/// Every `null` below a GPU or a process, by its dotted path.
fn nulls(value: &Value, path: &str, found: &mut Vec<String>) {
    match value {
        Value::Null => found.push(path.trim_start_matches('.').into()),
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| nulls(value, &format!("{path}.{key}"), found))
        }
        _ => {}
    }
}

#[test]
fn a_gpu_that_gives_nothing_has_nulls_and_a_reason_for_each() {
    let machine = Machine::new();
    machine.card(0, "0000:81:00.0", "amdgpu", "1002:744c");
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    nvml.edit_gpu(0, |gpu| gpu.fail("*", code::GPU_IS_LOST));
    for gpu in nvml.once()["gpus"].as_array().unwrap() {
        let mut unknown = Vec::new();
        nulls(gpu, "", &mut unknown);
        for key in ["busy_percent", "memory.used_bytes", "power_watts", "pcie.width"] {
            assert!(unknown.iter().any(|path| path == key), "{key} of {gpu}");
        }
        // These nulls mean that there is no such thing, not that it is unknown.
        unknown.retain(|path| !["memory.full_in_seconds", "verdict.cause"].contains(&&**path));
        unknown.iter().for_each(|path| assert_ne!(reason(gpu, path), ""));
    }
}

#[test]
fn quotes_and_line_breaks_stay_inside_their_json_string() {
    let machine = Machine::new();
    let nvml = workstation(&machine);
    machine.put_bytes("proc/42/cmdline", b"say\0\"hi\"\\\nthere\0");
    let text = nvml.gputop().args(["--once", "--json", "--pid", "42"]).text();
    assert_eq!(text.lines().count(), 1);
    let command = parse(&text)["gpus"][0]["processes"][0]["command"].clone();
    assert!(command.as_str().unwrap().starts_with("say \"hi\"\\"), "{command}");
    assert!(command.as_str().unwrap().ends_with("there"));
}

#[test]
fn csv_has_one_header_a_row_for_each_gpu_and_no_formula() {
    let machine = Machine::new();
    let nvml = workstation(&machine);
    nvml.edit_gpu(1, |gpu| gpu.name = "=HYPERLINK(\"x\",1)".into());
    let rows = rows(&nvml.gputop().args(["--csv", "--count", "2", "-d", "1"]).text());
    assert_eq!(rows.iter().map(|row| &*row["index"]).collect::<String>(), "012012");
    let cells = ["busy_percent", "memory.used_bytes", "fan_rpm", "pids"].map(|key| &*rows[3][key]);
    assert_eq!(cells, ["70", "3221225472", "", "42 43"]);
    assert_eq!(rows[1]["name"], "'=HYPERLINK(\"x\",1)");
}

#[test]
fn filters_mean_the_same_in_every_format_and_never_renumber() {
    let machine = Machine::new();
    let nvml = workstation(&machine);
    let cases: [(&[&str], &[u32], &[u32]); 9] = [
        (&["--amd"], &[2], &[]),
        (&["--nvidia", "--intel"], &[0, 1], &[42, 43]),
        (&["--gpu", "1,81:00.0"], &[1, 2], &[]),
        (&["--gpu", "00000000:01:00.0"], &[0], &[42, 43]),
        (&["--gpu", "GPU-00000001"], &[1], &[]),
        (&["--user", "root"], &[0, 1, 2], &[42]),
        (&["--user", "54321"], &[0, 1, 2], &[43]),
        (&["--pid", "43"], &[0, 1, 2], &[43]),
        (&["-P"], &[0, 1, 2], &[]),
    ];
    side_by_side(cases, |(flags, gpus, pids)| {
        let print = |format: &[&str]| nvml.gputop().args(flags).args(format).text();
        let snapshot = parse(&print(&["--json", "--count", "1"]));
        assert_eq!(column(&snapshot["gpus"], "index"), json!(gpus), "{flags:?}");
        let listed = snapshot["gpus"][0]["processes"].as_array().into_iter().flatten();
        assert!(listed.map(|process| &process["pid"]).eq(pids), "{flags:?}");

        let rows = rows(&print(&["--once", "--csv"]));
        assert!(rows.iter().map(|row| row["index"].parse::<u32>().unwrap()).eq(gpus.to_vec()));
        assert_eq!(rows[0]["pids"].split_whitespace().count(), pids.len());

        let text = print(&["--once"]);
        assert_eq!(text.contains("0000:81:00.0"), gpus.contains(&2), "{flags:?}");
        assert_eq!(text.contains("blender"), pids.contains(&43), "{flags:?}");
    });
}

#[test]
fn a_vendor_that_is_not_asked_for_is_not_probed() {
    let machine = Machine::new();
    let nvml = workstation(&machine);
    assert_eq!(column(&nvml.gputop().arg("--amd").once()["backends"], "vendor"), json!(["amd"]));
    assert_eq!(nvml.calls(), [""; 0]);
}

#[test]
fn a_filter_that_matches_no_gpu_fails() {
    let (status, _, stderr) = gputop().args(["--demo", "--once", "--gpu", "99"]).outcome();
    assert_eq!(status, 1);
    assert!(stderr.contains("no GPU matches"), "{stderr}");
}

#[test]
fn a_bad_flag_value_exits_2_and_names_what_is_accepted() {
    for (flags, accepted) in [
        (["--interval", "10ms"], "50ms"),
        (["--interval", "-1"], "50ms"),
        (["--interval", "NaN"], "50ms"),
        (["--count", "0"], "1 or more"),
        (["--gpu", "first"], "a PCI address"),
        (["--pid", "-4"], "1 or more"),
        (["--color", "pink"], "auto, always, never"),
        (["--root", "/no/such/folder"], "an existing folder"),
        (["-d", "0"], "1..="),
        (["--json", "--csv"], "cannot be used with"),
    ] {
        let (status, stdout, stderr) = gputop().args(flags).outcome();
        assert_eq!((status, &*stdout), (2, ""), "{flags:?}");
        assert!(stderr.contains(accepted), "{stderr}");
    }
}

#[test]
fn a_flag_that_would_be_ignored_is_refused_on_either_side_of_a_command() {
    let folder = tempfile::tempdir().unwrap();
    for (words, named) in [
        ("--demo counters --cupti", "cannot be used with"),
        ("--demo doctor --capture f", "cannot be used with"),
        ("--json replay f --csv", "cannot be used with"),
        ("--user run --once run true", "unexpected argument '--once'"),
        ("doctor --csv", "unexpected argument '--csv'"),
        ("--json pick", "unexpected argument '--json'"),
        ("report f --nvml-library x", "unexpected argument '--nvml-library'"),
        ("--demo replay f", "unexpected argument '--demo'"),
        ("serve --listen=0 --count=1", "unexpected argument '--count'"),
        ("--record f specs", "unexpected argument '--record'"),
        ("record --demo --once --csv day.csv", "unexpected argument '--csv'"),
        ("record --demo --once -", "`gputop --json`"),
        ("--demo --record -", "`gputop --json`"),
    ] {
        let (status, _, stderr) = gputop().current_dir(&folder).args(words.split(' ')).outcome();
        assert!(status == 2 && stderr.contains(named), "{words}: {stderr}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    let words = "--demo --log specs --gpu 0 specs --gpu 1 --json".split(' ');
    let sheets = parse(&gputop().current_dir(&folder).args(words).text());
    assert_eq!(column(&sheets["gpus"], "index"), json!([0, 1]));
}

#[test]
fn the_demo_is_labelled_in_every_format_and_has_all_vendors() {
    let snapshot = gputop().arg("--demo").once();
    assert_eq!(snapshot["demo"], true);
    let vendors = column(&snapshot["gpus"], "vendor");
    assert!(
        ["nvidia", "amd", "intel"].iter().all(|v| vendors.as_array().unwrap().contains(&json!(v)))
    );
    assert_eq!(rows(&gputop().args(["--demo", "--once", "--csv"]).text())[0]["demo"], "true");
    assert!(gputop().arg("--demo").text().contains("DEMO: simulated data"));
}

#[test]
fn each_sample_is_flushed() {
    for format in ["--json", "--csv"] {
        let flags = ["--demo=gaming", "--gpu=0", "-P", "--interval=1h", format];
        Background::start(gputop().args(flags)).line_with("0000:10:00.0");
    }
}

#[test]
fn a_closed_pipe_ends_the_stream_quietly_and_costs_its_recording_nothing() {
    for format in ["--json", "--csv"] {
        let (mut command, folder) = (gputop(), tempfile::tempdir().unwrap());
        let file = folder.path().join("day.gz");
        command.args(["--demo=gaming", "--gpu=0", "-d1", format, "--record"]).arg(&file);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let ended = child.wait_with_output().unwrap();
        assert_eq!((ended.status.code(), ended.stderr), (Some(0), Vec::new()));
        assert!(gputop().args(["replay", format]).arg(&file).text().starts_with(&first));
    }
}

#[test]
fn a_signal_during_a_blocked_write_ends_a_stream_between_lines() {
    let (mut reader, mut writer) = io::pipe().unwrap();
    let is_full = |writer: &PipeWriter| {
        poll(&mut [PollFd::new(writer, PollFlags::OUT)], Some(&Timespec::default())) == Ok(0)
    };
    // Filling the pipe and reading one page back leaves room for less than a line.
    let mut page = vec![b'\n'; rustix::param::page_size()];
    while !is_full(&writer) {
        writer.write_all(&page).unwrap();
    }
    reader.read_exact(&mut page).unwrap();
    let stdout = writer.try_clone().unwrap();
    let mut child = gputop().args(["--demo", "--json", "-d1"]).stdout(stdout).spawn().unwrap();
    eventually("a full pipe", || is_full(&writer).then_some(()));
    drop(writer);
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let text = io::read_to_string(reader).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(143));
    assert!(text.ends_with("}\n"));
    assert!(text.trim_start().lines().all(|line| parse(line)["schema"] == 1));
}
