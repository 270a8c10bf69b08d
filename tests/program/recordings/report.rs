//! `report`, on a job whose every figure can be worked out.

use serde_json::{Value, json};

use super::{Shelf, line_of};
use crate::support::{Run, parse};

const GIB: u64 = 1 << 30;

/// Half a minute of loading, a minute of work that ends hot, and half a minute off the bus.
fn job() -> Shelf {
    let active = |busy: u32, watts: u32, gib: u64, verdict: &str| {
        json!({
            "busy_percent": busy, "power_watts": watts, "memory": {"used_bytes": (gib + 1) * GIB},
            "verdict": {"kind": verdict, "evidence": ""},
            "processes": [{"pid": 4242, "user": "ml", "command": "python train.py",
                           "state": "running", "busy_percent": busy, "memory_bytes": gib * GIB}],
        })
    };
    let line = |second| {
        let mut gpu = match second {
            0..=30 => active(0, 120, 10, "holding"),
            31..=70 => active(90, 600, if second == 50 { 70 } else { 40 }, "compute_bound"),
            71..=90 => active(60, 360, 40, "thermal"),
            _ => json!({
                "state": "lost", "verdict": {"kind": "fault", "evidence": ""},
                "missing": {"busy_percent": {"reason": "lost", "detail": "off the bus"}},
            }),
        };
        (gpu["id"], gpu["name"]) = (json!("0000:01:00.0"), json!("H100"));
        gpu["throttle"] = Value::from_iter((71..=90).contains(&second).then_some("thermal"));
        gpu["faults"] =
            Value::from_iter((second == 90).then(|| json!({"detail": "Xid 79", "serious": true})));
        line_of(second, &json!([gpu]))
    };
    Shelf::with("job", (0..=120).map(line).collect::<String>())
}

#[test]
fn as_json_it_has_every_figure() {
    let report = parse(&job().gputop("report --json job").text());
    let (gpu, at) = (&report["gpus"][0], |clock| format!("2026-01-31T03:{clock}.000Z"));
    let process = &gpu["processes"][0];
    let figures = |spread: &Value| json!([spread["mean"], spread["peak"], spread["peak_at"]]);
    assert_eq!(json!([report["samples"], gpu["seconds"]]), json!([121, 120.0]));
    assert_eq!(figures(&gpu["busy_percent"]), json!([53.3, 90.0, at("00:31")]));
    assert_eq!(figures(&process["busy_percent"]), figures(&gpu["busy_percent"]));
    assert_eq!(figures(&gpu["temperature_celsius"]), json!([null, null, null]));
    assert_eq!(gpu["memory_used_bytes"]["peak"], json!(71 * GIB));
    assert!(
        process["memory_bytes"]["mean"].is_u64() && process["memory_bytes"]["trend"][0].is_u64()
    );
    assert_eq!(json!([report["kind"], gpu["host"]]), json!(["report", {"name": "node7"}]));
    assert_eq!(process["memory_bytes"]["peak_at"], at("00:50"));
    // The GPU drew 120 W for 30 s, 600 W for 40 s and 360 W for 20 s.
    assert_eq!(json!([gpu["energy_watt_hours"], gpu["energy_seconds"]]), json!([9.666667, 90.0]));
    assert_eq!(
        gpu["verdict_seconds"],
        json!({"holding": 30.0, "compute_bound": 40.0, "thermal": 20.0, "fault": 30.0})
    );
    assert_eq!(
        Value::from_iter(gpu["events"].as_array().unwrap().iter().cloned().map(|mut event| {
            assert_eq!(event.as_object_mut().unwrap().remove("ending"), Some(Value::Null));
            event
        })),
        json!([
            {"kind": "throttle", "detail": "thermal", "start": at("01:11"), "end": at("01:30")},
            {"kind": "fault", "detail": "Xid 79", "start": at("01:30"), "end": at("01:30")},
            {"kind": "lost", "detail": "off the bus", "start": at("01:31"), "end": at("02:00")},
        ])
    );
}

#[test]
fn as_text_it_fits_a_terminal() {
    insta::assert_snapshot!("job", job().gputop("report job").text());
}

#[test]
fn it_heeds_the_locale_and_the_filters() {
    let shelf = job();
    assert!(shelf.gputop("report job").env("LANG", "C").text().is_ascii());
    assert!(!shelf.gputop("report job --user web").text().contains("4242"));
    assert_eq!(shelf.gputop("report job --amd").outcome().0, 1);
    assert_eq!(shelf.gputop("report job --csv").outcome().0, 2);
}

#[test]
fn it_marks_lower_bounds_and_owns_up_to_sleep_and_to_hosts_that_were_down() {
    let round = |second| {
        let gpu = match second {
            0..=10 => {
                json!({"busy_percent": 90, "partial": {"busy_percent": {"reason": "permission"}}})
            }
            _ => json!({"state": "asleep"}),
        };
        let down = r#""node8","unreachable":{"reason":"failed","detail":"no route"}"#;
        let other = if matches!(second, 20..=50 | 52) { down } else { r#""node8""# };
        line_of(second, &json!([gpu])) + &line_of(second, &json!([])).replace(r#""node7""#, other)
    };
    let shelf = Shelf::with("day", (0..=100).map(round).collect::<String>());
    let text = shelf.gputop("report day").text();
    for words in [
        "≥90%  ≥90%",
        "not read     asleep 1m30s; the means leave that time out\n",
        "\nnode8 gave no data at 03:00:20 for 30s: no route\nnode8 gave no data at 03:00:52: ",
    ] {
        assert!(text.contains(words), "{words}: {text}");
    }
    let report = parse(&shelf.gputop("report day --json").text());
    let gpu = &report["gpus"][0];
    assert_eq!(gpu["state_seconds"], json!({"active": 10.0, "asleep": 90.0}));
    assert_eq!([&gpu["busy_percent"]["partial"], &gpu["power_watts"]["partial"]], [true, false]);
    assert_eq!(report["outages"][0]["host"]["name"], "node8");

    let csv = shelf.gputop("replay day --csv --once").text();
    assert!(csv.contains(",partial,busy_percent,") && csv.contains(",busy_percent,90,"), "{csv}");
}
