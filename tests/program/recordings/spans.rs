//! A job on several hosts, each of which has made its own recording.

use std::fs;

use serde_json::{Value, json};

use super::{Shelf, zip};
use crate::support::{Run, parse};

/// Writes a day of one GPU, with a run in each six hours. The run has `rank` here, and meets at
/// `address`. The file has a day's name only if `is_daily`, and only then gets a summary.
fn write_day(shelf: &Shelf, host: &str, rank: u32, address: &str, is_daily: bool) {
    let line = |count: u32| {
        let pid = 10 * (rank + 1) + count / 72;
        let id = format!("process-{pid}-0");
        let process = json!({"pid": pid, "user": "ann", "compute": true, "job": id, "rank": rank});
        let job = json!({"id": id, "pid": pid, "user": "ann", "pids": [pid], "gpus": ["a"],
                         "rendezvous": address, "world_size": 2});
        let time = format!("2026-01-29T{:02}:{:02}:0{rank}Z", count / 12, count % 12 * 5);
        let line = json!({"schema": 1, "time": time, "interval_seconds": 300, "host": {"name": host},
                          "gpus": [{"id": "a", "processes": [process]}], "jobs": [job]});
        format!("{line}\n")
    };
    let name = format!("{}gputop-{host}-2026-01-29.jsonl.gz", if is_daily { "" } else { "_" });
    fs::write(shelf.path(&name), zip(String::from_iter((0..144).map(line)))).unwrap();
}

/// Returns the id of each job, and its whole GPU-hours.
fn jobs(shelf: &Shelf, words: &str) -> Value {
    let report = parse(&shelf.gputop(&format!("report . --json {words}")).text());
    let row = |job: &Value| json!([job["id"], job["gpu_hours"].as_f64().unwrap().round() as u32]);
    report["groups"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn parts_that_meet_at_one_address_are_one_job_and_the_next_run_is_another() {
    for (first, is_daily) in [("n1:29500", true), ("localhost:29500", true), ("n1:29500", false)] {
        let shelf = Shelf::new();
        write_day(&shelf, "n1", 0, first, is_daily);
        write_day(&shelf, "n2", 1, "n1:29500", is_daily);
        let both = json!([["n1/process-11-0", 12], ["n1/process-10-0", 12]]);
        assert_eq!(jobs(&shelf, "--by job"), both, "{first}");
        for name in ["n1/process-11-0", "21"] {
            assert_eq!(jobs(&shelf, &format!("--by job --job {name}")), json!([both[0]]));
        }
    }
}

#[test]
fn parts_with_other_addresses_or_a_rank_in_common_stay_apart() {
    for (first, second, rank) in
        [("n1:1", "n1:2", 1), ("localhost:1", "localhost:1", 1), ("n1:1", "n1:1", 0)]
    {
        let shelf = Shelf::new();
        write_day(&shelf, "n1", 0, first, true);
        write_day(&shelf, "n2", rank, second, true);
        assert_eq!(jobs(&shelf, "--by job").as_array().unwrap().len(), 4, "{first} {second}");
    }
}
