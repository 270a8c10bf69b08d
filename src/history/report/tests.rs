//! Tests of a report on single samples.

use jiff::Timestamp;

use super::*;
use crate::snapshot::{Host, Process, Reading, Throttle};

fn report(seconds: impl Iterator<Item = i64>, gpu_at: impl Fn(i64) -> Gpu) -> GpuReport {
    let mut report = Report::default();
    for second in seconds {
        let empty = Snapshot::new(Timestamp::from_second(second).unwrap(), Host::default());
        report.add_sample(&Snapshot { gpus: vec![gpu_at(second)], ..empty }, &Filter::default());
    }
    report.finish();
    report.gpus.remove(0)
}

fn running(processes: &[(u32, &str, u64)]) -> Gpu {
    let process = |&(pid, command, bytes)| Process {
        command: Reading::Value(Text::new(command)),
        memory_bytes: Reading::Value(bytes),
        ..Process::new(pid)
    };
    Gpu { processes: Reading::Value(processes.iter().map(process).collect()), ..Gpu::default() }
}

#[test]
fn energy_and_events_leave_out_the_gap_between_two_runs() {
    let gpu = report((0..=1800).chain(9000..=10_800), |second| Gpu {
        power_watts: Reading::Value(300.0),
        throttle: Reading::Value(Vec::from_iter(
            (1700..9100).contains(&second).then_some(Throttle::Thermal),
        )),
        ..Gpu::default()
    });
    assert_eq!((gpu.seconds, gpu.energy_watt_hours), (3600.0, Some(300.0)));
    let spans = gpu.events.kept.iter().map(|e| (e.start.0.as_second(), e.end.0.as_second()));
    assert_eq!(spans.collect::<Vec<_>>(), [(1700, 1800), (9000, 9099)]);
}

#[test]
fn one_sample_gives_no_energy() {
    let gpu = report(0..1, |_| Gpu { power_watts: Reading::Value(300.0), ..Gpu::default() });
    assert_eq!((gpu.energy_watt_hours, gpu.power_watts.spread.highest()), (None, Some(300.0)));
}

#[test]
fn a_pid_is_another_process_only_if_it_was_away_and_has_another_command() {
    let lives = ["sh", "python", "", "python", "", "ffmpeg"];
    let gpu = report(0..6, |second| match lives[second as usize] {
        "" => running(&[]),
        command => running(&[(7, command, 1)]),
    });
    let commands = gpu.processes.iter().map(|process| process.command.as_deref().unwrap());
    assert_eq!(commands.collect::<Vec<_>>(), ["python", "ffmpeg"]);
}

#[test]
fn a_great_many_gpus_share_the_room_for_processes() {
    let mut snapshot = Snapshot::new(Timestamp::UNIX_EPOCH, Host::default());
    snapshot.gpus.extend((0..1000).map(|n| Gpu { id: n.to_string().into(), ..Gpu::default() }));
    snapshot.gpus.push(Gpu::default());
    let mut report = Report::default();
    for second in 0..5 {
        snapshot.time = Timestamp::from_second(second.into()).unwrap();
        let pids = second * 100..(second + 1) * 100;
        snapshot.gpus[1000] = running(&Vec::from_iter(pids.map(|pid| (pid, "job", 1))));
        report.add_sample(&snapshot, &Filter::default());
    }
    let last = &report.gpus[1000];
    assert!(last.processes.len() <= 128);
    assert_eq!(last.processes.len() + last.processes_left_out, 500);
}

#[test]
fn thousands_of_brief_processes_crowd_out_no_long_one() {
    let gpu = report(2..5002, |second| running(&[(second as u32, "job", 9), (1, "train", 1)]));
    assert!(gpu.processes.len() <= MAX_PROCESSES);
    assert_eq!(gpu.processes.len() + gpu.processes_left_out, 5001);
    let long = gpu.processes.iter().find(|process| process.pid == 1).unwrap();
    assert_eq!(long.last_seen.seconds_since(long.first_seen), 4999.0);
}

#[test]
fn a_dip_is_a_brief_drop_between_work_and_the_deepest_come_first() {
    let gpu = report(0..400, |second| {
        let (mean, lowest) = match second {
            0..5 | 200..300 | 395.. => (0.0, 0.0),
            5 | 300 => (60.0, 0.0),
            50 => (79.0, 8.0),
            70 => (90.0, 70.0),
            100..103 => (3.0, 2.0),
            _ => (99.0, 98.0),
        };
        let [busy_percent, busy_min_percent] = [mean, lowest].map(Reading::Value);
        Gpu { busy_percent, busy_min_percent, ..Gpu::default() }
    });
    let told = |it: &dips::Dip| (it.start.0.as_second(), it.end.0.as_second(), it.busy_min_percent);
    assert_eq!(Vec::from_iter(gpu.dips.deepest.iter().map(told)), [(100, 102, 2), (50, 50, 8)]);
    assert_eq!(gpu.dips.count, 2);
}

#[test]
fn fuzz() {
    crate::testing::fuzz_snapshots(|snapshots| {
        let mut report = Report::new(By::Job, Course::Charts);
        for snapshot in snapshots {
            crate::history::idleness::Stretch::default().add(&snapshot);
            report.add_sample(&snapshot, &Filter::default());
        }
        report.finish();
        let (units, zone) = (Default::default(), jiff::tz::TimeZone::UTC);
        let summary = text::Summary { report: &report, units, zone, only_groups: false };
        drop((summary.to_string(), html::of_report(&summary).unwrap()));
    });
}
