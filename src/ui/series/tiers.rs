//! Stores an hour of one value in bounded memory.
//!
//! Time is divided into slots, at three levels of detail called tiers. Coarser tiers reach further
//! back. Samples that fall into one slot are merged into their minimum, mean and maximum.

use std::collections::VecDeque;

/// A level of detail: the `width` of a slot in milliseconds, and how many `slots` are kept.
#[derive(Clone, Copy)]
struct Tier {
    width: i64,
    slots: i64,
}

const TIERS: [Tier; 3] = [
    Tier { width: 250, slots: 240 },
    Tier { width: 1000, slots: 300 },
    Tier { width: 10_000, slots: 360 },
];
const SECONDS_TIER: usize = 1;

/// The minimum, mean and maximum of a value over some time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bucket {
    pub min: f32,
    pub mean: f32,
    pub max: f32,
}

impl Bucket {
    pub fn of(value: f64) -> Self {
        let value = value as f32;
        Self { min: value, mean: value, max: value }
    }

    /// Extends the minimum and the maximum to include `values`, and keeps the mean.
    pub fn widened(self, values: &[f64]) -> Self {
        values.iter().fold(self, |bucket, &value| bucket.merged(Self::of(value), 0.0))
    }

    /// Merges buckets that each cover the same length of time.
    pub fn of_all(buckets: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut sum = Sum::default();
        buckets.into_iter().for_each(|bucket| sum.add(bucket, 1.0));
        sum.bucket
    }

    /// Merges two buckets, of which `other` covers the fraction `share` of their joint time.
    fn merged(self, other: Self, share: f32) -> Self {
        Self {
            min: self.min.min(other.min),
            mean: self.mean + (other.mean - self.mean) * share,
            max: self.max.max(other.max),
        }
    }
}

/// Merges buckets one by one, weighting their means.
#[derive(Clone, Copy, Default)]
struct Sum {
    bucket: Option<Bucket>,
    weight: f32,
}

impl Sum {
    fn add(&mut self, more: Bucket, weight: f32) {
        self.weight += weight;
        let share = weight / self.weight;
        self.bucket = Some(self.bucket.map_or(more, |so_far| so_far.merged(more, share)));
    }
}

/// The time that one snapshot covers, in milliseconds since the epoch.
#[derive(Clone, Copy)]
pub struct Step {
    pub from: i64,
    pub to: i64,
}

/// The time that a chart covers.
#[derive(Clone, Copy)]
pub struct Window {
    /// The time at the chart's right edge, in milliseconds since the epoch.
    pub end: i64,
    pub seconds: u32,
    pub interval_seconds: f64,
}

/// A run of slots with one bucket. The run starts after the previous point and ends with `slot`.
#[derive(Clone, Copy)]
struct Point {
    /// The number of the run's last slot, counted from the epoch.
    slot: i64,
    /// The values in the run, or `None` for a gap in the data.
    bucket: Option<Bucket>,
}

/// The points of one tier. A steady value takes a single point, however long it lasts.
#[derive(Clone, Default)]
struct Track {
    points: VecDeque<Point>,
    /// The samples in the newest slot so far.
    last_slot: Sum,
}

