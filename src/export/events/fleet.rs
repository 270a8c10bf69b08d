//! Finds the events of any number of hosts, and tells those of a job that spans hosts only once.

use std::collections::{HashMap, HashSet};

use super::detector::EventDetector;
use super::{Event, EventKind, REPEAT_AFTER_SECONDS};
use crate::platform::own_name;
use crate::snapshot::moment::Moment;
use crate::snapshot::span::Span;
use crate::snapshot::{Host, Job, Snapshot, Text, VerdictKind};

#[derive(Default)]
pub struct FleetDetector {
    hosts: HashMap<Text, HostWatch>,
    /// The jobs that span hosts, by their shared id.
    spans: HashMap<Text, SpanWatch>,
    has_told_an_end: bool,
    is_demo: bool,
}

#[derive(Default)]
struct HostWatch {
    detector: EventDetector,
    is_silent: bool,
}

#[derive(Default)]
struct SpanWatch {
    /// The hosts that the job has not been seen to leave.
    hosts: HashSet<Text>,
    /// For each state that has had its event, when the job was last in it.
    told: HashMap<EventKind, Moment>,
}

impl FleetDetector {
    /// Takes snapshots of about the same time.
    pub fn observe(&mut self, snapshots: &[Snapshot]) -> Vec<Event> {
        let mut events = Vec::new();
        for snapshot in snapshots {
            let host = self.hosts.entry(snapshot.host.name.clone()).or_default();
            host.is_silent = snapshot.host.unreachable.is_some();
            self.is_demo |= snapshot.demo;
            events.extend(host.detector.observe(snapshot));
            for (job, span) in snapshot.jobs.iter().filter_map(|it| Some((it, it.span.as_ref()?))) {
                self.spans.entry(span.id.clone()).or_default().observe(job, snapshot);
            }
        }
        events.retain(|event| self.is_news(event));
        events.into_iter().map(|event| on_lagging_host(event, snapshots)).collect()
    }

    /// Returns the ends of the jobs that are still known, for a source that has ended with its job.
    /// If no job was ever seen on a GPU, the only event says `ending`.
    pub fn end(&mut self, ending: &str) -> Vec<Event> {
        let empty = |name: Text| Snapshot {
            demo: self.is_demo,
            ..Snapshot::new(jiff::Timestamp::now(), Host { name, ..Host::default() })
        };
        let of_no_job = Event::new(EventKind::JobEnded, &empty(own_name()), ending);
        let ends =
            |(name, host): (&Text, &mut HostWatch)| host.detector.end_jobs(&empty(name.clone()));
        let mut events = Vec::from_iter(self.hosts.iter_mut().flat_map(ends));
        // The last part of a job gives its event, and that is to be the first host's.
        events.sort_by(|a, b| b.host.name.cmp(&a.host.name));
        events.retain(|event| self.is_news(event));
        events.extend((!self.has_told_an_end).then_some(of_no_job));
        events
    }

    /// Whether one host's event is also one of the whole job, and has not been told.
    fn is_news(&mut self, event: &Event) -> bool {
        let is_end = event.event == EventKind::JobEnded;
        self.has_told_an_end |= is_end;
        let Some((job, span)) = span_of(event) else { return true };
        let Some(watch) = self.spans.get_mut(&span.id) else { return !is_end };
        match event.event {
            EventKind::JobEnded => {
                watch.hosts.remove(&event.host.name);
                // A host that has died never shows the job's end.
                let is_silent = |name| self.hosts.get(name).is_some_and(|host| host.is_silent);
                watch.hosts.iter().all(is_silent) && self.spans.remove(&span.id).is_some()
            }
            EventKind::JobIdle if state_of(job) != Some(EventKind::JobIdle) => false,
            EventKind::JobIdle | EventKind::Stalled => {
                watch.told.insert(event.event, event.time).is_none()
            }
            _ => true,
        }
    }
}

impl SpanWatch {
    fn observe(&mut self, job: &Job, snapshot: &Snapshot) {
        let now = Moment(snapshot.time);
        self.hosts.insert(snapshot.host.name.clone());
        if let Some(seen) = state_of(job).and_then(|state| self.told.get_mut(&state)) {
            *seen = now;
        }
        self.told.retain(|_, seen| now.seconds_since(*seen).abs() < REPEAT_AFTER_SECONDS);
    }
}

