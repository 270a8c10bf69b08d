use std::io::Write;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use proptest::prelude::*;
use tempfile::NamedTempFile;

use super::*;
use crate::history::archive::reader::RecordingReader;
use crate::snapshot::{Host, wire};
use crate::testing::seeded;

const DAY: i64 = 86_400;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// Returns a line for each host and second, with the hosts a millisecond apart.
fn lines(seconds: Range<i64>, hosts: &[&'static str]) -> Vec<u8> {
    // Encoding a day of snapshots would take most of a test's time, so only the time is replaced.
    let template = |&name: &&'static str| {
        let snapshot = Snapshot::new(at(0), Host { name: name.into(), ..Host::default() });
        String::from_utf8(wire::encode(snapshot).unwrap()).unwrap()
    };
    let templates: Vec<String> = hosts.iter().map(template).collect();
    let epoch = format!("{:.3}", at(0));
    let halves: Vec<_> = templates.iter().map(|line| line.split_once(&epoch).unwrap()).collect();
    let mut lines = Vec::new();
    for second in seconds {
        for (delay, (before, after)) in (0..).zip(&halves) {
            let time = Timestamp::from_millisecond(second * 1000 + delay).unwrap();
            write!(lines, "{before}{time:.3}{after}").unwrap();
        }
    }
    lines
}

fn member(lines: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(lines).unwrap();
    encoder.finish().unwrap()
}

