//! Recordings that are damaged, oversized or hostile.

use serde_json::json;

use super::{Shelf, line, line_of, loads, zip};
use crate::support::Run;

const READERS: [&str; 5] =
    ["replay day", "replay --json day", "replay --csv day", "report day", "report --json day"];

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    let shelf = Shelf::with("day", bytes);
    let [replay, report] = ["replay --json day", "report day"].map(|words| {
        let (status, stdout, stderr) = shelf.limited("-d 131072", words).outcome();
        assert_eq!((status, &*stdout), (1, ""), "{stderr}");
        stderr
    });
    assert_eq!(replay, report);
    replay.strip_prefix("gputop: cannot read day: ").expect(&replay).into()
}

#[test]
fn damaged_lines_are_skipped_by_number() {
    let wrong_type = line(5).replace("\"busy_percent\":5", "\"busy_percent\":\"high\"");
    let (good, torn, last) = (line(1), line(2), line(7));
    let text = [
        good.as_bytes(),
        &torn.as_bytes()[..60],
        b"\n\n\xff\0\n",
        wrong_type.as_bytes(),
        b"[]\n",
        last.trim().as_bytes(),
    ]
    .concat();
    for bytes in [zip(&text), text] {
        let (status, stdout, stderr) =
            Shelf::with("day", bytes).gputop("replay --json day").outcome();
        assert_eq!((status, loads(&stdout)), (0, vec![1.0, 7.0]));
        assert_eq!(
            stderr,
            "gputop: day: line 2 was skipped: it is cut short\n\
             gputop: day: line 4 was skipped: it is not JSON\n\
             gputop: day: line 5 was skipped: it is not a gputop snapshot\n\
             gputop: day: line 6 was skipped: it is not a gputop snapshot\n"
        );
    }
}

#[test]
fn warnings_do_not_flood_the_terminal() {
    let shelf = Shelf::with("day", line(1) + &"junk\n".repeat(5000) + &line(2));
    let (_, stdout, stderr) = shelf.gputop("replay --json day").outcome();
    assert_eq!((loads(&stdout), stderr.lines().count()), (vec![1.0, 2.0], 20));
    assert!(stderr.ends_with("later ones go unreported\n"), "{stderr}");
}

#[test]
fn a_zipped_file_that_was_cut_short_gives_what_it_has() {
    let zipped = zip((0..90).map(line).collect::<String>());
    let shelf = Shelf::with("day", &zipped[..zipped.len() * 3 / 4]);
    let (status, stdout, stderr) = shelf.gputop("replay --json day").outcome();
    let loads = loads(&stdout);
    assert!(status == 0 && loads.len() > 30, "{stderr}");
    assert_eq!(loads, Vec::from_iter((0..loads.len()).map(|second| second as f64)));
    assert!(stderr.contains(&format!("line {} was skipped", loads.len() + 1)), "{stderr}");
}

#[test]
fn windows_line_ends_blank_lines_and_what_later_versions_add_are_fine() {
    let later = json!([{
        "busy_percent": 2, "vendor": "acme", "kind": "orbital", "flux": {"deep": [1, 2]},
        "throttle": ["gravity"], "verdict": {"kind": "bored", "evidence": "", "score": 3},
        "processes": [{"pid": 1, "state": "frozen", "workload": {"kind": "nomad", "id": "x"}}],
        "missing": {"fan_rpm": {"reason": "classified"}, "flux.deep": {"reason": "lost"}},
    }]);
    let text = format!("\u{feff}{}{}  \n{}\n", "\n".repeat(500), line(1), line_of(2, &later));
    let shelf = Shelf::with("day", text.replace('\n', "\r\n"));
    let (status, stdout, stderr) = shelf.gputop("replay --json day").outcome();
    assert_eq!((status, loads(&stdout), &*stderr), (0, vec![1.0, 2.0], ""));
}

