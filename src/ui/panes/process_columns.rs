//! The columns of the table of processes: which fit, and what each holds.

use std::ops::Deref;

use ratatui::layout::Alignment;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;

use crate::presentation::columns::{Column, DASH};
use crate::snapshot::lists::{named_hosts, ranges};
use crate::snapshot::reading::Explained;
use crate::snapshot::sweep::{Launch, Sweeps};
use crate::snapshot::{Process, ProcessState, Reason, Unit, Verdict};
use crate::ui::plot::Plot;
use crate::ui::rows::Row;
use crate::ui::state::{State, Target};
use crate::ui::status::Level;
use crate::ui::table::{Claim, Priority, Table, TableColumn};
use crate::ui::text::{compact, width_of};
use crate::ui::view::View;

/// The least room after a program's name that is worth giving to the arguments that differ.
const LEAST_DIFFERENCE: usize = 10;
/// The columns that stay however narrow the table is.
const ESSENTIAL: [Column; 3] = [Column::Pid, Column::Memory, Column::Command];
/// The other columns, with the most important first.
const BY_IMPORTANCE: [Column; 12] = {
    use Column::*;
    [Busy, Gpu, User, State, History, Cpu, Engine, Age, Workload, SystemMemory, HostMemory, Parent]
};
/// When jobs are listed, their age and CPU rank above history and engines, which the GPUs show too.
const BY_IMPORTANCE_FOR_JOBS: [Column; 12] = {
    use Column::*;
    [Busy, Gpu, User, State, Age, Cpu, History, Engine, Workload, SystemMemory, HostMemory, Parent]
};
/// The least width of the command's column, which fits a program and the start of its arguments.
const COMMAND_WIDTH: u16 = 24;
/// The least width of the command's column in a narrow table of jobs.
const JOB_WIDTH: u16 = 19;
/// The least width of the command's column while a program has a mark for hardware video.
const VIDEO_WIDTH: u16 = 30;
/// In a table narrower than this, GPU memory takes only `COMPACT_WIDTH`, to leave the program room.
const SIDEBAR: u16 = 48;
const COMPACT_WIDTH: u16 = 7;

/// Makes a table of the chosen columns that have something to show and fit into `room`.
pub fn table(view: &View<'_>, rows: &[Row<'_>], room: u16) -> Table<Column> {
    let (state, is_narrow) = (view.state, room < 100);
    let has_jobs = rows.iter().any(|row| matches!(row, Row::Job(_)));
    let has_video = rows.iter().any(|row| row.video_text().is_some());
    let widest = |column: Column, limit: u16| {
        let widths = rows.iter().filter_map(|row| Some(width_of(&*text(state, column, row)?)));
        widths.max().unwrap_or(0).min(limit).max(width_of(column.header()) + 1)
    };
    let width = |column: Column| match column {
        Column::Pid | Column::Parent => widest(column, 10),
        Column::Age => 5,
        Column::State => 10,
        Column::User => widest(column, if is_narrow { 8 } else { 16 }),
        Column::Gpu => widest(column, 20),
        Column::Workload => widest(column, if is_narrow { 11 } else { 24 }),
        Column::Busy | Column::Cpu => widest(column, 7).max(5),
        Column::History => (room / 10).clamp(8, 20),
        Column::Engine => 7,
        Column::Memory if room < SIDEBAR => COMPACT_WIDTH,
        Column::Memory | Column::SystemMemory | Column::HostMemory => widest(column, 12).max(9),
        Column::Command if has_video => VIDEO_WIDTH.min(room / 2),
        Column::Command if has_jobs && is_narrow => JOB_WIDTH.min(room / 2),
        Column::Command => COMMAND_WIDTH.min(room / 2),
    };
    let chosen = &state.settings.columns;
    let others = if has_jobs { BY_IMPORTANCE_FOR_JOBS } else { BY_IMPORTANCE };
    let claims = (ESSENTIAL.map(|column| (column, Priority::Always)).into_iter())
        .chain(others.map(|column| (column, Priority::InTurn)))
        .filter(|&(column, _)| chosen.contains(&column) && says_something(state, column, rows))
        .map(|(column, priority)| Claim { column, width: width(column), priority });
    Table::new(claims, Column::Command, room, if is_narrow { 1 } else { 2 })
        .ordered_by(|column| chosen.iter().position(|&it| it == column))
}

