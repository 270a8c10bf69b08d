//! A report from summaries equals one from all the samples, whatever the history and the question.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use jiff::SignedDuration;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use super::*;
use crate::history::daily_name::DailyName;
use crate::history::report::text;
use crate::history::summary::tests::fuzz_pieces;
use crate::input::filter::JobFilter;
use crate::testing::seeded;

const INTERVAL: i64 = 240;
const SAMPLES: i64 = 200;
/// The history starts seven hours before a midnight.
const START: i64 = 20_000 * 86_400 - 7 * 3600;
const VERDICTS: [&str; 5] = ["compute_bound", "stalled", "starved", "holding", "thermal"];

struct Dice(TestRng);

impl Dice {
    fn below(&mut self, limit: u64) -> u64 {
        self.0.next_u64() % limit
    }

    fn one_in(&mut self, count: u64) -> bool {
        self.below(count) == 0
    }

    /// Returns a reading with three decimals, which is now and then missing.
    fn reading(&mut self, limit: u64) -> Option<f64> {
        (!self.one_in(40)).then(|| self.below(limit * 1000) as f64 / 1e3)
    }
}

/// A host with two GPUs, each of which has two places for a process.
struct Node {
    name: &'static str,
    pids: [Option<u64>; 4],
    is_lost: bool,
    oom_kills: u64,
}

impl Node {
    fn sample(&mut self, time: Timestamp, dice: &mut Dice) -> Value {
        for pid in &mut self.pids {
            if dice.one_in(25) {
                *pid = (!dice.one_in(3)).then(|| 1 + dice.below(6));
            }
        }
        self.is_lost ^= dice.one_in(if self.is_lost { 4 } else { 80 });
        self.oom_kills += u64::from(dice.one_in(30));
        let job = |&pid: &u64| {
            let places = (0..4).filter(|&place| self.pids[place] == Some(pid));
            let gpus = Vec::from_iter(places.map(|place| ["a", "b"][place / 2]));
            // Job 2 on one host and job 3 on the other are one job.
            let span =
                (pid == if self.name == "n1" { 2 } else { 3 }).then(|| json!({"id": "both"}));
            json!({"id": format!("process-{pid}"), "pid": pid, "pids": [pid], "gpus": gpus, "span": span})
        };
        let mut jobs = Vec::from_iter(self.pids.iter().flatten().map(job));
        jobs.sort_by_key(|job| job["pid"].as_u64());
        jobs.dedup();
        json!({
            "schema": 1, "time": time.to_string(), "interval_seconds": INTERVAL, "jobs": jobs,
            "host": {"name": self.name, "oom_kills": self.oom_kills},
            "gpus": [self.gpu(0, dice), self.gpu(1, dice)],
        })
    }

    fn gpu(&self, index: usize, dice: &mut Dice) -> Value {
        let (id, uuid) = (["a", "b"][index], format!("{}-{index}", self.name));
        if self.is_lost && index == 1 {
            return json!({"id": id, "index": index, "uuid": uuid, "state": "lost"});
        }
        let mut pids = Vec::from_iter(self.pids[2 * index..][..2].iter().flatten());
        pids.dedup();
        let processes = Vec::from_iter(pids.into_iter().map(|pid| {
            json!({
                "pid": pid, "user": if pid % 2 == 0 { "ann" } else { "bob" }, "compute": true,
                "command": format!("python t.py --seed {pid}"), "job": format!("process-{pid}"),
                "busy_percent": dice.reading(12), "host_memory_bytes": dice.below(1 << 30),
                "memory_bytes": (!dice.one_in(20)).then(|| dice.below(1 << 35)),
                "inference": (*pid == 5).then(|| json!({"tokens_per_second": dice.reading(90)})),
            })
        }));
        json!({
            "id": id, "index": index, "uuid": uuid, "processes": processes,
            "busy_percent": dice.reading(100), "power_watts": dice.reading(700),
            "busy_min_percent": dice.one_in(9).then_some(1),
            "memory": {"used_bytes": dice.below(1000), "total_bytes": 1000},
            "throttle": Vec::from_iter(dice.one_in(5).then_some("power")),
            "verdict": {"kind": VERDICTS[dice.below(5) as usize]},
            "reservation": (self.pids[0] == Some(1)).then(|| json!({"user": "ann"})),
        })
    }
}

