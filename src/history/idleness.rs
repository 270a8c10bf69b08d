//! Traces back through recorded samples how long a GPU or a job has held memory and done no work.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::diagnosis::idleness::{Holder, IdleSince, Idleness};
use crate::diagnosis::judge::{IDLE_PERCENT, QUIET_PERCENT};
use crate::snapshot::moment::Moment;
use crate::snapshot::{Reading, Snapshot, Text, Verdict};

/// A gap up to this much longer than the sampling step does not end an idle run: a recorder may be
/// restarted, and its latest samples are not yet written.
const PAUSE_SECONDS: f64 = 60.0;

/// The longest step between samples of the slowest recording. No idle run spans a longer gap.
const LONGEST_GAP: SignedDuration = SignedDuration::from_hours(3);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Run {
    since: IdleSince,
    /// Whether earlier samples could make the run longer.
    is_open: bool,
}

/// The idle runs found so far. The trace goes back in time, one [`Stretch`] after another.
pub struct Trace {
    start: Timestamp,
    /// How far back the recordings have been read.
    reached: Timestamp,
    /// `None` until the latest sample has been found.
    runs: Option<BTreeMap<Holder, Run>>,
}

/// Reads samples forwards, and finds the runs of idle samples that last to the end.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stretch {
    /// The time of the latest sample, and the most seconds after it that hide no work.
    latest: Option<(Moment, f64)>,
    runs: BTreeMap<Holder, Run>,
    /// The GPUs of which the latest sample tells what was idle, each with `is_of_process`. A run
    /// that follows any other sample may have begun earlier.
    known: BTreeSet<(Text, bool)>,
}

impl Trace {
    pub fn new(start: Timestamp) -> Self {
        Self { start, reached: start, runs: None }
    }

    /// Returns where the next stretch should end, or `None` if earlier samples can change nothing.
    pub fn next_to_read(&self) -> Option<Timestamp> {
        let ends = match &self.runs {
            Some(runs) => runs.values().filter(|it| it.is_open).map(|it| it.since.time.0).max()?,
            None => self.start,
        };
        let before = ends.min(self.reached).checked_sub(SignedDuration::from_millis(1)).ok()?;
        (ends.duration_since(before) <= LONGEST_GAP).then_some(before)
    }

    /// Takes in the stretch of all samples from `since` up to the time that was to be read next.
    pub fn extend(&mut self, since: Timestamp, stretch: Stretch) {
        self.reached = since;
        let Some((latest, longest_gap)) = stretch.latest else { return };
        let joins = |later: Moment| later.seconds_since(latest) <= longest_gap;
        let Some(runs) = &mut self.runs else {
            self.runs =
                Some(if joins(Moment(self.start)) { stretch.runs } else { BTreeMap::new() });
            return;
        };
        // A run that is known to begin before this stretch is left for the stretch in which it
        // begins.
        for (key, run) in runs.iter_mut().filter(|(_, it)| it.is_open && it.since.time.0 > since) {
            match stretch.runs.get(key) {
                _ if !joins(run.since.time) => run.is_open = false,
                Some(&earlier) if earlier.since.time < run.since.time => *run = earlier,
                earlier => {
                    run.is_open = false;
                    run.since.is_exact =
                        earlier.map_or(is_known(&stretch.known, key), |it| it.since.is_exact);
                }
            }
        }
    }

    pub fn idleness(&self) -> Idleness {
        Idleness(self.runs.iter().flatten().map(|(key, run)| (key.clone(), run.since)).collect())
    }
}

impl Stretch {
    pub fn end(&self) -> Option<Timestamp> {
        Some(self.latest?.0.0)
    }

    pub fn add(&mut self, snapshot: &Snapshot) {
        let (time, longest_gap) =
            (Moment(snapshot.time), snapshot.longest_step_seconds() + PAUSE_SECONDS);
        let before = self.latest.replace((time, longest_gap));
        let follows = before.is_some_and(|(before, _)| time.seconds_since(before) <= longest_gap);
        let earlier = std::mem::take(&mut self.runs);
        let known = std::mem::replace(&mut self.known, known_in(snapshot));
        for (key, stated) in idle_in(snapshot) {
            let new = Run {
                since: IdleSince { time, is_exact: follows && is_known(&known, &key) },
                is_open: before.is_none(),
            };
            let mut run = earlier.get(&key).filter(|_| follows).copied().unwrap_or(new);
            // If the recorded verdict says when the idleness began, the samples in between need not
            // be read.
            if let Some(since) = stated.filter(|&since| run.is_open && since < run.since.time) {
                run.since.time = since;
            }
            self.runs.insert(key, run);
        }
    }
}

fn is_known(known: &BTreeSet<(Text, bool)>, holder: &Holder) -> bool {
    known.contains(&(holder.gpu.clone(), holder.is_of_process))
}

fn known_in(snapshot: &Snapshot) -> BTreeSet<(Text, bool)> {
    let is_whole = |load: &Reading<f64>| matches!(load, Reading::Value(_));
    let mut known = BTreeSet::new();
    for gpu in &snapshot.gpus {
        let Reading::Value(processes) = &gpu.processes else { continue };
        let has_loads = processes.iter().all(|it| !it.compute || is_whole(&it.busy_percent));
        known.extend(is_whole(&gpu.busy_percent).then(|| (gpu.id.clone(), false)));
        known.extend(has_loads.then(|| (gpu.id.clone(), true)));
    }
    known
}

/// Lists what is idle in a snapshot, each with the start of its idleness if its verdict gives one.
fn idle_in(snapshot: &Snapshot) -> Vec<(Holder, Option<Moment>)> {
    let stated = |verdict: &Reading<Verdict>| verdict.value()?.since;
    let mut idle = Vec::new();
    for gpu in &snapshot.gpus {
        let loads = gpu.processes.items().iter().filter_map(|process| process.busy_percent.get());
        let is_gpu_idle = matches!(gpu.busy_percent, Reading::Value(load) if gpu.paced(load) < IDLE_PERCENT)
            && gpu.paced(loads.sum()) < IDLE_PERCENT;
        for process in gpu.processes.items().iter().filter(|process| process.compute) {
            let key =
                |is_of_process| Holder { gpu: gpu.id.clone(), is_of_process, pid: process.pid };
            if is_gpu_idle {
                idle.push((key(false), stated(&gpu.verdict)));
            }
            if matches!(process.busy_percent, Reading::Value(load) if load < QUIET_PERCENT) {
                idle.push((
                    key(true),
                    snapshot.job_of(process).and_then(|job| stated(&job.verdict)),
                ));
            }
        }
    }
    idle
}
