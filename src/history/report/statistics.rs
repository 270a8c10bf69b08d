//! The mean, the peak and the course of one value, in constant memory.

use std::ops::Add;

use serde::{Serialize, Serializer};

use crate::snapshot::moment::Moment;
use crate::snapshot::reading::{Numeric, tenths};

const TREND_POINTS: usize = 32;

/// The statistics of one value. In JSON, the figures are null if the value was never measured.
#[derive(Default)]
pub struct Statistics {
    pub mean: Mean,
    pub min: Option<f64>,
    min_at: Option<Moment>,
    pub peak: Option<f64>,
    pub peak_at: Option<Moment>,
    /// Whether any sample was a lower bound, which makes every figure a lower bound.
    pub partial: bool,
    /// The means of equal runs of samples, first to last.
    trend: Vec<Mean>,
    samples: usize,
    peak_sample: usize,
}

/// The form that [`Statistics`] takes in JSON.
#[derive(Serialize)]
struct Figures<T> {
    mean: Option<T>,
    min: Option<T>,
    min_at: Option<Moment>,
    peak: Option<T>,
    peak_at: Option<Moment>,
    partial: bool,
    trend: Vec<Option<T>>,
}

impl Statistics {
    /// Takes in a sample that stands for `seconds`.
    pub fn add(&mut self, reading: &dyn Numeric, time: Moment, seconds: f64) {
        let value = reading.number();
        self.partial |= reading.partial().is_some();
        if value.is_some() && (self.min.is_none() || value < self.min) {
            (self.min, self.min_at) = (value, Some(time));
        }
        if value > self.peak {
            self.peak = value;
            self.peak_at = Some(time);
            self.peak_sample = self.samples;
        }
        let sample = value.map_or_else(Mean::default, |value| Mean::of(value, seconds));
        let place = self.samples / samples_per_point(self.samples + 1);
        if self.trend.len() > place + 1 {
            self.trend = self.merged(2).collect();
        }
        self.trend.resize(place + 1, Mean::default());
        self.trend[place] = self.trend[place] + sample;
        self.mean = self.mean + sample;
        self.samples += 1;
    }

    /// Returns the trend in at most `most_points` points. Each is a mean, except that the peak's
    /// point shows the peak, which a mean over a long run would hide.
    pub fn trend(&self, most_points: usize) -> impl Iterator<Item = Option<f64>> {
        let per_point = self.trend.len().div_ceil(most_points).max(1);
        let top = self.peak_sample / samples_per_point(self.samples) / per_point;
        let points = self.merged(per_point).enumerate();
        points.map(move |(place, mean)| if place == top { self.peak } else { mean.get() })
    }

    pub fn in_whole_numbers<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.figures(|value| value.round() as u64).serialize(serializer)
    }

    fn figures<T>(&self, round: fn(f64) -> T) -> Figures<T> {
        Figures {
            mean: self.mean.get().map(round),
            min: self.min.map(round),
            min_at: self.min_at,
            peak: self.peak.map(round),
            peak_at: self.peak_at,
            partial: self.partial,
            trend: self.trend.iter().map(|mean| mean.get().map(round)).collect(),
        }
    }

    fn merged(&self, per_point: usize) -> impl Iterator<Item = Mean> {
        self.trend.chunks(per_point).map(|run| run.iter().copied().fold(Mean::default(), Add::add))
    }
}

impl Serialize for Statistics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.figures(tenths).serialize(serializer)
    }
}

fn samples_per_point(samples: usize) -> usize {
    samples.div_ceil(TREND_POINTS).next_power_of_two()
}

/// A mean that is weighted by time.
#[derive(Clone, Copy, Default)]
pub struct Mean {
    pub integral: f64,
    seconds: f64,
}

impl Mean {
    fn of(value: f64, seconds: f64) -> Self {
        // A sample that covers no time gets a tiny weight, so it matters only if no sample covers
        // any.
        let seconds = seconds.max(1e-18);
        Self { integral: value * seconds, seconds }
    }

    pub fn get(self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.integral / self.seconds)
    }
}

impl Add for Mean {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { integral: self.integral + other.integral, seconds: self.seconds + other.seconds }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::snapshot::Reading;

    fn statistics(samples: impl IntoIterator<Item = (Option<f64>, f64)>) -> Statistics {
        let mut statistics = Statistics::default();
        for (second, (value, seconds)) in (0..).zip(samples) {
            let reading = value.map_or_else(Reading::default, Reading::Value);
            statistics.add(&reading, Moment(Timestamp::from_second(second).unwrap()), seconds);
        }
        statistics
    }

    #[test]
    fn the_mean_is_over_the_time_that_the_value_was_known() {
        let mean = |samples: &[_]| statistics(samples.to_vec()).mean.get().map(tenths);
        let samples = [(Some(0.0), 0.0), (Some(100.0), 3.0), (None, 9.0), (Some(20.0), 1.0)];
        assert_eq!(mean(&samples), Some(80.0));
        assert_eq!(mean(&[(Some(10.0), 0.0), (Some(20.0), 0.0)]), Some(15.0));
        assert_eq!(mean(&[(None, 1.0)]), None);
    }

    #[test]
    fn a_short_spike_shows_in_a_long_trend() {
        let statistics =
            statistics((0..4096).map(|at| (Some(if at == 2100 { 90.0 } else { 0.0 }), 1.0)));
        assert_eq!(statistics.trend(4).flatten().collect::<Vec<_>>(), [0.0, 0.0, 90.0, 0.0]);
    }

    #[test]
    fn the_trend_keeps_its_shape_however_many_samples_there_are() {
        for quarter in [1, 8, 16, 4096] {
            let course = [Some(10.0), None, Some(90.0), Some(40.0)];
            let samples = course.iter().flat_map(|&value| vec![(value, 1.0); quarter]);
            let statistics = statistics(samples);
            assert_eq!(statistics.trend(4).collect::<Vec<_>>(), course);
            assert_eq!(statistics.trend.len(), TREND_POINTS.min(4 * quarter));
            assert_eq!(statistics.peak_at.unwrap().0.as_second(), 2 * quarter as i64);
        }
    }
}
