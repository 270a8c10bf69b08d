//! The mean, the peak and the course of one value, in constant memory.

use serde::{Serialize, Serializer};

use super::timeline::{QUARTER_LEVEL, Timeline, slot_of};
use crate::history::tally::{Mean, Spread};
use crate::snapshot::moment::Moment;
use crate::snapshot::reading::tenths;

const TREND_POINTS: usize = 32;

/// The statistics of one value. In JSON, the figures are null if the value was never measured.
#[derive(Default)]
pub struct Statistics {
    pub spread: Spread,
    trend: Timeline<Mean, TREND_POINTS>,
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
    /// Takes in the spread of a tally that begins at `start`.
    pub fn add(&mut self, spread: Spread, start: Moment) {
        self.spread += spread;
        self.trend.add(start, spread.mean);
    }

    pub fn keep_only_quarters(&mut self) {
        self.trend.widen_to(QUARTER_LEVEL);
    }

    /// Returns the trend in at most `most_points` points. Each is a mean, except that the peak's
    /// point shows the peak, which a mean over a long run would hide.
    pub fn trend(&self, most_points: usize) -> impl Iterator<Item = Option<f64>> {
        let top = self.spread.peak.map(|(_, time)| slot_of(time, self.trend.level));
        let runs = self.trend.points.chunks(self.trend.points.len().div_ceil(most_points).max(1));
        runs.map(move |run| match run.iter().any(|&(slot, _)| Some(slot) == top) {
            true => self.spread.highest(),
            false => Mean::from_iter(run.iter().map(|&(_, mean)| mean)).get(),
        })
    }

    pub fn in_whole_numbers<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.figures(|value| value.round() as u64).serialize(serializer)
    }

    fn figures<T>(&self, round: fn(f64) -> T) -> Figures<T> {
        let Spread { mean, min, peak, partial } = self.spread;
        let ((min, min_at), (peak, peak_at)) = (min.unzip(), peak.unzip());
        Figures {
            mean: mean.get().map(round),
            min: min.map(round),
            min_at,
            peak: peak.map(round),
            peak_at,
            partial,
            trend: self.trend.points.iter().map(|(_, mean)| mean.get().map(round)).collect(),
        }
    }
}

impl Serialize for Statistics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.figures(tenths).serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::snapshot::Reading;

    /// Adds the values, each for a 1024th of a quarter of an hour.
    fn statistics(values: impl IntoIterator<Item = Option<f64>>) -> Statistics {
        let mut statistics = Statistics::default();
        for (count, value) in (0..).zip(values) {
            let time = Moment(Timestamp::from_millisecond(count * 900_000 / 1024 + 1).unwrap());
            statistics.add(Spread::of(&Reading::<f64>::from(value), time, 1000), time);
        }
        statistics
    }

    #[test]
    fn a_short_spike_shows_in_a_long_trend() {
        let statistics = statistics((0..4096).map(|at| Some(if at == 2100 { 90.0 } else { 0.0 })));
        assert_eq!(statistics.trend(4).flatten().collect::<Vec<_>>(), [0.0, 0.0, 90.0, 0.0]);
    }

    #[test]
    fn the_trend_keeps_its_shape_however_many_samples_there_are() {
        for quarter in [1, 8, 16, 4096] {
            let course = [Some(10.0), None, Some(90.0), Some(40.0)];
            let statistics = statistics(course.iter().flat_map(|&value| vec![value; quarter]));
            assert_eq!(statistics.trend(4).collect::<Vec<_>>(), course);
            assert_eq!(statistics.trend.points.len(), TREND_POINTS.min(4 * quarter));
        }
    }
}
