//! A recording's line may have any figures in it, and everything that shows or sums them must cope.

use jiff::tz::TimeZone;

use crate::model::Snapshot;
use crate::model::filter::Filter;
use crate::model::idleness::Stretch;
use crate::model::report::{By, Report};
use crate::model::time_range::TimeRange;
use crate::model::units::Units;
use crate::model::wire::{self, Depth};
use crate::output::prometheus::Exposition;
use crate::output::report::Summary;
use crate::output::text::Readable;
use crate::output::{brief, csv};
use crate::testing::{self, demo_snapshot, frame, gaming_run};
use crate::ui::state::{Pane, Screen, State};

#[test]
fn fuzz() {
    let mut server = demo_snapshot(0);
    server.gpus.truncate(1);
    let seeds =
        [server, gaming_run(0..1).remove(0)].map(|snapshot| wire::encode(snapshot).unwrap());
    testing::fuzz(&seeds.each_ref().map(Vec::as_slice), |line| {
        drop(wire::decode(line, Depth::Outline));
        let Ok(snapshot) = wire::decode(line, Depth::Whole) else { return };
        let (mut state, mut report) = (State::default(), Report::with_accounts(By::User));
        let mut stretch = Stretch::new(TimeRange::default());
        for seconds in [0, 1] {
            let mut snapshot = snapshot.clone();
            snapshot.time =
                snapshot.time.saturating_add(jiff::SignedDuration::from_secs(seconds)).unwrap();
            stretch.add(&snapshot);
            report.add_filtered(snapshot.clone(), &Filter::default());
            state.take_in(snapshot);
        }
        frame(&mut state, 100, 30);
        for pane in [Pane::Details, Pane::Specs, Pane::Counters] {
            state.screen = Screen::Gpu(pane);
            frame(&mut state, 100, 30);
        }
        print(&snapshot, &report);
    });
}

fn print(snapshot: &Snapshot, report: &Report) {
    let units = Units::default();
    drop(Readable { snapshot, units, width: Some(80), time: None }.to_string());
    drop(Summary { report, units, zone: TimeZone::UTC, only_groups: false }.to_string());
    drop(Exposition::of([snapshot].into_iter(), true).to_string());
    drop(brief::lines(snapshot, units, true));
    csv::encode(snapshot, true).unwrap();
}
