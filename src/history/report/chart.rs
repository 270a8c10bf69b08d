//! What the charts of a page need of one GPU: its readings and its verdicts over time.

use std::ops::AddAssign;

use strum::EnumCount;

use super::timeline::Timeline;
use crate::history::tally::{GpuSums, Mean, Spread};
use crate::snapshot::VerdictKind;

pub const MAX_POINTS: usize = 600;

#[derive(Clone, Default)]
pub struct Chart {
    pub timeline: Timeline<Point, MAX_POINTS>,
    /// The longest time between two samples that have no gap between them.
    pub longest_step_seconds: f64,
}

#[derive(Clone, Copy, Default)]
pub struct Point {
    /// The load, the memory in use, the power and the temperature.
    pub readings: [Option<Band>; 4],
    /// The seconds under each kind of verdict, by the kind's number.
    pub verdicts: [f32; VerdictKind::COUNT],
}

/// The mean of a reading, between its lowest and its highest sample.
#[derive(Clone, Copy)]
pub struct Band {
    pub mean: Mean,
    pub lowest: f32,
    pub highest: f32,
}

impl Band {
    fn of(spread: Spread) -> Option<Self> {
        Some(Self {
            mean: spread.mean,
            lowest: spread.lowest()? as f32,
            highest: spread.highest()? as f32,
        })
    }

    fn with(mut self, other: Self) -> Self {
        self.mean += other.mean;
        Self {
            lowest: self.lowest.min(other.lowest),
            highest: self.highest.max(other.highest),
            ..self
        }
    }
}

impl Chart {
    pub fn add(&mut self, sums: &GpuSums) {
        let readings = [sums.busy, sums.memory, sums.power, sums.temperature].map(Band::of);
        let mut point = Point { readings, ..Point::default() };
        for verdict in &sums.verdicts {
            point.verdicts[verdict.kind as usize] = verdict.milliseconds as f32 / 1e3;
        }
        self.timeline.add(sums.start, point);
        self.longest_step_seconds = self.longest_step_seconds.max(sums.lead_seconds());
    }
}

impl AddAssign for Point {
    fn add_assign(&mut self, more: Self) {
        for (own, more) in self.readings.iter_mut().zip(more.readings) {
            *own = own.iter().copied().chain(more).reduce(Band::with);
        }
        self.verdicts.iter_mut().zip(more.verdicts).for_each(|(own, more)| *own += more);
    }
}
