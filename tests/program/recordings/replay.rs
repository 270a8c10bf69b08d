//! `replay` as a converter.

use std::fs;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use std::fs::File;

use serde_json::json;

use super::{Shelf, line, line_of, loads, snapshots, zip};
use crate::support::Run;

#[test]
fn converting_gives_what_the_stream_gave() {
    for format in ["--json", "--csv"] {
        let shelf = Shelf::new();
        let live = format!("--demo --interval 50ms --count 3 --record day.gz {format}");
        let streamed = shelf.gputop(&live).text();
        assert_eq!(shelf.gputop(&format!("replay day.gz {format}")).text(), streamed);
    }
}

#[test]
fn filters_mean_what_they_mean_live() {
    let shelf = Shelf::new();
    shelf.gputop("record --demo --once day").text();
    let seen = |words: String| {
        let snapshot = shelf.gputop(&words).once();
        let gpus = snapshot["gpus"].as_array().unwrap().iter();
        let pids = |list: &Vec<_>| {
            list.iter().map(|p: &serde_json::Value| p["pid"].clone()).collect::<Vec<_>>()
        };
        gpus.map(|gpu| json!([gpu["index"], gpu["processes"].as_array().map(pids)]))
            .collect::<Vec<_>>()
    };
    let all = seen("replay day".into());
    for filter in ["--amd", "--gpu 1,7", "--user ml", "-P"] {
        let replayed = seen(format!("replay day {filter}"));
        assert_eq!(replayed, seen(format!("--demo {filter}")));
        assert_ne!(replayed, all);
    }
    let (status, _, stderr) = shelf.gputop("replay day --json --gpu 99").outcome();
    assert_eq!(
        (status, &*stderr),
        (
            1,
            "gputop: no GPU matches --gpu 99\ngputop: day has no GPU, or none that matches the filters\n"
        )
    );
}

#[test]
fn a_count_is_of_each_host() {
    let round = |second| line(second) + &line(second).replace("node7", "node8");
    let shelf = Shelf::with("day", [1, 2, 3].map(round).concat());
    assert_eq!(loads(&shelf.gputop("replay day --json --once").text()), [1.0, 1.0]);
    assert_eq!(snapshots(&shelf.gputop("replay day --json --count 2").text()).len(), 4);
}

#[test]
fn a_count_includes_hosts_that_connected_late_and_reads_no_further_than_that() {
    let of = |host, second| line(second).replace("node7", host);
    let connecting = line_of(0, &json!([]))
        .replace(r#""node7""#, r#""slow","unreachable":{"reason":"warming_up"}"#);
    let lines = [connecting, line(1), line(2), of("late", 3), line(30), of("slow", 31), line(59)];
    let shelf = Shelf::with("day", lines.concat() + "junk\n");
    let (_, stdout, stderr) = shelf.gputop("replay day --json --once").outcome();
    assert_eq!((loads(&stdout), &*stderr), (vec![1.0, 3.0, 31.0], ""));
}

#[test]
fn as_text_each_sample_has_its_local_time() {
    let shelf = Shelf::with("day", line(1) + &line(2));
    let text = shelf.gputop("replay day").env("TZ", "EET-2").text();
    let headings: Vec<_> = text.lines().filter(|line| line.contains("node7")).collect();
    assert_eq!(headings, ["2026-01-31 05:00:01   node7", "2026-01-31 05:00:02   node7"]);
}

#[test]
fn a_dash_is_standard_input_and_zipping_is_told_by_content() {
    let shelf = Shelf::with("day", zip(line(1) + &line(2)));
    let input = File::open(shelf.path("day")).unwrap();
    assert_eq!(loads(&shelf.gputop("replay --json -").stdin(input).text()), [1.0, 2.0]);
}

#[test]
fn a_recording_far_larger_than_memory_is_read_through() {
    let padding = zip(format!("\"later\":\"{}\",", "x".repeat(1 << 20)));
    let padded = |second| {
        let line = line(second);
        let (start, end) = line.split_at(line.find("\"gpus\"").unwrap());
        [zip(start), padding.clone(), zip(end)].concat()
    };
    let shelf = Shelf::with("day.gz", (0..128).flat_map(padded).collect::<Vec<_>>());
    assert_eq!(loads(&shelf.limited("-d 32768", "replay --json day.gz").text()).len(), 128);
    assert!(shelf.limited("-d 32768", "report day.gz").text().contains("128 samples"));
}

#[test]
fn a_count_ends_the_reading_of_a_pipe_that_stays_open() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::io::Write::write_all(&mut writer, (line(1) + &line(2)).as_bytes()).unwrap();
    assert_eq!(loads(&Shelf::new().gputop("replay - --once --json").stdin(reader).text()), [1.0]);
}

#[test]
fn a_brief_line_names_the_host_that_was_recorded() {
    let text = Shelf::with("day", line(5)).gputop("replay day --brief").text();
    assert!(text.starts_with("node7"), "{text}");
}

#[test]
fn stdin_may_be_a_socket() {
    let (mut near, far) = UnixStream::pair().unwrap();
    near.write_all(line(5).as_bytes()).unwrap();
    drop(near);
    let text = Shelf::new().gputop("replay - --json").stdin(OwnedFd::from(far)).text();
    assert_eq!(loads(&text), [5.0]);
}

#[test]
fn without_a_file_the_configs_history_is_read() {
    let shelf = Shelf::new();
    let replay = || shelf.gputop("replay --json").env("XDG_CONFIG_HOME", shelf.path("")).outcome();
    assert_eq!(replay().0, 2);
    fs::create_dir(shelf.path("gputop")).unwrap();
    fs::create_dir(shelf.path("h")).unwrap();
    fs::write(shelf.path("gputop/config.toml"), format!("history = {:?}", shelf.path("h")))
        .unwrap();
    fs::write(shelf.path("h/day.jsonl"), line(5)).unwrap();
    assert_eq!(loads(&replay().1), [5.0]);
}
