//! Measures how much of a report's time has samples.

use serde::{Serialize, Serializer};

use super::coverage::Stretches;
use crate::snapshot::Snapshot;

#[derive(Default)]
pub struct Recorded {
    stretches: Stretches,
    /// The first and the last millisecond of any sample.
    span: Option<(i64, i64)>,
    /// The time for which some host has samples.
    milliseconds: i64,
}

impl Recorded {
    pub fn add(&mut self, snapshot: &Snapshot) {
        let time = snapshot.time.as_millisecond();
        let (first, last) = self.span.unwrap_or((time, time));
        self.span = Some((first.min(time), last.max(time)));
        if snapshot.host.unreachable.is_none() {
            let longest_step = (snapshot.longest_step_seconds() * 1e3) as i64;
            self.milliseconds += self.stretches.add(time, longest_step).unwrap_or(0);
        }
    }

    pub fn seconds(&self) -> f64 {
        self.milliseconds as f64 / 1e3
    }

    /// Returns the recorded share, rounded down to a tenth so that only a time with no gap reads
    /// 100.
    pub fn percent(&self) -> Option<f64> {
        let (first, last) = self.span?;
        let tenths = (self.milliseconds * 1000).checked_div(last - first).unwrap_or(1000);
        Some(tenths.min(1000) as f64 / 10.0)
    }
}

impl Serialize for Recorded {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.percent().serialize(serializer)
    }
}