/// Returns lines in the order in which they are written, each with the name of its file. Some
/// histories have gaps, a clock that is set back, or a second recording of one host.
fn history(dice: &mut Dice) -> Vec<(String, String)> {
    let (is_one_file, has_copy, is_set_back) = (dice.one_in(3), dice.one_in(3), dice.one_in(4));
    let node =
        |name| Node { name, pids: [Some(1), None, Some(2), Some(3)], is_lost: false, oom_kills: 0 };
    let (mut nodes, mut lines, mut second) = (["n1", "n2"].map(node), Vec::new(), START);
    for count in 0..SAMPLES {
        second += if is_set_back && count == 150 { -1000 } else { INTERVAL };
        second += if dice.one_in(70) { 2000 } else { 0 };
        for node in &mut nodes {
            let time =
                Timestamp::from_millisecond(second * 1000 + dice.below(9000) as i64).unwrap();
            let mut write = |file: &str, time: Timestamp, sample: Value| {
                lines.push((DailyName::of(file).at(time), format!("{sample}\n")));
            };
            if !dice.one_in(30) {
                write(
                    if is_one_file { "head-ssh" } else { node.name },
                    time,
                    node.sample(time, dice),
                );
            }
            if has_copy && node.name == "n1" && (40..60).contains(&count) {
                let time = time + SignedDuration::from_secs(100);
                let mut sample = node.sample(time, dice);
                sample["host"]["name"] = "ml@10.0.0.1".into();
                write("laptop-ssh", time, sample);
            }
        }
    }
    lines
}

/// Adds lines to the daily files, and to copies whose names are not those of days.
fn append(folder: &Path, lines: &[(String, String)]) {
    for (name, line) in lines {
        for path in [folder.join("daily").join(name), folder.join("other").join(format!("_{name}"))]
        {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            let mut file = File::options().append(true).create(true).open(path).unwrap();
            file.write_all(line.as_bytes()).unwrap();
        }
    }
}

fn question(dice: &mut Dice) -> (TimeRange, Filter, By, Course) {
    let mut at =
        |first: i64| Timestamp::from_second(START + first + dice.below(7200) as i64).unwrap();
    let (cut, mut range) = (TimeRange { since: at(0), until: at(12 * 3600) }, TimeRange::default());
    if dice.one_in(2) {
        range = cut;
    }
    let mut filter = Filter::default();
    match dice.below(8) {
        0 => filter.users.push("ann".into()),
        1 => filter.pids.push(3),
        2 => filter.gpus.push("1".parse().unwrap()),
        3 | 4 => filter.job = Some(JobFilter::Named((1 + dice.below(6)).to_string())),
        _ => {}
    }
    let by = [By::User, By::Job, By::Host, By::Day][dice.below(4) as usize];
    (range, filter, by, Course::Sparklines)
}

fn answer(folder: &Path, (range, filter, by, course): &(TimeRange, Filter, By, Course)) -> Value {
    let mut archive = Archive::open(&[folder.into()]).unwrap();
    archive.select(selection(*range));
    let report = read(&mut archive, filter, *by, *course).unwrap().report;
    json!([report, report.accounts.totals, report.accounts.groups()])
}

/// Returns where two values first differ.
fn difference(a: &Value, b: &Value) -> Option<String> {
    let within =
        |key: &dyn ToString, a, b| Some(format!("/{}{}", key.to_string(), difference(a, b)?));
    let inner = match (a, b) {
        (Value::Object(own), _) => own.iter().find_map(|(key, value)| within(key, value, &b[key])),
        (Value::Array(own), _) => {
            (0..own.len()).find_map(|place| within(&place, &a[place], &b[place]))
        }
        _ => None,
    };
    inner.or_else(|| (a != b).then(|| format!(": {a} and {b}")))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, max_shrink_iters: 0, ..seeded() })]

    #[test]
    fn summaries_give_the_figures_of_a_full_read(rng in Just(()).prop_perturb(|(), rng| rng)) {
        let (mut dice, folder) = (Dice(rng), tempfile::tempdir().unwrap());
        let [daily, other] = ["daily", "other"].map(|name| folder.path().join(name));
        let lines = history(&mut dice);
        // The summaries are built, and then extended as the recordings grow, and then only read.
        let (early, late) = lines.split_at(lines.len() - 1 - dice.below(100) as usize);
        for added in [early, late, &[]] {
            append(folder.path(), added);
            let question = question(&mut dice);
            prop_assert_eq!(difference(&answer(&daily, &question), &answer(&other, &question)), None);
        }
        let count = |folder| fs::read_dir(folder).unwrap().count();
        prop_assert_eq!(count(&daily), 2 * count(&other));
    }
}

#[test]
fn fuzz() {
    let mut dice = Dice(TestRng::deterministic_rng(RngAlgorithm::XorShift));
    let mut node =
        Node { name: "n1", pids: [Some(1), None, Some(2), Some(5)], is_lost: false, oom_kills: 0 };
    let times = [0, 5, 6].map(|count| Timestamp::from_second(START + count * INTERVAL).unwrap());
    let lines = times.map(|time| format!("{}\n", node.sample(time, &mut dice)));
    let (folder, name) = (tempfile::tempdir().unwrap(), DailyName::of("n1").at(times[0]));
    fs::write(folder.path().join(&name), lines.concat()).unwrap();
    let report = || {
        let mut archive = Archive::open(&[folder.path().into()]).unwrap();
        let Ok(reading) = read(&mut archive, &Filter::default(), By::Job, Course::Hidden) else {
            return;
        };
        let (report, units, zone) = (&reading.report, Default::default(), TimeZone::UTC);
        drop(text::Summary { report, units, zone, only_groups: false }.to_string());
    };
    report();
    fuzz_pieces(&folder.path().join(format!(".{name}.summary")), report);
}