/// Whether a column would show anything of use for these rows.
pub fn says_something(state: &State, column: Column, rows: &[Row<'_>]) -> bool {
    let mut texts = rows.iter().filter_map(|row| text(state, column, row));
    let is_offered = |process: &Process| {
        let missing = column.measure(process).and_then(|(reading, _)| reading.missing());
        missing.is_none_or(|why| why.reason != Reason::Unsupported)
    };
    let mut offered = rows.iter().filter_map(Row::process_ref).map(|it| is_offered(it.process));
    match column {
        Column::Gpu
            if rows
                .iter()
                .filter_map(Row::process_ref)
                .any(|it| it.process.partition.is_some()) =>
        {
            true
        }
        Column::Gpu => state.has_several_gpus() && !state.is_narrowed(),
        Column::Engine => texts.any(|engine| !matches!(&*engine, "" | "compute")),
        // The only job of the only GPU would repeat its verdict.
        Column::State if !state.has_several_gpus() && rows.len() == 1 => false,
        Column::Workload | Column::State | Column::Age | Column::Parent => {
            texts.any(|text| !matches!(&*text, "" | DASH))
        }
        // Among many hosts, the series of most processes are not kept.
        Column::History if !state.look.charts || state.shows_fleet() => false,
        Column::History | Column::SystemMemory => offered.any(|is_offered| is_offered),
        _ => rows.is_empty() || offered.any(|is_offered| is_offered),
    }
}

/// The text of a cell, or `None` for a row that has no cells, such as a heading.
fn text(state: &State, column: Column, row: &Row<'_>) -> Option<String> {
    let process_ref = row.process_ref()?;
    let gpu_ref = process_ref.gpu_ref;
    Some(match (column, row) {
        (Column::Gpu, Row::Job(row)) if row.job.span.is_some() => named_hosts(&row.job.hosts),
        (Column::Gpu, Row::Job(row)) if row.job.gpus.len() > 1 || row.members.len() > 1 => {
            let indices: Vec<u32> =
                gpu_ref.host.snapshot.gpus_of(row.job).map(|it| it.index).collect();
            state.on_host(gpu_ref, ranges(&indices))
        }
        (Column::Gpu, _) => state.on_host(gpu_ref, gpu_ref.gpu.place_of(process_ref.process)),
        (Column::State, _) => verdict(row).map_or("", Verdict::word).into(),
        _ => process_ref.cell(column, state.settings.units),
    })
}

/// The verdict that a row shows: a job's own verdict, or for a job's process, that of its GPU.
pub fn verdict<'a>(row: &Row<'a>) -> Option<&'a Verdict> {
    match row {
        Row::Job(row) => row.job.verdict.value(),
        Row::Member(member) => member.gpu_ref.gpu.verdict.value(),
        _ => None,
    }
}

fn is_compact(column: Column, width: u16) -> bool {
    column == Column::Memory && width == COMPACT_WIDTH
}

