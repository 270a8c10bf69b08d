//! A snapshot as tables for people to read.

use std::collections::BTreeMap;
use std::fmt;

use strum::IntoEnumIterator;
use unicode_width::UnicodeWidthStr;

use crate::llm::{server_hint, summaries};
use crate::presentation::DEMO_LABEL;
use crate::presentation::columns::{Column, DASH, age, figure};
use crate::presentation::phrases::{fan_text, memory_text, power_text, state_word, status_word};
use crate::presentation::table::Align::{Left, Right};
use crate::presentation::table::Overflow::{Cut, Wrap};
use crate::presentation::table::Table;
use crate::presentation::text::{cut, ranges, wrap};
use crate::snapshot::reading::Explained;
use crate::snapshot::text::join;
use crate::snapshot::units::Units;
use crate::snapshot::{Gpu, GpuState, Process, ProcessState, Reason, Snapshot, Unit};

/// The least useful first.
const SPARE_OF_PROCESSES: [Column; 6] = [
    Column::HostMemory,
    Column::Parent,
    Column::Engine,
    Column::Cpu,
    Column::Workload,
    Column::Age,
];

pub struct Readable<'a> {
    pub snapshot: &'a Snapshot,
    pub units: Units,
    /// Absent where stdout is no terminal, and then nothing is left out.
    pub width: Option<u16>,
    /// When it was taken, if that is not now.
    pub time: Option<String>,
}

impl fmt::Display for Readable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (snapshot, name) = (self.snapshot, &self.snapshot.host.name);
        let opening = join(self.time.iter().cloned().chain([name.to_string()]), "   ");
        if let Some(why) = &snapshot.host.unreachable {
            return self.sentence(f, &format!("{opening}: {why}"));
        }
        let label = snapshot.demo.then(|| DEMO_LABEL.to_owned());
        let heading = [opening].into_iter().chain(label).chain(snapshot.versions());
        self.heading(f, heading.chain(snapshot.host.load(self.units)))?;
        let tables = [
            self.gpus().fit(self.width, &["ADDRESS", "FAN", "CLOCK", "POWER", "TEMP"], Cut),
            self.engines().fit(self.width, &["ENGINES"], Wrap),
            self.processes().fit(self.width, &SPARE_OF_PROCESSES.map(Column::header), Cut),
            self.jobs().fit(self.width, &["CPU", "AGE", "BUSY", "GPU MEM"], Cut),
        ];
        for table in tables.iter().filter(|table| !table.is_empty()) {
            write!(f, "\n{table}")?;
        }
        for job in &self.snapshot.jobs {
            if let Some(verdict) = job.verdict.value().filter(|verdict| verdict.lagging) {
                self.sentence(f, &format!("Job {}: {}", job.pid, verdict.explanation(self.units)))?;
            }
        }
        self.servers(f)?;
        for remarks in [self.by_remark(advice_on), self.by_remark(notes_on)] {
            if !remarks.is_empty() {
                writeln!(f)?;
            }
            for (remark, gpus) in remarks {
                self.sentence(f, &format!("GPU {}: {remark}", join(gpus, ",")))?;
            }
        }
        Ok(())
    }
}

