//! Events: the changes that someone would want to be told of, and their wording.

mod detector;
mod fleet;
mod idle_jobs;
mod launches;

use serde::Serialize;
use strum::Display;

pub use self::fleet::FleetDetector;
use crate::presentation::text::cut;
use crate::snapshot::ending::{Ending, Outcome};
use crate::snapshot::lists::named_hosts;
use crate::snapshot::moment::Moment;
use crate::snapshot::units::{Units, rough_span};
use crate::snapshot::wire::{HostName, note_reasons};
use crate::snapshot::{Gpu, Job, Snapshot, Text, Verdict};

/// A condition that has become an event can do so again only after it has been away for this long.
const REPEAT_AFTER_SECONDS: f64 = 600.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum EventKind {
    JobEnded,
    JobIdle,
    Hot,
    Stalled,
    Fault,
    Spilling,
    MemoryLow,
    Unresponsive,
}

#[derive(Serialize)]
pub struct Event {
    pub event: EventKind,
    pub time: Moment,
    pub demo: bool,
    pub host: HostName,
    pub summary: String,
    pub gpu: Option<GpuName>,
    pub job: Option<Job>,
    pub verdict: Option<Verdict>,
    /// The exit status is known only for the command that `gputop run` started.
    pub exit_status: Option<i32>,
    /// What the machine showed at the end of a job.
    pub ending: Option<Ending>,
    /// The arguments in which the job differs from other runs of its program.
    pub arguments: Option<Text>,
}

#[derive(Serialize)]
pub struct GpuName {
    id: Text,
    index: u32,
    name: Text,
}

impl Event {
    fn new(event: EventKind, snapshot: &Snapshot, what: &str) -> Self {
        Self {
            event,
            time: Moment(snapshot.time),
            demo: snapshot.demo,
            host: (&snapshot.host).into(),
            summary: format!("{}: {what}", snapshot.host.name),
            gpu: None,
            job: None,
            verdict: None,
            exit_status: None,
            ending: None,
            arguments: None,
        }
    }

    /// The end of the command of `gputop run`. The command has no other runs to differ from, so
    /// the summary has its arguments as far as they fit.
    pub fn exit_of(outcome: &Outcome, job: Option<Job>, last: &Snapshot) -> Self {
        const MAX_COMMAND: usize = 200;
        let name = cut(&outcome.command, MAX_COMMAND);
        let what = format!("{name} has ended with status {}", outcome.exit_status);
        let event = Self::ended(&what, outcome.ending, last).about(job);
        Self { exit_status: Some(outcome.exit_status), ..event }
    }

    fn end_of(job: Job, ending: Ending, snapshot: &Snapshot) -> Self {
        let age = job.started.get().map(|started| Moment(snapshot.time).seconds_since(started));
        let after = age.map(|age| format!(" after {}", rough_span(age))).unwrap_or_default();
        let what = format!("{} has left the GPU{after}", name_of(&job));
        Self::ended(&what, ending, snapshot).about(Some(job))
    }

    fn ended(what: &str, ending: Ending, snapshot: &Snapshot) -> Self {
        let clause = ending.clause(Units::default()).map(|clause| format!(", {clause}"));
        let what = format!("{what}{}", clause.unwrap_or_default());
        Self { ending: Some(ending), ..Self::new(EventKind::JobEnded, snapshot, &what) }
    }

    /// Puts arguments after the program's name, where the summary names the job.
    fn with_arguments(mut self, arguments: Text) -> Self {
        if let Some(job) = &self.job {
            self.summary = self.summary.replacen(&name_of(job), &full_name(job, &arguments), 1);
        }
        Self { arguments: Some(arguments), ..self }
    }

    fn pause_of(job: &Job, seconds: f64, snapshot: &Snapshot) -> Self {
        let (name, time) = (name_of(job), rough_span(seconds));
        let what = format!("{name} has done nothing for {time}{}", job.place_clause());
        let event = Self::new(EventKind::JobIdle, snapshot, &what).about(Some(job.clone()));
        Self { verdict: job.verdict.value().cloned(), ..event }
    }

    /// Makes the event one of another host, which has no GPU to name.
    fn moved_to(self, host: &Text) -> Self {
        let summary = self.summary.replacen(&*self.host.name, host, 1);
        Self { host: HostName { name: host.clone() }, summary, gpu: None, ..self }
    }

    fn about(self, mut job: Option<Job>) -> Self {
        job.iter_mut().for_each(note_reasons);
        Self { job, ..self }
    }

    fn of_gpu(kind: EventKind, gpu: &Gpu, snapshot: &Snapshot) -> Self {
        let job = snapshot.main_job(gpu);
        let (subject, verdict, place) = match job.filter(|_| kind == EventKind::Stalled) {
            Some(job) => (name_of(job), job.verdict.value(), job.place_clause()),
            None => (format!("GPU {}", gpu.index), gpu.verdict.value(), String::new()),
        };
        let state = if kind == EventKind::MemoryLow { String::new() } else { format!(", {kind}") };
        let evidence = match kind {
            EventKind::Unresponsive => "its driver has stopped answering; see `dmesg`",
            _ => verdict.map_or("", |verdict| &verdict.evidence),
        };
        Self {
            gpu: Some(GpuName { id: gpu.id.clone(), index: gpu.index, name: gpu.name.clone() }),
            verdict: verdict.cloned(),
            ..Self::new(kind, snapshot, &format!("{subject}{state}: {evidence}{place}"))
                .about(job.cloned())
        }
    }
}

fn name_of(job: &Job) -> String {
    full_name(job, "")
}

fn full_name(job: &Job, arguments: &str) -> String {
    let program = format!("{} {arguments}", job.program.value().map_or("a job", |it| it));
    let program = program.trim_end();
    let owner = job.user.value().map(|user| format!(" of {user}")).unwrap_or_default();
    match (&job.span, job.slurm_id()) {
        (None, _) => format!("{program} ({}{owner})", job.pid),
        (Some(_), Some(id)) => format!("{program} (slurm {id}{owner})"),
        (Some(_), None) => {
            format!("{program} ({}{owner}, on {})", job.pid, named_hosts(&job.hosts))
        }
    }
}