impl Track {
    fn push(&mut self, tier: Tier, step: Step, bucket: Option<Bucket>) {
        let [from, slot] = [step.from, step.to].map(|time| time.div_euclid(tier.width));
        let before = slot - 1;
        // Doubling would leave up to half of a full track's memory unused. A push adds at most
        // three points, and a track keeps one beyond its slots.
        let most = tier.slots as usize + 4;
        if self.points.capacity() < most.min(self.points.len() + 3) && self.points.len() * 2 >= most
        {
            self.points.reserve_exact(most - self.points.len());
        }
        if self.points.back().is_none_or(|last| from > last.slot) {
            let gap_end = if from == slot { before } else { from };
            self.points.push_back(Point { slot: gap_end, bucket: None });
        }
        match self.points.pop_back_if(|last| slot <= last.slot) {
            // The newest slot gets a new bucket, and the earlier slots of its run keep the old one.
            Some(last) if self.points.back().is_none_or(|point| point.slot != before) => {
                self.points.push_back(Point { slot: before, ..last });
            }
            Some(_) => {}
            None => self.last_slot = Sum::default(),
        }
        bucket.into_iter().for_each(|bucket| self.last_slot.add(bucket, 1.0));
        let point = Point { slot, bucket: self.last_slot.bucket };
        // An equal bucket extends the last run, unless that is the first point, which only marks
        // where the second run starts.
        if self.points.len() > 1 {
            self.points.pop_back_if(|last| last.bucket == point.bucket);
        }
        self.points.push_back(point);
        while self.points.get(1).is_some_and(|second| slot - second.slot >= tier.slots) {
            self.points.pop_front();
        }
    }

    /// Merges the slots of a window into `count` columns. The columns' bounds are fixed in time, so
    /// that a chart scrolls without changing shape.
    fn columns(&self, Tier { width, .. }: Tier, window: Window, count: i64) -> Vec<Option<Bucket>> {
        let mut columns = vec![Sum::default(); count as usize];
        let step = (i64::from(window.seconds) * 1000 / count.max(1)).max(1);
        let end_slot = window.end.div_euclid(width);
        let first_column = (end_slot * width).div_euclid(step) + 1 - count;
        let column_at = |time: i64| (time.div_euclid(step) - first_column).clamp(-1, count - 1);
        for (before, point) in self.points.iter().zip(self.points.iter().skip(1)) {
            let Some(bucket) = point.bucket else { continue };
            let (first_slot, last_slot) = ((before.slot + 1) * width, point.slot * width);
            // Where a slot is wider than a column, it fills the columns that lead up to it.
            let from = column_at(first_slot).min(column_at(first_slot - width) + 1);
            for column in from.max(0)..=column_at(last_slot) {
                let start = (first_column + column) * step;
                let overlap = (last_slot + width).min(start + step) - first_slot.max(start);
                columns[column as usize].add(bucket, overlap.max(1) as f32);
            }
        }
        columns.into_iter().map(|sum| sum.bucket).collect()
    }
}

/// The past of a single value, with a track for each tier.
#[derive(Clone, Default)]
pub struct Series {
    tracks: [Track; TIERS.len()],
    /// Whether the finest tier has several values for each sample.
    has_steps: bool,
}

impl Series {
    pub fn push(&mut self, step: Step, bucket: Option<Bucket>) {
        if bucket.is_some() || !self.is_empty() {
            self.tracks
                .iter_mut()
                .zip(TIERS)
                .for_each(|(track, tier)| track.push(tier, step, bucket));
        }
    }

    /// Adds a sample with the driver's own shorter `values`, which are spread evenly over the
    /// `milliseconds` before its end. Only the finest tier keeps them apart.
    pub fn push_in_steps(&mut self, step: Step, bucket: Bucket, values: &[f64], milliseconds: i64) {
        self.has_steps = true;
        let count = values.len() as i64;
        for (left, &value) in (1..=count).rev().zip(values) {
            let [from, to] = [left, left - 1].map(|left| step.to - milliseconds * left / count);
            self.tracks[0].push(TIERS[0], Step { from, to }, Some(Bucket::of(value)));
        }
        for (track, tier) in self.tracks.iter_mut().zip(TIERS).skip(1) {
            track.push(tier, step, Some(bucket.widened(values)));
        }
    }

    /// Whether the series has never had a value.
    pub fn is_empty(&self) -> bool {
        self.tracks[SECONDS_TIER].points.is_empty()
    }

    /// Adds a sample to a short series, which keeps only the last `seconds`, with a slot for each.
    pub fn push_with_limit(&mut self, step: Step, bucket: Option<Bucket>, seconds: u32) {
        let tier = Tier { slots: seconds.into(), ..TIERS[SECONDS_TIER] };
        self.tracks[SECONDS_TIER].push(tier, step, bucket);
    }

