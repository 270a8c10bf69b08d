//! Sums each host up in one line, for the fleet view: a cell for each GPU, and what is wrong.

use std::cmp::Reverse;

use ratatui::style::Style;

use super::state::{GpuRef, HostView, State};
use super::status::{Level, Status};
use super::theme::Theme;
use crate::diagnosis::alike::{self, Lack};
use crate::presentation::text::spark;
use crate::snapshot::text::join;
use crate::snapshot::{Snapshot, Verdict};

/// A GPU in its host's line. Each kind has a symbol of its own, so that none needs colour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    /// The GPU works, at this load in percent.
    Working(f64),
    /// The GPU neither works nor is free, as when it is reserved or its job has just started.
    Idle,
    Free,
    /// The GPU spins while it waits for a rank that hangs.
    HeldBack,
    Warning,
    Alarm,
    Unread,
    /// The host lacks a GPU that the hosts like it have.
    Missing,
}

impl Cell {
    pub const EXAMPLES: [Self; 8] = [
        Self::Working(75.0),
        Self::Idle,
        Self::Free,
        Self::HeldBack,
        Self::Warning,
        Self::Alarm,
        Self::Unread,
        Self::Missing,
    ];

    pub fn of(gpu_ref: GpuRef<'_>) -> Self {
        let GpuRef { host, gpu } = gpu_ref;
        let job = gpu.main_process().and_then(|process| host.snapshot.job_of(process));
        let in_hang = gpu.verdict.value().filter(|_| {
            job.and_then(|it| it.verdict.value()).is_some_and(Verdict::is_blamed_stall)
        });
        match Status::of(gpu_ref).level {
            _ if gpu.state.is_unreadable() => Self::Unread,
            _ if in_hang.is_some_and(|verdict| verdict.lagging) => Self::Alarm,
            _ if in_hang.is_some_and(Verdict::may_spin) => Self::HeldBack,
            Level::Alarm => Self::Alarm,
            Level::Warning => Self::Warning,
            _ if gpu.memory.runs_out_soon() => Self::Warning,
            Level::Free => Self::Free,
            Level::Working if !gpu.is_free() => Self::Working(gpu.work_percent().unwrap_or(0.0)),
            _ => Self::Idle,
        }
    }

    pub fn urgency(self) -> Urgency {
        match self {
            Self::Working(_) | Self::Idle | Self::Free => Urgency::None,
            Self::HeldBack => Urgency::HeldBack,
            Self::Warning => Urgency::Warning,
            Self::Alarm | Self::Unread | Self::Missing => Urgency::Alarm,
        }
    }

    pub fn needs_attention(self) -> bool {
        self.urgency() != Urgency::None
    }

    pub fn symbol(self) -> char {
        match self {
            Self::Working(load) => spark(load / 100.0),
            Self::Idle => 'o',
            Self::Free => '·',
            Self::HeldBack => '~',
            Self::Warning => '*',
            Self::Alarm => '!',
            Self::Unread => '?',
            Self::Missing => 'x',
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Working(_) => "works; the height is its load",
            Self::Idle => "idle, but taken or asleep",
            Self::Free => "free",
            Self::HeldBack => "spins, and waits for a rank that hangs",
            Self::Warning => "slowed or wasted, as when starved",
            Self::Alarm => "hot, hung, stalled, or has a fault",
            Self::Unread => "lost, or cannot be read",
            Self::Missing => "missing; the hosts like this one have it",
        }
    }

