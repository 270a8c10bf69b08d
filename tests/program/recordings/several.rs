//! Several recordings read as one, and a part of their time.

use std::fs;
use std::ops::Range;

use serde_json::{Value, json};

use super::{Shelf, line, line_of, loads, zip};
use crate::support::pty::Pty;
use crate::support::{Run, parse};

/// Lines of a GPU that draws 3600 W, so that each second is a watt-hour.
fn powered(seconds: Range<u32>) -> String {
    seconds.map(|second| line_of(second, &json!([{"id": "a", "power_watts": 3600}]))).collect()
}

fn energy(shelf: &Shelf, words: &str) -> Value {
    parse(&shelf.gputop(&format!("report --json {words}")).text())["gpus"][0]["energy_watt_hours"]
        .take()
}

#[test]
fn files_come_in_any_order_and_overlaps_count_once() {
    let shelf = Shelf::with("twice", powered(0..101).repeat(2));
    fs::create_dir(shelf.path("days")).unwrap();
    fs::write(shelf.path("days/a.jsonl"), powered(50..101)).unwrap();
    fs::write(shelf.path("days/b.jsonl.gz.1"), zip(powered(0..70))).unwrap();
    fs::write(shelf.path("days/README"), "not a recording").unwrap();
    fs::write(shelf.path("shifted"), powered(0..100).replace(".000Z", ".500Z")).unwrap();
    for words in ["twice", "days", "days/a.jsonl days/b.jsonl.gz.1", "shifted days twice"] {
        assert_eq!(energy(&shelf, words), 100.0, "{words}");
    }
    fs::write(shelf.path("other"), powered(0..11).replace(r#""a""#, r#""b""#)).unwrap();
    let both = parse(&shelf.gputop("report --json twice other").text());
    assert_eq!(both["totals"]["unused"]["energy_watt_hours"], 110.0);

    fs::write(shelf.path("odd"), [1, 3, 5].map(line).concat()).unwrap();
    fs::write(shelf.path("even"), [0, 2, 3].map(line).concat()).unwrap();
    assert_eq!(loads(&shelf.gputop("replay --json odd even").text()), [0.0, 1.0, 2.0, 3.0, 5.0]);
    // After a clock was set back, different samples share a time.
    fs::write(shelf.path("back"), [0, 2, 1, 2].map(line).concat()).unwrap();
    assert_eq!(loads(&shelf.gputop("replay --json back").text()), [0.0, 2.0, 1.0]);
}

#[test]
fn a_stray_file_in_a_folder_is_named_and_an_empty_folder_is_refused() {
    let shelf = Shelf::new();
    assert!(shelf.gputop("report .").outcome().2.contains("holds no recording"));
    fs::write(shelf.path("a.jsonl"), powered(0..2)).unwrap();
    fs::write(shelf.path("notes.json"), "{}").unwrap();
    let (status, _, errors) = shelf.gputop("report .").outcome();
    assert!(status == 0 && errors.contains("notes.json"), "{errors}");
}

#[test]
fn what_is_outside_the_time_is_not_parsed_wherever_it_lies_in_the_file() {
    let padded = |second| {
        let gpus = match second {
            1000..=1100 => json!([{"id": "a", "power_watts": 3600, "pad": "x".repeat(300)}]),
            _ => json!("x".repeat(300)),
        };
        line_of(second, &gpus)
    };
    let lines = |seconds: Range<u32>| seconds.map(padded).collect::<String>();
    let in_members = (0..600).flat_map(|n| zip(lines(n * 5..n * 5 + 5))).collect::<Vec<_>>();
    let files = [lines(0..3000).into(), (lines(1500..3000) + &lines(0..1500)).into(), in_members];
    for file in files {
        let shelf = Shelf::with("day", file);
        let words =
            "report --json day --since 2026-01-31T03:16:40 --until 2026-01-31T04:18:20+01:00";
        let (status, json, errors) = shelf.gputop(words).outcome();
        assert_eq!((status, &*errors), (0, ""));
        assert_eq!(parse(&json)["gpus"][0]["energy_watt_hours"], 100.0);
    }
}

#[test]
fn a_time_without_samples_or_without_a_unit_is_explained() {
    let shelf = Shelf::with("day", powered(0..9));
    let (status, _, errors) = shelf.gputop("report day --until 2020-01-01").outcome();
    assert!(status == 1 && errors.contains("its first is of 2026-01-31T03:00:00Z"), "{errors}");
    for words in ["--since 7", "--since 1h --until 2h"] {
        assert_eq!(shelf.gputop(&format!("replay --json day {words}")).outcome().0, 2);
    }
}

#[test]
fn a_terminal_gets_a_progress_bar_while_it_waits() {
    use std::io::Write;

    let shelf = Shelf::new();
    rustix::fs::mkfifoat(rustix::fs::CWD, shelf.path("pipe"), rustix::fs::Mode::RWXU).unwrap();
    let mut terminal = Pty::start(&mut shelf.gputop("report pipe"), 100, 30);
    let (mut pipe, mut second) = (fs::File::create(shelf.path("pipe")).unwrap(), 0);
    terminal.until("the bar", |terminal| {
        second += 1;
        pipe.write_all(line(second).as_bytes()).unwrap();
        terminal.screen().contents().contains("Reading [")
    });
    drop(pipe);
    assert!(!terminal.shows("Total").screen().contents().contains("Reading ["));
}
