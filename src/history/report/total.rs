//! Adds up what the command of `gputop run` did, over all its GPUs.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::places::Places;
use super::{extend, millionths, seconds_covered};
use crate::diagnosis::judge::IDLE_PERCENT;
use crate::snapshot::moment::Moment;
use crate::snapshot::{Gpu, Reading, Snapshot, Text, VerdictKind};

#[derive(Default, Serialize)]
pub struct Total {
    pub gpu_hours: f64,
    /// The energy of the whole GPUs, while the command held them.
    pub energy_watt_hours: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
    pub verdict_seconds: BTreeMap<VerdictKind, f64>,
    /// The word that each kind of verdict last had on screen, which differs for a game.
    #[serde(skip)]
    pub verdict_words: BTreeMap<VerdictKind, &'static str>,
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
        let seconds = seconds_covered(snapshot, self.last_seen.replace(Moment(snapshot.time)));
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
            extend(self.verdict_seconds.entry(kind).or_default(), seconds);
            if let Some(verdict) = verdict.and_then(Reading::value) {
                self.verdict_words.insert(kind, verdict.word());
                self.latest_advice.extend(verdict.advice.clone().map(|advice| (kind, advice)));
            }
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

    pub fn finish(mut self) -> Self {
        self.places.finish();
        self.gpu_hours = millionths(self.gpu_hours);
        self.energy_watt_hours = self.energy_watt_hours.map(millionths);
        self.gpus_unused =
            self.gpus_held.iter().copied().filter(|n| !self.used.contains(n)).collect();
        if !self.gpus_unused.is_empty() {
            self.advice.push(match self.used.len() {
                0 => "no GPU was seen to work: check that it runs on one".into(),
                used => {
                    format!("it used {used} of its {} GPUs: ask for fewer", self.gpus_held.len())
                        .into()
                }
            });
        }
        let longest = self.verdict_seconds.iter().max_by(|a, b| a.1.total_cmp(b.1));
        self.advice.extend(longest.and_then(|(kind, _)| self.latest_advice.remove(kind)));
        self
    }
}
