//! What happened on a GPU, and from when to when.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::snapshot::ending::Ending;
use crate::snapshot::moment::Moment;
use crate::snapshot::sweep::Launch;
use crate::snapshot::{Gpu, GpuState, Snapshot, Text};

const MAX_EVENTS: usize = 200;
const PAUSE_SECONDS: f64 = 10.0;

#[derive(Default, Serialize, Deserialize)]
pub struct Events {
    #[serde(rename = "events")]
    pub kept: Vec<Event>,
    #[serde(rename = "events_left_out")]
    pub left_out: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Event {
    pub start: Moment,
    pub end: Moment,
    pub kind: Kind,
    pub detail: Text,
    /// What the machine showed, if the event is the end of a job.
    pub ending: Option<Ending>,
    #[serde(skip)]
    pub job: Option<Box<JobName>>,
}

/// The parts of a job's name, between which go the arguments that tell it from similar jobs.
#[derive(Clone)]
pub struct JobName {
    pub program: Text,
    /// What follows the program, such as `(slurm 8812) of ann`.
    pub rest: Text,
    pub launch: Option<Launch>,
}

/// The kinds of event, ordered from the mildest to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    #[strum(to_string = "job started")]
    JobStarted,
    #[strum(to_string = "job ended")]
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
    pub fn at(time: Moment, kind: Kind, detail: Text) -> Self {
        Self { start: time, end: time, kind, detail, ending: None, job: None }
    }

    pub fn has_a_telling_end(&self) -> bool {
        self.ending.is_some_and(Ending::is_telling)
    }

    /// Ranks events by gravity and then by length, to choose which to keep where there is no room
    /// for all.
    pub fn importance(&self) -> impl Ord + use<> {
        (
            self.kind.max(Kind::JobEnded),
            self.has_a_telling_end(),
            self.end.0.duration_since(self.start.0),
        )
    }
}

/// Returns the seconds within which a condition that comes back continues its earlier event.
pub fn pause(snapshot: &Snapshot) -> f64 {
    PAUSE_SECONDS.max(snapshot.longest_step_seconds())
}

impl Events {
    pub fn of(gpu: &Gpu, time: Moment) -> Self {
        let kept = current_events(gpu).map(|(kind, detail)| Event::at(time, kind, detail));
        Self { kept: kept.collect(), left_out: 0 }
    }

    /// Takes in later events, each of which may continue one that ended within `pause` seconds.
    pub fn extend(&mut self, later: &Self, pause: f64) {
        self.left_out = self.left_out.saturating_add(later.left_out);
        for new in &later.kept {
            let is_recent = |event: &Event| {
                new.start.seconds_since(event.end) <= pause
                    && event.start.seconds_since(new.start) <= pause
            };
            let is_same = |event: &Event| event.kind == new.kind && event.detail == new.detail;
            match self.kept.iter_mut().rfind(|event| is_same(event) && is_recent(event)) {
                Some(event) => event.end = event.end.max(new.end),
                None => self.keep(new.clone(), is_recent),
            }
        }
    }

    /// Adds an event, dropping the least important if there is no room.
    pub fn keep(&mut self, new: Event, may_go_on: impl Fn(&Event) -> bool) {
        if self.kept.len() >= MAX_EVENTS {
            remove_least(&mut self.kept, |event| (may_go_on(event), event.importance()));
            self.left_out = self.left_out.saturating_add(1);
        }
        self.kept.push(new);
    }
}

pub fn remove_least<T, R: Ord>(items: &mut Vec<T>, rank: impl Fn(&T) -> R) {
    if let Some(place) = (0..items.len()).min_by_key(|&place| rank(&items[place])) {
        items.remove(place);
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
    use crate::snapshot::{Fault, Reading, Throttle};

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
            let time = Moment(Timestamp::from_second(second).unwrap());
            events.extend(&Events::of(&gpu, time), PAUSE_SECONDS);
        }
        assert_eq!((events.kept.len(), events.left_out), (MAX_EVENTS, 251 - MAX_EVENTS));
        assert_eq!(events.kept[0].kind, Kind::Fault);
    }
}
