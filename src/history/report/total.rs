//! Adds up what the command of `gputop run` did, over all its GPUs.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::millionths;
use super::places::Places;
use super::verdicts::VerdictTimes;
use crate::diagnosis::judge::IDLE_PERCENT;
use crate::history::tally::step_after;
use crate::snapshot::ending::Outcome;
use crate::snapshot::moment::Moment;
use crate::snapshot::{Gpu, Reading, Snapshot, Text, VerdictKind};

#[derive(Default, Serialize)]
pub struct Total {
    pub exit_status: Option<i32>,
    pub gpu_hours: f64,
    /// The energy of the whole GPUs, while the command held them.
    pub energy_watt_hours: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
    pub peak_host_memory_bytes: Option<u64>,
    pub verdict_seconds: VerdictTimes,
    /// The indices of the GPUs that the command held.
    pub gpus_held: Vec<u32>,
    pub gpus_unused: Vec<u32>,
    pub advice: Vec<Text>,
    #[serde(flatten)]
    pub places: Places,
    #[serde(skip)]
    last_seen: Option<Moment>,
    #[serde(skip)]
    used: BTreeSet<u32>,
    #[serde(skip)]
    latest_advice: BTreeMap<VerdictKind, Text>,
}

impl Total {
    /// Adds a snapshot that has only the command's processes. The command holds the GPUs that those
    /// processes are on, and the `reserved` GPUs.
    pub fn add(&mut self, snapshot: &Snapshot, reserved: &[Text]) {
        let seconds =
            step_after(self.last_seen.replace(Moment(snapshot.time)), snapshot) as f64 / 1e3;
        let is_held = |gpu: &&Gpu| reserved.contains(&gpu.id) || !gpu.processes.items().is_empty();
        for gpu in snapshot.gpus.iter().filter(is_held) {
            self.add_gpu(gpu, seconds / 3600.0);
        }
        let sizes = snapshot.processes().map(|process| &process.memory_bytes);
        let memory = Reading::total(sizes, u64::saturating_add);
        self.peak_memory_bytes = self.peak_memory_bytes.max(memory.get());

        let main = snapshot.largest_job();
        main.into_iter().for_each(|job| self.places.add(job, seconds));
        let of_game = || snapshot.gpus.iter().find(|gpu| !gpu.processes.items().is_empty());
        let verdict = main.map(|job| &job.verdict).or_else(|| Some(&of_game()?.verdict));
        let kind = match verdict {
            Some(verdict) => verdict.value().map(|verdict| verdict.kind),
            None => (!reserved.is_empty()).then_some(VerdictKind::Idle),
        };
        if let Some(kind) = kind.filter(|_| seconds > 0.0) {
            let verdict = verdict.and_then(Reading::value);
            self.verdict_seconds.add(kind, verdict.is_some_and(|it| it.game), seconds);
            self.latest_advice.extend(verdict.and_then(|it| Some((kind, it.advice.clone()?))));
        }
    }

    fn add_gpu(&mut self, gpu: &Gpu, hours: f64) {
        if let Err(place) = self.gpus_held.binary_search(&gpu.index) {
            self.gpus_held.insert(place, gpu.index);
        }
        self.gpu_hours += hours;
        if let Some(watts) = gpu.power_watts.get().filter(|_| hours > 0.0) {
            *self.energy_watt_hours.get_or_insert(0.0) += watts * hours;
        }
        // A GPU also counts as used if its load is unknown, or may come from a process that gputop
        // cannot see.
        if gpu.work_at_most_percent() >= IDLE_PERCENT && !gpu.state.is_dormant() {
            self.used.insert(gpu.index);
        }
    }

    pub fn finish(mut self, outcome: &Outcome) -> Self {
        self.exit_status = Some(outcome.exit_status);
        self.peak_host_memory_bytes = outcome.ending.peak_host_memory_bytes;
        self.places.finish();
        self.gpu_hours = millionths(self.gpu_hours);
        self.energy_watt_hours = self.energy_watt_hours.map(millionths);
        self.gpus_unused =
            self.gpus_held.iter().copied().filter(|n| !self.used.contains(n)).collect();
        // A run that failed may never have got to its work, and speed is not its problem.
        if outcome.has_failed() {
            return self;
        }
        if !self.gpus_unused.is_empty() {
            self.advice.push(match self.used.len() {
                0 => "no GPU was seen to work: check that it runs on one".into(),
                used => {
                    format!("it used {used} of its {} GPUs: ask for fewer", self.gpus_held.len())
                        .into()
                }
            });
        }
        let longest = self.verdict_seconds.shares().into_iter().next();
        self.advice.extend(longest.and_then(|share| self.latest_advice.remove(&share.kind)));
        self
    }
}
