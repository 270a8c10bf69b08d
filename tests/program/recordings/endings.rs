//! How jobs end in reports, which hours are waste, and how the runs of a sweep are told apart.

use std::fs;

use serde_json::{Value, json};

use super::{Shelf, line_of};
use crate::support::pty::Pty;
use crate::support::{Run, parse};

const GIB: u64 = 1 << 30;

/// Three runs of 100 s follow each other. The second fills its GPU, and the OOM killer ends the
/// third, which has stalled.
fn sweep() -> Shelf {
    let line = |second: u32| {
        let (run, age) = (second as usize / 110, u64::from(second % 110));
        let rates = ["1e-3", "3e-4", "1e-5"];
        let command =
            format!("python train.py --notes {} --lr {} --bf16", "n".repeat(80), rates[run % 3]);
        let process = json!({"pid": 10 + run, "user": "ann", "command": command, "compute": true,
                             "host_memory_bytes": age * GIB / 10});
        let used = if run == 1 { age * 7 / 10 } else { 20 } * GIB;
        let gpu = json!({
            "id": "a", "busy_percent": if age >= 10 { 99 } else { 0 }, "power_watts": 360,
            "memory": {"used_bytes": used, "total_bytes": 80 * GIB},
            "verdict": {"kind": if run == 2 { "stalled" } else { "compute_bound" }},
            "processes": Vec::from_iter((age >= 10).then_some(process)),
        });
        let kills = format!(r#""node7","oom_kills":{}"#, u32::from(second >= 330));
        line_of(second, &json!([gpu])).replace(r#""node7""#, &kills)
    };
    Shelf::with("day", (0..335).map(line).collect::<String>())
}

#[test]
fn rows_and_events_show_what_differs_what_was_wasted_and_how_each_run_ended() {
    let shelf = sweep();
    insta::assert_snapshot!("sweep_by_job", shelf.gputop("report day --by job").text());
    let text = shelf.gputop("report day").text();
    for words in [
        "03:01:49: python train.py --lr 1e-3 (PID 10) of ann\n",
        "--lr 3e-4 (PID 11) of ann, with GPU 0 nearly full (76.0 GiB of 80.0 GiB)\n",
        "(PID 12) of ann, likely by the kernel's OOM killer (its peak of host memory was 10.9 GiB)\n",
        "  python train.py … --lr 1e-5\n",
    ] {
        assert!(text.contains(words), "{words}: {text}");
    }
    let report = parse(&shelf.gputop("report day --by job --json").text());
    let wasted =
        |it: &Value| json!([it["arguments"], it["idle_gpu_hours"], it["stalled_gpu_hours"]]);
    assert_eq!(wasted(&report["groups"][1]), json!(["--lr 1e-5", 0.0, 0.027778]));
    assert_eq!(wasted(&report["totals"]), json!([null, 0.0, 0.027778]));
    let csv = shelf.gputop("report day --by job --csv").text();
    assert!(csv.contains(",0.027778,,'--lr 1e-5,11703785881,likely OOM-killed\n"), "{csv}");
}

#[test]
fn two_jobs_of_one_history_are_compared_and_a_killed_one_is_no_win() {
    let shelf = sweep();
    let text = shelf.gputop("report day --compare --job 10 --job node7/process-12-0").text();
    insta::assert_snapshot!("two_jobs", text);
    let runs =
        parse(&shelf.gputop("report day --compare --job 10,11 --json").text())["runs"].take();
    let told = |run: &Value| {
        json!([run["seconds"], run["exit_status"], run["ending"]["nearly_full"]["gpu_index"]])
    };
    assert_eq!(
        [told(&runs[0]), told(&runs[1])],
        [json!([100.0, null, null]), json!([100.0, null, 0])]
    );
    for (words, status) in [
        ("--compare --job 10", 2),
        ("--job 10,11", 2),
        ("--job=-x", 2),
        ("--compare --job 10,99", 1),
    ] {
        assert_eq!(shelf.gputop(&format!("report day {words}")).outcome().0, status, "{words}");
    }
}

#[test]
fn a_report_and_its_recording_open_with_the_outcome_and_a_comparison_with_the_failure() {
    let shelf = Shelf::new();
    let run = |name: &str, script: &str| {
        let mut command = shelf.gputop(&format!("run --demo=gaming --record {name} -- sh -c"));
        command.args([script, "--api-key", "REAL"]).outcome().2
    };
    for (name, script, opening) in [
        ("good", "true", "Finished with exit status 0 after "),
        ("bad", "exit 3", "Failed with exit status 3 after "),
        ("killed", "kill -9 $$", "Killed by SIGKILL after "),
        ("stopped", "kill $$", "Stopped by SIGTERM after "),
    ] {
        let (printed, later) = (run(name, script), shelf.gputop(&format!("report {name}")).text());
        let first = later.lines().next().unwrap();
        assert!(
            first.starts_with(opening)
                && first.ends_with(&format!(": sh -c {script} --api-key ***")),
            "{first}"
        );
        assert_eq!(printed.lines().nth(1), Some(first));
    }
    let text = shelf.gputop("report --compare good bad").text();
    assert!(text.starts_with("bad failed with exit status 3 after "), "{text}");
    assert!(text.contains("good  sh -c true --api-key ***\nbad   sh -c exit 3"), "{text}");
    assert!(text.lines().all(|line| !line.starts_with("time") || !line.ends_with('%')), "{text}");

    // A later run that left no outcome does not inherit the earlier one's.
    fs::copy(shelf.path("good"), shelf.path("more")).unwrap();
    shelf.gputop("record --demo=gaming --once more").text();
    let runs = parse(&shelf.gputop("report --compare killed more --json").text())["runs"].take();
    assert_eq!([&runs[0]["exit_status"], &runs[1]["exit_status"]], [&json!(137), &Value::Null]);
}

#[test]
fn a_dip_is_in_the_report_with_its_time() {
    let gpu = |second| if second == 30 { [79, 8] } else { [99, 97] };
    let line = |second| {
        let [mean, lowest] = gpu(second);
        line_of(second, &json!([{"id": "a", "busy_percent": mean, "busy_min_percent": lowest}]))
    };
    let shelf = Shelf::with("game", (0..60).map(line).collect::<String>());
    let gpu = &parse(&shelf.gputop("report game --json").text())["gpus"][0];
    assert_eq!(
        [&gpu["busy_percent"]["min"], &gpu["dips"][0]["start"]],
        [&json!(8.0), &json!("2026-01-31T03:00:30.000Z")]
    );
    assert!(shelf.gputop("report game").text().contains("  dips         to 8% at 03:00:30\n"));
}

/// Two runs of `gputop run` in one recording, of which the second has failed.
fn two_runs() -> Shelf {
    let line = |second: u32| {
        let (pid, command) =
            (10 + second / 10, format!("python t.py --name PRIVATE{}", second / 10));
        let is_over = second % 10 == 9;
        let process = json!({"pid": pid, "user": "ann", "command": command, "compute": true});
        let gpu = json!({"id": "a", "processes": Vec::from_iter((!is_over).then_some(process))});
        let mut line = parse(&line_of(second, &json!([gpu])));
        let outcome = json!({"command": command, "job": format!("process-{pid}-0"), "exit_status": second / 10, "seconds": 9});
        line["outcome"] = if is_over { outcome } else { Value::Null };
        format!("{line}\n")
    };
    Shelf::with("two", (0..20).map(line).collect::<String>())
}

#[test]
fn each_job_of_a_recording_keeps_its_own_outcome() {
    let shelf = two_runs();
    let runs =
        parse(&shelf.gputop("report two --compare --job 10,11 --json").text())["runs"].take();
    assert_eq!([&runs[0]["exit_status"], &runs[1]["exit_status"]], [0, 1]);
    let (status, text, warnings) = shelf.gputop("report two --job 10").outcome();
    assert!(status == 0 && text.starts_with("Finished") && warnings.is_empty(), "{text}{warnings}");
    assert!(shelf.gputop("report two").text().contains("those of 2 runs together"));
}

#[test]
fn without_processes_no_output_has_a_command_line() {
    let shelf = two_runs();
    for words in [
        "report two",
        "report two --by job --json",
        "report two --by job --csv",
        "report two --by job --html -",
        "report two --compare --job 10,11",
        "replay two --json",
    ] {
        assert!(shelf.gputop(words).text().contains("PRIVATE"), "{words}");
        for filter in ["-P", "--user bob"] {
            let text = shelf.gputop(&format!("{words} {filter}")).outcome().1;
            assert!(!text.contains("PRIVATE"), "{words} {filter}: {text}");
        }
    }
}

#[test]
fn a_full_gpu_is_no_sign_for_a_server_that_always_fills_it() {
    for (command, is_sign) in [("python train.py", true), ("vllm serve m", false)] {
        let line = |second| {
            let process = json!({"pid": 10, "command": command, "compute": true});
            let gpu = json!({"id": "a", "memory": {"used_bytes": 92, "total_bytes": 100},
                             "processes": Vec::from_iter((second < 5).then_some(process))});
            line_of(second, &json!([gpu]))
        };
        let shelf = Shelf::with("day", (0..9).map(line).collect::<String>());
        assert_eq!(shelf.gputop("report day").text().contains("nearly full"), is_sign, "{command}");
    }
}

#[test]
fn a_snapshot_in_a_narrow_terminal_keeps_the_arguments_in_which_runs_differ() {
    let process = |(pid, end)| {
        let command = format!("python train.py --notes {} {end}", "n".repeat(80));
        json!({"pid": pid, "user": "ann", "command": command, "compute": true})
    };
    let processes = [(10, "--lr=1e-3"), (11, "--lr=3e-4")].map(process);
    let shelf = Shelf::with("day", line_of(0, &json!([{"id": "a", "processes": processes}])));
    for width in [60, 80] {
        let mut terminal = Pty::start(&mut shelf.gputop("replay day --once"), width, 24);
        terminal.shows("--lr=1e-3").shows("--lr=3e-4");
        assert!(!terminal.screen().contents().contains("--notes"));
    }
}
