//! Recordings in the live view.

use std::fs;

use serde_json::json;

use super::{Shelf, line, line_of, read_strictly, zip};
use crate::support::pty::Pty;

#[test]
fn a_replay_jumps_steps_and_plays_to_its_end() {
    let named = |second| line_of(second, &json!([{"id": "a", "name": format!("card{second}x")}]));
    let shelf = Shelf::with("day.gz", zip((0..1200).map(named).collect::<String>()));
    let mut view = Pty::start(&mut shelf.gputop("replay day.gz"), 100, 30);
    view.shows("REPLAY").press(" t03:15\r").shows("2026-01-31 03:15:00").shows("card900x");
    view.press(".").shows("card901x").press(",,").shows("card899x");
    view.press("t-10m\r").shows("03:04:59").shows("card299x");
    view.press("t-1h\r").shows("The recording starts after that time.").shows("card0x");
    view.press(">>>>>> ").shows("card1199x");
    assert!(view.press("q").ends().success() && view.is_restored());
}

#[test]
fn a_damaged_line_is_named_and_a_wrong_file_never_takes_the_screen() {
    let shelf = Shelf::with("day", line(1) + "\x1b[2J\n" + &line(2));
    Pty::start(&mut shelf.gputop("replay day"), 100, 30).shows("line 2 was skipped");
    fs::write(shelf.path("day"), "notes\n").unwrap();
    let mut refused = Pty::start(&mut shelf.gputop("replay day"), 100, 30);
    assert_eq!(refused.shows("no gputop snapshots").ends().code(), Some(1));
    assert!(!refused.output.contains(&0x1b));
}

#[test]
fn the_live_view_records_until_it_is_left_or_the_disk_is_full() {
    let shelf = Shelf::new();
    let mut view = Pty::start(&mut shelf.gputop("--demo --gpu 7 --record day.gz"), 100, 30);
    assert!(view.shows("Arc B580").press("q").ends().success());
    let stored = read_strictly(&shelf.path("day.gz"));
    assert_eq!(stored.last().unwrap()["gpus"][0]["index"], 7);

    let mut view = Pty::start(&mut shelf.gputop("--demo --gpu 7 --record /dev/full"), 200, 30);
    view.shows_line(&["Recording stopped", "disk is full"]);
}

#[test]
fn a_replay_opens_with_its_charts_filled_and_starts_again_from_its_end() {
    let gpu = |second| json!([{"id": "a", "name": format!("card{second}x"), "busy_percent": 77}]);
    let shelf = Shelf::with("day", (0..100).map(|it| line_of(it, &gpu(it))).collect::<String>());
    let mut view = Pty::start(&mut shelf.gputop("replay day"), 100, 30);
    let mut shown = std::collections::BTreeSet::new();
    view.until("the last sample", |terminal| {
        let screen = terminal.screen().contents();
        shown.extend((0..100).filter(|second| screen.contains(&format!("card{second}x"))));
        shown.contains(&99)
    });
    assert!(shown.len() < 10, "{shown:?}");
    view.press("  ").shows("card0x");
}
