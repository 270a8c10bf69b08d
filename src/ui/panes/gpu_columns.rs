//! The columns of the table of GPUs: which fit, and what each holds.

use ratatui::layout::Alignment;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::charts;
use crate::presentation::columns::{DASH, figure};
use crate::presentation::phrases::{memory_text, state_text};
use crate::snapshot::reading::{Explained, Numeric};
use crate::snapshot::{Gpu, Reason, Unit};
use crate::ui::state::GpuRef;
use crate::ui::status::{Level, Status, memory_look, temperature_style};
use crate::ui::table::{Claim, Content, Priority, Table, TableColumn};
use crate::ui::text::{compact, width_of};
use crate::ui::view::View;
use crate::ui::widgets::gauge;

const GAP: u16 = 1;

/// The columns of the table, in their order on screen.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Index,
    Name,
    BusyBar,
    Busy,
    History,
    MemoryBar,
    Memory,
    Temperature,
    Power,
    Clock,
    State,
    User,
    Program,
}

/// The fields in the order in which they get room, with the width that each needs. A field that is
/// listed again grows by that width.
const CLAIMS: [(Field, u16); 26] = [
    // The width is for the mark before the number. The digits are added in `table`.
    (Field::Index, 1),
    (Field::Busy, 4),
    (Field::Memory, 5),
    (Field::State, 10),
    (Field::Memory, 5),
    (Field::Name, 9),
    (Field::Temperature, 5),
    (Field::Power, 5),
    (Field::History, 7),
    (Field::User, 6),
    (Field::BusyBar, 5),
    (Field::MemoryBar, 4),
    (Field::Name, 2),
    (Field::History, 1),
    (Field::User, 3),
    (Field::Program, 17),
    (Field::Name, 3),
    (Field::BusyBar, 5),
    (Field::MemoryBar, 6),
    (Field::History, 6),
    (Field::Clock, 8),
    (Field::Program, 7),
    (Field::History, 12),
    (Field::Name, 8),
    (Field::BusyBar, 6),
    (Field::MemoryBar, 6),
];

/// Makes a table of the fields that have something to show and fit into `room`.
pub fn table(view: &View<'_>, room: u16) -> Table<Field> {
    let gpus = || view.state.gpu_refs().map(|gpu_ref| gpu_ref.gpu);
    let longest_name = gpus().map(|gpu| width_of(gpu.short_name())).max().unwrap_or(0);
    let longest_state = gpus().map(|gpu| width_of(&*state_text(gpu))).max().unwrap_or(0);
    let digits = gpus().map(|gpu| width_of(&*gpu.index.to_string())).max().unwrap_or(1);
    let bound = view.units.lower_bound_mark(gpus().any(|gpu| gpu.busy_percent.partial().is_some()));
    let (mut claims, mut name_width) = (Vec::new(), 0);
    for (field, width) in CLAIMS.into_iter().filter(|(field, _)| field.says_something(view)) {
        let (column, width) = match field {
            Field::Index => (field, width + digits),
            Field::State => (field, width.max(longest_state)),
            Field::Busy => (field, width + width_of(bound)),
            Field::Name if name_width > 0 && name_width >= longest_name => continue,
            Field::Name => {
                name_width += width;
                (field, width)
            }
            // With one GPU, what runs on it says more than who runs it.
            Field::User if !view.state.has_several_gpus() => (Field::Program, width + 8),
            _ => (field, width),
        };
        claims.push(Claim { column, width, priority: Priority::IfItFits });
    }
    Table::new(claims, Field::History, room, GAP).ordered_by(|field| field)
}

impl Field {
    fn says_something(self, view: &View<'_>) -> bool {
        let state = view.state;
        let any_has = |reading: fn(&Gpu) -> &dyn Explained| {
            let lacks =
                |gpu| reading(gpu).missing().is_some_and(|why| why.reason == Reason::Unsupported);
            !state.gpu_refs().all(|gpu_ref| lacks(gpu_ref.gpu))
        };
        match self {
            Self::History => !state.charts().is_empty(),
            Self::Temperature => any_has(|gpu| &gpu.temperature_celsius),
            Self::Power => any_has(|gpu| &gpu.power_watts),
            Self::Clock => any_has(|gpu| &gpu.clock_mhz),
            Self::User | Self::Program => state.look.processes,
            _ => true,
        }
    }
}

