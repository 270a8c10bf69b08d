//! The process table's rows: filtered, sorted and grouped.

mod jobs;

use std::cmp::Ordering;
use std::slice;

pub use self::jobs::JobRow;
use super::series::{PROCESS_SECONDS, ProcessSeries, Window};
use super::state::{GpuRef, Grouping, Pane, ProcessKey, RowKey, Screen, State};
use crate::presentation::columns::{Column, DASH};
use crate::snapshot::Process;
use crate::snapshot::units::Units;

/// A process together with its GPU and host.
#[derive(Clone, Copy)]
pub struct ProcessRef<'a> {
    pub gpu_ref: GpuRef<'a>,
    pub process: &'a Process,
}

impl<'a> ProcessRef<'a> {
    fn all_on(gpu_ref: GpuRef<'a>) -> impl Iterator<Item = Self> {
        gpu_ref.gpu.processes.items().iter().map(move |process| Self { gpu_ref, process })
    }

    pub fn cell(self, column: Column, units: Units) -> String {
        column.cell(self.gpu_ref.gpu, self.process, self.gpu_ref.host.snapshot.time, units)
    }

    pub fn key(self) -> ProcessKey {
        ProcessKey {
            gpu: self.gpu_ref.key(),
            pid: self.process.pid,
            start_ticks: self.process.start_ticks,
        }
    }

    pub fn is(self, key: &ProcessKey) -> bool {
        (self.process.pid, self.process.start_ticks) == (key.pid, key.start_ticks)
            && self.gpu_ref.is(&key.gpu)
    }

    /// The process's series, and the window of time that they cover.
    pub fn series(self) -> Option<(&'a ProcessSeries, Window)> {
        let series = self.gpu_ref.series()?.processes.get(&self.process.pid)?;
        Some((series, self.gpu_ref.window(PROCESS_SECONDS)))
    }

    /// Whether every word occurs in the process's PID, user, workload, command or host.
    fn matches(self, words: &[String], state: &State) -> bool {
        words.iter().all(|word| self.searched_text(state).contains(word))
    }

    fn searched_text(self, state: &State) -> String {
        let columns = [Column::Pid, Column::User, Column::Workload, Column::Command];
        let mut parts = columns.map(|column| self.cell(column, state.settings.units)).to_vec();
        parts.push(self.process.short_label());
        if state.look.remote {
            parts.push(self.gpu_ref.host.snapshot.host.name.to_string());
        }
        parts.join(" ").to_lowercase()
    }
}

