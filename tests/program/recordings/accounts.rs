//! `report --by` and `--compare`, on an hour whose every figure can be worked out.

use serde_json::{Value, json};

use super::{Shelf, line_of, sparse_lines};
use crate::support::{Run, parse};

const GIB: u64 = 1 << 30;

fn process(pid: u32, user: &str, gib: u64, busy: u32) -> Value {
    json!({"pid": pid, "user": user, "command": format!("python {user}.py"), "state": "running",
           "compute": true, "busy_percent": busy, "memory_bytes": gib * GIB})
}

/// GPU 0 is ann's for half an hour, and then also that of `=bob`, who does nothing. GPU 1 has only a
/// display server.
fn hour(watts: u32) -> String {
    sparse_lines(0..=3600, |second| {
        let mut shared = vec![process(1, "ann", 10, 80)];
        shared.extend((second > 1800).then(|| process(2, "=bob", 30, 0)));
        let display = json!({"pid": 9, "user": "gdm", "state": "running", "memory_bytes": 4 << 20});
        json!([
            {"id": "a", "busy_percent": 80, "power_watts": watts, "processes": shared},
            {"id": "b", "index": 1, "busy_percent": 0, "power_watts": 50, "processes": [display]},
        ])
    })
}

fn figures(group: &Value) -> Value {
    json!(["name", "gpu_hours", "idle_gpu_hours", "energy_watt_hours"].map(|key| &group[key]))
}

#[test]
fn a_shared_gpus_time_is_split_by_memory_and_its_energy_by_load() {
    let shelf = Shelf::with("hour", hour(400));
    let report = parse(&shelf.gputop("report hour --by user --json").text());
    let groups: Vec<_> = report["groups"].as_array().unwrap().iter().map(figures).collect();
    assert_eq!(groups, [json!(["ann", 0.625, 0.0, 400.0]), json!(["=bob", 0.375, 0.375, 0.0])]);
    assert_eq!(figures(&report["totals"]), json!([null, 1.0, 0.375, 400.0]));
    assert_eq!(figures(&report["totals"]["unused"]), json!([null, 1.0, 1.0, 50.0]));

    let csv = shelf.gputop("report hour --by JOBS --csv").text();
    assert!(csv.starts_with("name,gpu_hours,idle_gpu_hours,energy_watt_hours,"), "{csv}");
    assert!(csv.contains("\npython =bob.py (PID 2),0.375000,0.375000,0.000000,node7/"), "{csv}");
    assert!(csv.contains(",'=bob,"), "{csv}");
    insta::assert_snapshot!("by_user", shelf.gputop("report hour --by user").text());
}

#[test]
fn a_filter_by_user_gives_only_that_users_energy_and_gpus() {
    let shelf = Shelf::with("hour", hour(400));
    let report = parse(&shelf.gputop("report hour --user =bob --by user --json").text());
    assert_eq!(report["groups"].as_array().unwrap().len(), 1);
    assert_eq!(figures(&report["groups"][0]), json!(["=bob", 0.375, 0.375, 0.0]));
    let energies = |gpu: &Value| json!([gpu["energy_watt_hours"], gpu["whole_energy_watt_hours"]]);
    assert_eq!(energies(&report["gpus"][0]), json!([0.0, 400.0]));
    let text = shelf.gputop("report hour --user =bob").text();
    assert!(!text.contains("400.0 Wh") && !text.contains("GPU 1"), "{text}");
}

#[test]
fn a_jobs_start_and_end_are_events_and_its_time_leaves_out_gaps() {
    let line = |second| {
        let running = (10..=20).contains(&second) || (100..104).contains(&second);
        let long = process(1, "ann", 1, 50);
        let processes =
            Vec::from_iter([long].into_iter().chain(running.then(|| process(2, "bob", 1, 50))));
        line_of(second, &json!([{"id": "a", "processes": processes}]))
    };
    let shelf = Shelf::with("day", (0..=20).chain(100..=110).map(line).collect::<String>());
    let gpu = &parse(&shelf.gputop("report day --json").text())["gpus"][0];
    let event = |it: &Value| format!("{} {}", it["kind"], &it["start"].as_str().unwrap()[14..19]);
    let events: Vec<_> = gpu["events"].as_array().unwrap().iter().map(event).collect();
    assert_eq!(events, [r#""job_started" 00:10"#, r#""job_ended" 01:43"#]);
    assert_eq!([0, 1].map(|n| gpu["processes"][n]["seconds"].clone()), [30.0, 13.0]);
    assert!(
        shelf
            .gputop("report day")
            .text()
            .contains("job ended    03:01:43: python bob.py (PID 2) of bob")
    );
}

#[test]
fn two_runs_stand_side_by_side() {
    let shelf = Shelf::with("before", hour(400));
    std::fs::write(shelf.path("after"), hour(175)).unwrap();
    insta::assert_snapshot!("compared", shelf.gputop("report --compare before after").text());
    let runs = &parse(&shelf.gputop("report --compare before after --json").text())["runs"];
    assert_eq!([0, 1].map(|run| runs[run]["energy_watt_hours"].clone()), [400.0, 175.0]);
    assert_eq!(shelf.gputop("report --compare before").outcome().0, 2);
    assert_eq!(shelf.gputop("report --compare before after --user zoe").outcome().0, 1);
}

#[test]
fn where_recordings_overlap_the_one_that_lists_more_processes_counts() {
    let shelf = Shelf::with("hour", hour(400));
    for processes in [Value::Null, json!([process(1, "ann", 10, 80)])] {
        let gpu =
            json!([{"id": "a", "busy_percent": 80, "power_watts": 400, "processes": processes}]);
        let lines: String = (0..=3600).step_by(3).map(|second| line_of(second, &gpu)).collect();
        std::fs::write(shelf.path("faster"), lines).unwrap();
        let report = parse(&shelf.gputop("report faster hour --by user --json").text());
        let groups: Vec<_> = report["groups"].as_array().unwrap().iter().map(figures).collect();
        assert_eq!(groups, [json!(["ann", 0.625, 0.0, 400.0]), json!(["=bob", 0.375, 0.375, 0.0])]);
    }
}

#[test]
fn a_process_whose_command_is_hidden_keeps_its_user_and_its_name() {
    let hidden = json!({"pid": 7, "user": "ann", "name": "trainer", "compute": true});
    let gpus = json!([{"id": "a", "busy_percent": 80, "processes": [hidden]}]);
    let shelf = Shelf::with("day", line_of(0, &gpus) + &line_of(1, &gpus));
    let report = parse(&shelf.gputop("report day --by job --json").text());
    assert_eq!(report["gpus"][0]["processes"][0]["user"], "ann");
    assert_eq!(report["groups"][0]["name"], "trainer (PID 7)");
}

#[test]
fn a_comparison_counts_a_reserved_gpu_that_was_never_used() {
    let gpus = json!([
        {"id": "a", "busy_percent": 80, "power_watts": 400, "processes": [process(1, "ann", 1, 80)]},
        {"id": "b", "index": 1, "busy_percent": 0, "power_watts": 50, "processes": [],
         "reservation": {"user": "ann"}},
    ]);
    let shelf = Shelf::with("hour", sparse_lines(0..=3600, |_| gpus.clone()));
    let run = &parse(&shelf.gputop("report --compare hour hour --json").text())["runs"][0];
    assert_eq!(json!([run["gpu_hours"], run["energy_watt_hours"]]), json!([2.0, 450.0]));
}
