//! A range of time, which selects a part of a recording.

use jiff::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeRange {
    pub since: Timestamp,
    /// The end of the range, inclusive.
    pub until: Timestamp,
}

impl Default for TimeRange {
    fn default() -> Self {
        Self { since: Timestamp::MIN, until: Timestamp::MAX }
    }
}

impl TimeRange {
    pub fn contains(self, time: Timestamp) -> bool {
        (self.since..=self.until).contains(&time)
    }
}
