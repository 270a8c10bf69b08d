//! Decides which readings of a GPU ask the driver for its samples and counters.
//!
//! On an H200 those calls take 7 ms together, and all the gauges take 0.2 ms. The driver keeps its
//! samples for 14 s, and its counters add up, so one reading can fetch them for the readings before
//! it too. Those earlier readings are provisional until then.

use std::time::{Duration, Instant};

use crate::backends::SampleContext;

/// The longest time between two full readings, unless the interval itself is longer.
const LONGEST_GAP: Duration = Duration::from_secs(4);
/// For this long after a process has come or gone, and at least once, readings are full, so that the
/// counters of one job do not stand in for those of the next.
const AFTER_A_CHANGE: Duration = Duration::from_millis(1500);

/// When the readings of one GPU were last full, and when its processes last changed.
#[derive(Default)]
pub struct Pace {
    full_at: Option<Instant>,
    changed_at: Option<Instant>,
}

impl Pace {
    /// Returns whether this reading may be provisional. If not, the caller must make it a full one.
    pub fn allows_provisional(&mut self, context: &SampleContext, has_changed: bool) -> bool {
        let (now, interval) = (context.started, context.demand.interval);
        if has_changed || self.changed_at.is_none() {
            self.changed_at = Some(now);
        }
        let allows = context.demand.provisional
            && self
                .changed_at
                .is_some_and(|time| now - time >= AFTER_A_CHANGE.max(interval * 3 / 2))
            && self.full_at.is_some_and(|time| now - time + interval / 2 < LONGEST_GAP);
        if !allows {
            self.full_at = Some(now);
        }
        allows
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backends::Demand;
    use crate::snapshot::Why;

    /// The seconds of the first 20 at which a reading is full.
    fn full_readings(interval: u64, provisional: bool, change_at: u64) -> Vec<u64> {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let demand = Demand { provisional, ..Demand::gauges(Duration::from_secs(interval)) };
        let is_full = |&second: &u64| {
            let started = start + Duration::from_secs(second);
            let context = SampleContext { demand, started, clients: Err(Why::NOT_REPORTED) };
            !pace.allows_provisional(&context, second == change_at)
        };
        (0..20).step_by(interval as usize).filter(is_full).collect()
    }

    #[test]
    fn readings_are_full_every_four_seconds_and_twice_after_a_change() {
        assert_eq!(full_readings(1, true, 0), [0, 1, 5, 9, 13, 17]);
        assert_eq!(full_readings(1, true, 7), [0, 1, 5, 7, 8, 12, 16]);
        assert_eq!(full_readings(2, true, 0), [0, 2, 6, 10, 14, 18]);
        assert_eq!(full_readings(3, true, 0), [0, 3, 6, 9, 12, 15, 18]);
        assert_eq!(full_readings(1, false, 0).len(), 20);
    }
}
