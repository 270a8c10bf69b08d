//! A stretch of time.

use jiff::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeRange {
    pub since: Timestamp,
    /// It is a part of the range.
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
