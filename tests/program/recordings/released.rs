//! Recordings that earlier releases wrote, and what the manual promises about them.
//!
//! The files in tests/released are never changed. A new format gets a new file beside them.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Shelf, read_strictly, snapshots};
use crate::support::{Run, gputop, parse};

/// Two runs on a made-up machine, where an H100 gets hot, has an Xid and is lost.
const RECORDING: &str = "tests/released/recording-1.jsonl.gz";
/// A made-up recording of MIG, a Mac, and the demo with its jobs, inference server and health.
const EXTENDED: &str = "tests/released/recording-1-extended.jsonl.gz";
const COLUMNS: &str = "time,host,demo,index,id,uuid,vendor,name,state,verdict,throttle,\
    process_count,pids,partial,busy_percent,memory.used_bytes,memory.free_bytes,memory.total_bytes,\
    memory_busy_percent,temperature_celsius,power_watts,power_limit_watts,fan_percent,fan_rpm,\
    clock_mhz,max_clock_mhz,memory_clock_mhz,pcie.generation,pcie.width,pcie.max_generation,\
    pcie.max_width,pcie.rx_bytes_per_second,pcie.tx_bytes_per_second";

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read(words: [&str; 2]) -> String {
    let (status, stdout, stderr) = gputop().args(words).arg(in_project(RECORDING)).outcome();
    assert_eq!((status, &*stderr), (0, ""));
    stdout
}

/// Every value that has no other inside it, by its JSON pointer.
fn leaves(value: &Value, path: &str) -> Vec<(String, Value)> {
    let inner: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), field)).collect(),
        Value::Array(items) => (0..).map(|place: u32| place.to_string()).zip(items).collect(),
        _ => Vec::new(),
    };
    match *inner {
        [] => vec![(path.into(), value.clone())],
        _ => inner.iter().flat_map(|(key, part)| leaves(part, &format!("{path}/{key}"))).collect(),
    }
}

#[test]
fn a_schema_1_recording_opens_with_every_value_that_it_holds() {
    for (file, count) in [(RECORDING, 7), (EXTENDED, 6)] {
        let stored = Value::from(read_strictly(&in_project(file)));
        let printed = gputop().args(["replay", "--json"]).arg(in_project(file)).text();
        let replayed = Value::from(snapshots(&printed));
        assert_eq!(replayed.as_array().unwrap().len(), count);
        for (path, value) in leaves(&stored, "") {
            assert_eq!(replayed.pointer(&path), Some(&value), "{file}: {path}");
        }
    }
}

/// Three days of a made-up machine with two GPUs. The figures are those that its release reported.
#[test]
fn a_history_folder_opens_whole_with_the_same_figures_and_is_not_changed() {
    let (released, shelf) = (in_project("tests/released/history-1"), Shelf::new());
    let mut files = Vec::from_iter(fs::read_dir(released).unwrap().map(|it| it.unwrap().path()));
    files.sort();
    let copy = |file: &PathBuf| shelf.path("").join(file.file_name().unwrap());
    files.iter().for_each(|file| _ = fs::copy(file, copy(file)).unwrap());
    // The second report comes from the summaries that the first has left.
    for _ in 0..2 {
        let report = parse(&shelf.gputop("report . --by job --json").text());
        let figures = |it: &Value| json!([it["gpu_hours"], it["energy_watt_hours"]]);
        let (totals, job, gpu) = (&report["totals"], &report["groups"][1], &report["gpus"][0]);
        assert_eq!(
            [figures(totals), figures(job)],
            [json!([0.03889, 10.218577]), json!([0.019445, 5.240549])]
        );
        assert_eq!(
            json!([report["samples"], gpu["seconds"], gpu["busy_percent"]["mean"]]),
            json!([9, 70.002, 73.1])
        );
        assert_eq!(fs::read_dir(shelf.path("")).unwrap().count(), 2 * files.len());
    }
    let stored = Value::from_iter(files.iter().flat_map(|file| read_strictly(file)));
    let replayed = Value::from(snapshots(&shelf.gputop("replay . --json").text()));
    for (path, value) in leaves(&stored, "") {
        assert_eq!(replayed.pointer(&path), Some(&value), "{path}");
    }
    assert!(files.iter().all(|file| fs::read(file).unwrap() == fs::read(copy(file)).unwrap()));
}

#[test]
fn a_made_up_macs_capture_gives_the_same_values() {
    let snapshot = gputop().arg("--root").arg(in_project("tests/released/mac-1")).once();
    let paths = [
        "busy_percent",
        "clock_mhz",
        "power_watts",
        "temperature_celsius",
        "memory/free_bytes",
        "processes/0/busy_percent",
    ];
    let values = paths.map(|path| snapshot.pointer(&format!("/gpus/0/{path}")));
    assert_eq!(json!(values), json!([99.6, 513, 0.424, 55.5, 30u64 << 30, 80.0]));
}

#[test]
fn its_csv_columns_keep_their_names_and_places() {
    let csv = read(["replay", "--csv"]);
    let second_row = "2026-12-25T07:39:10.241Z,testhost,false,1,0000:83:00.0,,amd,\
        AMD Radeon RX 7900 XT/7900 XTX,active,busy,,0,,,30,1073741824,24679284736,25753026560,,,";
    assert!(
        csv.starts_with(COLUMNS) && csv.lines().nth(2).unwrap().starts_with(second_row),
        "{csv}"
    );
}

#[test]
fn its_report_has_the_same_figures() {
    let gpu = &parse(&read(["report", "--json"]))["gpus"][0];
    let events = gpu["events"].as_array().unwrap().iter().map(|event| event["kind"].clone());
    assert_eq!(Value::from_iter(events), json!(["throttle", "fault", "lost"]));
    // The GPU drew 612.4 W for 4.183 s.
    assert_eq!(json!([gpu["energy_watt_hours"], gpu["energy_seconds"]]), json!([0.711575, 4.183]));
    assert_eq!(gpu["processes"][0]["workload"], json!({"kind": "slurm", "id": "8812"}));
}

#[test]
fn the_manual_names_every_field_and_column() {
    let manual = fs::read_to_string(in_project("docs/json.md")).unwrap();
    let quoted = manual.split('`').skip(1).step_by(2);
    let named: Vec<_> = quoted.flat_map(|path| path.split(['.', '[', ']'])).collect();
    let written = json!([
        snapshots(&read(["replay", "--json"])),
        parse(&read(["report", "--json"])),
        gputop().args(["--demo", "--servers"]).once()
    ]);
    let (paths, csv) = (leaves(&written, ""), read(["replay", "--csv"]));
    // Counters, states and verdicts are keys too, but are listed elsewhere.
    let fields = paths
        .iter()
        .filter(|(path, _)| !path.contains("/counters/") && !path.contains("_seconds/"));
    let columns = csv.lines().next().unwrap().split([',', '.']);
    for name in fields.flat_map(|(path, _)| path.split(['/', '.'])).chain(columns) {
        assert!(name.bytes().all(|byte| byte.is_ascii_digit()) || named.contains(&name), "{name}");
    }
}