fn span_of(event: &Event) -> Option<(&Job, &Span)> {
    let job = event.job.as_ref()?;
    Some((job, job.span.as_ref()?))
}

/// The event that the whole job's verdict would lead to.
fn state_of(job: &Job) -> Option<EventKind> {
    match job.verdict.value()?.kind {
        VerdictKind::Stalled => Some(EventKind::Stalled),
        VerdictKind::Idle | VerdictKind::Holding => Some(EventKind::JobIdle),
        _ => None,
    }
}

/// Moves a stall from a host whose GPUs spin to the host that they wait for.
fn on_lagging_host(event: Event, snapshots: &[Snapshot]) -> Event {
    let span =
        span_of(&event).filter(|_| event.event == EventKind::Stalled).map(|(_, it)| it.clone());
    let Some((span, host)) = span.as_ref().and_then(|it| Some((it, it.lagging_hosts.first()?)))
    else {
        return event;
    };
    let of_its_gpu = |snapshot: &Snapshot| {
        let is_part = |job: &&Job| job.span.as_ref().is_some_and(|own| own.id == span.id);
        let mut gpus = snapshot.gpus_of(snapshot.jobs.iter().find(is_part)?);
        let gpu = gpus.find(|gpu| gpu.lags())?;
        Some(Event::of_gpu(EventKind::Stalled, gpu, snapshot))
    };
    let there = snapshots.iter().rfind(|snapshot| snapshot.host.name == *host);
    there.and_then(of_its_gpu).unwrap_or_else(|| event.moved_to(host))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::h200::Cluster;

    const TRAINS: &[&str] = &["training"; 2];
    const SPINS: &[&str] = &["spin"; 2];
    const HANGS: &[&str] = &["idle"; 2];

    /// Has three hosts train, go on with `loads` for 100 s, and then lose the job one after
    /// another. Returns each event's kind and host.
    fn events(loads: [&[&'static str]; 3]) -> Vec<String> {
        let mut cluster = Cluster::default();
        let mut rounds = cluster.run(0..10, &[TRAINS; 3], |_, _| ());
        rounds.extend(cluster.run(10..110, &loads, |_, _| ()));
        rounds.extend(cluster.run(110..130, &loads, |place, host| {
            let has_left = host.time.as_second() % 1000 >= 110 + 5 * place as i64;
            for gpu in host.gpus.iter_mut().filter(|_| has_left) {
                gpu.processes.value_mut().unwrap().clear();
            }
        }));
        let mut detector = FleetDetector::default();
        let mut events = Vec::from_iter(rounds.iter().flat_map(|round| detector.observe(round)));
        events.extend(detector.end("the job has ended"));
        assert!(events.iter().all(|event| event.summary.starts_with(&*event.host.name)));
        events.iter().map(|event| format!("{} {}", event.event, event.host.name)).collect()
    }

    #[test]
    fn a_job_has_one_event_for_each_state_and_a_stall_is_of_the_host_that_hangs() {
        assert_eq!(events([TRAINS; 3]), ["jobended n3"]);
        assert_eq!(events([SPINS, HANGS, SPINS]), ["stalled n2", "jobended n3"]);
        assert_eq!(events([SPINS, &[], SPINS]), ["stalled n2", "jobended n3"]);
        assert_eq!(events([HANGS; 3]), ["jobidle n1", "jobended n3"]);
    }

    #[test]
    fn a_source_that_ends_with_its_job_gives_one_end_even_if_no_gpu_was_used() {
        let mut detector = FleetDetector::default();
        assert_eq!(detector.end("it is over").len(), 1);
        let rounds = Cluster::default().run(0..2, &[TRAINS; 3], |_, _| ());
        assert!(rounds.iter().all(|round| detector.observe(round).is_empty()));
        let ends = Vec::from_iter(detector.end("it is over").into_iter().map(|it| it.summary));
        assert_eq!(ends, ["n1: torchrun train.py (slurm 8812 of ml) has left the GPU"]);
    }
}
