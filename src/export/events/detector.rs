//! Compares a host's successive snapshots, to find each event once.

use std::collections::{HashMap, HashSet};

use super::idle_jobs::IdleJobs;
use super::launches::Launches;
use super::{Event, EventKind, REPEAT_AFTER_SECONDS};
use crate::snapshot::ending::{EndWatch, OomKills};
use crate::snapshot::job::ABSENCE_SECONDS;
use crate::snapshot::moment::Moment;
use crate::snapshot::{Gpu, Job, Snapshot, Text, VerdictKind};

/// A condition becomes an event once it has held for this long in all. A fault does so at once.
const LASTING_SECONDS: f64 = 10.0;
/// A condition that has not yet become an event is forgotten after a pause of this length.
const BRIEF_PAUSE_SECONDS: f64 = 30.0;

fn conditions(gpu: &Gpu, snapshot: &Snapshot) -> impl Iterator<Item = EventKind> + use<> {
    let of_verdict = gpu.verdict.value().and_then(|verdict| match verdict.kind {
        VerdictKind::Thermal => Some(EventKind::Hot),
        VerdictKind::Fault => Some(EventKind::Fault),
        VerdictKind::Spilling => Some(EventKind::Spilling),
        _ if snapshot.is_stalled(gpu) => Some(EventKind::Stalled),
        _ => None,
    });
    let is_low = gpu.memory.runs_out_soon();
    let silence = gpu.is_unresponsive().then_some(EventKind::Unresponsive);
    of_verdict.into_iter().chain(is_low.then_some(EventKind::MemoryLow)).chain(silence)
}

/// What a condition is about; each subject gets one event. A stall is about a job, a hung driver is
/// about a vendor, and any other condition is about one GPU.
fn subject(kind: EventKind, gpu: &Gpu, snapshot: &Snapshot) -> Text {
    match kind {
        EventKind::Stalled => snapshot.main_job(gpu).map_or(&gpu.id, |job| &job.id).clone(),
        EventKind::Unresponsive => gpu.vendor.brand().into(),
        _ => gpu.id.clone(),
    }
}

struct Condition {
    seconds: f64,
    last_seen: Moment,
    told: bool,
}

/// Remembers the conditions and jobs of one host.
#[derive(Default)]
pub struct EventDetector {
    last_sample: Option<Moment>,
    /// The conditions, by their kind and [`subject`].
    conditions: HashMap<(EventKind, Text), Condition>,
    /// The jobs that have not been seen to end, by id.
    jobs: HashMap<Text, KnownJob>,
    idle_jobs: IdleJobs,
    launches: Launches,
    oom_kills: OomKills,
}

#[derive(Default)]
struct KnownJob {
    job: Job,
    watch: EndWatch,
    absent_since: Option<Moment>,
}

impl EventDetector {
    pub fn observe(&mut self, snapshot: &Snapshot) -> Vec<Event> {
        self.oom_kills.observe(&snapshot.host, Moment(snapshot.time));
        self.launches.observe(snapshot);
        let mut events = self.new_conditions(snapshot);
        events.extend(self.idle_jobs.observe(snapshot));
        events.extend(self.ended_jobs(snapshot));
        events.into_iter().map(|event| self.launches.tell_apart(event)).collect()
    }

    /// Returns the end of each job that is still known. `last` is the host's last snapshot.
    pub fn end_jobs(&mut self, last: &Snapshot) -> Vec<Event> {
        let end_of = |(_, KnownJob { job, watch, .. })| {
            self.launches.tell_apart(Event::end_of(job, watch.ending(self.oom_kills), last))
        };
        self.jobs.drain().map(end_of).collect()
    }

    fn new_conditions(&mut self, snapshot: &Snapshot) -> Vec<Event> {
        let now = Moment(snapshot.time);
        let previous = self.last_sample.replace(now);
        let (mut events, mut present) = (Vec::new(), HashSet::new());
        for (gpu, kind) in
            snapshot.gpus.iter().flat_map(|gpu| conditions(gpu, snapshot).map(move |it| (gpu, it)))
        {
            let key = (kind, subject(kind, gpu, snapshot));
            present.insert(key.clone());
            let condition = self.conditions.entry(key).or_insert(Condition {
                seconds: 0.0,
                last_seen: now,
                told: false,
            });
            if Some(condition.last_seen) == previous {
                condition.seconds += now.seconds_since(condition.last_seen).max(0.0);
            }
            condition.last_seen = now;
            let lasts = kind == EventKind::Fault || condition.seconds >= LASTING_SECONDS;
            if lasts && !std::mem::replace(&mut condition.told, true) {
                events.push(Event::of_gpu(kind, gpu, snapshot));
            }
        }
        self.conditions.retain(|key, condition| {
            let pause = if condition.told { REPEAT_AFTER_SECONDS } else { BRIEF_PAUSE_SECONDS };
            present.contains(key) || now.seconds_since(condition.last_seen).abs() < pause
        });
        events
    }

