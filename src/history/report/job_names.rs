//! What a report calls a job, and by what it knows the job again.

use crate::history::tally::Cast;
use crate::history::tally::events::JobName;
use crate::snapshot::job::{is_process_id, process_id};
use crate::snapshot::sweep::{Launch, Sweeps};
use crate::snapshot::{Job, Process, Text, WorkloadKind};

/// What a group of the accounts is known by. An id that is meaningful on one host alone has that
/// host before it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key(pub Text);

impl Key {
    pub fn of_job(process: &Process, job: Option<&Job>, host: &Text) -> Self {
        Self(match &process.job {
            Some(_) if let Some(span) = job.and_then(|job| job.span.as_ref()) => span.id.clone(),
            // Older recordings give every run at one rendezvous address the same id, so the job's
            // PID is added.
            Some(id) if id.starts_with("rendezvous-") => {
                format!("{host}/{id}-{}", job.map_or(process.pid, |job| job.pid)).into()
            }
            Some(id) if spans_hosts(process) && !is_process_id(id) => id.clone(),
            Some(id) => format!("{host}/{id}").into(),
            None => format!("{host}/{}", process_id(process.pid)).into(),
        })
    }
}

fn spans_hosts(process: &Process) -> bool {
    let kind = process.workload.as_ref().map(|workload| workload.kind);
    matches!(kind, Some(WorkloadKind::Slurm | WorkloadKind::Kubernetes))
}

impl JobName {
    pub fn of(process: &Process, cast: &Cast) -> Self {
        let job = cast.job_of(process);
        let program = job.map_or_else(|| process.program_name(), |job| job.program.clone());
        let rest = match &process.workload {
            Some(workload) if spans_hosts(process) => format!("({workload})"),
            _ => format!("(PID {})", job.map_or(process.pid, |job| job.pid)),
        };
        Self {
            program: format!("{:.80}", program.value().map_or("a job", |program| program)).into(),
            rest: rest.into(),
            launch: Launch::of_job(job, process),
        }
    }

    /// Returns the arguments in which the job differs from other runs of its program.
    pub fn arguments(&self, sweeps: &Sweeps) -> Option<Text> {
        sweeps.difference(self.launch.as_ref()?)
    }

    /// Returns the whole name, such as `torchrun train.py --lr 3e-4 (slurm 8812)`.
    pub fn with(&self, arguments: Option<&Text>) -> Text {
        let arguments = arguments.map(|it| format!(" {it}")).unwrap_or_default();
        format!("{}{arguments} {}", self.program, self.rest).into()
    }
}
