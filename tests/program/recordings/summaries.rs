//! The summaries that a long report keeps, and `--by host` and `--by day`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Shelf, write_days};
use crate::support::{Run, parse};

const FIRST: &str = "h/gputop-n1-2026-01-29.jsonl.gz";
const SUMMARY: &str = "h/.gputop-n1-2026-01-29.jsonl.gz.summary";

/// Two days of one GPU that `user` holds, and one that nobody does.
fn two_days(shelf: &Shelf, host: &str, user: &str) {
    let process =
        json!({"pid": 7, "user": user, "command": "serve --api-key REAL", "compute": true});
    let held = json!({"id": "a", "busy_percent": 80, "power_watts": 100, "processes": [process]});
    write_days(shelf, host, 2, |_| json!([held, {"id": "b", "index": 1, "processes": []}]));
}

fn shelf() -> Shelf {
    let shelf = Shelf::new();
    two_days(&shelf, "n1", "ann");
    shelf
}

fn report(shelf: &Shelf, words: &str) -> Value {
    let mut command = shelf.gputop(&format!("report --json {words}"));
    parse(&command.env("XDG_CACHE_HOME", shelf.path("cache")).text())
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().mode() & 0o777
}

#[test]
fn a_summary_is_made_once_and_again_if_it_is_missing_damaged_or_stale() {
    let shelf = shelf();
    let (recording, first) = (fs::read(shelf.path(FIRST)).unwrap(), report(&shelf, "h --by user"));
    let inode = || shelf.path(SUMMARY).metadata().unwrap().ino();
    let (made, whole) = (inode(), fs::read(shelf.path(SUMMARY)).unwrap());
    assert_eq!((report(&shelf, "h --by user"), inode()), (first.clone(), made));
    assert_eq!(first["gpus"][0]["processes"][0]["command"], "serve --api-key ***");

    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&flipped[..], &whole[..whole.len() / 2], b""] {
        fs::write(shelf.path(SUMMARY), damaged).unwrap();
        assert_eq!(report(&shelf, "h --by user"), first);
        assert_eq!(fs::read(shelf.path(SUMMARY)).unwrap(), whole);
    }
    assert_eq!(fs::read(shelf.path(FIRST)).unwrap(), recording);

    // The rewritten file is given the time that it had, as `cp -p` and `rsync -t` would.
    let modified = shelf.path(FIRST).metadata().unwrap().modified().unwrap();
    two_days(&shelf, "n1", "bob");
    fs::File::open(shelf.path(FIRST)).unwrap().set_modified(modified).unwrap();
    let groups = report(&shelf, "h --by user")["groups"].take();
    assert_eq!((groups.as_array().unwrap().len(), &groups[0]["name"]), (1, &json!("bob")));
}

#[test]
fn a_summary_is_as_private_as_its_recording_and_goes_when_that_has_gone() {
    let shelf = shelf();
    for wanted in [0o640, 0o600] {
        fs::set_permissions(shelf.path(FIRST), Permissions::from_mode(wanted)).unwrap();
        report(&shelf, "h");
        assert_eq!(mode(&shelf.path(SUMMARY)), wanted);
    }
    // A day outside the report's time is not summed up again, but must not stay exposed.
    fs::set_permissions(shelf.path(SUMMARY), Permissions::from_mode(0o644)).unwrap();
    report(&shelf, "h --since 2026-01-30T01:00");
    assert!(!shelf.path(SUMMARY).exists());
    report(&shelf, "h");
    // A link says nothing of who may read its file, so its summary goes into the cache.
    fs::create_dir(shelf.path("links")).unwrap();
    symlink(shelf.path(FIRST), shelf.path(&FIRST.replace("h/", "links/"))).unwrap();
    report(&shelf, "links");
    let [cached] = &files_under(&shelf.path("cache"))[..] else { panic!() };
    assert_eq!((mode(cached), mode(&shelf.path("cache/gputop"))), (0o600, 0o700));
    assert_eq!(files_under(&shelf.path("links")).len(), 1);

    fs::remove_dir_all(shelf.path("links")).unwrap();
    fs::remove_file(shelf.path(FIRST)).unwrap();
    report(&shelf, "h");
    assert!(!shelf.path(SUMMARY).exists() && files_under(&shelf.path("cache")).is_empty());
}

