//! `record --dir`, and what the view and `--once` take from that folder.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use rustix::process::Signal;

use super::{Shelf, line, read_strictly, zip};
use crate::support::{Background, Run, eventually};

fn names(shelf: &Shelf) -> Vec<String> {
    let entries = fs::read_dir(shelf.path("h")).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn it_writes_a_file_a_day_and_deletes_only_its_own_old_ones() {
    let shelf = Shelf::new();
    let mut recorder = Background::start(&mut shelf.gputop("record --demo=gaming --dir h"));
    eventually("a file", || fs::read_dir(shelf.path("h")).ok()?.next()?.ok());
    recorder.signal(Signal::TERM);
    assert_eq!(recorder.status(), 0);
    let [today] = &names(&shelf)[..] else { panic!() };
    let path = shelf.path("h").join(today);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(read_strictly(&path)[0]["interval_seconds"], 10.0);
    let named = |days_ago: i32| {
        let time = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24) * days_ago;
        format!("gputop-demo-{}.jsonl.gz", &time.to_string()[..10])
    };
    let (days, recording) = ([1, 2, 3, 4, 5, 6].map(named), zip(line(0)));
    let (recent, old) = days.split_at(3);
    let mut kept = vec![
        "gputop-demo-2020-01-01.jsonl.gz.bak",
        "gputop-demo-x-2020-01-01.jsonl.gz",
        "gputop-other-2020-01-01.jsonl.gz",
    ];
    kept.extend(recent.iter().map(String::as_str));
    let old = old.iter().map(String::as_str).chain(["gputop-demo-2020-01-01.jsonl.gz"]);
    for name in kept.iter().copied().chain(old) {
        fs::write(shelf.path("h").join(name), &recording).unwrap();
    }
    fs::write(shelf.path("h/gputop-demo-2020-01-02.jsonl.gz"), "my thesis").unwrap();
    symlink(&path, shelf.path("h/gputop-demo-2020-01-03.jsonl.gz")).unwrap();
    for unclear in ["30", "6m", "1M"] {
        assert_eq!(
            shelf.gputop(&format!("record --demo=gaming --dir h --keep {unclear}")).outcome().0,
            2
        );
    }
    shelf.gputop("record --demo=gaming --dir h --keep 3d --count 2 --interval 50ms").text();
    kept.extend(["gputop-demo-2020-01-02.jsonl.gz", "gputop-demo-2020-01-03.jsonl.gz", today]);
    kept.sort();
    assert_eq!(names(&shelf), kept);
}

#[cfg(feature = "nvidia")]
mod reading {
    use std::process::Command;

    use jiff::{SignedDuration, Timestamp};
    use serde_json::{Value, json};

    use super::*;
    use crate::support::nvml::{Gpu, Nvml};
    use crate::support::pty::Pty;
    use crate::support::{Machine, side_by_side};

    const HOUR: i64 = 3600;

    /// Writes a sample every `step` seconds, back to `seconds` ago. `edit` is given each sample and
    /// its age.
    fn write_history(
        nvml: &Nvml,
        machine: &Machine,
        seconds: i64,
        step: i64,
        edit: impl Fn(&mut Value, i64),
    ) {
        let (now, sample) = (Timestamp::now(), nvml.once());
        let line = |age: i64| {
            let mut sample = json!({
                "schema": 1, "time": (now - SignedDuration::from_secs(age)).to_string(), "interval_seconds": step,
                "host": sample["host"], "gpus": sample["gpus"],
            });
            edit(&mut sample, age);
            format!("{sample}\n")
        };
        let lines: String = (0..=seconds / step).rev().map(|n| line(n * step)).collect();
        machine.put_bytes("history/old.jsonl.gz", &zip(lines));
    }

    fn with_history(nvml: &Nvml, machine: &Machine) -> Command {
        machine.put("config.toml", "history = 'history'");
        let mut command = nvml.gputop();
        command.arg("--config").arg(machine.path("config.toml"));
        command
    }

