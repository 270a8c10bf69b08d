//! Traces back through recorded samples how long a GPU or a job has held memory and done no work.

use std::collections::HashMap;

use jiff::SignedDuration;
use jiff::Timestamp;

use crate::diagnosis::idleness::{Holder, Idleness};
use crate::diagnosis::judge::{IDLE_PERCENT, QUIET_PERCENT};
use crate::snapshot::{Reading, Snapshot, Verdict};
use crate::sources::time_range::TimeRange;

/// A gap up to this much longer than the sampling step does not end an idle run: a recorder may be
/// restarted, and its latest samples are not yet written.
const PAUSE: SignedDuration = SignedDuration::from_secs(60);

/// The longest step between samples of the slowest recording. No idle run spans a longer gap.
const LONGEST_GAP: SignedDuration = SignedDuration::from_hours(3);

#[derive(Clone, Copy)]
struct Run {
    since: Timestamp,
    /// Whether earlier samples could make the run longer.
    is_open: bool,
}

/// The idle runs found so far. The trace goes back in time, one [`Stretch`] after another.
pub struct Trace {
    start: Timestamp,
    /// How far back the recordings have been read.
    reached: Timestamp,
    /// `None` until the latest sample has been found.
    runs: Option<HashMap<Holder, Run>>,
}

/// Reads one range of time forwards, and finds the runs of idle samples that last to its end.
pub struct Stretch {
    range: TimeRange,
    /// The time of the latest sample, and the longest gap after it that hides no work.
    latest: Option<(Timestamp, SignedDuration)>,
    runs: HashMap<Holder, Run>,
}

impl Trace {
    pub fn new(start: Timestamp) -> Self {
        Self { start, reached: start, runs: None }
    }

    /// Returns where the next stretch should end, or `None` if earlier samples can change nothing.
    pub fn next_to_read(&self) -> Option<Timestamp> {
        let ends = match &self.runs {
            Some(runs) => runs.values().filter(|run| run.is_open).map(|run| run.since).max()?,
            None => self.start,
        };
        let before = ends.min(self.reached).checked_sub(SignedDuration::from_millis(1)).ok()?;
        (ends.duration_since(before) <= LONGEST_GAP).then_some(before)
    }

    pub fn extend(&mut self, stretch: Stretch) {
        self.reached = stretch.range.since;
        let Some((latest, longest_gap)) = stretch.latest else { return };
        let joins = |later: Timestamp| later.duration_since(latest) <= longest_gap;
        let Some(runs) = &mut self.runs else {
            self.runs = Some(if joins(self.start) { stretch.runs } else { HashMap::new() });
            return;
        };
        // A run that is known to begin before this stretch is left for the stretch in which it
        // begins.
        for (key, run) in
            runs.iter_mut().filter(|(_, run)| run.is_open && run.since > stretch.range.since)
        {
            match stretch
                .runs
                .get(key)
                .filter(|earlier| earlier.since < run.since && joins(run.since))
            {
                Some(&earlier) => *run = earlier,
                None => run.is_open = false,
            }
        }
    }

    pub fn idleness(&self) -> Idleness {
        Idleness(self.runs.iter().flatten().map(|(key, run)| (key.clone(), run.since)).collect())
    }
}

impl Stretch {
    pub fn new(range: TimeRange) -> Self {
        Self { range, latest: None, runs: HashMap::new() }
    }

    pub fn add(&mut self, snapshot: &Snapshot) {
        let longest_gap = SignedDuration::from_secs_f64(snapshot.longest_step_seconds()) + PAUSE;
        let before = self.latest.replace((snapshot.time, longest_gap));
        let follows =
            before.is_some_and(|(time, _)| snapshot.time.duration_since(time) <= longest_gap);
        let earlier = std::mem::take(&mut self.runs);
        for (key, stated) in idle_in(snapshot) {
            let mut run = match earlier.get(&key).filter(|_| follows) {
                Some(&run) => run,
                None => Run { since: snapshot.time, is_open: before.is_none() },
            };
            // If the recorded verdict says when the idleness began, the samples in between need not
            // be read.
            if let Some(since) = stated.filter(|&since| run.is_open && since < run.since) {
                run.since = since;
            }
            self.runs.insert(key, run);
        }
    }
}

/// Lists what is idle in a snapshot, each with the start of its idleness if its verdict gives one.
fn idle_in(snapshot: &Snapshot) -> Vec<(Holder, Option<Timestamp>)> {
    let stated = |verdict: &Reading<Verdict>| Some(verdict.value()?.since?.0);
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
