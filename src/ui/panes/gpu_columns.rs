//! The columns of the table of GPUs: which fit, and what each holds.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::presentation::columns::{DASH, figure};
use crate::presentation::phrases::memory_text;
use crate::snapshot::reading::{Explained, Numeric};
use crate::snapshot::{Gpu, Reason, Unit};
use crate::ui::plot::Plot;
use crate::ui::state::GpuRef;
use crate::ui::status::{Level, Status, memory_look, temperature_style};
use crate::ui::text::{compact, fit, width_of};
use crate::ui::view::View;
use crate::ui::widgets::Gauge;

pub const GAP: u16 = 1;

/// In their order on screen.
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

/// In the order in which they get room, with the width that each needs. A field that comes again
/// grows by that much.
const CLAIMS: [(Field, u16); 27] = [
    // The mark before the number.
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
    (Field::State, 6),
    (Field::Clock, 8),
    (Field::Program, 7),
    (Field::History, 12),
    (Field::Name, 8),
    (Field::BusyBar, 6),
    (Field::MemoryBar, 6),
];

pub struct Columns {
    pub fields: Vec<(Field, u16)>,
    /// Without a header, a figure has to name its own unit.
    pub has_header: bool,
}

/// Shares the width between the fields that say something.
pub fn choose(view: &View<'_>, width: u16, has_header: bool) -> Columns {
    let (mut fields, mut left) = (Vec::<(Field, u16)>::new(), width + GAP);
    let gpus = || view.state.gpu_refs().map(|gpu_ref| gpu_ref.gpu);
    let longest_name = gpus().map(|gpu| width_of(gpu.short_name())).max();
    let digits = gpus().map(|gpu| width_of(&*gpu.index.to_string())).max().unwrap_or(1);
    let bound = view.units.lower_bound_mark(gpus().any(|gpu| gpu.busy_percent.partial().is_some()));
    let claims = CLAIMS.map(|(field, claim)| match field {
        Field::Index => (field, claim + digits),
        Field::Busy => (field, claim + width_of(bound)),
        // With one GPU, what runs is more news than who runs it.
        Field::User if !view.state.has_several_gpus() => (Field::Program, claim + 8),
        _ => (field, claim),
    });
    for (number, &(field, claim)) in claims.iter().enumerate() {
        let is_first = claims[..number].iter().all(|(earlier, _)| *earlier != field);
        match fields.iter_mut().find(|(known, _)| *known == field) {
            Some((Field::Name, so_far)) if Some(*so_far) >= longest_name => {}
            Some((_, so_far)) if claim <= left => {
                *so_far += claim;
                left -= claim;
            }
            None if is_first && claim + GAP <= left && field.says_something(view) => {
                fields.push((field, claim));
                left -= claim + GAP;
            }
            _ => {}
        }
    }
    if let Some((_, history)) = fields.iter_mut().find(|(field, _)| *field == Field::History) {
        *history += left;
    }
    fields.sort();
    Columns { fields, has_header }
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

impl Columns {
    fn has(&self, wanted: Field) -> bool {
        self.fields.iter().any(|(field, _)| *field == wanted)
    }

    pub fn header(&self, view: &View<'_>, field: Field, width: u16) -> Line<'static> {
        let (left, right) = (Line::raw, |text| Line::raw(text).right_aligned());
        match field {
            Field::Index => right("#"),
            Field::Name => left("GPU"),
            Field::Busy => right("BUSY"),
            Field::History => left("HISTORY"),
            Field::Memory if width < 7 => right("MEM"),
            Field::Memory => right(if view.units.mebibytes { "MEM MiB" } else { "MEM GiB" }),
            Field::Temperature => right("TEMP"),
            Field::Power => right("POWER"),
            Field::Clock => right("CLOCK"),
            Field::State => left("STATE"),
            Field::User => left("USER"),
            Field::Program => left("PROGRAM"),
            Field::BusyBar | Field::MemoryBar => Line::default(),
        }
    }

    /// Empty for the fields that [`draw_graphic`] fills.
    pub fn cell(
        &self,
        view: &View<'_>,
        field: Field,
        width: u16,
        gpu_ref: GpuRef<'_>,
    ) -> Line<'static> {
        let (theme, gpu, status) = (view.theme, gpu_ref.gpu, Status::of(gpu_ref));
        let number = |reading: &dyn Numeric, unit, style| {
            Line::styled(figure(reading, unit, view.units), style).right_aligned()
        };
        let is_marked = view.state.is_marked(gpu_ref);
        let name_style = match status.level {
            Level::Free => theme.good,
            _ if is_marked => theme.accent,
            _ => Style::new(),
        };
        let index = |mark| format!("{mark}{:1$}", gpu.index, usize::from(width) - 1);
        let line = match field {
            // With no room for its word, the number carries the GPU's state.
            Field::Index if !self.has(Field::State) && status.needs_attention() => {
                Line::styled(index('!'), status.level.style(&theme))
            }
            Field::Index => Line::styled(index(if is_marked { '▶' } else { ' ' }), name_style),
            Field::Name => Line::styled(gpu.short_name().to_owned(), name_style),
            Field::Busy => number(&gpu.busy_percent, Unit::Percent, theme.strong),
            Field::Memory => self.memory(view, gpu, width).into_right_aligned_line(),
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
            Field::BusyBar | Field::History | Field::MemoryBar => Line::default(),
        };
        fit(line, width)
    }

    pub fn partition_cells(
        &self,
        view: &View<'_>,
        GpuRef { host, gpu }: GpuRef<'_>,
        place: usize,
    ) -> Vec<Line<'static>> {
        let (theme, partition) = (view.theme, &gpu.partitions[place]);
        let share = GpuRef { host, gpu: &partition.as_gpu(gpu) };
        let is_free = partition.process_count.get() == Some(0);
        let cell = |&(field, width): &(Field, u16)| match field {
            Field::Index => Line::styled(format!(":{place}"), theme.muted).right_aligned(),
            Field::Name => {
                let name = partition.name.trim_start_matches("MIG ").replace("partition ", "");
                fit(Line::raw(format!(" {name}")), width)
            }
            Field::State if is_free => Line::styled(partition.state_word(), theme.good),
            Field::State => Line::raw(partition.state_word()),
            Field::Busy | Field::Memory | Field::User | Field::Program => {
                self.cell(view, field, width, share)
            }
            _ => Line::default(),
        };
        self.fields.iter().map(cell).collect()
    }

    /// With the total if that fits.
    fn memory(&self, view: &View<'_>, gpu: &Gpu, width: u16) -> Span<'static> {
        let (units, used) = (view.units, &gpu.memory.used_bytes);
        let (_, style, mark) = memory_look(gpu, &view.theme);
        let Some(bytes) = used.get() else { return Span::raw(DASH) };
        let (unit, letter) = if units.mebibytes { (" MiB", "M") } else { (" GiB", "G") };
        let share =
            memory_text(gpu, units).replace(unit, if self.has_header { "" } else { letter });
        let bound = units.lower_bound_mark(used.partial().is_some());
        let alone = format!("{bound}{}", compact(Unit::Bytes, bytes as f64, units));
        let whole = alone.split_once('.').map(|(whole, _)| format!("{whole}{letter}"));
        let mut texts = [Some(share), Some(alone.clone()), whole].into_iter().flatten();
        let text = texts.find(|text| width_of(&**text) + width_of(mark) <= width).unwrap_or(alone);
        Span::styled(format!("{mark}{text}"), style)
    }
}

/// Whoever holds the most memory, with a plus if others use it too.
fn users(gpu: &Gpu) -> String {
    match gpu.users()[..] {
        [] if gpu.processes.missing().is_some() => DASH.into(),
        [] => String::new(),
        [(user, _)] => user.into(),
        [(user, _), ..] => format!("{user}+"),
    }
}

pub fn draw_graphic(view: &mut View<'_>, field: Field, area: Rect, gpu_ref: GpuRef<'_>) {
    match field {
        Field::History => draw_history(view, area, gpu_ref),
        _ => draw_bar(view, field, area, gpu_ref.gpu),
    }
}

pub fn draw_bar(view: &mut View<'_>, field: Field, area: Rect, gpu: &Gpu) {
    let theme = view.theme;
    let (fraction, fill) = match field {
        Field::BusyBar => (gpu.busy_percent.get().map(|percent| percent / 100.0), theme.fills.load),
        Field::MemoryBar => (gpu.memory.used_fraction(), memory_look(gpu, &theme).0),
        _ => return,
    };
    if let Some(fraction) = fraction {
        view.render(Gauge { fraction, fill }, area);
    }
}

/// The first of the chosen metrics, with no labels.
pub fn draw_history(view: &mut View<'_>, area: Rect, gpu_ref: GpuRef<'_>) {
    let Some(&metric) = view.state.charts().first().filter(|_| !area.is_empty()) else { return };
    let (seconds, fill) = (view.state.settings.window_seconds, view.theme.fill_of(metric));
    let Some(plot) = Plot::of_metric(gpu_ref, metric, seconds, fill) else { return };
    view.drawn.charts.insert(metric.name);
    let plotted = plot.recent_over(area.width);
    if area.height == 1 {
        view.render(plotted.sparkline(), area);
    } else {
        view.render(plotted.chart(), area);
    }
}
