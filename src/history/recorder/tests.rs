//! Tests of what `--keep` deletes, under clocks that are right and wrong.

use std::fs;
use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;

use super::{DailyFiles, Recorder};
use crate::history::daily_name::DailyName;
use crate::snapshot::{Host, Snapshot};

const DAY: i64 = 86_400;
const NOON: i64 = DAY / 2;

struct History(TempDir);

fn at(day: i64, second: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_secs((20_000 + day) * DAY + second)
}

impl History {
    fn of(days: RangeInclusive<i64>) -> Self {
        let history = Self(tempfile::tempdir().unwrap());
        history.record(None, &Vec::from_iter(days.map(|day| at(day, NOON))));
        history
    }

    fn files(&self, keep_days: Option<u64>) -> DailyFiles {
        let keep = keep_days.map(|days| Duration::from_secs(days * DAY as u64));
        DailyFiles { folder: self.0.path().into(), name: DailyName::of("a/b"), keep }
    }

    /// Runs a recorder whose clock gives these times.
    fn record(&self, keep_days: Option<u64>, times: &[Timestamp]) {
        let mut recorder = Recorder::start_daily(self.files(keep_days), times[0]).unwrap();
        let samples = times.iter().map(|&time| Snapshot::new(time, Host::default()));
        recorder.offer(&Vec::from_iter(samples)).unwrap();
        recorder.finish().unwrap();
    }

    fn size(&self, day: i64) -> Option<u64> {
        Some(fs::metadata(self.files(None).path(at(day, 0))).ok()?.len())
    }

    /// Returns the days that have a summary.
    fn summed_days(&self) -> Vec<i64> {
        let has_one = |&day: &i64| {
            let name = self.files(None).name.at(at(day, 0));
            self.0.path().join(format!(".{name}.summary")).exists()
        };
        (-500..500).filter(has_one).collect()
    }

    fn days(&self) -> Vec<i64> {
        (-500..500).filter(|&day| self.size(day).is_some()).collect()
    }
}

#[test]
fn midnight_starts_a_file_and_deletes_the_day_that_has_grown_old() {
    let history = History::of(-30..=0);
    history.record(Some(30), &[at(0, DAY - 1), at(1, 0)]);
    assert_eq!(history.days(), Vec::from_iter(-29..=1));
}

#[test]
fn one_wrong_reading_of_the_clock_deletes_nothing_and_later_samples_go_to_their_own_day() {
    for wrong in [365, 10, 1, -400] {
        for times in [[0, wrong, 0], [wrong, wrong, 0]] {
            let history = History::of(-30..=0);
            let size = history.size(0);
            history.record(Some(30), &times.map(|day| at(day, NOON)));
            assert!((-30..=0).all(|day| history.size(day).is_some()), "{times:?}");
            assert!(history.size(0) > size, "{times:?}");
        }
    }
}

#[test]
fn a_clock_that_is_briefly_wrong_again_and_again_deletes_nothing() {
    for before in [&[][..], &[0]] {
        let history = History::of(-29..=0);
        for wrong in 365..385 {
            let days = before.iter().copied().chain([wrong, 0]);
            history.record(Some(30), &Vec::from_iter(days.map(|day| at(day, NOON))));
        }
        assert_eq!(history.days(), Vec::from_iter((-29..=0).chain(365..385)));
    }
}

#[test]
fn a_recorder_that_runs_through_midnight_confirms_an_outage_however_many_days_came_before() {
    let history = History::of(-29..=0);
    history.record(Some(30), &Vec::from_iter((100..107).map(|day| at(day, NOON))));
    history.record(Some(30), &[at(106, DAY - 1), at(107, 0)]);
    assert_eq!(history.days(), Vec::from_iter(100..=107));
}

#[test]
fn an_outage_counts_in_full_once_a_week_has_been_recorded_after_it() {
    let history = History::of(-5..=0);
    history.record(Some(30), &Vec::from_iter((100..107).map(|day| at(day, NOON))));
    assert_eq!(history.days()[0], -5);
    history.record(Some(30), &[at(106, NOON)]);
    assert_eq!(history.days(), Vec::from_iter(100..107));
}

#[test]
fn a_recorder_that_is_refused_deletes_nothing() {
    let history = History::of(-29..=0);
    let _running = Recorder::start_daily(history.files(Some(30)), at(0, NOON)).unwrap();
    assert!(Recorder::start_daily(history.files(Some(2)), at(0, NOON)).is_err());
    assert_eq!(history.days().len(), 30);
}

#[test]
fn a_day_gets_its_summary_when_it_is_closed_and_loses_it_when_it_is_deleted() {
    let history = History::of(0..=0);
    assert_eq!(history.summed_days(), [0; 0]);
    history.record(None, &[at(0, DAY - 1), at(1, 0)]);
    assert!(history.summed_days().contains(&0));
    history.record(Some(1), &[at(1, DAY - 1), at(2, 0)]);
    assert_eq!((history.days(), history.summed_days()[0]), (vec![1, 2], 1));
}

#[test]
fn the_open_day_gets_a_summary_after_enough_samples() {
    for (samples, summed) in [(359, &[][..]), (360, &[0])] {
        let history = History(tempfile::tempdir().unwrap());
        history.record(None, &Vec::from_iter((0..samples).map(|second| at(0, second))));
        assert_eq!(history.summed_days(), summed);
    }
}
