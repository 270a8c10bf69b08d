//! Rates from counters that only grow.

use std::time::Instant;

use crate::snapshot::{Attempt, Reason, Why};

const RESET: Why = Why::new(Reason::WarmingUp, "its counter was reset");

#[derive(Default)]
pub struct Meter {
    last: Option<(Instant, u64)>,
    /// The value at which the counter wraps to zero, if that is known.
    range: Option<u64>,
}

impl Meter {
    pub fn wrapping_at(range: Option<u64>) -> Self {
        Self { last: None, range }
    }

    /// The growth per second since the last call. `count` must have been read just now.
    pub fn per_second(&mut self, count: Attempt<u64>) -> Attempt<f64> {
        let (now, before) = (Instant::now(), self.last.take());
        let count = count?;
        self.last = Some((now, count));
        let (then, earlier) =
            before.filter(|(then, _)| now > *then).ok_or(Why::NEEDS_TWO_SAMPLES)?;
        let wrapped = || self.range?.checked_sub(earlier)?.checked_add(count);
        let growth = count.checked_sub(earlier).or_else(wrapped).ok_or(RESET)?;
        Ok(growth as f64 / (now - then).as_secs_f64())
    }
}