    pub fn style(self, theme: &Theme) -> Style {
        match self {
            Self::Working(_) => theme.accent,
            Self::Idle => theme.muted,
            Self::Free => theme.good,
            Self::HeldBack | Self::Warning => theme.warning,
            Self::Alarm | Self::Unread | Self::Missing => theme.alarm,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    None,
    /// The GPUs only wait for others, whose hosts come first.
    HeldBack,
    Warning,
    Alarm,
}

pub struct HostLine<'a> {
    pub host: &'a HostView,
    pub gpus: Vec<(GpuRef<'a>, Cell)>,
    pub lack: Option<Lack>,
    pub urgency: Urgency,
}

impl<'a> HostLine<'a> {
    fn of(host: &'a HostView, lack: Option<Lack>, state: &State) -> Self {
        let gpu_refs = host.snapshot.gpus.iter().map(|gpu| GpuRef { host, gpu });
        let shown = gpu_refs.filter(|&gpu_ref| !state.is_hidden(gpu_ref));
        let gpus = Vec::from_iter(shown.map(|gpu_ref| (gpu_ref, Cell::of(gpu_ref))));
        let urgency = match lack.is_some() || is_down(&host.snapshot) {
            true => Urgency::Alarm,
            false => gpus.iter().map(|(_, cell)| cell.urgency()).max().unwrap_or(Urgency::None),
        };
        Self { host, gpus, lack, urgency }
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell> {
        let missing = self.lack.map_or(0, |lack| lack.usual - lack.present);
        self.gpus.iter().map(|&(_, cell)| cell).chain(std::iter::repeat_n(Cell::Missing, missing))
    }

    /// The GPU that most needs attention, or else the first that works.
    pub fn main_gpu(&self) -> Option<(GpuRef<'a>, Cell)> {
        let rank =
            |&(_, cell): &(GpuRef<'_>, Cell)| (cell.urgency(), matches!(cell, Cell::Working(_)));
        self.gpus.iter().copied().rev().max_by_key(rank)
    }

    /// Counts the GPUs that do not simply work, the most urgent first, as in "1 hot, 4 free".
    pub fn summary(&self) -> String {
        let mut gpus = self.gpus.clone();
        gpus.sort_by_key(|(_, cell)| Reverse(cell.urgency()));
        let mut counts = Vec::<(String, usize)>::new();
        counts.extend(self.lack.map(|lack| ("missing".into(), lack.usual - lack.present)));
        for (gpu_ref, cell) in gpus {
            let word = match (cell, Status::of(gpu_ref)) {
                (Cell::Working(_), _) => continue,
                (Cell::Warning, status) if !status.needs_attention() => "filling up".into(),
                (_, status) => status.word,
            };
            match counts.iter_mut().find(|(known, _)| *known == word) {
                Some((_, count)) => *count += 1,
                None => counts.push((word, 1)),
            }
        }
        let waiting = self.host.snapshot.queue.len();
        counts.extend((waiting > 0).then(|| ("in the queue".into(), waiting)));
        join(counts.iter().map(|(word, count)| format!("{count} {word}")), ", ")
    }

    pub fn users(&self) -> String {
        let jobs = self.host.snapshot.jobs.iter();
        once_each(jobs.filter_map(|job| Some(job.user.value()?.to_string())))
    }

    /// Names each job by its number in Slurm, or else by its program.
    pub fn jobs(&self) -> String {
        once_each(self.host.snapshot.jobs.iter().map(|job| match job.slurm_id() {
            Some(id) => format!("slurm {id}"),
            None => job.label(),
        }))
    }

    fn matches(&self, words: &[String]) -> bool {
        let name = self.host.snapshot.host.name.to_string();
        let problem = self.host.snapshot.host.unreachable.as_ref();
        let state = problem.map_or_else(|| self.summary(), |why| format!("silent {why}"));
        let text = [name, state, self.users(), self.jobs()].join(" ").to_lowercase();
        words.iter().all(|word| text.contains(word))
    }
}

fn once_each(names: impl Iterator<Item = String>) -> String {
    let mut names = Vec::from_iter(names);
    names.sort();
    names.dedup();
    names.join(", ")
}

pub fn is_down(snapshot: &Snapshot) -> bool {
    snapshot.host.unreachable.is_some() && !snapshot.host.is_connecting()
}

impl State {
    /// A line for each host that matches the filter, those that need attention first.
    pub fn host_lines(&self) -> Vec<HostLine<'_>> {
        let lacks = match self.look.has_all_gpus {
            true => alike::lacks(self.hosts().iter().map(|host| &host.snapshot)),
            false => vec![None; self.hosts().len()],
        };
        let lines =
            self.hosts().iter().zip(lacks).map(|(host, lack)| HostLine::of(host, lack, self));
        let words = self.filter_words();
        let mut lines =
            Vec::from_iter(lines.filter(|line| words.is_empty() || line.matches(&words)));
        // A host whose whole name has been typed comes before those whose names only contain it.
        let is_named = |line: &HostLine<'_>| {
            line.host.snapshot.host.name.eq_ignore_ascii_case(self.filter.trim())
        };
        lines.sort_by_key(|line| Reverse((is_named(line), line.urgency)));
        lines
    }

    /// The place of the host that the user has chosen, or else the first.
    pub fn selected_line(&self, lines: &[HostLine<'_>]) -> usize {
        let is_chosen =
            |line: &HostLine<'_>| self.host.as_ref() == Some(&line.host.snapshot.host.name);
        lines.iter().position(is_chosen).unwrap_or(0)
    }
}