impl Readable<'_> {
    fn heading(
        &self,
        f: &mut fmt::Formatter<'_>,
        parts: impl Iterator<Item = String>,
    ) -> fmt::Result {
        let (width, mut lines) = (self.width.map_or(usize::MAX, usize::from), Vec::<String>::new());
        for part in parts {
            match lines.last_mut().filter(|line| line.width() + 3 + part.width() <= width) {
                Some(line) => line.extend(["   ", &part]),
                None => lines.push(part),
            }
        }
        lines.iter().try_for_each(|line| writeln!(f, "{}", cut(line, width)))
    }

    fn sentence(&self, f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
        let lines = wrap(text, self.width.map_or(u16::MAX, |width| width.saturating_sub(2)));
        writeln!(f, "{}", join(lines.iter().map(|line| line.trim_end()), "\n  "))
    }

    fn servers(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |(process, summary): (&Process, String)| {
            let inference = process.inference.as_ref()?;
            Some(format!("{} {}, {summary}", inference.engine.title(), inference.server_pid))
        };
        let summaries = summaries(self.snapshot.processes(), self.units);
        let unasked = self.snapshot.unasked_server().filter(|_| self.time.is_none());
        let hint = unasked.map(|kind| server_hint(kind, "--servers"));
        let lines: Vec<String> = summaries.into_iter().filter_map(line).chain(hint).collect();
        if !lines.is_empty() {
            writeln!(f)?;
        }
        lines.iter().try_for_each(|line| self.sentence(f, line))
    }

    fn gpus(&self) -> Table {
        let headers =
            [("GPU", Right), ("NAME", Left), ("ADDRESS", Left), ("BUSY", Right), ("MEMORY", Right)];
        let sensors =
            [("TEMP", Right), ("POWER", Right), ("FAN", Right), ("CLOCK", Right), ("STATE", Left)];
        let mut table = Table::new(headers.into_iter().chain(sensors));
        for gpu in &self.snapshot.gpus {
            table.row([
                gpu.index.to_string(),
                gpu.short_name().into(),
                gpu.id.to_string(),
                figure(&gpu.busy_percent, Unit::Percent, self.units),
                memory_text(gpu, self.units),
                figure(&gpu.temperature_celsius, Unit::Celsius, self.units),
                power_text(gpu, self.units),
                fan_text(gpu, self.units).unwrap_or_else(|| DASH.into()),
                figure(&gpu.clock_mhz, Unit::Mhz, self.units),
                if gpu.reservation.is_some() {
                    status_word(gpu, self.snapshot)
                } else {
                    state_word(gpu)
                }
                .into(),
            ]);
            for (number, partition) in gpu.partitions.iter().enumerate() {
                let cells = [
                    format!("{}:{number}", gpu.index),
                    partition.name.to_string(),
                    String::new(),
                    figure(&partition.busy_percent, Unit::Percent, self.units),
                    memory_text(&partition.as_gpu(gpu), self.units),
                ];
                let no_sensors = std::iter::repeat_n(String::new(), sensors.len() - 1);
                table.row(
                    cells.into_iter().chain(no_sensors).chain([partition.state_word().into()]),
                );
            }
        }
        table
    }

    fn engines(&self) -> Table {
        let mut table = Table::new([("GPU", Right), ("ENGINES", Left), ("EVIDENCE", Left)]);
        for gpu in &self.snapshot.gpus {
            let measured = gpu
                .engines
                .items()
                .iter()
                .filter(|engine| engine.busy_percent.get().is_some_and(|busy| busy >= 0.5));
            let engines = join(
                measured.map(|e| {
                    format!("{} {}", e.name, figure(&e.busy_percent, Unit::Percent, self.units))
                }),
                ", ",
            );
            let verdict = gpu.verdict.value();
            let evidence =
                verdict.map(|verdict| verdict.explanation(self.units)).unwrap_or_default();
            if !(engines.is_empty() && evidence.is_empty()) {
                table.row([gpu.index.to_string(), engines, evidence]);
            }
        }
        table
    }

    fn processes(&self) -> Table {
        let columns = || Column::iter().filter(|&column| column != Column::SystemMemory);
        let mut table = Table::new(
            columns().map(|column| (column.header(), if column.is_text() { Left } else { Right })),
        );
        for gpu in &self.snapshot.gpus {
            for process in gpu.processes.items() {
                table.row(columns().map(|column| match column {
                    // A terminal would show little but the path.
                    Column::Command if self.width.is_some() => process.short_label(),
                    _ => column.cell(gpu, process, self.snapshot.time, self.units),
                }));
            }
        }
        table
    }

    /// Only those that the table of processes does not show whole.
    fn jobs(&self) -> Table {
        let who = [("JOB", Right), ("USER", Left), ("GPUS", Right), ("AGE", Right)];
        let usage = [("BUSY", Right), ("GPU MEM", Right), ("CPU", Right)];
        let mut table =
            Table::new(who.into_iter().chain(usage).chain([("STATE", Left), ("PROGRAM", Left)]));
        for job in self.snapshot.jobs.iter().filter(|job| job.has_parts()) {
            let gpus: Vec<u32> = self.snapshot.gpus_of(job).map(|gpu| gpu.index).collect();
            table.row([
                job.pid.to_string(),
                job.user.value().map_or(DASH, |user| user).into(),
                ranges(&gpus),
                age(&job.started, self.snapshot.time),
                figure(&job.busy_percent, Unit::Percent, self.units),
                figure(&job.memory_bytes, Unit::Bytes, self.units),
                figure(&job.cpu_percent, Unit::Percent, self.units),
                job.verdict.value().map_or(DASH, |verdict| verdict.kind.word()).into(),
                job.label(),
            ]);
        }
        table
    }

    /// Each remark once, with the GPUs that it is about.
    fn by_remark(&self, remarks_on: fn(&Gpu) -> Vec<String>) -> Vec<(String, Vec<u32>)> {
        let mut about: BTreeMap<String, Vec<u32>> = BTreeMap::new();
        for gpu in &self.snapshot.gpus {
            for remark in remarks_on(gpu) {
                let gpus = about.entry(remark).or_default();
                if gpus.last() != Some(&gpu.index) {
                    gpus.push(gpu.index);
                }
            }
        }
        let mut remarks: Vec<_> = about.into_iter().collect();
        remarks.sort_by_key(|(_, gpus)| gpus.first().copied());
        remarks
    }
}

fn advice_on(gpu: &Gpu) -> Vec<String> {
    let advice = gpu.verdict.value().and_then(|verdict| verdict.advice.as_ref());
    advice.iter().map(ToString::to_string).collect()
}

/// Why values are missing or partial. That a card has no fan is no news, but that its load is
/// unknown is.
fn notes_on(gpu: &Gpu) -> Vec<String> {
    let essential: [&dyn Explained; 3] =
        [&gpu.busy_percent, &gpu.memory.used_bytes, &gpu.memory.total_bytes];
    let others: [&dyn Explained; 4] =
        [&gpu.temperature_celsius, &gpu.power_watts, &gpu.clock_mhz, &gpu.processes];
    let foreign =
        gpu.processes.items().iter().filter(|process| process.state == ProcessState::Foreign);
    let left_out = |reason| matches!(reason, Reason::Unsupported | Reason::NotRequested);
    let whys = essential
        .iter()
        .filter_map(|reading| reading.missing().or(reading.partial()))
        .chain(others.iter().filter_map(|reading| {
            reading.missing().filter(|why| !left_out(why.reason)).or(reading.partial())
        }))
        .chain(foreign.filter_map(|process| process.command.missing()));
    // The evidence of a fault gives the first serious one, or else why the GPU is lost.
    let in_evidence = gpu.faults.items().iter().position(|fault| fault.serious);
    let faults = gpu.faults.items().iter().enumerate().filter(|&(n, _)| Some(n) != in_evidence);
    let is_explained = gpu.state == GpuState::Lost && in_evidence.is_none();
    whys.filter(|_| !is_explained)
        .map(ToString::to_string)
        .chain(faults.map(|(_, fault)| fault.detail.to_string()))
        .collect()
}
