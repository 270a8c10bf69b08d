//! Keeps the recording that the README opens with true to the rules. A replay shows the verdicts
//! that are in its file, so without this test the README could outlive a change to the rules.

use std::env;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::time::Duration;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::Judge;
use crate::snapshot::{Reading, Snapshot, wire};
use crate::testing::h200::recording;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/h200.jsonl.gz");
const REGENERATE: &str = "UPDATE_DOCS=1 cargo test --lib showcase";
/// The H200 ran these in turn. They become GPUs 0, 1 and 2, so that one screen shows them all.
const LOADS: [&str; 3] = ["training", "matrix_vector", "spin"];
/// A verdict is hedged until its load has been watched for this long.
const WARM_UP_SECONDS: usize = 5;
/// The shortest span of a chart.
const KEPT_SECONDS: usize = 16;

/// Returns the recorded readings side by side, as the present rules judge them. Each recording has
/// five samples, and is played in a loop.
fn side_by_side() -> Vec<Snapshot> {
    let loads = LOADS.map(recording);
    let mut judge = Judge::default();
    let combine = |second: usize| {
        let first = &loads[0][0];
        let time = first.time + Duration::from_secs(second as u64);
        let mut snapshot = Snapshot::new(time, first.host.clone());
        for (index, load) in (0..).zip(&loads) {
            let mut gpu = load[second % load.len()].gpus[0].clone();
            (gpu.index, gpu.id) = (index, format!("0000:0{index}:06.0").into());
            gpu.uuid = Reading::Value(format!("GPU-{index}").into());
            gpu.processes.items_mut().iter_mut().for_each(|process| process.pid += index);
            snapshot.gpus.push(gpu);
        }
        judge.judge(&mut snapshot);
        snapshot
    };
    Vec::from_iter((0..WARM_UP_SECONDS + KEPT_SECONDS).map(combine)).split_off(WARM_UP_SECONDS)
}

#[test]
fn the_readmes_recording_has_the_present_verdicts() {
    let lines = Vec::from_iter(side_by_side().into_iter().map(|it| wire::encode(it).unwrap()));
    if env::var_os("UPDATE_DOCS").is_some() {
        let mut file = GzEncoder::new(File::create(PATH).unwrap(), Compression::best());
        for line in &lines {
            file.write_all(&[line.trim_ascii_end(), b"\n"].concat()).unwrap();
        }
        file.finish().unwrap();
    }
    let verdicts = |line: &[u8]| {
        let snapshot: serde_json::Value = serde_json::from_slice(line).unwrap();
        [0, 1, 2].map(|index| snapshot["gpus"][index]["verdict"].clone())
    };
    let kept = BufReader::new(GzDecoder::new(File::open(PATH).unwrap())).split(b'\n');
    assert_eq!(
        Vec::from_iter(kept.map(|line| verdicts(&line.unwrap()))),
        Vec::from_iter(lines.iter().map(|line| verdicts(line))),
        "run `{REGENERATE}`, and take the README's picture again"
    );
}
