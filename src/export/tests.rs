//! Checks that no format panics on a damaged snapshot.

use super::prometheus::Exposition;
use super::text::Readable;
use super::{brief, csv};
use crate::snapshot::units::Units;
use crate::testing::fuzz_snapshots;

#[test]
fn fuzz() {
    fuzz_snapshots(|[ref snapshot, _]| {
        let units = Units::default();
        drop(Readable { snapshot, units, width: Some(80), time: None }.to_string());
        drop(Exposition::of([snapshot].into_iter(), true).to_string());
        drop(brief::lines(snapshot, units, true));
        csv::encode(snapshot, true).unwrap();
    });
}
