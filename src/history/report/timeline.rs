//! The course of something over time, in a limited number of points.
//!
//! Each point is one slot of a grid of time that starts in 1970. When there are too many points,
//! the slots are made twice as wide. So the result does not depend on whether samples are added one
//! by one or as tallies, once a slot is as wide as a tally's quarter of an hour.

use std::ops::AddAssign;

use crate::history::tally::QUARTER_MILLISECONDS;
use crate::snapshot::moment::Moment;

/// The level at which a slot is a quarter of an hour wide. At level 0 it has 55 ms, which is about
/// the shortest interval.
pub const QUARTER_LEVEL: u32 = 14;

#[derive(Clone, Default)]
pub struct Timeline<T, const MAX_POINTS: usize> {
    pub level: u32,
    /// Each slot that has samples, by its number, in order of time.
    pub points: Vec<(i64, T)>,
}

pub fn slot_of(time: Moment, level: u32) -> i64 {
    (time.0.as_millisecond() << QUARTER_LEVEL).div_euclid(QUARTER_MILLISECONDS) >> level
}

pub fn slot_seconds(level: u32) -> f64 {
    QUARTER_MILLISECONDS as f64 / 1e3 * (f64::from(level) - f64::from(QUARTER_LEVEL)).exp2()
}

impl<T: AddAssign + Copy, const MAX_POINTS: usize> Timeline<T, MAX_POINTS> {
    pub fn add(&mut self, time: Moment, value: T) {
        loop {
            let slot = slot_of(time, self.level);
            match self.points.binary_search_by_key(&slot, |point| point.0) {
                Ok(place) => return self.points[place].1 += value,
                Err(_) if self.points.len() == MAX_POINTS => self.widen_to(self.level + 1),
                Err(place) => return self.points.insert(place, (slot, value)),
            }
        }
    }

    pub fn widen_to(&mut self, level: u32) {
        let shift = level.saturating_sub(self.level);
        self.level += shift;
        self.points.iter_mut().for_each(|(slot, _)| *slot >>= shift);
        self.points.dedup_by(|next, own| {
            if own.0 == next.0 {
                own.1 += next.1;
            }
            own.0 == next.0
        });
    }
}
