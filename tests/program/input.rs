//! Flags and files as people really type and save them.

use std::fs;

use serde_json::json;

use crate::drm::kit::column;
use crate::support::pty::Pty;
use crate::support::{Machine, Run, gputop, parse};

const RECORDING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/recording-1.jsonl.gz");

#[test]
fn lists_take_spaces_and_ranges_and_an_entry_that_matches_nothing_is_named() {
    let words =
        ["--demo", "--once", "--json", "--gpu", "0-2, 7 99,", "--user", "ml, vision nobody"];
    let (status, stdout, stderr) = gputop().args(words).outcome();
    let gpus = &parse(&stdout)["gpus"];
    assert_eq!((status, column(gpus, "index")), (0, json!([0, 1, 2, 7])));
    assert_eq!(stderr, "gputop: no GPU matches --gpu 99; no GPU process matches --user nobody\n");
    let clean = gputop().args(["--demo", "--user=ml,vision"]).once();
    let spaced = gputop().args(["--demo", "--user=ml, vision"]).once();
    assert_eq!(column(&spaced["jobs"], "user"), column(&clean["jobs"], "user"));

    Pty::start(gputop().args(["--demo", "--gpu=0,99"]), 100, 30).shows("no GPU matches --gpu 99");
    let (_, _, stderr) = gputop().args(["report", RECORDING, "--gpu=0,5"]).outcome();
    assert_eq!(stderr, "gputop: no GPU matches --gpu 5\n");
}

#[test]
fn a_time_with_a_plus_counts_from_the_start() {
    let count = |flags: &[&str]| {
        gputop().args(["replay", "--json", RECORDING]).args(flags).text().lines().count()
    };
    assert_eq!(count(&["--until=+1d"]), 7);
    assert_eq!(count(&["--until=+1.5s"]), 2);
    assert_eq!(count(&["--since=+0.5s", "--until=+1s"]), 1);
}

#[test]
fn a_recording_that_another_program_has_changed_is_refused_with_that_cause() {
    let (machine, line) = (Machine::new(), gputop().args(["--demo", "--once", "--json"]).text());
    let utf16 = format!("\u{feff}{line}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, cause) in [
        (format!("{:#}", parse(&line)).into_bytes(), "pretty-printed"),
        (format!("[\n{line}]").into_bytes(), "one JSON array"),
        (b"\x28\xb5\x2f\xfd....".to_vec(), "zstd -dc FILE"),
        (utf16, "UTF-16"),
    ] {
        fs::write(machine.path("file"), bytes).unwrap();
        let (status, _, stderr) = gputop().arg("report").arg(machine.path("file")).outcome();
        assert!(status == 1 && stderr.contains(cause), "{stderr}");
    }
}

#[test]
fn a_scene_after_a_space_is_told_its_spelling() {
    let (status, _, stderr) = gputop().args(["--demo", "gaming"]).outcome();
    assert!(status == 2 && stderr.contains("write --demo=gaming"), "{stderr}");
}

mod privileged {
    use std::os::unix::fs::{MetadataExt, chown};

    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn what_root_saves_in_a_users_home_is_that_users() {
        let machine = Machine::new();
        chown(machine.root(), Some(1234), Some(5678)).unwrap();
        // The first round saves a new file, and the second replaces it.
        for _ in 0..2 {
            let mut view = Pty::start(gputop().arg("--demo").env("HOME", machine.root()), 100, 30);
            view.shows("DEMO").press("\x1b[24~").shows("Saved to").press("q").ends();
            for path in [".config", ".config/gputop", ".config/gputop/config.toml"] {
                let made = machine.path(path).metadata().unwrap();
                assert_eq!((made.uid(), made.gid()), (1234, 5678), "{path}");
            }
        }
    }
}
