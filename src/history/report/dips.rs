//! Finds the stutters of a GPU: the brief drops of its load between times of work.

use std::cmp::Reverse;

use jiff::SignedDuration;
use serde::Serialize;

use crate::history::tally::GpuSums;
use crate::snapshot::moment::Moment;

const MAX_DIPS: usize = 10;
/// A drop counts only from at least this load, and only to half of the load or less.
const LEAST_LOAD: u8 = 30;
/// A drop that lasts longer is a pause in the work.
const LONGEST_SECONDS: f64 = 60.0;

#[derive(Default, Serialize)]
pub struct Dips {
    #[serde(rename = "dips")]
    pub deepest: Vec<Dip>,
    #[serde(rename = "dip_count")]
    pub count: u64,
    /// The load in the last sample that was no part of a drop.
    #[serde(skip)]
    level: Option<u8>,
    #[serde(skip)]
    open: Option<Dip>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Dip {
    /// The first and the last sample that have the drop.
    pub start: Moment,
    pub end: Moment,
    pub busy_min_percent: u8,
    pub busy_before_percent: u8,
}

impl Dip {
    /// Ranks the lower dip first, and then the longer and the earlier.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.busy_min_percent, Reverse(self.end.milliseconds_since(self.start)), self.start)
    }
}

impl Dips {
    /// `follows` says that the sums come right after those that were added last.
    pub fn add(&mut self, sums: &GpuSums, follows: bool) {
        let mut time = sums.start;
        for (place, load) in sums.loads.iter().enumerate() {
            if place > 0 {
                let step = SignedDuration::from_millis(load.step.into());
                time = Moment(time.0.checked_add(step).unwrap_or(time.0));
            }
            if load.step == 0 || load.percents.is_none() || (place == 0 && !follows) {
                (self.level, self.open) = (None, None);
            }
            load.percents.into_iter().for_each(|(mean, lowest)| self.observe(time, mean, lowest));
        }
    }

    fn observe(&mut self, time: Moment, mean: u8, lowest: u8) {
        let Some(level) = self.level.filter(|&level| lowest <= level / 2) else {
            self.open.take().into_iter().for_each(|dip| self.keep(dip));
            self.level = Some(mean).filter(|&mean| mean >= LEAST_LOAD && lowest > mean / 2);
            return;
        };
        let new =
            Dip { start: time, end: time, busy_min_percent: lowest, busy_before_percent: level };
        let dip = self.open.get_or_insert(new);
        (dip.end, dip.busy_min_percent) = (time, dip.busy_min_percent.min(lowest));
        if time.seconds_since(dip.start) > LONGEST_SECONDS {
            (self.level, self.open) = (None, None);
        }
    }

    fn keep(&mut self, dip: Dip) {
        self.count += 1;
        let place = self.deepest.partition_point(|known| known.rank() <= dip.rank());
        self.deepest.insert(place, dip);
        self.deepest.truncate(MAX_DIPS);
    }
}
