//! Finds the jobs that have worked and then done nothing for a minute, as when they hang.

use std::collections::HashMap;

use super::{Event, REPEAT_AFTER_SECONDS};
use crate::diagnosis::judge::{Purpose, purpose_of};
use crate::diagnosis::pauses::{LONG_PAUSE_SECONDS, Pauses};
use crate::snapshot::moment::Moment;
use crate::snapshot::program::JUPYTER_KERNEL;
use crate::snapshot::{Job, Snapshot, Text};

/// How long an event waits for stacks that are being sampled.
const STACKS_WAIT_SECONDS: f64 = 10.0;

#[derive(Default)]
pub struct IdleJobs {
    pauses: Pauses,
    /// For each job that has had its event, when it was last seen in a long pause.
    told: HashMap<Text, Moment>,
}

impl IdleJobs {
    pub fn observe(&mut self, snapshot: &Snapshot) -> Vec<Event> {
        if snapshot.host.unreachable.is_some() {
            return Vec::new();
        }
        let now = Moment(snapshot.time);
        self.pauses.observe(snapshot);
        let mut events = Vec::new();
        for job in &snapshot.jobs {
            let seconds = self.pauses.seconds(job, snapshot);
            let wait = if job.awaits_stacks() {
                STACKS_WAIT_SECONDS + snapshot.interval_seconds
            } else {
                0.0
            };
            if seconds >= LONG_PAUSE_SECONDS + wait
                && should_work(job, snapshot)
                && self.told.insert(job.id.clone(), now).is_none()
            {
                events.push(Event::pause_of(job, seconds, snapshot));
            }
        }
        self.told.retain(|_, seen| now.seconds_since(*seen).abs() < REPEAT_AFTER_SECONDS);
        events
    }
}

/// Whether a pause is out of the ordinary for this job. Without a look inside, any program may be a
/// server, so only training counts.
fn should_work(job: &Job, snapshot: &Snapshot) -> bool {
    let purpose = purpose_of(job, snapshot);
    if purpose.serves() || job.awaits_requests {
        return false;
    }
    let program = job.program.value().map_or("", |program| program);
    let has_ranks = snapshot.processes_of(job).any(|it| it.rank.is_some());
    match &job.stacks {
        Some(stacks) if stacks.value().is_some() => true,
        _ if program == JUPYTER_KERNEL || program.contains("serve") => false,
        Some(_) => true,
        None => has_ranks || matches!(purpose, Purpose::Training { .. }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::{Reading, Why};
    use crate::testing::demo_snapshot;

    /// Gives every job of the demo this load at each second. Returns the second and the program of
    /// each event.
    fn events(load: impl Fn(i64) -> Option<f64>, change: impl Fn(&mut Job)) -> Vec<(i64, String)> {
        let (mut idle_jobs, mut snapshot, mut told) =
            (IdleJobs::default(), demo_snapshot(0), vec![]);
        for second in 0..1500 {
            snapshot.time = jiff::Timestamp::from_second(second).unwrap();
            for job in &mut snapshot.jobs {
                job.busy_percent = load(second).ok_or(Why::NOT_REPORTED).into();
                change(job);
            }
            let jobs = idle_jobs.observe(&snapshot).into_iter().filter_map(|event| event.job);
            told.extend(jobs.map(|job| (second, job.label())));
        }
        told
    }

    fn seconds(load: impl Fn(i64) -> Option<f64>) -> Vec<i64> {
        let of_one = events(load, |_| {}).into_iter().filter(|(_, it)| it == "python finetune.py");
        of_one.map(|(second, _)| second).collect()
    }

    #[test]
    fn a_pause_is_told_once_after_work_and_again_only_after_long_work() {
        let working = |when: fn(i64) -> bool| seconds(|t| Some(if when(t) { 90.0 } else { 0.0 }));
        assert_eq!(working(|t| t <= 10), [70]);
        assert_eq!(working(|t| t % 200 <= 100), [160]);
        assert_eq!(working(|t| t <= 10 || (100..=900).contains(&t)), [70, 960]);
        assert_eq!(working(|t| t % 50 == 0), [0; 0]);
        assert_eq!(working(|_| false), [0; 0]);
        assert_eq!(seconds(|t| (t <= 10).then_some(90.0)), [0; 0]);
    }

    #[test]
    fn without_stacks_only_training_is_told_and_a_server_never_is() {
        let programs = |change: fn(&mut Job)| {
            let told = events(|t| Some(if t == 0 { 90.0 } else { 0.0 }), change);
            Vec::from_iter(told.into_iter().map(|(_, program)| program))
        };
        assert_eq!(
            programs(|_| {}),
            ["torchrun train.py", "python finetune.py", "python pretrain.py"]
        );
        let with_threads = programs(|job| job.stacks = Some(Reading::default()));
        let has = |name: &str| with_threads.iter().any(|program| program == name);
        assert!(has("python generate.py"));
        assert!(!has("vllm serve") && !has("whisper-server") && !has("jupyter kernel"));
        assert_eq!(programs(|job| job.awaits_requests = true), [""; 0]);
    }
}
