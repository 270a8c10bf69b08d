//! Checks that no format and no event panics on a damaged snapshot.

use super::events::FleetDetector;
use super::prometheus::Exposition;
use super::text::Readable;
use super::{brief, csv};
use crate::snapshot::units::Units;
use crate::testing::fuzz_snapshots;

#[test]
fn fuzz() {
    fuzz_snapshots(|[ref snapshot, later]| {
        let mut detector = FleetDetector::default();
        drop([snapshot.clone(), later].map(|snapshot| detector.observe(&[snapshot])));
        drop(detector.end("it has ended"));
        let units = Units::default();
        drop(Readable { snapshot, units, width: Some(80), time: None }.to_string());
        drop(Exposition::of([snapshot].into_iter(), true).to_string());
        drop(brief::lines(snapshot, units, true));
        csv::encode(snapshot, true).unwrap();
    });
}
