//! A job as one row, which opens into its processes.

use std::collections::HashMap;

use super::{ProcessRef, Row};
use crate::llm::summaries;
use crate::snapshot::{Job, Process, Reading, Text};
use crate::ui::state::{HostView, JobKey, RowKey, State};
use crate::ui::status::why_hint;

pub struct JobRow<'a> {
    pub job: &'a Job,
    /// The job's processes on the listed GPUs. The list is never empty.
    pub members: Vec<ProcessRef<'a>>,
    /// The member that holds the most GPU memory.
    largest: ProcessRef<'a>,
    /// The job's figures in the form of a process, which is what the table's columns read.
    summary: Process,
    pub is_open: bool,
}

impl<'a> JobRow<'a> {
    fn new(job: &'a Job, members: Vec<ProcessRef<'a>>) -> Option<Self> {
        let largest =
            *members.iter().rev().max_by_key(|member| member.process.memory_bytes.get())?;
        let own = members.iter().map(|member| member.process).find(|it| it.pid == job.pid);
        // A launcher on another host or in a recording is known only by its program.
        let unseen = || Process { command: job.program.clone(), ..Process::new(job.pid) };
        let top = own.or(largest.gpu_ref.host.snapshot.tree.get(job.pid)).cloned();
        let sum = |size: fn(&Process) -> &Reading<u64>| {
            Reading::total(members.iter().map(|member| size(member.process)), u64::saturating_add)
        };
        let summary = Process {
            user: job.user.clone(),
            started: job.started.clone(),
            workload: job.workload.clone(),
            busy_percent: job.busy_percent.clone(),
            memory_bytes: job.memory_bytes.clone(),
            cpu_percent: job.cpu_percent.clone(),
            system_memory_bytes: sum(|process| &process.system_memory_bytes),
            host_memory_bytes: sum(|process| &process.host_memory_bytes),
            engines: largest.process.engines.clone(),
            compute: true,
            leftover: job.leftover,
            ..top.unwrap_or_else(unseen)
        };
        Some(Self { job, members, largest, summary, is_open: false })
    }

    pub fn summary(&self) -> ProcessRef<'_> {
        ProcessRef { gpu_ref: self.largest.gpu_ref, process: &self.summary }
    }

    pub fn key(&self) -> RowKey {
        let host = self.largest.gpu_ref.host.snapshot.host.name.clone();
        match self.job.has_parts() {
            true => RowKey::Job(JobKey { host, id: self.job.id.clone() }),
            false => RowKey::Process(self.largest.key()),
        }
    }

    /// Returns the job's row, the remarks about the job, and its processes if it is open. A job
    /// opens by itself when the filter matches only its processes, and has no rows when nothing
    /// matches.
    pub fn unfold(mut self, words: &[String], state: &State) -> Vec<Row<'a>> {
        let is_match = self.summary().matches(words, state);
        let matches = |member: &ProcessRef<'_>| is_match || member.matches(words, state);
        let mut members: Vec<_> = self.members.iter().copied().filter(matches).collect();
        if members.is_empty() {
            return Vec::new();
        }
        self.is_open = self.job.has_parts() && (!is_match || state.opened.contains(&self.key()));
        members.retain(|_| self.is_open);
        members.sort_by_key(|member| (member.process.rank, member.gpu_ref.gpu.index));
        let verdict = self.job.verdict.value().filter(|verdict| self.is_open || verdict.lagging);
        let evidence = verdict.map(|verdict| {
            let hint = why_hint(verdict).unwrap_or_default();
            format!("└ {}{hint}", verdict.explanation(state.settings.units))
        });
        let advice = verdict.and_then(|verdict| verdict.advice.as_ref()).filter(|_| self.is_open);
        let remarks = evidence.into_iter().chain(advice.map(|advice| format!("→ {advice}")));
        let below = self.models(state).into_iter().chain(remarks.map(Row::Remark));
        let below = below.chain(members.into_iter().map(Row::Member));
        [Row::Job(Box::new(self))].into_iter().chain(below).collect()
    }

    fn models(&self, state: &State) -> Vec<Row<'a>> {
        let processes = self.members.iter().map(|member| member.process);
        let row = |(process, text): (&Process, String)| {
            let member = self.members.iter().find(|member| member.process.pid == process.pid)?;
            Some(Row::Model(*member, text))
        };
        summaries(processes, state.settings.units).into_iter().filter_map(row).collect()
    }
}

/// Makes a row for each job, and for each process that belongs to no job.
pub fn gather<'a>(
    hosts: &'a [HostView],
    processes: impl Iterator<Item = ProcessRef<'a>>,
) -> Vec<Row<'a>> {
    let key = |host: &'a HostView, job: &'a Text| (&host.snapshot.host.name, job);
    let (mut rows, mut members) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for process_ref in processes {
        match &process_ref.process.job {
            Some(id) => {
                members.entry(key(process_ref.gpu_ref.host, id)).or_default().push(process_ref)
            }
            None => rows.push(Row::Process(process_ref)),
        }
    }
    for host in hosts {
        for job in &host.snapshot.jobs {
            let own = members.remove(&key(host, &job.id)).unwrap_or_default();
            rows.extend(JobRow::new(job, own).map(|row| Row::Job(Box::new(row))));
        }
    }
    // A snapshot from a recording or another host may lack the job that a process names.
    let mut strays: Vec<_> = members.into_values().flatten().collect();
    strays.sort_by_key(|stray| stray.process.pid);
    rows.extend(strays.into_iter().map(Row::Process));
    rows
}
