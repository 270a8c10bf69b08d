//! The process table's rows: filtered, sorted and grouped.

use std::collections::HashMap;

use super::state::{GpuRef, Grouping, Pane, ProcessKey, Screen, State};
use crate::model::Process;
use crate::model::history::{PROCESS_SECONDS, ProcessHistory, Window};
use crate::presentation::columns::{Column, DASH};

#[derive(Clone, Copy)]
pub struct ProcessRef<'a> {
    pub gpu_ref: GpuRef<'a>,
    pub process: &'a Process,
}

impl<'a> ProcessRef<'a> {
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

    /// With the time that it covers.
    pub fn history(self) -> Option<(&'a ProcessHistory, Window)> {
        let history = self.gpu_ref.history()?.processes.get(&self.process.pid)?;
        Some((history, self.gpu_ref.window(PROCESS_SECONDS)))
    }

    /// Every word must occur in its PID, user, workload, command or host.
    fn matches(self, words: &[String], state: &State) -> bool {
        words.is_empty() || {
            let columns = [Column::Pid, Column::User, Column::Workload, Column::Command];
            let mut text = columns
                .map(|column| column.cell(self.gpu_ref.gpu, self.process, state.settings.units))
                .join(" ");
            text.extend([" ", &self.process.short_label()]);
            text.extend(
                state
                    .look
                    .remote
                    .then_some([" ", &self.gpu_ref.host.snapshot.host.name])
                    .into_iter()
                    .flatten(),
            );
            let text = text.to_lowercase();
            words.iter().all(|word| text.contains(word))
        }
    }
}

pub enum Row<'a> {
    Group(Group),
    Process(ProcessRef<'a>),
}

pub struct Group {
    pub name: String,
    pub processes: usize,
    pub busy_percent: Option<f64>,
    pub memory_bytes: Option<f64>,
}

impl<'a> Row<'a> {
    pub fn process_ref(&self) -> Option<ProcessRef<'a>> {
        match *self {
            Self::Process(process_ref) => Some(process_ref),
            Self::Group(_) => None,
        }
    }
}

impl State {
    pub fn is_narrowed(&self) -> bool {
        self.only_selected_gpu || self.screen == Screen::Gpu(Pane::Charts)
    }

    pub fn selected_process(&self) -> Option<ProcessRef<'_>> {
        let key = self.process.as_ref()?;
        let gpu_ref = self.gpu_refs().find(|gpu_ref| gpu_ref.is(&key.gpu))?;
        gpu_ref
            .gpu
            .processes
            .items()
            .iter()
            .map(|process| ProcessRef { gpu_ref, process })
            .find(|process_ref| process_ref.is(key))
    }

    pub fn rows(&self) -> Vec<Row<'_>> {
        let words: Vec<String> = self.filter.split_whitespace().map(str::to_lowercase).collect();
        let gpu_refs: Vec<GpuRef<'_>> = if self.is_narrowed() {
            self.selected_gpu().into_iter().collect()
        } else {
            self.gpu_refs().collect()
        };
        let all = gpu_refs.into_iter().flat_map(|gpu_ref| {
            gpu_ref.gpu.processes.items().iter().map(move |process| ProcessRef { gpu_ref, process })
        });
        let mut process_refs: Vec<ProcessRef<'_>> =
            all.filter(|process_ref| process_ref.matches(&words, self)).collect();
        process_refs.sort_by(|a, b| {
            let order =
                self.settings.sort.compare((a.gpu_ref.gpu, a.process), (b.gpu_ref.gpu, b.process));
            if self.settings.reverse { order.reverse() } else { order }
        });
        let column = match self.grouping {
            Grouping::None => return process_refs.into_iter().map(Row::Process).collect(),
            Grouping::User => Column::User,
            Grouping::Workload => Column::Workload,
        };
        // Groups come in the order of their first members.
        let (mut places, mut groups) =
            (HashMap::new(), Vec::<(String, Vec<ProcessRef<'_>>)>::new());
        for process_ref in process_refs {
            let name =
                column.cell(process_ref.gpu_ref.gpu, process_ref.process, self.settings.units);
            let place = *places.entry(name.clone()).or_insert_with(|| {
                groups.push((name, Vec::new()));
                groups.len() - 1
            });
            groups[place].1.push(process_ref);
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
