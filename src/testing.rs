//! Fixtures and fuzzers that the unit tests share.

pub mod h200;

use std::fs;
use std::ops::Range;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Rect;

use crate::backends::{Demand, StacksOf};
use crate::diagnosis::jobs::find_jobs;
use crate::diagnosis::jobs::ids::JobIds;
use crate::diagnosis::judge::Judge;
use crate::platform::Root;
use crate::platform::linux::sysfs::Dir;
use crate::snapshot::Text;
use crate::snapshot::stack::Frame;
use crate::snapshot::text::join;
use crate::snapshot::wire;
use crate::snapshot::{Reading, Snapshot};
use crate::sources::demo::{Demo, Scene};
use crate::ui;
use crate::ui::state::State;

/// A proptest configuration that makes the same cases on every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Fragments that parsers tend to trip over.
const TOKENS: [&[u8]; 24] = [
    b"",
    b"0",
    b"-",
    b"-1",
    b".",
    b",",
    b":",
    b" ",
    b"\n",
    b"\0",
    b"\"",
    b"[",
    b"}",
    b"(",
    b"=",
    b"e308",
    b"nan",
    b"null",
    b"4294967295",
    b"18446744073709551615",
    b"\xff\xff\xff\xff\xff\xff\xff\xff",
    b"\0\0\0\0\0\0\0\0",
    "é€".as_bytes(),
    b"\x1b",
];

/// Calls `parse` with damaged copies of valid inputs: a few hundred, or as many as fit into the
/// time that `FUZZ_SECONDS` gives.
pub fn fuzz(seeds: &[&[u8]], parse: impl Fn(&[u8])) {
    let seeds: Vec<Vec<u8>> = seeds.iter().map(|seed| seed.to_vec()).collect();
    let random = prop::collection::vec(any::<u8>(), 1..3);
    let insertion = prop_oneof![3 => select(&TOKENS[..]).prop_map(<[u8]>::to_vec), 1 => random];
    let edits = prop::collection::vec((any::<Index>(), 0..12usize, insertion), 1..6);
    let damaged = (select(seeds), edits).prop_map(|(mut bytes, edits)| {
        for (at, kind, insertion) in edits {
            let at = at.index(bytes.len() + 1);
            let digits = bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            let removed = match kind {
                0 => bytes.len(),
                1..4 => insertion.len(),
                4..8 => digits,
                _ => kind - 8,
            };
            bytes.splice(at..bytes.len().min(at + removed), insertion);
        }
        bytes
    });
    let seconds = std::env::var("FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let deadline = Instant::now() + Duration::from_secs(seconds);
    for seed in (1..).take_while(|&seed| seed == 1 || Instant::now() < deadline) {
        let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..seeded() });
        let outcome = runner.run(&damaged, |bytes| {
            parse(&bytes);
            Ok(())
        });
        if let Err(proptest::test_runner::TestError::Fail(cause, bytes)) = outcome {
            panic!("{cause}: {}", bytes.escape_ascii());
        }
    }
}

pub fn fuzz_text(seeds: &[&str], parse: impl Fn(&str)) {
    let seeds: Vec<&[u8]> = seeds.iter().map(|seed| seed.as_bytes()).collect();
    fuzz(&seeds, |bytes| parse(&String::from_utf8_lossy(bytes)));
}

/// Calls `take` with damaged snapshots that still decode. A recording may hold any figures, and all
/// code that shows or sums them must cope. Each snapshot comes twice, one second apart.
pub fn fuzz_snapshots(take: impl Fn([Snapshot; 2])) {
    let mut server = demo_snapshot(0);
    server.gpus.truncate(1);
    let mut with_stacks = demo_with_stacks();
    with_stacks.gpus = with_stacks.gpus.drain(4..5).collect();
    with_stacks.drop_absent_jobs();
    let seeds = [server, with_stacks, gaming_run(0..1).remove(0)]
        .map(|snapshot| wire::encode(snapshot).unwrap());
    fuzz(&seeds.each_ref().map(Vec::as_slice), |line| {
        let Ok(snapshot) = wire::decode(line) else { return };
        let time = snapshot.time.saturating_add(Duration::from_secs(1)).unwrap();
        take([snapshot.clone(), Snapshot { time, ..snapshot }]);
    });
}

/// A temporary folder that stands in for a folder of the kernel's files.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub fn dir(&self) -> Dir {
        Root::at(self.0.path()).dir("")
    }
}

