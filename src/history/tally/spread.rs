//! The mean, the lowest and the peak of one value.

use std::cmp::Ordering;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::snapshot::moment::Moment;
use crate::snapshot::reading::Numeric;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Spread {
    pub mean: Mean,
    /// The lowest value and the first time that it was measured. The peak is kept likewise.
    pub min: Option<(f64, Moment)>,
    pub peak: Option<(f64, Moment)>,
    /// Whether any sample was a lower bound, which makes every figure a lower bound.
    pub partial: bool,
}

impl Spread {
    /// Returns the spread of one sample, which stands for `step` milliseconds.
    pub fn of(reading: &dyn Numeric, time: Moment, step: i64) -> Self {
        let Some(value) = reading.number() else { return Self::default() };
        let (extreme, partial) = (Some((value, time)), reading.partial().is_some());
        Self { mean: Mean::of(value, step), min: extreme, peak: extreme, partial }
    }

    pub fn lowest(&self) -> Option<f64> {
        Some(self.min?.0)
    }

    pub fn highest(&self) -> Option<f64> {
        Some(self.peak?.0)
    }
}

impl AddAssign for Spread {
    fn add_assign(&mut self, later: Self) {
        self.mean += later.mean;
        self.partial |= later.partial;
        if later.min.is_some() && (self.min.is_none() || later.lowest() < self.lowest()) {
            self.min = later.min;
        }
        if later.highest() > self.highest() {
            self.peak = later.peak;
        }
    }
}

/// A mean that is weighted by time. Samples that stand for no time count only if all are such.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Mean {
    /// The sum of each value, in thousandths, times its weight.
    sum: i128,
    /// The sum of the weights: milliseconds if `is_timed`, and otherwise a count of samples.
    weight: i64,
    is_timed: bool,
}

impl Mean {
    fn of(value: f64, step: i64) -> Self {
        let (thousandths, weight) = ((value * 1e3).round() as i64, step.max(1));
        Self { sum: i128::from(thousandths) * i128::from(weight), weight, is_timed: step > 0 }
    }

    pub fn get(self) -> Option<f64> {
        (self.weight > 0).then(|| self.sum as f64 / self.weight as f64 / 1e3)
    }

    /// The time for which the value was known.
    pub fn seconds(self) -> f64 {
        if self.is_timed { self.weight as f64 / 1e3 } else { 0.0 }
    }

    /// The value times the hours for which it was known, or `None` if there are none.
    pub fn times_hours(self) -> Option<f64> {
        self.is_timed.then(|| self.sum as f64 / 1e3 / 3_600_000.0)
    }
}

impl AddAssign for Mean {
    fn add_assign(&mut self, other: Self) {
        match self.is_timed.cmp(&other.is_timed) {
            Ordering::Less => *self = other,
            Ordering::Greater => {}
            Ordering::Equal => {
                self.sum = self.sum.saturating_add(other.sum);
                self.weight = self.weight.saturating_add(other.weight);
            }
        }
    }
}

impl FromIterator<Self> for Mean {
    fn from_iter<I: IntoIterator<Item = Self>>(means: I) -> Self {
        let mut all = Self::default();
        means.into_iter().for_each(|mean| all += mean);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Reading;

    #[test]
    fn the_mean_is_over_the_time_that_the_value_was_known() {
        let mean = |samples: &[(Option<f64>, i64)]| {
            let time = Moment(jiff::Timestamp::UNIX_EPOCH);
            let of = |&(value, step): &_| Spread::of(&Reading::<f64>::from(value), time, step).mean;
            Mean::from_iter(samples.iter().map(of)).get()
        };
        let samples = [(Some(0.0), 0), (Some(100.0), 3000), (None, 9000), (Some(20.0), 1000)];
        assert_eq!(mean(&samples), Some(80.0));
        assert_eq!(mean(&[(Some(10.0), 0), (Some(20.0), 0)]), Some(15.0));
        assert_eq!(mean(&[(None, 1000)]), None);
    }
}