impl TableColumn for Field {
    fn title(self, view: &View<'_>, width: u16) -> Line<'static> {
        Line::raw(match self {
            Self::Index => "#",
            Self::Name => "GPU",
            Self::Busy => "BUSY",
            Self::History => "HISTORY",
            Self::Memory if width < 7 => "MEM",
            Self::Memory if view.units.mebibytes => "MEM MiB",
            Self::Memory => "MEM GiB",
            Self::Temperature => "TEMP",
            Self::Power => "POWER",
            Self::Clock => "CLOCK",
            Self::State => "STATE",
            Self::User => "USER",
            Self::Program => "PROGRAM",
            Self::BusyBar | Self::MemoryBar => "",
        })
    }

    fn alignment(self) -> Alignment {
        use Field::*;
        match self {
            Index | Busy | Memory | Temperature | Power | Clock => Alignment::Right,
            Name | BusyBar | History | MemoryBar | State | User | Program => Alignment::Left,
        }
    }
}

pub fn gpu_cells(view: &mut View<'_>, table: &Table<Field>, gpu_ref: GpuRef<'_>) -> Content {
    table.cells(|field, width| cell(view, table, field, width, gpu_ref))
}

/// The cells of the partition that has the given place among the GPU's partitions.
pub fn partition_cells(
    view: &mut View<'_>,
    table: &Table<Field>,
    GpuRef { host, gpu }: GpuRef<'_>,
    place: usize,
) -> Content {
    use Field::*;
    let (theme, partition) = (view.theme, &gpu.partitions[place]);
    let share = GpuRef { host, gpu: &partition.as_gpu(gpu) };
    let is_free = partition.process_count.get() == Some(0);
    table.cells(|field, width| match field {
        Index => Line::styled(format!(":{place}"), theme.muted),
        Name => {
            let name = partition.name.trim_start_matches("MIG ").replace("partition ", "");
            Line::raw(format!(" {name}"))
        }
        State if is_free => Line::styled(partition.state_word(), theme.good),
        State => Line::raw(partition.state_word()),
        BusyBar | Busy | MemoryBar | Memory | User | Program => {
            cell(view, table, field, width, share)
        }
        History | Temperature | Power | Clock => Line::default(),
    })
}

fn cell(
    view: &mut View<'_>,
    table: &Table<Field>,
    field: Field,
    width: u16,
    gpu_ref: GpuRef<'_>,
) -> Line<'static> {
    let (theme, units, gpu, status) = (view.theme, view.units, gpu_ref.gpu, Status::of(gpu_ref));
    let number =
        |reading: &dyn Numeric, unit, style| Line::styled(figure(reading, unit, units), style);
    let bar = |fraction: Option<f64>, fill| {
        fraction.map(|fraction| gauge(fraction, fill, width)).unwrap_or_default()
    };
    let is_marked = view.state.is_marked(gpu_ref);
    let name_style = match status.level {
        Level::Free => theme.good,
        _ if is_marked => theme.accent,
        _ => Style::new(),
    };
    let index = |mark| format!("{mark}{:1$}", gpu.index, usize::from(width) - 1);
    match field {
        // When the state's column has no room, the number shows that the GPU needs attention.
        Field::Index if !table.has(Field::State) && status.needs_attention() => {
            Line::styled(index('!'), status.level.style(&theme))
        }
        Field::Index => Line::styled(index(if is_marked { '▶' } else { ' ' }), name_style),
        Field::Name => Line::styled(gpu.short_name().to_owned(), name_style),
        Field::BusyBar => bar(gpu.busy_percent.get().map(|busy| busy / 100.0), theme.fills.load),
        Field::Busy => number(&gpu.busy_percent, Unit::Percent, theme.strong),
        Field::History => {
            charts::first(view, gpu_ref, width).map(|plot| plot.sparkline()).unwrap_or_default()
        }
        Field::MemoryBar => bar(gpu.memory.used_fraction(), memory_look(gpu, &theme).0),
        Field::Memory => memory(view, gpu, width, table.has_header).into(),
        Field::Temperature => {
            number(&gpu.temperature_celsius, Unit::Celsius, temperature_style(gpu, &theme))
        }
        Field::Power => number(&gpu.power_watts, Unit::Watts, Style::new()),
        Field::Clock => number(&gpu.clock_mhz, Unit::Mhz, Style::new()),
        Field::State if status.level == Level::Free => status.badge(&theme).into(),
        Field::State if status.level == Level::Working => Line::raw(status.word),
        Field::State => Line::styled(status.word, status.level.style(&theme)),
        Field::User => Line::raw(users(gpu)),
        Field::Program => {
            let program = gpu.main_process().map(|process| process.program_and_arguments().0);
            Line::styled(program.unwrap_or_default().into_owned(), theme.muted)
        }
    }
}

/// The memory in use, with the total if both fit. Without a header, the figure names its own unit.
fn memory(view: &View<'_>, gpu: &Gpu, width: u16, has_header: bool) -> Span<'static> {
    let (units, used) = (view.units, &gpu.memory.used_bytes);
    let (_, style, mark) = memory_look(gpu, &view.theme);
    let Some(bytes) = used.get() else { return Span::raw(DASH) };
    let (unit, letter) = if units.mebibytes { (" MiB", "M") } else { (" GiB", "G") };
    let share = memory_text(gpu, units).replace(unit, if has_header { "" } else { letter });
    let bound = units.lower_bound_mark(used.partial().is_some());
    let alone = format!("{bound}{}", compact(Unit::Bytes, bytes as f64, units));
    let whole = alone.split_once('.').map(|(whole, _)| format!("{whole}{letter}"));
    let mut texts = [Some(share), Some(alone.clone()), whole].into_iter().flatten();
    let text = texts.find(|text| width_of(&**text) + width_of(mark) <= width).unwrap_or(alone);
    Span::styled(format!("{mark}{text}"), style)
}

/// The user who holds the most memory, with a plus if the GPU has other users too.
fn users(gpu: &Gpu) -> String {
    match gpu.users()[..] {
        [] if gpu.processes.missing().is_some() => DASH.into(),
        [] => String::new(),
        [(user, _)] => user.into(),
        [(user, _), ..] => format!("{user}+"),
    }
}
