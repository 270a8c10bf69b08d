//! Reports and traces of damaged recordings.

use jiff::tz::TimeZone;

use super::idleness::Stretch;
use super::report::text::Summary;
use super::report::{By, Report};
use crate::input::filter::Filter;
use crate::snapshot::units::Units;
use crate::sources::time_range::TimeRange;
use crate::testing::fuzz_snapshots;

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
