//! Works out how the command ended, and the one thing to know about its run.

use std::ffi::c_int;
use std::time::Duration;

use signal_hook::low_level::signal_name;

use crate::history::Total;
use crate::snapshot::VerdictKind::{Holding, Stalled};
use crate::snapshot::ending::{EndWatch, OomKills, Outcome};
use crate::snapshot::lists::ranges;
use crate::snapshot::moment::Moment;
use crate::snapshot::text::join;
use crate::snapshot::units::Units;
use crate::snapshot::{Job, Snapshot, Text};

/// A job that left the GPUs longer before the command's end than this is not what ended it.
const LATEST_SECONDS: f64 = 60.0;

/// The end of the command, as its parent saw it.
pub struct End {
    pub command: Text,
    pub status: i32,
    pub signal: Option<c_int>,
    pub time: Duration,
}

impl End {
    pub fn into_outcome(self) -> Outcome {
        let name = |signal| {
            signal_name(signal).map_or_else(|| format!("signal {signal}").into(), Text::from)
        };
        Outcome {
            command: self.command,
            exit_status: self.status,
            signal: self.signal.map(name),
            seconds: self.time.as_millis() as f64 / 1e3,
            ..Outcome::default()
        }
    }
}

/// Keeps the signs of how the command will have ended.
#[derive(Default)]
pub struct Signs {
    watch: EndWatch,
    oom_kills: OomKills,
    /// The command's largest job, as it was last seen.
    pub main_job: Option<Job>,
    /// The last fault that a GPU reported while the command was on it, as a sentence.
    fault: Option<String>,
    /// The faults that the GPUs had before.
    earlier_faults: Option<Vec<Text>>,
}

impl Signs {
    /// Takes in a snapshot that has only the command's processes.
    pub fn observe(&mut self, snapshot: &Snapshot) {
        self.oom_kills.observe(&snapshot.host, Moment(snapshot.time));
        self.watch.observe(&snapshot.jobs, snapshot);
        self.main_job = snapshot.largest_job().cloned().or(self.main_job.take());
        let faults = || {
            snapshot.gpus.iter().flat_map(|gpu| gpu.faults.items().iter().map(move |it| (gpu, it)))
        };
        let earlier = self
            .earlier_faults
            .get_or_insert_with(|| faults().map(|(_, it)| it.detail.clone()).collect());
        let own = self.main_job.as_ref().map_or(&[][..], |job| &job.gpus);
        let new = faults().find(|(gpu, it)| own.contains(&gpu.id) && !earlier.contains(&it.detail));
        self.fault = new
            .map(|(gpu, it)| format!("GPU {} reported {}.", gpu.index, it.detail))
            .or(self.fault.take());
    }

    /// Adds the ending to an outcome. `last` is the snapshot that was taken after the command ended.
    pub fn add_ending(&self, outcome: &mut Outcome, last: &Snapshot) {
        let (mut watch, end) = (self.watch, Moment(last.time));
        if !self.was_on_a_gpu_until(last) {
            watch.note(end, None, None);
        }
        outcome.job = self.main_job.as_ref().map(|job| job.id.clone());
        outcome.ending = watch.ending(self.oom_kills);
        outcome.ending.oom_killed &= outcome.has_failed();
    }

    fn was_on_a_gpu_until(&self, last: &Snapshot) -> bool {
        let longest = LATEST_SECONDS.max(last.longest_step_seconds());
        self.watch.last_seen.is_some_and(|seen| Moment(last.time).seconds_since(seen) <= longest)
    }

    pub fn note(&self, outcome: &Outcome, total: &Total, last: &Snapshot) -> Option<Text> {
        let ending = outcome.ending;
        let clause = ending.clause(Units::default());
        let hang = || self.hang().filter(|_| self.was_on_a_gpu_until(last));
        let note = if outcome.has_failed() {
            match (clause, &self.fault, hang()) {
                (Some(clause), ..) if ending.oom_killed => format!("It was ended {clause}."),
                (_, Some(fault), _) => fault.clone(),
                (Some(clause), _, Some(hang)) => format!("{hang} It ended {clause}."),
                (None, _, Some(hang)) => hang,
                (Some(clause), ..) => {
                    format!("It ended {clause}, so it may have run out of GPU memory.")
                }
                _ if total.gpus_held.is_empty() => return None,
                _ => "The GPUs show no cause; see the command's own output.".into(),
            }
        } else {
            let usual = || hang().filter(|_| outcome.was_stopped()).or_else(|| main_finding(total));
            join(usual().into_iter().chain(clause.map(|clause| format!("It ended {clause}."))), " ")
        };
        (!note.is_empty()).then(|| note.into())
    }

    /// Says where the job stood, if it had stalled or long been idle when it was last seen.
    fn hang(&self) -> Option<String> {
        let job = self.main_job.as_ref()?;
        let verdict = job.verdict.value().filter(|it| matches!(it.kind, Stalled | Holding))?;
        Some(format!("It stood still at the end: {}{}.", verdict.evidence, job.place_clause()))
    }
}

/// Says what limited the run for the longest time, and what to do about that.
fn main_finding(total: &Total) -> Option<String> {
    let advice = total.advice.first();
    if !total.gpus_unused.is_empty() {
        return Some(format!("It left GPU {} unused; {}.", ranges(&total.gpus_unused), advice?));
    }
    let usual = total.verdict_seconds.shares().into_iter().next()?;
    let advice = advice.map_or(usual.kind.meaning(), |advice| advice);
    Some(format!(
        "Its verdict was '{}' for {:.0}% of the time; {advice}.",
        usual.word, usual.percent
    ))
}