    fn holder(machine: &Machine) -> Nvml<'_> {
        machine.process(41, "python serve.py");
        Nvml::new(machine, [Gpu::h100(0).running(41, 40 << 30, 0)])
    }

    fn evidence(snapshot: &Value) -> &str {
        snapshot["gpus"][0]["verdict"]["evidence"].as_str().unwrap()
    }

    #[test]
    fn holding_goes_back_to_the_last_work_or_gap_or_other_process() {
        type Edit = fn(&mut Value);
        let endings: [(Edit, &str); 4] = [
            (|sample| sample["gpus"][0]["busy_percent"] = Value::Null, "3d or more"),
            (|sample| sample["gpus"][0]["busy_percent"] = 90.into(), "3d"),
            (|sample| sample["host"]["name"] = "another".into(), "3d or more"),
            (|sample| sample["gpus"][0]["processes"][0]["pid"] = 42.into(), "3d"),
        ];
        side_by_side(endings, |(ending, time)| {
            let told = format!("no work for {time}");
            let machine = Machine::new();
            let nvml = holder(&machine);
            write_history(&nvml, &machine, 100 * HOUR, HOUR / 2, |sample, age| {
                if (72 * HOUR + 1..80 * HOUR).contains(&age) {
                    ending(sample);
                }
            });
            let mut stream = with_history(&nvml, &machine).stream("100ms");
            stream.until("three days", |snapshot| evidence(snapshot).ends_with(&told));
            for _ in 0..10 {
                assert!(evidence(&stream.next()).ends_with(&told));
            }
            nvml.edit_gpu(0, |gpu| gpu.busy = 90);
            stream.until("work", |snapshot| snapshot["gpus"][0]["verdict"]["kind"] != "holding");
            nvml.edit_gpu(0, |gpu| gpu.busy = 0);
            stream.until("no load", |snapshot| snapshot["gpus"][0]["busy_percent"] == 0.0);
            assert!(!evidence(&stream.next()).contains("3d"));
        });
    }

    #[test]
    fn the_recorders_last_sample_is_enough_and_a_history_that_ended_long_ago_says_nothing() {
        let since = (Timestamp::now() - SignedDuration::from_hours(9 * 24)).to_string();
        let machine = Machine::new();
        let nvml = holder(&machine);
        let verdict = json!({"kind": "holding", "evidence": "", "since": since});
        write_history(&nvml, &machine, 0, 10, |sample, _| {
            sample["gpus"][0]["verdict"] = verdict.clone()
        });
        eventually("a snapshot that has it", || {
            evidence(&with_history(&nvml, &machine).once())
                .ends_with("for 9d or more")
                .then_some(())
        });
        write_history(&nvml, &machine, 0, 10, |sample, _| {
            sample["gpus"][0]["verdict"] = verdict.clone();
            sample["time"] = (Timestamp::now() - SignedDuration::from_mins(20)).to_string().into();
        });
        let mut stream = with_history(&nvml, &machine).stream("100ms");
        (0..10).for_each(|_| assert_eq!(stream.next()["gpus"][0]["verdict"]["kind"], "idle"));
    }

    #[test]
    fn a_long_idle_time_is_a_lower_bound_until_the_days_have_summaries() {
        let machine = Machine::new();
        let nvml = holder(&machine);
        let (now, sample) = (Timestamp::now(), nvml.once());
        let mut days = std::collections::BTreeMap::<String, String>::new();
        for age in (0..11 * 72).rev().map(|count| count * HOUR / 3) {
            let time = (now - SignedDuration::from_secs(age)).to_string();
            let process = json!({"pid": 41, "compute": true});
            let gpu = json!({"id": sample["gpus"][0]["id"], "processes": [process],
                             "busy_percent": if age > 240 * HOUR { 90 } else { 0 }});
            let line = json!({"schema": 1, "time": time, "interval_seconds": HOUR / 3, "host": sample["host"], "gpus": [gpu]});
            let name = format!(
                "history/gputop-{}-{}.jsonl.gz",
                sample["host"]["name"].as_str().unwrap(),
                &time[..10]
            );
            *days.entry(name).or_default() += &format!("{line}\n");
        }
        days.iter().for_each(|(name, lines)| machine.put_bytes(name, &zip(lines)));
        let mut stream = with_history(&nvml, &machine).stream("100ms");
        let bound = stream.until("a bound", |it| {
            evidence(it).contains("for 5d") || evidence(it).contains("for 6d")
        });
        assert!(
            evidence(&bound).ends_with(" or more")
                && bound["gpus"][0]["verdict"]["since_at_latest"] == true
        );
        assert_eq!(fs::read_dir(machine.path("history")).unwrap().count(), days.len());

        crate::support::gputop().arg("report").arg(machine.path("history")).text();
        let mut stream = with_history(&nvml, &machine).stream("100ms");
        stream.until("ten days", |snapshot| evidence(snapshot).ends_with("no work for 10d"));
    }

    #[test]
    fn the_view_opens_with_its_charts_filled() {
        let machine = Machine::new();
        let nvml = holder(&machine);
        write_history(&nvml, &machine, 600, 10, |sample, _| {
            sample["gpus"][0]["busy_percent"] = 77.into()
        });
        Pty::start(&mut with_history(&nvml, &machine), 120, 40).shows("77%");
    }

    #[test]
    fn a_folder_that_is_absent_or_has_a_pipe_holds_nothing_up() {
        let machine = Machine::new();
        let nvml = holder(&machine);
        Pty::start(&mut with_history(&nvml, &machine), 120, 40).shows("No history: ").shows("H100");
        machine.put("history/x", "");
        machine.block("history/day.jsonl");
        assert_eq!(with_history(&nvml, &machine).once()["gpus"][0]["verdict"]["kind"], "idle");
    }
}
