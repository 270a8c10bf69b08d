//! Fills the charts from the folder of history. The view does not wait for that.

use std::sync::mpsc::Sender;
use std::{io, thread};

use jiff::Timestamp;

use super::events::Event;
use crate::history::HistoryFolder;
use crate::input::filter::Filter;
use crate::snapshot::Snapshot;
use crate::ui::series::HostSeries;
use crate::ui::state::{Notice, State};

/// A folder that has not been read after so many samples is given up on.
const MAX_KEPT: usize = 600;

pub struct Past {
    folder: HistoryFolder,
    /// The live ones so far, which go after the folder's.
    since_start: Vec<Snapshot>,
}

impl Past {
    pub fn new(folder: HistoryFolder) -> Self {
        Self { folder, since_start: Vec::new() }
    }

    pub fn start(&self, filter: &Filter, events: Sender<Event>) -> io::Result<()> {
        let (folder, filter, now) = (self.folder.clone(), filter.clone(), Timestamp::now());
        let read = move || {
            let mut series = HostSeries::default();
            let outcome = folder.last_hour(now, |mut snapshot| {
                filter.apply(&mut snapshot);
                series.record(&snapshot);
            });
            events.send(match outcome {
                Ok(()) => Event::Past(Box::new(series)),
                Err(error) => Event::Notice(Notice::problem(format!("No history: {error:#}"))),
            })
        };
        thread::Builder::new().name("past".into()).spawn(read).map(drop)
    }

    /// False once there are too many.
    pub fn keep(&mut self, snapshots: &[Snapshot]) -> bool {
        self.since_start.extend_from_slice(snapshots);
        self.since_start.len() <= MAX_KEPT
    }

    pub fn put_before(self, mut series: HostSeries, state: &mut State) {
        self.since_start.iter().for_each(|snapshot| series.record(snapshot));
        match state.live.first_mut() {
            Some(host) => host.series = series,
            None => state.earlier_series = Some(series),
        }
    }
}