/// Calls `read` on a folder of these files, again and again with some of them damaged. Returns what
/// `read` makes of the undamaged files.
pub fn fuzz_files<T>(files: &[(impl AsRef<str>, &str)], read: impl Fn(&Dir) -> T) -> T {
    const BETWEEN_FILES: char = '\x1c';
    let folder = Folder::new();
    let read_all = |bytes: &[u8]| {
        let mut contents = bytes.split(|&byte| char::from(byte) == BETWEEN_FILES);
        for (name, _) in files {
            folder.put(name.as_ref(), contents.next().unwrap_or_default());
        }
        read(&folder.dir())
    };
    let sound = join(files.iter().map(|(_, text)| text), &BETWEEN_FILES.to_string());
    fuzz(&[sound.as_bytes()], |bytes| drop(read_all(bytes)));
    read_all(sound.as_bytes())
}

/// A snapshot of the demo machine, `second` seconds after a fixed moment.
pub fn demo_snapshot(second: i64) -> Snapshot {
    demo_run(second..second + 1).remove(0)
}

/// A snapshot of the demo machine in which every verdict has formed, and the jobs have stacks.
pub fn demo_with_stacks() -> Snapshot {
    let mut demo = Demo::new(Scene::Server, Judge::default()).unwrap();
    let now = Timestamp::from_second(1_800_000_000).unwrap();
    demo.lead_up(now, false);
    let stacks = Some(StacksOf::Filtered(Duration::ZERO));
    demo.at(now, Demand { stacks, ..Demand::gauges(Duration::from_secs(1)) })
}

pub fn demo_run(seconds: Range<i64>) -> Vec<Snapshot> {
    scene_run(Scene::Server, seconds)
}

pub fn gaming_run(seconds: Range<i64>) -> Vec<Snapshot> {
    scene_run(Scene::Gaming, seconds)
}

fn scene_run(scene: Scene, seconds: Range<i64>) -> Vec<Snapshot> {
    let mut demo = Demo::new(scene, Judge::default()).unwrap();
    let demand = Demand::everything(Duration::from_secs(1));
    seconds
        .map(|second| demo.at(Timestamp::from_second(1_800_000_000 + second).unwrap(), demand))
        .collect()
}

/// Repeats the snapshot's GPUs until there are `count`, each with its own address and PIDs.
pub fn with_gpus(mut snapshot: Snapshot, count: usize) -> Snapshot {
    let kinds = snapshot.gpus.len() as u32;
    snapshot.gpus = snapshot.gpus.iter().cycle().take(count).cloned().collect();
    for (index, gpu) in (0..).zip(&mut snapshot.gpus) {
        gpu.index = index;
        gpu.id = format!("0000:{:02x}:00.0", 0x10 + index).into();
        for process in gpu.processes.items_mut().iter_mut().filter(|_| index >= kinds) {
            process.pid += index / kinds * 100_000;
            (process.parent_pid, process.workload) = (Reading::Value(1), None);
        }
    }
    let judged = std::mem::take(&mut snapshot.jobs);
    find_jobs(&mut snapshot, &mut JobIds::default());
    for job in &mut snapshot.jobs {
        let same = judged.iter().find(|old| old.id == job.id && old.gpus == job.gpus);
        let first_gpu = snapshot.gpus.iter().find(|gpu| gpu.id == job.gpus[0]).unwrap();
        job.verdict = same.map_or(&first_gpu.verdict, |old| &old.verdict).clone();
    }
    snapshot
}

/// Parses a stack such as `wait std/threading.py, step train.py:14`, the innermost frame first.
/// `std/` stands for the standard library's folder, and `pkg/` for that of installed packages.
pub fn frames(text: &str) -> Vec<Frame> {
    let frame = |words: &str| {
        let (function, place) = words.split_once(' ').unwrap();
        let (file, line) = place.split_once(':').unwrap_or((place, "1"));
        let file = file.replace("pkg/", "std/site-packages/").replace("std/", "/lib/python3.12/");
        let line = line.parse().unwrap();
        Frame { function: Text::new(function), file: file.into(), line, source: None }
    };
    text.split(", ").map(frame).collect()
}

/// The state of the live view after it has watched `gpus` simulated GPUs for some seconds.
pub fn demo_view(gpus: usize, seconds: i64) -> State {
    let mut state = State::default();
    demo_run(0..seconds).into_iter().for_each(|snapshot| state.take_in(with_gpus(snapshot, gpus)));
    state
}

/// Draws a frame, and returns its text.
pub fn frame(state: &mut State, columns: u16, rows: u16) -> String {
    let buffer = cells(state, columns, rows);
    let text = |row: &[Cell]| row.iter().map(Cell::symbol).collect::<String>();
    let lines = buffer.content.chunks(columns.max(1).into()).map(text);
    lines.map(|line| format!("{}\n", line.trim_end())).collect()
}

pub fn cells(state: &mut State, columns: u16, rows: u16) -> Buffer {
    let mut buffer = Buffer::empty(Rect::new(0, 0, columns, rows));
    ui::draw(&mut buffer, state);
    buffer
}