#[test]
fn a_newer_schema_is_refused_whatever_its_shape() {
    for newer in
        [line(1).replace("\"schema\":1", "\"schema\":2"), r#"{"gpus":7,"schema":2}"#.into()]
    {
        assert_eq!(refusal(newer), "it has schema 2, and this gputop reads 1; update gputop\n");
    }
}

#[test]
fn a_file_that_is_no_recording_is_refused_in_one_line() {
    let others: [Vec<u8>; 7] = [
        Vec::new(),
        "time,host\n1,a\n".into(),
        "{\"loss\": 0.3}\n".repeat(1000).into(),
        "[".repeat(100_000).into(),
        (0..=255).cycle().take(1 << 20).collect(),
        zip("\n".repeat(1 << 20)).repeat(1000),
        b"\x1f\x8b and then nothing of the kind".into(),
    ];
    for bytes in others {
        assert_eq!(
            refusal(bytes),
            "it holds no gputop snapshots; `gputop record FILE` makes a recording\n"
        );
    }
    for (name, cause) in [("absent", "No such file"), (".", "holds no recording")] {
        let (status, _, stderr) = Shelf::new().gputop(&format!("report {name}")).outcome();
        assert!(status == 1 && stderr.contains(cause), "{stderr}");
    }
}

#[test]
fn a_line_over_16_mib_is_refused_in_bounded_memory() {
    let too_long = "line 1 is longer than 16 MiB, so this is no gputop recording\n";
    assert_eq!(refusal(zip(" ".repeat(1 << 20)).repeat(4096)), too_long);
    let padded =
        |length: usize| line(1).trim().to_owned() + &" ".repeat(length + 1 - line(1).len());
    assert_eq!(refusal(padded((16 << 20) + 1) + "\n"), too_long);
    assert_eq!(refusal(padded((16 << 20) + 1)), too_long);
    let shelf = Shelf::with("day", padded(16 << 20) + "\r\n");
    assert_eq!(loads(&shelf.gputop("replay --json day").text()), [1.0]);
}

#[test]
fn a_short_line_cannot_stand_for_gigabytes() {
    let crowd = format!("[{}{{}}]", "{},".repeat(300_000));
    let lines = [line_of(2, &json!(0)).replace(":0}", &format!(":{crowd}}}")), line(3)];
    let shelf = Shelf::with("day", lines.concat());
    assert_eq!(loads(&shelf.limited("-d 32768", "replay --json day").text()), [3.0]);
}

#[test]
fn a_line_with_more_than_any_machine_has_is_skipped_in_bounded_memory() {
    let many = |item: &str, count: usize| [item].repeat(count).join(",");
    let process = r#"{"pid":1,"state":""}"#;
    let engines = format!(r#""engines":[{}]"#, many(r#"{"name":"","class":""}"#, 1025));
    let counters = Vec::from_iter((0..1025).map(|number| format!(r#""{number}":0"#))).join(",");
    let rows = |rows: &str| format!(r#""detail":[{{"title":"","rows":[{rows}]}}]"#);
    let cases = [
        (format!(r#""processes":[{}]"#, many(process, 650_000)), "values"),
        (rows(&format!(r#"{{"label":"\"","value":[{}]}}"#, many("0", 7_000_000))), "values"),
        (format!(r#""processes":[{}]"#, many(process, 20_001)), "processes"),
        (format!(r#""processes":[{{"pid":1,"state":"",{engines}}}]"#), "engines"),
        (engines, "engines"),
        (format!(r#""counters":{{{counters}}}"#), "counters"),
        (format!(r#""faults":[{}]"#, many(r#"{"detail":"","serious":true}"#, 1025)), "faults"),
        (rows(&many(r#"{"label":""}"#, 1025)), "rows of detail"),
    ];
    for (fields, named) in cases {
        let crowded = line_of(2, &json!(0)).replace(":0}", &format!(":[{{{fields}}}]}}"));
        let (status, _, stderr) =
            Shelf::with("day", &crowded).gputop("replay --json day").outcome();
        assert!(status == 1 && stderr.contains(named), "{stderr}");
        let shelf = Shelf::with("day", crowded + &line(3));
        let (status, stdout, stderr) = shelf.limited("-d 65536", "replay --json day").outcome();
        assert_eq!((status, loads(&stdout)), (0, vec![3.0]), "{stderr}");
        assert!(stderr.contains("it has more than") && stderr.contains(named), "{stderr}");
    }
}

#[test]
fn long_text_is_cut_and_its_punctuation_counts_for_nothing() {
    let long = "é,".repeat(400_000);
    let process = json!({"pid": 1, "state": "running", "user": long, "command": long});
    let shelf = Shelf::with("day", line_of(1, &json!([{"id": long, "processes": [process]}])));
    let gpu = &shelf.gputop("replay day").once()["gpus"][0];
    let process = &gpu["processes"][0];
    for (text, most) in [(&gpu["id"], 256), (&process["user"], 256), (&process["command"], 8192)] {
        let text = text.as_str().unwrap();
        assert!((most - 2..=most).contains(&text.len()) && text.ends_with('…'));
    }
}

#[test]
fn another_commands_json_is_no_recording() {
    for (words, kind) in [
        ("counters", "counters"),
        ("counters --list", "counter_list"),
        ("specs", "specs"),
        ("doctor", "doctor"),
    ] {
        let document = Shelf::new().gputop(&format!("{words} --demo=gaming --once --json")).text();
        assert!(refusal(&document).starts_with(&format!("its kind is '{kind}', ")));
        let shelf = Shelf::with("day", &document);
        let (status, _, stderr) = shelf.gputop("record --demo=gaming --once day").outcome();
        assert!(status == 1 && stderr.contains("is no gputop recording"), "{stderr}");
        let shelf = Shelf::with("day", line(1) + &document + &line(2));
        assert_eq!(loads(&shelf.gputop("replay --json day").text()), [1.0, 2.0]);
    }
}

#[test]
fn no_text_of_a_recording_steers_the_terminal() {
    let text = "a\u{1b}]0;title\u{7}\u{9b}2J\r\n\u{202e}z";
    let why = json!({"reason": "failed", "detail": text});
    let gpus = json!([{
        "id": text, "name": text, "uuid": text, "driver": text, "missing": {"busy_percent": why},
        "faults": [{"detail": text, "serious": true}], "verdict": {"kind": "fault", "evidence": text},
        "engines": [{"name": text, "class": "video", "busy_percent": 9}],
        "processes": [{"pid": 1, "state": "running", "user": text, "command": text,
                       "workload": {"kind": "systemd", "id": text}}],
    }]);
    let hostile = line_of(1, &gpus).replace("\"node7\"", &json!(text).to_string());
    let shelf = Shelf::with("day", format!("{hostile}{text}\n{hostile}"));
    for words in READERS {
        let (status, stdout, stderr) = shelf.gputop(words).outcome();
        assert!(status == 0 && stdout.contains("]0;title"), "{words}: {stdout}{stderr}");
        let steers = |c: char| c != '\n' && (c.is_control() || c == '\u{202e}');
        assert!(
            !stdout.contains(steers) && !stderr.contains(steers) && !stdout.contains("\\u001b")
        );
    }
}

#[test]
fn absurd_numbers_and_times_break_no_reader() {
    let extreme = |time: &str, real: f64, whole: u64| {
        let gpus = json!([{
            "index": u32::MAX, "busy_percent": real, "power_watts": real, "temperature_celsius": real,
            "memory": {"used_bytes": whole, "total_bytes": u64::MAX - whole}, "throttle": ["power"],
            "processes": [{"pid": u32::MAX, "state": "gone", "busy_percent": real, "memory_bytes": whole}],
        }]);
        let line = line_of(0, &gpus).replace("2026-01-31T03:00:00", time);
        line.replace("\"interval_seconds\":1", &format!("\"interval_seconds\":{real:e}"))
    };
    let lines = [
        extreme("9999-12-30T00:00:00", f64::MAX, u64::MAX),
        extreme("9999-12-30T00:00:02", f64::MAX, 0),
        extreme("0000-01-01T00:00:00", f64::MIN, 1),
        extreme("0000-01-01T00:00:00", f64::MIN_POSITIVE, u64::MAX),
    ];
    let shelf = Shelf::with("day", lines.concat());
    for words in READERS {
        let (status, _, stderr) = shelf.gputop(words).outcome();
        assert_eq!((status, &*stderr), (0, ""), "{words}");
    }
}
