//! Collects the periods in which a host of `--ssh` gave no data.

use jiff::SignedDuration;
use serde::Serialize;

use crate::history::tally::events::remove_least;
use crate::snapshot::moment::Moment;
use crate::snapshot::wire::HostName;
use crate::snapshot::{Snapshot, Text};

const MAX_OUTAGES: usize = 200;

#[derive(Default, Serialize)]
pub struct Outages {
    #[serde(rename = "outages")]
    pub kept: Vec<Outage>,
    #[serde(rename = "outages_left_out")]
    pub left_out: usize,
}

#[derive(Serialize)]
pub struct Outage {
    pub host: HostName,
    pub start: Moment,
    pub end: Moment,
    /// The first reason that was given.
    pub detail: Text,
    #[serde(skip)]
    over: bool,
}

impl Outages {
    /// Takes in a host's samples from `start` to `end`, in which its state is that of `snapshot`.
    pub fn add(&mut self, snapshot: &Snapshot, start: Moment, end: Moment) {
        let host = &snapshot.host;
        let why = host.unreachable.as_ref().filter(|_| !host.is_connecting());
        let going_on = |outage: &&mut Outage| !outage.over && outage.host.name == host.name;
        if let Some(outage) = self.kept.iter_mut().rfind(going_on) {
            let gap = start.seconds_since(outage.end).abs() > snapshot.longest_step_seconds();
            outage.over = gap || why.is_none();
            if !outage.over {
                outage.end = end;
                return;
            }
        }
        let Some(why) = why else { return };
        if self.kept.len() == MAX_OUTAGES {
            remove_least(&mut self.kept, |outage| (!outage.over, outage.length()));
            self.left_out += 1;
        }
        let detail = why.detail.clone();
        self.kept.push(Outage { host: host.into(), start, end, detail, over: false });
    }
}

impl Outage {
    pub fn length(&self) -> SignedDuration {
        self.end.0.duration_since(self.start.0)
    }
}
