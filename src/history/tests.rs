//! Tests of reports and idleness traces, on sound and on damaged snapshots.

use jiff::tz::TimeZone;

use super::idleness::Stretch;
use super::report::text::Summary;
use super::report::{By, Report};
use crate::input::filter::Filter;
use crate::snapshot::reading::Explained;
use crate::snapshot::units::Units;
use crate::snapshot::wire::{Depth, decode, encode};
use crate::snapshot::{GpuState, Why};
use crate::sources::time_range::TimeRange;
use crate::testing::{demo_run, fuzz_snapshots};

#[test]
fn fuzz() {
    fuzz_snapshots(|snapshots| {
        let mut report = Report::with_accounts(By::User);
        let mut stretch = Stretch::new(TimeRange::default());
        for snapshot in snapshots {
            stretch.add(&snapshot);
            report.add_filtered(snapshot, &Filter::default());
        }
        let (units, zone) = (Units::default(), TimeZone::UTC);
        drop(Summary { report: &report, units, zone, only_groups: false }.to_string());
    });
}

#[test]
fn the_outline_has_all_that_a_report_uses() {
    let mut run = demo_run(0..80);
    run[9].gpus[1] = run[9].gpus[1].unread(GpuState::Lost, &Why::NOT_SHOWN);
    run[9].gpus[2].power_watts.set_partial(Why::NOT_SHOWN);
    let lines: Vec<_> = run.into_iter().map(|snapshot| encode(snapshot).unwrap()).collect();
    let [whole, outline] = [Depth::Whole, Depth::Outline].map(|depth| {
        let mut report = Report::with_accounts(By::Job);
        for line in &lines {
            report.add_filtered(decode(line, depth).unwrap(), &Filter::default());
        }
        serde_json::to_string(&(&report, report.accounts.as_ref().unwrap().groups())).unwrap()
    });
    assert!(whole == outline);
}
