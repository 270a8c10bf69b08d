//! `record`, `replay` and `report`.

mod accounts;
mod bad_input;
mod coverage;
mod endings;
mod history;
mod live;
mod page;
mod record;
mod released;
mod replay;
mod report;
mod several;
mod size;
mod spans;
mod summaries;

use std::fs;
use std::io::{Read, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{gputop, parse};

/// A folder for recordings, which is where its commands run.
struct Shelf(TempDir);

impl Shelf {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn with(name: &str, bytes: impl AsRef<[u8]>) -> Self {
        let shelf = Self::new();
        fs::write(shelf.path(name), bytes).unwrap();
        shelf
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn gputop(&self, words: &str) -> Command {
        let mut command = gputop();
        command.current_dir(&self.0).args(words.split(' '));
        command
    }

    /// Runs gputop under a limit, which is given as the shell's `ulimit` takes it.
    fn limited(&self, limit: &str, words: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command.env_clear().current_dir(&self.0);
        command.args(["-c", &format!("ulimit {limit}; exec \"$0\" {words}")]);
        command.arg(gputop().get_program());
        command
    }
}

/// The line of a snapshot that was taken some seconds after 03:00 UTC.
fn line_of(second: u32, gpus: &Value) -> String {
    let time = format!(
        "2026-01-31T{:02}:{:02}:{:02}.000Z",
        3 + second / 3600,
        second / 60 % 60,
        second % 60
    );
    let rest = r#""interval_seconds":1,"host":{"name":"node7"}"#;
    format!(r#"{{"schema":1,"time":"{time}",{rest},"gpus":{gpus}}}"#) + "\n"
}

/// A recording at an interval of 5 s, with the longest steps that are no gaps, so that an hour takes
/// few lines.
fn sparse_lines(seconds: RangeInclusive<u32>, gpus: impl Fn(u32) -> Value) -> String {
    let lines: String = seconds.step_by(15).map(|second| line_of(second, &gpus(second))).collect();
    lines.replace(r#""interval_seconds":1,"#, r#""interval_seconds":5,"#)
}

/// Writes the history folder `h`, with a sample every five minutes for some days from 2026-01-29 on.
/// `gpus` is given the sample's number.
fn write_days(shelf: &Shelf, host: &str, days: u32, gpus: impl Fn(u32) -> Value) {
    fs::create_dir_all(shelf.path("h")).unwrap();
    let start: jiff::Timestamp = "2026-01-29T00:00:00Z".parse().unwrap();
    let time = |count: u32| (start + jiff::SignedDuration::from_mins(5) * count as i32).to_string();
    let line = |count| {
        let (time, host) = (time(count), json!({"name": host}));
        let line = json!({"schema": 1, "time": time, "interval_seconds": 300, "host": host, "gpus": gpus(count)});
        format!("{line}\n")
    };
    for first in (0..days).map(|day| day * 288) {
        let name = format!("h/gputop-{}-{}.jsonl.gz", host.replace('/', "_"), &time(first)[..10]);
        fs::write(shelf.path(&name), zip(String::from_iter((first..first + 288).map(line))))
            .unwrap();
    }
}

/// The line of a snapshot of one GPU, whose load in percent equals `second`.
fn line(second: u32) -> String {
    line_of(second, &json!([{"id": "0000:01:00.0", "busy_percent": second}]))
}

fn snapshots(lines: &str) -> Vec<Value> {
    lines.lines().map(parse).collect()
}

fn loads(lines: &str) -> Vec<f64> {
    snapshots(lines).iter().map(|s| s["gpus"][0]["busy_percent"].as_f64().unwrap()).collect()
}

fn zip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// Reads a recording as other programs do, and so fails on any damage.
fn read_strictly(path: &Path) -> Vec<Value> {
    let (mut file, mut text) = (fs::File::open(path).unwrap(), String::new());
    if path.extension().is_some_and(|extension| extension == "gz") {
        MultiGzDecoder::new(file).read_to_string(&mut text).unwrap();
    } else {
        file.read_to_string(&mut text).unwrap();
    }
    snapshots(&text)
}