fn file_of(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn archive(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Archive {
    Archive::open(&Vec::from_iter(paths.into_iter().map(Into::into))).unwrap()
}

fn open(bytes: &[u8]) -> RecordingReader {
    RecordingReader::open(file_of(bytes).path()).unwrap()
}

struct Viewer {
    replay: Replay,
    woken: Receiver<()>,
    /// The second of each snapshot delivered so far.
    seen: Vec<i64>,
    _files: Vec<NamedTempFile>,
}

impl Viewer {
    fn paused(bytes: &[u8]) -> Self {
        Self::of_files(vec![file_of(bytes)])
    }

    fn of_files(files: Vec<NamedTempFile>) -> Self {
        let viewer = Self::of(archive(files.iter().map(NamedTempFile::path)));
        Self { _files: files, ..viewer }
    }

    fn of(mut recording: Archive) -> Self {
        let (wake, woken) = mpsc::channel();
        let first = recording.read().unwrap().unwrap();
        let replay = Replay::start(recording, first, Arc::new(move || _ = wake.send(()))).unwrap();
        let mut viewer = Self { replay, woken, seen: Vec::new(), _files: Vec::new() };
        viewer.replay.control(Control::TogglePause);
        viewer.until(|playback| playback.paused);
        viewer
    }

    fn until(&mut self, reached: impl Fn(Playback) -> bool) {
        loop {
            self.woken.recv().unwrap();
            self.seen.extend(self.replay.poll().iter().map(|snapshot| snapshot.time.as_second()));
            if reached(self.replay.playback) {
                return;
            }
        }
    }

    /// Sends a control, and returns the seconds of the snapshots delivered in answer.
    fn press(&mut self, control: Control) -> &[i64] {
        self.seen.clear();
        self.replay.control(control);
        self.until(|playback| !playback.seeking);
        &self.seen
    }
}

#[test]
fn a_jump_anywhere_in_a_day_reads_only_the_minutes_before() {
    let minutes: Vec<_> = (0..DAY / 60).map(|n| lines(n * 60..n * 60 + 60, &["a"])).collect();
    for file in [minutes.concat(), minutes.iter().flat_map(|lines| member(lines)).collect()] {
        let mut viewer = Viewer::paused(&file);
        for (target, shown) in [(50_000, 50_000), (700, 700), (2 * DAY, DAY - 1), (-5, 0)] {
            let seen = viewer.press(Control::Jump(at(target)));
            assert_eq!(seen.last(), Some(&shown));
            assert!(seen.len() < 3600, "{} were read", seen.len());
            assert!(seen[0] <= (shown - 300).max(0), "the charts need a past");
            assert_eq!(viewer.replay.playback.ended, shown == DAY - 1);
        }
    }
}

#[test]
fn a_jump_fills_the_window_that_the_charts_show_and_so_does_a_longer_one() {
    let mut viewer = Viewer::paused(&lines(0..5000, &["a"]));
    viewer.replay.control(Control::Window(900));
    let filled = |seen: &[i64], from| seen.ends_with(&Vec::from_iter(from..=4500));
    viewer.replay.control(Control::Jump(at(4500)));
    while viewer.seen.last() != Some(&4500) {
        viewer.until(|playback| !playback.seeking);
    }
    assert!(filled(&viewer.seen, 3600));
    assert!(filled(viewer.press(Control::Window(3600)), 900));
}

#[test]
fn a_jump_works_in_a_file_that_another_program_zipped() {
    let mut viewer = Viewer::paused(&member(&lines(0..900, &["a"])));
    assert_eq!(viewer.press(Control::Jump(at(800))).last(), Some(&800));
    assert_eq!(viewer.press(Control::Jump(at(20))).last(), Some(&20));
}

#[test]
fn a_large_file_that_was_zipped_as_a_whole_is_read_only_for_the_first_jump() {
    let mut whole = GzEncoder::new(Vec::new(), Compression::none());
    whole.write_all(&lines(0..9000, &["a"])).unwrap();
    let file = file_of(&whole.finish().unwrap());
    let mut viewer = Viewer::of(archive([file.path()]));
    assert_eq!(viewer.press(Control::Jump(at(8000))).last(), Some(&8000));
    file.as_file().set_len(0).unwrap();
    assert_eq!(viewer.press(Control::Jump(at(4000))).last(), Some(&4000));
}

#[test]
fn fuzz() {
    let plain = lines(0..3, &["a"]);
    crate::testing::fuzz(&[&plain, &[member(&plain), member(&plain)].concat()], |bytes| {
        let Ok(mut recording) = RecordingReader::open(file_of(bytes).path()) else { return };
        assert!(std::iter::from_fn(|| recording.read().ok()?).take(100).count() < 100);
    });
}

#[test]
fn progress_is_that_of_the_sample_shown_and_not_of_what_was_read_ahead() {
    let parts: Vec<_> = (0..10).map(|n| lines(n * 5..n * 5 + 5, &["a"])).collect();
    for file in [parts.concat(), parts.iter().flat_map(|lines| member(lines)).collect()] {
        let mut viewer = Viewer::paused(&file);
        for (second, tenths) in [(0, 0.0), (25, 5.0), (49, 10.0)] {
            viewer.press(Control::Jump(at(second)));
            assert_eq!((viewer.replay.playback.progress * 10.0).round(), tenths);
        }
    }
}

#[test]
fn a_jump_finds_its_file_among_several_and_a_step_crosses_from_one_to_the_next() {
    let days = [2, 0, 1].map(|day| file_of(&member(&lines(day * DAY - 1000..day * DAY, &["a"]))));
    let mut viewer = Viewer::of_files(days.into());
    assert_eq!(viewer.press(Control::Jump(at(DAY + 5))), Vec::from_iter(DAY - 301..DAY));
    assert_eq!(viewer.press(Control::StepForward), [2 * DAY - 1000]);
    assert_eq!(viewer.press(Control::StepBack).last(), Some(&(DAY - 1)));
}

#[test]
fn a_jump_to_a_time_that_was_not_recorded_says_so() {
    let mut viewer = Viewer::paused(&[lines(0..9, &["a"]), lines(DAY..DAY + 9, &["a"])].concat());
    let mut warning_at = |second| {
        viewer.press(Control::Jump(at(second)));
        viewer.replay.take_warning()
    };
    assert!(warning_at(-DAY).unwrap().contains("starts after"));
    assert!(warning_at(DAY / 2).unwrap().contains("has a gap"));
    assert!(warning_at(2 * DAY).unwrap().contains("ends before"));
    assert_eq!([0, 5, DAY + 8].map(warning_at), [None, None, None]);
}

#[test]
fn a_pipe_says_that_it_cannot_go_back() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(&lines(0..9, &["a"])).unwrap();
    let recording = archive([format!("/dev/fd/{}", reader.as_raw_fd())]);
    drop(writer);
    let mut viewer = Viewer::of(recording);
    viewer.press(Control::StepBack);
    assert!(viewer.replay.take_warning().unwrap().contains("A pipe"));
}

#[test]
fn a_step_moves_every_host_by_one_sample_and_crosses_a_gap() {
    let hosts = ["a", "b", "c"];
    let mut viewer = Viewer::paused(&[lines(0..10, &hosts), lines(DAY..DAY + 9, &hosts)].concat());
    assert!(viewer.press(Control::Jump(at(DAY / 2))).ends_with(&[9, 9, 9]));
    assert_eq!(viewer.press(Control::StepForward), [DAY; 3]);
    assert_eq!(viewer.press(Control::StepForward), [DAY + 1; 3]);
    assert!(viewer.press(Control::StepBack).ends_with(&[DAY; 3]));
    assert!(viewer.press(Control::StepBack).ends_with(&[9, 9, 9]));
}

#[test]
fn playing_at_the_top_speed_skips_no_sample() {
    let mut viewer = Viewer::paused(&[lines(0..200, &["a"]), lines(DAY..DAY + 9, &["a"])].concat());
    viewer.press(Control::Jump(at(0)));
    let mut speed_after = |control| {
        viewer.press(control);
        viewer.replay.playback.speed
    };
    assert_eq!(speed_after(Control::Slower), 1);
    assert_eq!([Control::Faster; 7].map(&mut speed_after), [2, 4, 10, 30, 100, 600, 600]);
    viewer.replay.control(Control::TogglePause);
    viewer.until(|playback| playback.ended);
    assert_eq!(viewer.seen, Vec::from_iter((1..200).chain(DAY..DAY + 9)));
    assert_eq!(viewer.replay.playback.progress, 1.0);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damage_to_a_zipped_recording_costs_only_its_own_member_and_invents_nothing(
        at in any::<prop::sample::Index>(),
        junk in prop::collection::vec(any::<u8>(), 0..12),
        torn: bool,
    ) {
        let [first, hurt, last] = [0..5, 5..10, 10..15].map(|seconds| member(&lines(seconds, &["a"])));
        let (head, rest) = hurt.split_at(at.index(hurt.len()));
        let mut recording = open(&[&*first, head, &junk, if torn { &[] } else { rest }, &last].concat());
        let read = std::iter::from_fn(|| recording.read().unwrap());
        let seen: Vec<i64> = read.map(|snapshot| snapshot.time.as_second()).collect();
        if seen != Vec::from_iter(0..15) {
            prop_assert_eq!(seen, Vec::from_iter((0..5).chain(10..15)));
            prop_assert!(!recording.take_warnings().is_empty() || head.len() + junk.len() == 0);
        }
    }
}