#[test]
fn a_damaged_line_is_named_each_time_and_a_pipe_in_a_summarys_place_is_not_waited_for() {
    let shelf = shelf();
    let whole = fs::read(shelf.path(FIRST)).unwrap();
    fs::write(shelf.path(FIRST), [whole, super::zip("junk\n")].concat()).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, shelf.path(SUMMARY), rustix::fs::Mode::RWXU).unwrap();
    for _ in 0..2 {
        let (status, _, stderr) = shelf.gputop("report h --by user").outcome();
        assert_eq!((status, stderr.matches("line 289 was skipped").count()), (0, 1), "{stderr}");
    }
}

#[test]
fn days_that_were_joined_into_one_file_all_count() {
    let (shelf, words) = (shelf(), "h --since 2026-01-30T01:00");
    two_days(&shelf, "n2", "bob");
    let (apart, second) = (report(&shelf, words), shelf.path(&FIRST.replace("29", "30")));
    let joined = [shelf.path(FIRST), second.clone()].map(|path| fs::read(path).unwrap()).concat();
    fs::write(shelf.path(FIRST), joined).unwrap();
    fs::remove_file(second).unwrap();
    assert_eq!([report(&shelf, words), report(&shelf, words)], [apart.clone(), apart]);
}

#[test]
fn hosts_and_local_days_are_groups_with_their_unused_hours() {
    let shelf = shelf();
    two_days(&shelf, "n2", "bob");
    let hours = |group: &Value| {
        let [held, unused] = [group, &group["unused"]].map(|it| it["gpu_hours"].as_f64().unwrap());
        format!("{} {held:.2} {unused:.2}", group["name"].as_str().unwrap())
    };
    let groups = |by: &str, zone: &str| {
        let report =
            parse(&shelf.gputop(&format!("report h --json --by {by}")).env("TZ", zone).text());
        Vec::from_iter(report["groups"].as_array().unwrap().iter().map(hours))
    };
    assert_eq!(groups("nodes", "UTC"), ["n1 47.92 47.92", "n2 47.92 47.92"]);
    assert_eq!(groups("day", "UTC"), ["2026-01-29 47.83 47.83", "2026-01-30 48.00 48.00"]);
    let in_nepal = ["2026-01-29 36.33 36.33", "2026-01-30 48.00 48.00", "2026-01-31 11.50 11.50"];
    assert_eq!(groups("DAY", "<+0545>-5:45"), in_nepal);
    insta::assert_snapshot!("by_day", shelf.gputop("report h --by day").text());
}

mod privileged {
    use super::*;

    const NOBODY: u32 = 65534;

    #[test]
    #[ignore = "needs root"]
    fn a_reader_who_cannot_write_the_folder_uses_their_cache_and_root_keeps_the_owner() {
        let shelf = shelf();
        fs::set_permissions(shelf.path(""), Permissions::from_mode(0o777)).unwrap();
        fs::copy(shelf.gputop("").get_program(), shelf.path("gputop")).unwrap();
        for path in [shelf.path("h")].into_iter().chain(files_under(&shelf.path("h"))) {
            fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
        }
        let mut command = std::process::Command::new(shelf.path("gputop"));
        command.env_clear().env("HOME", shelf.path("home")).uid(NOBODY).gid(NOBODY);
        let theirs = command.current_dir(shelf.path("")).args(["report", "--json", "h"]).text();
        assert!(!shelf.path(SUMMARY).exists());
        assert_eq!(files_under(&shelf.path("home/.cache")).len(), 2);

        chown(shelf.path(FIRST), Some(1234), Some(5678)).unwrap();
        assert_eq!(report(&shelf, "h"), parse(&theirs));
        let made = shelf.path(SUMMARY).metadata().unwrap();
        assert_eq!((made.uid(), made.gid()), (1234, 5678));
    }
}
