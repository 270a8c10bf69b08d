//! Takes snapshots in, and keeps the newest snapshot and the series of each host.

use jiff::Timestamp;

use super::State;
use super::dialogs::Notice;
use crate::snapshot::Snapshot;
use crate::ui::series::HostSeries;

/// The most hosts and GPUs to keep, counted together. A recording can name any number of them, and
/// each takes memory for its series.
const MAX_HOSTS_AND_GPUS: usize = 4096;

#[derive(Clone)]
pub struct HostView {
    pub snapshot: Snapshot,
    pub series: HostSeries,
}

impl State {
    pub fn take_in(&mut self, snapshot: Snapshot) {
        self.forget_hosts_replaced_by(&snapshot);
        let others = self.live.iter().filter(|view| view.snapshot.host.name != snapshot.host.name);
        let rows = others.map(|view| &view.snapshot).chain([&snapshot]).map(|s| s.gpus.len() + 1);
        if rows.sum::<usize>() > MAX_HOSTS_AND_GPUS {
            let name = &snapshot.host.name;
            self.notice = Some(Notice::problem(format!("Too many GPUs; {name} is left out.")));
            return;
        }
        match self.live.iter_mut().find(|view| view.snapshot.host.name == snapshot.host.name) {
            Some(view) => {
                view.series.record(&snapshot);
                view.snapshot = snapshot;
            }
            None => {
                let mut series = self.earlier_series.take().unwrap_or_default();
                series.record(&snapshot);
                self.live.push(HostView { snapshot, series });
                self.look.remote |= self.live.len() > 1;
            }
        }
    }

    fn forget_hosts_replaced_by(&mut self, new: &Snapshot) {
        let is_same = |view: &HostView| view.snapshot.host.name == new.host.name;
        let previous = self.live.iter().find(|view| is_same(view)).map(|view| view.snapshot.time);
        let long_after = |later: Timestamp, earlier: Timestamp| {
            later.duration_since(earlier).as_secs_f64() > 60.0 + 2.0 * new.longest_step_seconds()
        };
        // A host belongs to another part of a recording if its snapshot is far ahead of the new
        // one, or was already long overdue at the new host's previous snapshot.
        let stays = |time: Timestamp| match self.playback {
            Some(_) => {
                !long_after(time, new.time) && previous.is_none_or(|last| !long_after(last, time))
            }
            None => self.look.remote,
        };
        self.live.retain(|view| is_same(view) || stays(view.snapshot.time));
    }

    pub fn hosts(&self) -> &[HostView] {
        self.frozen.as_deref().unwrap_or(&self.live)
    }
}
