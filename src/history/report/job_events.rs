//! Notes when the jobs on one GPU start and end, as events of the report.

use std::collections::HashMap;

use super::Events;
use super::accounts::job_name;
use super::events::Kind;
use crate::snapshot::moment::Moment;
use crate::snapshot::{Gpu, Snapshot, Text};

#[derive(Default)]
pub struct JobWatch {
    /// The name of each job in the latest sample, by the job's id.
    running: HashMap<Text, Text>,
    /// The time of the latest sample that listed the GPU's processes.
    seen: Option<Moment>,
}

impl JobWatch {
    pub fn add(&mut self, gpu: &Gpu, snapshot: &Snapshot, events: &mut Events) {
        let Some(processes) = gpu.processes.value() else { return };
        let time = Moment(snapshot.time);
        // A step back in time, as in files joined out of order, says nothing of starts and ends.
        let before = self.seen.replace(time).filter(|&before| before <= time);
        let is_gap =
            before.is_some_and(|it| time.seconds_since(it) > snapshot.longest_step_seconds());
        let mut earlier = std::mem::take(&mut self.running);
        for (id, process) in processes.iter().filter_map(|it| Some((it.job.as_ref()?, it))) {
            if self.running.contains_key(id) {
                continue;
            }
            let name = earlier.remove(id).unwrap_or_else(|| {
                let user =
                    process.user.value().map(|user| format!(" of {user}")).unwrap_or_default();
                let name = Text::from(format!("{}{user}", job_name(process, snapshot)));
                if let Some(before) = before {
                    // After a gap, the job's own start time is more exact than its first sample.
                    let started = snapshot.job_of(process).and_then(|job| job.started.get());
                    let started = started.filter(|it| is_gap && (before..time).contains(it));
                    events.note(Kind::JobStarted, name.clone(), started.unwrap_or(time));
                }
                name
            });
            self.running.insert(id.clone(), name);
        }
        let Some(before) = before else { return };
        let mut ended: Vec<Text> = earlier.into_values().collect();
        ended.sort();
        for name in ended {
            let detail =
                if is_gap { format!("{name}, in the gap after this").into() } else { name };
            events.note(Kind::JobEnded, detail, before);
        }
    }
}
