//! What happened on a GPU, and from when to when.

use serde::Serialize;
use strum::Display;

use super::remove_least;
use crate::snapshot::moment::Moment;
use crate::snapshot::{Gpu, GpuState, Snapshot, Text};

const MAX_EVENTS: usize = 200;
/// A condition that comes back within this time continues its earlier event.
const PAUSE_SECONDS: f64 = 10.0;

#[derive(Default, Serialize)]
pub struct Events {
    #[serde(rename = "events")]
    pub kept: Vec<Event>,
    #[serde(rename = "events_left_out")]
    pub left_out: usize,
}

#[derive(Serialize)]
pub struct Event {
    pub start: Moment,
    pub end: Moment,
    pub kind: Kind,
    pub detail: Text,
}

/// The kinds of event, ordered from the mildest to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    JobStarted,
    JobEnded,
    Throttle,
    Stale,
    Fault,
    Lost,
}

impl Kind {
    pub fn is_of_a_job(self) -> bool {
        matches!(self, Self::JobStarted | Self::JobEnded)
    }
}

impl Event {
    /// Ranks events by gravity and then by length, to choose which to keep where there is no room
    /// for all.
    pub fn importance(&self) -> impl Ord + use<> {
        (self.kind.max(Kind::JobEnded), self.end.0.duration_since(self.start.0))
    }
}

impl Events {
    pub fn add(&mut self, gpu: &Gpu, snapshot: &Snapshot) {
        let (time, pause) =
            (Moment(snapshot.time), PAUSE_SECONDS.max(snapshot.longest_step_seconds()));
        let recent = |event: &Event| time.seconds_since(event.end).abs() <= pause;
        for (kind, detail) in current_events(gpu) {
            let same = |event: &Event| event.kind == kind && event.detail == detail;
            if let Some(event) = self.kept.iter_mut().rfind(|event| same(event) && recent(event)) {
                event.end = time;
                continue;
            }
            self.keep(Event { start: time, end: time, kind, detail }, recent);
        }
    }

    /// Adds an event that has no duration.
    pub fn note(&mut self, kind: Kind, detail: Text, time: Moment) {
        self.keep(Event { start: time, end: time, kind, detail }, |_| false);
    }

    /// Adds an event, dropping the least important if there is no room. Events of jobs and other
    /// events have separate limits, so that neither kind crowds the other out.
    fn keep(&mut self, new: Event, may_go_on: impl Fn(&Event) -> bool) {
        let is_other = |event: &Event| event.kind.is_of_a_job() != new.kind.is_of_a_job();
        if self.kept.iter().filter(|event| !is_other(event)).count() == MAX_EVENTS {
            remove_least(&mut self.kept, |it| (is_other(it), may_go_on(it), it.importance()));
            self.left_out += 1;
        }
        self.kept.push(new);
    }
}

fn current_events(gpu: &Gpu) -> impl Iterator<Item = (Kind, Text)> {
    let throttles = gpu.throttle.items().iter().map(|by| (Kind::Throttle, by.to_string().into()));
    let faults = gpu.faults.items().iter().map(|fault| (Kind::Fault, fault.detail.clone()));
    let why = || gpu.busy_percent.attempt().err().map(|why| why.detail.clone()).unwrap_or_default();
    let absence = match gpu.state {
        GpuState::Lost => Some((Kind::Lost, why())),
        GpuState::Stale => Some((Kind::Stale, why())),
        _ => None,
    };
    throttles.chain(faults).chain(absence)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::snapshot::{Fault, Host, Reading, Throttle};

    #[test]
    fn throttling_all_day_is_counted_by_the_event_and_crowds_out_no_fault() {
        let mut events = Events::default();
        for second in 0..250 * 20 {
            let hot = (second % 20 < 3).then_some(Throttle::Thermal);
            let fault = (second == 5).then(|| Fault { detail: "Xid 48".into(), serious: true });
            let gpu = Gpu {
                throttle: Reading::Value(hot.into_iter().collect()),
                faults: Reading::Value(fault.into_iter().collect()),
                ..Gpu::default()
            };
            events.add(
                &gpu,
                &Snapshot::new(Timestamp::from_second(second).unwrap(), Host::default()),
            );
        }
        assert_eq!((events.kept.len(), events.left_out), (MAX_EVENTS, 251 - MAX_EVENTS));
        assert_eq!(events.kept[0].kind, Kind::Fault);
    }
}