impl TableColumn for Column {
    fn title(self, view: &View<'_>, width: u16) -> Line<'static> {
        let settings = &view.state.settings;
        let name = if is_compact(self, width) { "MEM" } else { self.live_header() };
        if settings.sort != self {
            return Line::raw(name);
        }
        let starts_largest =
            !self.is_text() && !matches!(self, Self::Pid | Self::Parent | Self::Gpu);
        let arrow = if starts_largest == settings.reverse { '▲' } else { '▼' };
        Span::styled(format!("{name}{arrow}"), view.theme.accent).into()
    }

    fn alignment(self) -> Alignment {
        if self.is_text() { Alignment::Left } else { Alignment::Right }
    }

    fn target(self) -> Option<Target> {
        Some(Target::Column(self))
    }
}

/// `sweeps` has the rows on the screen. It is worked out only if some command does not fit.
/// Without it, a command is shown without its arguments.
pub fn cell(
    view: &View<'_>,
    column: Column,
    width: u16,
    row: &Row<'_>,
    sweeps: Option<&dyn Deref<Target = Sweeps>>,
) -> Option<Line<'static>> {
    let (theme, process) = (view.theme, row.process_ref()?.process);
    if column == Column::Command {
        let mut line = command(view, row, process);
        let Some(sweeps) = sweeps else {
            line.spans.pop();
            return Some(line);
        };
        let is_cut = view.state.command_scroll == 0 && width_of(&line) > width;
        let arguments_width = line.spans.last().map_or(0, Span::width);
        let has_room = line.width() - arguments_width + LEAST_DIFFERENCE <= width.into();
        let launch = (is_cut && has_room).then(|| launch(row)).flatten();
        let difference = launch.and_then(|launch| sweeps.difference(&launch));
        let shorter = difference.map(|it| Span::styled(format!(" … {it}"), theme.muted));
        if let Some(shorter) = shorter.filter(|it| it.width() < arguments_width) {
            line.spans.pop();
            line.push_span(shorter);
        }
        return Some(line);
    }
    if column == Column::History {
        let (series, window) = row.series()?;
        let plot = Plot::new(&series.busy, window, Unit::Percent, theme.fills.load);
        return Some(plot.recent_over(width).sparkline());
    }
    let text = match process.memory_bytes.get().filter(|_| is_compact(column, width)) {
        Some(bytes) => {
            let bound = view.units.lower_bound_mark(process.memory_bytes.partial().is_some());
            format!("{bound}{}", compact(Unit::Bytes, bytes as f64, view.units))
        }
        None => text(view.state, column, row)?,
    };
    let is_minor =
        matches!(column, Column::Pid | Column::Parent | Column::Engine | Column::Workload);
    let level = verdict(row).map(|verdict| Level::of_verdict(verdict.kind));
    let style = match level.filter(|_| column == Column::State) {
        Some(level) if level != Level::Working => level.style(&theme),
        _ if is_minor || process.state != ProcessState::Running || text == DASH => theme.muted,
        _ => Style::new(),
    };
    Some(Span::styled(text, style).into())
}

/// Returns how the row's run was started. The processes within a job are no runs of their own.
pub fn launch(row: &Row<'_>) -> Option<Launch> {
    Launch::of_process(row.process_ref().filter(|_| !matches!(row, Row::Member(_)))?.process)
}

/// The text before a command: an arrow for a job that opens, or an indent for a job's process.
fn prefix(row: &Row<'_>, process: &Process) -> String {
    match (row, process.rank) {
        (Row::Job(row), _) if row.is_open => "▾ ".into(),
        (Row::Job(row), _) if row.job.has_parts() => "▸ ".into(),
        (Row::Member(_), Some(rank)) => format!("  rank {rank} "),
        (Row::Member(_), None) => "  ".into(),
        _ => String::new(),
    }
}

/// The program in bold and then its arguments, without the part that has been scrolled past. The
/// arguments are the last span.
pub fn command(view: &View<'_>, row: &Row<'_>, process: &Process) -> Line<'static> {
    let (program, arguments) = process.program_and_arguments();
    let video = row.video_text().map(|text| format!(" [{text}]"));
    let scroll = view.state.command_scroll;
    let past_program = scroll.saturating_sub(program.graphemes(true).count());
    let from = |text: &str, skipped| {
        let start = text.grapheme_indices(true).nth(skipped).map_or(text.len(), |(at, _)| at);
        text[start..].to_owned()
    };
    Line::from_iter([
        Span::styled(prefix(row, process), view.theme.accent),
        Span::styled(from(&program, scroll), view.theme.strong),
        Span::styled(video.unwrap_or_default(), view.theme.good),
        Span::styled(from(format!(" {arguments}").trim_end(), past_program), view.theme.muted),
    ])
}
