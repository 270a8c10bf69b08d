//! Which time a report covers, and that it counts each GPU and each run once.

use std::fs;
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::{Shelf, line_of, sparse_lines, zip};
use crate::support::{Run, parse};

fn in_use(uuid: Option<&str>) -> Value {
    let process = json!({"pid": 7, "user": "ann", "state": "running", "compute": true});
    json!({"id": "a", "uuid": uuid, "busy_percent": 80, "processes": [process]})
}

fn lines(host: &str, seconds: RangeInclusive<u32>, gpu: &Value) -> String {
    sparse_lines(seconds, |_| json!([gpu])).replace("node7", host)
}

fn report(shelf: &Shelf, words: &str) -> Value {
    parse(&shelf.gputop(&format!("report --json {words}")).text())
}

#[test]
fn it_says_how_much_was_recorded_and_for_how_long_a_gpu_could_not_be_read() {
    let lost = json!({"id": "a", "state": "lost"});
    let first = lines("node7", 0..=900, &in_use(None));
    let shelf = Shelf::with("day", first.clone() + &lines("node7", 2700..=3600, &lost));
    assert_eq!(report(&shelf, "day")["recorded_percent"], 50.0);
    let text = shelf.gputop("report day --by user").text();
    assert!(text.contains("50% of the time was recorded: the figures leave out 30m"), "{text}");
    assert!(text.contains("could not be read: node7 GPU 0 for 15m"), "{text}");

    fs::write(shelf.path("whole"), first).unwrap();
    for words in ["report day --by user --csv", "report --compare whole day"] {
        let (status, _, stderr) = shelf.gputop(words).outcome();
        assert!(status == 0 && stderr.contains("50% of the time was recorded"), "{stderr}");
    }
    assert_eq!(report(&shelf, "whole")["recorded_percent"], 100.0);
    assert!(!shelf.gputop("report whole").text().contains("recorded"));
}

#[test]
fn it_says_so_if_one_host_or_an_end_of_the_time_asked_for_has_no_samples() {
    let shelf = Shelf::with("a", lines("node7", 0..=3600, &in_use(None)));
    fs::write(shelf.path("b"), lines("node8", 0..=900, &in_use(None))).unwrap();
    let text = shelf.gputop("report a b --by user --since 2026-01-28T03:00 --until 05:00").text();
    assert!(text.contains("no samples in the first 3d and the last 1h"), "{text}");
    assert!(text.contains("recorded for less of the time: node8 25%"), "{text}");
}

#[test]
fn a_gpu_under_two_host_names_counts_once_and_two_gpus_count_twice() {
    for (other_name, uuids, hours) in [
        ("10.0.0.7", [Some("GPU-1"), Some("GPU-1")], 1.0),
        ("ssh://ml@NODE7", [None, None], 1.0),
        ("ssh://node7.lab.example:22", [None, None], 1.0),
        ("ssh://node7:2222", [None, None], 2.0),
        ("node7", [Some("GPU-1"), Some("GPU-2")], 2.0),
        ("node8", [Some("GPU-1"), Some("GPU-2")], 2.0),
        ("ml@node7", [Some("GPU-1"), Some("GPU-2")], 2.0),
        ("node8", [None, None], 2.0),
    ] {
        let shelf = Shelf::with("a", lines("node7", 0..=3600, &in_use(uuids[0])));
        fs::write(shelf.path("b"), lines(other_name, 1..=3600, &in_use(uuids[1]))).unwrap();
        let report = report(&shelf, "a b --by job");
        assert!(
            (report["totals"]["gpu_hours"].as_f64().unwrap() - hours).abs() < 0.01,
            "{other_name}"
        );
        assert_eq!(report["groups"].as_array().unwrap().len(), hours as usize, "{other_name}");
    }
}

#[test]
fn a_gpu_that_has_another_address_under_its_other_host_name_counts_once() {
    let mut gpu = in_use(Some("GPU-1"));
    let shelf = Shelf::with("a", lines("node7", 0..=3600, &gpu));
    gpu["id"] = "b".into();
    fs::write(shelf.path("b"), lines("guest", 1..=3600, &gpu)).unwrap();
    assert_eq!(report(&shelf, "a b")["totals"]["gpu_hours"], 1.0);
}

#[test]
fn a_machine_keeps_its_name_when_its_only_card_is_replaced() {
    let before = lines("node7", 0..=900, &in_use(Some("GPU-1")));
    let shelf = Shelf::with("day", before + &lines("node7", 2700..=3600, &in_use(Some("GPU-2"))));
    let report = report(&shelf, "day");
    let [gpu] = &report["gpus"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!([&gpu["host"]["name"], &gpu["seconds"]], [&json!("node7"), &json!(1800.0)]);
}

#[test]
fn a_time_without_its_day_comes_before_an_end_that_has_one() {
    let day = lines("node7", 0..=3600, &in_use(None));
    let shelf = Shelf::with("days", day.replace("01-31", "01-30") + &day);
    let report = report(&shelf, "days --since 03:30 --until 2026-01-30T12:00");
    assert_eq!(report["start"], "2026-01-30T03:30:00.000Z");
}

#[test]
fn runs_that_an_older_recording_gives_one_id_are_separate_rows() {
    let line = |second: u32| {
        let (id, pid) = ("rendezvous-0-localhost:29500", 10 + second / 10);
        let process = json!({"pid": pid, "state": "running", "compute": true, "job": id});
        let mut line = parse(&line_of(second, &json!([{"id": "a", "processes": [process]}])));
        line["jobs"] = json!([{"id": id, "pid": pid, "gpus": ["a"], "pids": [pid]}]);
        format!("{line}\n")
    };
    let shelf = Shelf::with("day", (0..30).map(line).collect::<String>());
    assert_eq!(report(&shelf, "day --by job")["groups"].as_array().unwrap().len(), 3);
}

#[test]
fn a_time_without_its_day_is_the_recordings_and_a_short_year_is_refused() {
    let gpus = json!([in_use(None)]);
    let hours: String = (0..=4 * 3600).step_by(3).map(|second| line_of(second, &gpus)).collect();
    for (name, bytes) in [("day", hours.clone().into()), ("day.gz", zip(hours))] {
        let shelf = Shelf::with(name, bytes);
        let report = report(&shelf, &format!("{name} --since 06:30 --until 6:45am"));
        assert_eq!(
            [&report["start"], &report["end"]],
            ["2026-01-31T06:30:00.000Z", "2026-01-31T06:45:00.000Z"]
        );
        let (status, _, stderr) =
            shelf.gputop(&format!("report {name} --since 26-01-31")).outcome();
        assert!(status == 2 && stderr.contains("the year has four digits"), "{stderr}");
    }
}

#[test]
fn a_mac_that_is_on_at_its_lowest_clock_is_idle() {
    for (clock_mhz, idle_hours) in [(338, 1.0), (1578, 0.0)] {
        let mut gpu = in_use(None);
        let figures = json!({"vendor": "apple", "busy_percent": 15, "clock_mhz": clock_mhz, "max_clock_mhz": 1578});
        gpu.as_object_mut().unwrap().extend(figures.as_object().unwrap().clone());
        let shelf = Shelf::with("hour", lines("mac", 0..=3600, &gpu));
        assert_eq!(report(&shelf, "hour")["totals"]["idle_gpu_hours"], idle_hours);
    }
}
