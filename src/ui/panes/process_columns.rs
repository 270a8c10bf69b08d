//! The columns of the table of processes: which fit, and what each holds.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;

use crate::model::reading::Explained;
use crate::model::{Process, ProcessState, Reason, Unit};
use crate::presentation::columns::{Column, DASH};
use crate::ui::rows::ProcessRef;
use crate::ui::state::State;
use crate::ui::text::{compact, fit, width_of};
use crate::ui::view::View;

/// The first to go when room is short comes first.
const DROP_ORDER: [Column; 9] = [
    Column::HostMemory,
    Column::SystemMemory,
    Column::Workload,
    Column::Engine,
    Column::Cpu,
    Column::History,
    Column::User,
    Column::Gpu,
    Column::Busy,
];
/// What a program and the start of its arguments take.
const COMMAND_WIDTH: u16 = 24;
/// Below this width, GPU memory is written in so few columns, to leave room for the program.
const SIDEBAR: u16 = 48;
const COMPACT_WIDTH: u16 = 7;

pub fn gap(room: u16) -> u16 {
    if room < 100 { 1 } else { 2 }
}

/// The columns that say something and fit, with their widths. The command takes the rest.
pub fn choose(view: &View<'_>, processes: &[ProcessRef<'_>], room: u16) -> Vec<(Column, u16)> {
    let (state, is_narrow) = (view.state, room < 100);
    let widest = |column: Column, limit: u16| {
        let widths =
            processes.iter().map(|&process_ref| width_of(&*text(state, column, process_ref)));
        widths.max().unwrap_or(0).min(limit).max(width_of(column.header()) + 1)
    };
    let width = |column: Column| match column {
        Column::Pid => widest(column, 10),
        Column::User => widest(column, if is_narrow { 8 } else { 16 }),
        Column::Gpu => widest(column, 20),
        Column::Workload => widest(column, if is_narrow { 11 } else { 24 }),
        Column::Busy | Column::Cpu => widest(column, 7).max(5),
        Column::History => (room / 10).clamp(8, 20),
        Column::Engine => 7,
        Column::Memory if room < SIDEBAR => COMPACT_WIDTH,
        Column::Memory | Column::SystemMemory | Column::HostMemory => widest(column, 12).max(9),
        Column::Command => COMMAND_WIDTH.min(room / 2),
    };
    let wanted =
        state.settings.columns.iter().filter(|&&column| says_something(state, column, processes));
    let mut chosen: Vec<_> = wanted.map(|&column| (column, width(column))).collect();
    let needed = |chosen: &[(Column, u16)]| {
        chosen.iter().map(|(_, width)| width + gap(room)).sum::<u16>().saturating_sub(gap(room))
    };
    for droppable in DROP_ORDER {
        if needed(&chosen) > room {
            chosen.retain(|(column, _)| *column != droppable);
        }
    }
    let total = needed(&chosen);
    for (_, width) in chosen.iter_mut().filter(|(column, _)| *column == Column::Command) {
        *width = (*width + room).saturating_sub(total);
    }
    chosen
}

pub fn says_something(state: &State, column: Column, processes: &[ProcessRef<'_>]) -> bool {
    let mut texts = processes.iter().map(|&process_ref| text(state, column, process_ref));
    let is_offered = |process: &Process| {
        let missing = column.measure(process).and_then(|(reading, _)| reading.missing());
        missing.is_none_or(|why| why.reason != Reason::Unsupported)
    };
    let mut offered = processes.iter().map(|process_ref| is_offered(process_ref.process));
    match column {
        Column::Gpu => state.has_several_gpus() && !state.is_narrowed(),
        Column::Engine => texts.any(|engine| !matches!(&*engine, "" | "compute")),
        Column::Workload => texts.any(|workload| !workload.is_empty()),
        Column::History if !state.look.charts => false,
        Column::History | Column::SystemMemory => offered.any(|is_offered| is_offered),
        _ => processes.is_empty() || offered.any(|is_offered| is_offered),
    }
}

fn text(state: &State, column: Column, ProcessRef { gpu_ref, process }: ProcessRef<'_>) -> String {
    match column {
        Column::Gpu => state.number_of(gpu_ref),
        _ => column.cell(gpu_ref.gpu, process, state.settings.units),
    }
}

fn is_compact(column: Column, width: u16) -> bool {
    column == Column::Memory && width == COMPACT_WIDTH
}

pub fn header(view: &View<'_>, column: Column, width: u16) -> Line<'static> {
    let settings = &view.state.settings;
    let name = if is_compact(column, width) { "MEM" } else { column.live_header() };
    let line = match settings.sort == column {
        false => Line::raw(name),
        true => {
            let starts_largest = !column.is_text() && !matches!(column, Column::Pid | Column::Gpu);
            let arrow = if starts_largest == settings.reverse { '▲' } else { '▼' };
            Line::styled(format!("{name}{arrow}"), view.theme.accent)
        }
    };
    if column.is_text() { line } else { line.right_aligned() }
}

pub fn cell(
    view: &View<'_>,
    column: Column,
    width: u16,
    process_ref: ProcessRef<'_>,
) -> Line<'static> {
    if column == Column::Command {
        return fit(program(view, process_ref.process), width);
    }
    let memory = &process_ref.process.memory_bytes;
    let text = match memory.get().filter(|_| is_compact(column, width)) {
        Some(bytes) => {
            let bound = view.units.bound(memory.partial().is_some());
            format!("{bound}{}", compact(Unit::Bytes, bytes as f64, view.units))
        }
        None => text(view.state, column, process_ref),
    };
    let is_minor = matches!(column, Column::Pid | Column::Engine | Column::Workload);
    let has_ended = process_ref.process.state != ProcessState::Running;
    let style = if is_minor || has_ended || text == DASH { view.theme.muted } else { Style::new() };
    let line = fit(Line::styled(text, style), width);
    if column.is_text() { line } else { line.right_aligned() }
}

/// The program in bold and then its arguments, less what has been scrolled past.
fn program(view: &View<'_>, process: &Process) -> Line<'static> {
    let (program, arguments) = process.program_and_arguments();
    let scroll = view.state.command_scroll;
    let past_program = scroll.saturating_sub(program.graphemes(true).count());
    let from = |text: &str, skipped| {
        let start = text.grapheme_indices(true).nth(skipped).map_or(text.len(), |(at, _)| at);
        text[start..].to_owned()
    };
    Line::from_iter([
        Span::styled(from(&program, scroll), view.theme.strong),
        Span::styled(from(format!(" {arguments}").trim_end(), past_program), view.theme.muted),
    ])
}