pub enum Row<'a> {
    /// The heading above the processes of one user or workload.
    Group(Group),
    Job(Box<JobRow<'a>>),
    /// A line of evidence or advice about the job above it.
    Remark(String),
    /// A line about a model that the job above it serves, with a process that runs the model.
    Model(ProcessRef<'a>, String),
    /// A process of the open job above it.
    Member(ProcessRef<'a>),
    Process(ProcessRef<'a>),
}

pub struct Group {
    pub name: String,
    pub processes: usize,
    pub busy_percent: Option<f64>,
    pub memory_bytes: Option<f64>,
}

impl<'a> Row<'a> {
    /// The process that the row's cells show. For a job, this process sums the job up.
    pub fn process_ref(&self) -> Option<ProcessRef<'_>> {
        match self {
            Self::Job(row) => Some(row.summary()),
            _ => self.members().first().copied(),
        }
    }

    /// The GPU processes that the row stands for.
    pub fn members(&self) -> &[ProcessRef<'a>] {
        match self {
            Self::Job(row) => &row.members,
            Self::Member(process_ref) | Self::Process(process_ref) => slice::from_ref(process_ref),
            Self::Group(_) | Self::Remark(_) | Self::Model(..) => &[],
        }
    }

    /// The row's identity, or `None` if the row cannot be selected.
    pub fn key(&self) -> Option<RowKey> {
        match self {
            Self::Job(row) => Some(row.key()),
            _ => Some(RowKey::Process(self.process_ref()?.key())),
        }
    }

    /// How any of the row's processes has lately used the video engines.
    pub fn video_text(&self) -> Option<&'static str> {
        self.members().iter().find_map(|member| member.series()?.0.video_text())
    }

    pub fn series(&self) -> Option<(&'a ProcessSeries, Window)> {
        let member = self.members().first()?;
        match self {
            Self::Job(row) if row.job.has_parts() => {
                let series = row.host.series.jobs.get(&row.job.id)?;
                Some((series, row.host.series.window(PROCESS_SECONDS)))
            }
            _ => member.series(),
        }
    }
}

impl State {
    /// Whether the table lists only the selected GPU's processes.
    pub fn is_narrowed(&self) -> bool {
        self.only_selected_gpu || self.screen == Screen::Gpu(Pane::Charts)
    }

    pub fn selected_process(&self) -> Option<ProcessRef<'_>> {
        let Some(RowKey::Process(key)) = &self.row else { return None };
        let gpu_ref = self.gpu_refs().find(|gpu_ref| gpu_ref.is(&key.gpu))?;
        ProcessRef::all_on(gpu_ref).find(|process_ref| process_ref.is(key))
    }

    /// The rows that there would be with no filter and no headings, in no order.
    pub fn unfiltered_rows(&self) -> Vec<Row<'_>> {
        let processes = self.gpu_refs().flat_map(ProcessRef::all_on);
        match self.grouping {
            Grouping::Job => self.unfolded(jobs::gather(self.hosts(), processes), &[]),
            _ => processes.map(Row::Process).collect(),
        }
    }

    fn unfolded<'a>(&self, rows: Vec<Row<'a>>, words: &[String]) -> Vec<Row<'a>> {
        let with_its_parts = |row| match row {
            Row::Job(job) => job.unfold(words, self),
            other => vec![other],
        };
        rows.into_iter().flat_map(with_its_parts).collect()
    }

    pub fn rows(&self) -> Vec<Row<'_>> {
        let words = self.filter_words();
        let only = self.selected_gpu().filter(|_| self.is_narrowed());
        let gpu_refs = self.gpu_refs().filter(|&it| only.is_none_or(|only| only.is_same(it)));
        let processes = gpu_refs.flat_map(ProcessRef::all_on);
        let mut rows = match self.grouping {
            Grouping::Job => jobs::gather(self.hosts(), processes),
            _ => processes.map(Row::Process).collect(),
        };
        rows.retain(|row| !matches!(row, Row::Process(it) if !it.matches(&words, self)));
        rows.sort_by(|a, b| {
            let [a, b] = [a, b].map(|row| row.process_ref().map(|it| (it.gpu_ref.gpu, it.process)));
            let order = a.zip(b).map_or(Ordering::Equal, |(a, b)| self.settings.sort.compare(a, b));
            if self.settings.reverse { order.reverse() } else { order }
        });
        match self.grouping {
            Grouping::None => rows,
            Grouping::Job => self.unfolded(rows, &words),
            Grouping::User => self.under_headings(&rows, Column::User),
            Grouping::Workload => self.under_headings(&rows, Column::Workload),
        }
    }

    /// Groups processes by their text in `column`. The groups are in the order of their first
    /// members.
    fn under_headings<'a>(&self, rows: &[Row<'a>], column: Column) -> Vec<Row<'a>> {
        let mut groups: Vec<(String, Vec<ProcessRef<'a>>)> = Vec::new();
        for &process_ref in rows.iter().flat_map(Row::members) {
            let name = process_ref.cell(column, self.settings.units);
            match groups.iter_mut().find(|(known, _)| *known == name) {
                Some((_, members)) => members.push(process_ref),
                None => groups.push((name, vec![process_ref])),
            }
        }
        let with_heading = |(name, members): (String, Vec<_>)| {
            std::iter::once(Row::Group(Group::of(&name, &members)))
                .chain(members.into_iter().map(Row::Process))
        };
        groups.into_iter().flat_map(with_heading).collect()
    }
}

impl Group {
    fn of(name: &str, members: &[ProcessRef<'_>]) -> Self {
        let sum = |amount: fn(&Process) -> Option<f64>| {
            members.iter().filter_map(|member| amount(member.process)).reduce(|a, b| a + b)
        };
        Self {
            name: if name.is_empty() || name == DASH { "(none)" } else { name }.into(),
            processes: members.len(),
            busy_percent: sum(|process| process.busy_percent.get()),
            memory_bytes: sum(|process| Some(process.memory_bytes.get()? as f64)),
        }
    }
}
