//! The columns of a process table, in the live view and in text.

use std::cmp::Ordering;

use jiff::Timestamp;
use strum::{Display, EnumIter, EnumString, IntoEnumIterator};

use crate::snapshot::moment::Moment;
use crate::snapshot::reading::Numeric;
use crate::snapshot::units::{Units, rough_span};
use crate::snapshot::{Gpu, Process, Reading, Unit};

/// The text that stands for a missing value.
pub const DASH: &str = "-";

/// Formats a reading in its unit, with a mark if it is a lower bound. A missing value is a dash.
pub fn figure(reading: &dyn Numeric, unit: Unit, units: Units) -> String {
    match reading.number() {
        Some(value) => {
            units.lower_bound_mark(reading.partial().is_some()).to_owned()
                + &units.format(unit, value)
        }
        None => DASH.into(),
    }
}

pub fn age(started: &Reading<Moment>, now: Timestamp) -> String {
    started.get().map_or(DASH.into(), |started| rough_span(Moment(now).seconds_since(started)))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter, EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Column {
    Pid,
    Parent,
    User,
    Gpu,
    Age,
    Busy,
    /// A sparkline of the load, which only the live view has.
    History,
    Engine,
    Memory,
    SystemMemory,
    Cpu,
    HostMemory,
    Workload,
    /// A job's verdict, which only the live view has.
    State,
    Command,
}

impl Column {
    /// The columns that the sort menu offers.
    pub fn sortable() -> impl Iterator<Item = Self> {
        Self::iter().filter(|&column| !matches!(column, Self::History | Self::State))
    }

    pub fn header(self) -> &'static str {
        match self {
            Self::Pid => "PID",
            Self::Parent => "PARENT",
            Self::Age => "AGE",
            Self::State => "STATE",
            Self::User => "USER",
            Self::Gpu => "GPU",
            Self::Busy => "BUSY",
            Self::History => "HISTORY",
            Self::Engine => "ENGINE",
            Self::Memory => "GPU MEM",
            Self::SystemMemory => "BORROWED",
            Self::Cpu => "CPU",
            Self::HostMemory => "RAM",
            Self::Workload => "WORKLOAD",
            Self::Command => "COMMAND",
        }
    }

    /// The header in the live view, which leaves out what comes before a command's program.
    pub fn live_header(self) -> &'static str {
        if self == Self::Command { "PROGRAM" } else { self.header() }
    }

    pub fn is_text(self) -> bool {
        use Column::*;
        matches!(self, User | History | Engine | Workload | State | Command)
    }

    /// The reading that a numeric column shows, and its unit.
    pub fn measure(self, process: &Process) -> Option<(&dyn Numeric, Unit)> {
        match self {
            Self::SystemMemory => Some((&process.system_memory_bytes, Unit::Bytes)),
            Self::Busy | Self::History => Some((&process.busy_percent, Unit::Percent)),
            Self::Memory => Some((&process.memory_bytes, Unit::Bytes)),
            Self::Cpu => Some((&process.cpu_percent, Unit::Percent)),
            Self::HostMemory => Some((&process.host_memory_bytes, Unit::Bytes)),
            _ => None,
        }
    }

    pub fn cell(self, gpu: &Gpu, process: &Process, now: Timestamp, units: Units) -> String {
        match self {
            Self::Parent => process.parent_pid.get().map_or(DASH.into(), |pid| pid.to_string()),
            Self::Age => age(&process.started, now),
            Self::Pid => process.pid.to_string(),
            Self::Gpu => gpu.place_of(process),
            Self::User => process.user.value().map_or(DASH, |user| user).into(),
            Self::Engine => main_engine(process).into(),
            Self::Workload => {
                process.workload.as_ref().map(ToString::to_string).unwrap_or_default()
            }
            Self::Command => process.label().into(),
            Self::History | Self::State => String::new(),
            _ => self
                .measure(process)
                .map(|(reading, unit)| figure(reading, unit, units))
                .unwrap_or_default(),
        }
    }

    /// Orders two processes as people expect at first: amounts from the largest, and names from A.
    pub fn compare(self, (gpu_a, a): (&Gpu, &Process), (gpu_b, b): (&Gpu, &Process)) -> Ordering {
        let amount = |process| {
            self.measure(process).and_then(|(reading, _)| reading.number()).unwrap_or(-1.0)
        };
        match self {
            Self::Pid => a.pid.cmp(&b.pid),
            Self::Parent => a.parent_pid.get().cmp(&b.parent_pid.get()),
            Self::Age => a.started.get().cmp(&b.started.get()),
            Self::Gpu => gpu_a.index.cmp(&gpu_b.index),
            Self::User => a.user.value().cmp(&b.user.value()),
            Self::Engine => main_engine(a).cmp(main_engine(b)),
            Self::Workload => a.workload.cmp(&b.workload),
            Self::Command => a.program_and_arguments().cmp(&b.program_and_arguments()),
            _ => amount(b).total_cmp(&amount(a)),
        }
    }
}

/// The name of the busiest engine that has any load.
fn main_engine(process: &Process) -> &str {
    let loaded =
        process.engines.items().iter().filter_map(|engine| {
            Some((engine.busy_percent.get().filter(|&load| load > 0.0)?, engine))
        });
    loaded
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or(if process.compute { "compute" } else { "" }, |(_, engine)| &engine.name)
}
