//! A job as one row, which opens into its processes.

use std::collections::HashMap;

use super::{ProcessRef, Row};
use crate::llm::summaries;
use crate::snapshot::network::Traffic;
use crate::snapshot::{Job, Process, Reading, Text};
use crate::ui::state::{HostView, JobKey, RowKey, State};
use crate::ui::status::why_hint;

pub struct JobRow<'a> {
    /// The job's host, and the job. Of a job that spans hosts, this is the part that stands for it.
    pub host: &'a HostView,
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
    fn new(host: &'a HostView, job: &'a Job, members: Vec<ProcessRef<'a>>) -> Option<Self> {
        let largest =
            *members.iter().rev().max_by_key(|member| member.process.memory_bytes.get())?;
        let of_host = members.iter().filter(|member| std::ptr::eq(member.gpu_ref.host, host));
        let own = of_host.map(|member| member.process).find(|it| it.pid == job.pid);
        let whole = job.as_whole();
        // A launcher on another host or in a recording is known only by its program.
        let unseen = || Process { command: job.program.clone(), ..Process::new(job.pid) };
        let top = own.or(host.snapshot.tree.get(job.pid)).cloned();
        let sum = |size: fn(&Process) -> &Reading<u64>| {
            Reading::total(members.iter().map(|member| size(member.process)), u64::saturating_add)
        };
        let summary = Process {
            user: job.user.clone(),
            started: job.started.clone(),
            workload: job.workload.clone(),
            busy_percent: whole.busy_percent.clone(),
            memory_bytes: whole.memory_bytes.clone(),
            cpu_percent: whole.cpu_percent.clone(),
            system_memory_bytes: sum(|process| &process.system_memory_bytes),
            host_memory_bytes: sum(|process| &process.host_memory_bytes),
            engines: largest.process.engines.clone(),
            compute: true,
            leftover: job.leftover,
            ..top.unwrap_or_else(unseen)
        };
        Some(Self { host, job, members, largest, summary, is_open: false })
    }

    pub fn summary(&self) -> ProcessRef<'_> {
        ProcessRef { gpu_ref: self.largest.gpu_ref, process: &self.summary }
    }

    pub fn key(&self) -> RowKey {
        match self.job.has_parts() {
            true => RowKey::Job(JobKey::of(self.job, &self.host.snapshot)),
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
        // The selected GPU's advice already stands above the table.
        let is_new =
            |&advice: &&str| state.selected_gpu().and_then(|it| it.gpu.advice()) != Some(advice);
        let advice =
            verdict.filter(|_| self.is_open).and_then(|it| it.advice.as_deref()).filter(is_new);
        // The traffic is the host's, so it stands only beside a job that may be making it.
        let has_ranks = self.members.iter().any(|member| member.process.rank.is_some());
        let is_notable = |it: &&Traffic| {
            self.is_open || self.job.span.is_some() || (has_ranks && it.is_moving())
        };
        let traffic = self.host.snapshot.traffic_of(self.job).filter(is_notable);
        let traffic = traffic.and_then(|it| it.phrase(state.settings.units));
        let remarks = evidence.into_iter().chain(advice.map(|advice| format!("→ {advice}")));
        let remarks = remarks.chain(traffic.map(|traffic| format!("└ {traffic}")));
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
    let (mut jobs, mut places) = (Vec::new(), HashMap::new());
    for (host, job) in hosts.iter().flat_map(|it| it.snapshot.jobs.iter().map(move |job| (it, job)))
    {
        let place = *places.entry(JobKey::of(job, &host.snapshot)).or_insert(jobs.len());
        if place == jobs.len() {
            jobs.push((host, job, Vec::new()));
        } else if host.snapshot.stands_for(job) {
            (jobs[place].0, jobs[place].1) = (host, job);
        }
        jobs[place].2.extend(members.remove(&key(host, &job.id)).unwrap_or_default());
    }
    let job_rows = jobs.into_iter().filter_map(|(host, job, own)| JobRow::new(host, job, own));
    rows.extend(job_rows.map(|row| Row::Job(Box::new(row))));
    // A snapshot from a recording or another host may lack the job that a process names.
    let mut strays: Vec<_> = members.into_values().flatten().collect();
    strays.sort_by_key(|stray| stray.process.pid);
    rows.extend(strays.into_iter().map(Row::Process));
    rows
}