    fn ended_jobs(&mut self, snapshot: &Snapshot) -> Vec<Event> {
        let now = Moment(snapshot.time);
        let processes = snapshot.gpus.iter().flat_map(|gpu| gpu.processes.items());
        let pids: HashSet<u32> = processes.map(|process| process.pid).collect();
        for job in &snapshot.jobs {
            let known = self.jobs.entry(job.id.clone()).or_default();
            (known.job, known.absent_since) = (job.clone(), None);
            known.watch.observe(std::slice::from_ref(job), snapshot);
        }
        let current: HashSet<&Text> = snapshot.jobs.iter().map(|job| &job.id).collect();
        let mut events = Vec::new();
        self.jobs.retain(|id, KnownJob { job, watch, absent_since }| {
            // A job is not gone just because its host or its driver gives no answer.
            let is_out_of_view = snapshot.host.unreachable.is_some()
                || snapshot.gpus_of(job).any(Gpu::hides_processes);
            if current.contains(id) || is_out_of_view {
                return true;
            }
            // The job has not ended if its processes live on as part of another job.
            if job.pids.iter().any(|pid| pids.contains(pid)) {
                return false;
            }
            let has_ended = now.seconds_since(*absent_since.get_or_insert(now)) >= ABSENCE_SECONDS;
            let ending = watch.ending(self.oom_kills);
            events.extend(has_ended.then(|| Event::end_of(job.clone(), ending, snapshot)));
            !has_ended
        });
        events
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::{GpuState, Reading, Verdict, Why};
    use crate::testing::{demo_snapshot, with_gpus};

    /// Runs `script` once a second on the demo's first two GPUs, which share a job. Returns the
    /// second and the kind of each event.
    fn events(seconds: i64, script: impl Fn(&mut Snapshot, i64)) -> Vec<(i64, EventKind)> {
        let (mut detector, start) = (EventDetector::default(), with_gpus(demo_snapshot(0), 2));
        let of_second = |second: i64| {
            let time = jiff::Timestamp::from_second(second).unwrap();
            let mut snapshot = Snapshot { time, ..start.clone() };
            script(&mut snapshot, second);
            detector.observe(&snapshot).into_iter().map(move |event| (second, event.event))
        };
        (0..seconds).flat_map(of_second).collect()
    }

    fn set(gpu: &mut Gpu, kind: VerdictKind, when: bool) {
        if when {
            gpu.verdict = Reading::Value(Verdict::new(kind, "so it is"));
        }
    }

    #[test]
    fn a_state_is_told_when_it_lasts_once_if_it_flaps_and_again_after_a_long_pause() {
        let hot = |when: fn(i64) -> bool| {
            events(1500, |snapshot, t| set(&mut snapshot.gpus[0], VerdictKind::Thermal, when(t)))
        };
        assert_eq!(hot(|t| t >= 5), [(15, EventKind::Hot)]);
        assert_eq!(hot(|t| t % 100 < 4), []);
        assert_eq!(hot(|t| t % 8 < 4).len(), 1);
        assert_eq!(hot(|t| t % 200 < 50).len(), 1);
        assert_eq!(hot(|t| t % 1000 < 50).len(), 2);
    }

    #[test]
    fn a_fault_is_told_at_once_a_stall_once_for_its_job_and_memory_when_it_is_near() {
        let told = events(100, |snapshot, t| {
            snapshot.gpus.iter_mut().for_each(|gpu| set(gpu, VerdictKind::Stalled, t < 30));
            set(&mut snapshot.gpus[0], VerdictKind::Fault, t >= 40);
            snapshot.gpus[1].memory.full_in_seconds = Some(650 - t as u64);
        });
        assert_eq!(
            told,
            [(10, EventKind::Stalled), (40, EventKind::Fault), (60, EventKind::MemoryLow)]
        );
    }

    #[test]
    fn a_driver_that_stays_silent_is_told_once_for_all_its_gpus() {
        let why = Why::new(crate::snapshot::Reason::TimedOut, "no answer");
        for state in [GpuState::Stale, GpuState::Unavailable] {
            let told = events(200, |snapshot, t| {
                for gpu in snapshot.gpus.iter_mut().filter(|_| (5..9).contains(&t) || t >= 100) {
                    *gpu = gpu.unread(state, &why);
                }
            });
            assert_eq!(told, [(110, EventKind::Unresponsive)]);
        }
    }

    #[test]
    fn a_job_has_ended_only_when_its_gpus_answer_and_keep_lacking_it() {
        let told = events(100, |snapshot, t| {
            if t == 10 || t >= 20 {
                let list = if (20..60).contains(&t) { Err(Why::NOT_REPORTED) } else { Ok(vec![]) };
                snapshot.gpus.iter_mut().for_each(|gpu| gpu.processes = list.clone().into());
                snapshot.drop_absent_jobs();
            }
        });
        assert_eq!(told, [(63, EventKind::JobEnded)]);
    }
}