    /// Returns `count` columns that together span the window, with the newest last.
    pub fn columns(&self, window: Window, count: u16) -> Vec<Option<Bucket>> {
        // With slots finer than the samples, every other column would mix two samples.
        let finest = if window.interval_seconds < 1.0 || self.has_steps { 0 } else { SECONDS_TIER };
        let reaches = |&tier: &usize| {
            TIERS[tier].width * TIERS[tier].slots >= i64::from(window.seconds) * 1000
                && !self.tracks[tier].points.is_empty()
        };
        let tier = (finest..TIERS.len()).find(reaches).unwrap_or(SECONDS_TIER);
        self.tracks[tier].columns(TIERS[tier], window, count.into())
    }

    /// The highest value that is kept.
    pub fn peak(&self) -> Option<f32> {
        let longest = self.tracks.iter().rfind(|track| !track.points.is_empty())?;
        longest.points.iter().filter_map(|point| Some(point.bucket?.max)).reduce(f32::max)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const START: i64 = 1_800_000_000_000;

    /// A series with one value for each interval, and a window that ends with the last value.
    fn fed(
        interval: i64,
        values: impl Iterator<Item = Option<f64>>,
        seconds: u32,
    ) -> (Series, Window) {
        let (mut series, mut end) = (Series::default(), START - interval);
        for value in values {
            series.push(Step { from: end, to: end + interval }, value.map(Bucket::of));
            end += interval;
        }
        (series, Window { end, seconds, interval_seconds: interval as f64 / 1e3 })
    }

    #[test]
    fn a_brief_peak_and_a_brief_dip_survive_an_hour_in_bounded_memory() {
        let value = |tick| match tick {
            40_000 => 100.0,
            60_000 => 0.0,
            _ => f64::from(30 + tick % 37),
        };
        let (series, window) = fed(50, (0..100_000).map(|tick| Some(value(tick))), 3600);
        let columns: Vec<Bucket> = series.columns(window, 100).into_iter().flatten().collect();
        assert_eq!(columns.len(), 100);
        assert_eq!(columns.iter().filter(|column| column.max == 100.0).count(), 1);
        assert_eq!(columns.iter().filter(|column| column.min == 0.0).count(), 1);
        assert!(series.tracks.iter().map(|track| track.points.len()).sum::<usize>() <= 906);
    }

    #[test]
    fn a_gpu_that_works_45_percent_of_the_time_has_that_mean_in_every_long_window() {
        for seconds in [300, 900, 3600] {
            let values = (0..3600).map(|second| Some(if second % 20 < 9 { 100.0 } else { 0.0 }));
            let (series, window) = fed(1000, values, seconds);
            for column in series.columns(window, 15) {
                let Bucket { min, mean, max } = column.unwrap();
                assert!(min == 0.0 && max == 100.0 && (mean - 45.0).abs() < 0.1, "{column:?}");
            }
        }
    }

    #[test]
    fn a_steady_value_takes_one_point() {
        let (series, _) = fed(100, (0..1000).map(|_| Some(7.0)), 60);
        assert_eq!(series.tracks.map(|track| track.points.len()), [2; 3]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_columns_together_have_the_range_and_the_mean_of_their_samples(
            values in prop::collection::vec(prop::sample::select(vec![0.0, 0.0, 40.0, 100.0]), 120),
            count in prop::sample::select(vec![2u16, 6, 24, 40, 120]),
        ) {
            let (series, window) = fed(1000, values.iter().copied().map(Some), 120);
            let columns = series.columns(window, count);
            let drawn = Bucket::of_all(columns.into_iter().flatten()).unwrap();
            let real = Bucket::of_all(values.into_iter().map(Bucket::of)).unwrap();
            prop_assert_eq!((drawn.min, drawn.max), (real.min, real.max));
            prop_assert!((drawn.mean - real.mean).abs() < 0.01, "{drawn:?} {real:?}");
        }
    }
}
