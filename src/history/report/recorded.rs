//! Measures how much of a report's time has samples.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use crate::snapshot::Snapshot;
use crate::snapshot::moment::Moment;

/// Beyond this many runs, the earliest is forgotten. Its time still counts.
const MAX_RUNS: usize = 4096;

#[derive(Default)]
pub struct Recorded {
    /// The last millisecond of each unbroken run of any hosts' samples, by its first.
    runs: BTreeMap<i64, i64>,
    /// The first and the last millisecond of any sample.
    span: Option<(i64, i64)>,
    /// The time for which some host has samples.
    milliseconds: i64,
}

impl Recorded {
    /// Takes in a host's samples from `start` to `end`, which have no gap.
    pub fn add(&mut self, host: &Snapshot, start: Moment, end: Moment) {
        let [mut start, mut end] = [start, end].map(|time| time.0.as_millisecond());
        let (first, last) = self.span.unwrap_or((start, end));
        self.span = Some((first.min(start), last.max(end)));
        if host.host.unreachable.is_some() {
            return;
        }
        let step = (host.longest_step_seconds() * 1e3) as i64;
        while let Some((&from, &to)) = self.runs.range(..=end + step).next_back()
            && to >= start - step
        {
            self.runs.remove(&from);
            self.milliseconds -= to - from;
            (start, end) = (start.min(from), end.max(to));
        }
        self.runs.insert(start, end);
        self.milliseconds += end - start;
        if self.runs.len() > MAX_RUNS {
            self.runs.pop_first();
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
