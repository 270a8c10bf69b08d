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

    /// Returns the part of this range that lies within `other`, if there is one.
    pub fn within(self, other: Self) -> Option<Self> {
        let (since, until) = (self.since.max(other.since), self.until.min(other.until));
        (since <= until).then_some(Self { since, until })
    }

    /// Returns the shortest range that covers both.
    pub fn with(self, other: Self) -> Self {
        Self { since: self.since.min(other.since), until: self.until.max(other.until) }
    }
}
