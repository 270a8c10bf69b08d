//! The table of jobs and processes.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};

use super::process_columns::{self, gap};
use super::server;
use crate::presentation::columns::{Column, DASH};
use crate::snapshot::reading::Explained;
use crate::snapshot::text::join;
use crate::snapshot::{ProcessState, Reason, Unit};
use crate::ui::plot::Plot;
use crate::ui::rows::{Group, ProcessRef, Row};
use crate::ui::state::{Grouping, State, Target};
use crate::ui::text::{fit, width_of};
use crate::ui::view::{View, scroll_to};

/// For the mark of a row.
const MARGIN: u16 = 1;
const RATE_HISTORY_WIDTH: u16 = 24;

/// For the rows, and for the hint on a server.
pub fn wanted_rows(state: &State, rows: &[Row<'_>]) -> usize {
    state.unfiltered_row_count(rows) + usize::from(server::hint(state).is_some())
}

pub fn draw(view: &mut View<'_>, area: Rect, rows: &[Row<'_>]) {
    let (state, theme) = (view.state, view.theme);
    let processes: Vec<ProcessRef<'_>> = rows.iter().filter_map(Row::process_ref).collect();
    let caveat = caveat(state, &processes);
    let remarks: Vec<String> = caveat.clone().into_iter().chain(server::hint(state)).collect();
    let spare = usize::from(area.height).saturating_sub(rows.len().max(1) + 1);
    let note_rows = remarks.len().min(spare.max(usize::from(area.height) / 10)) as u16;
    let [_, area] = area.layout(&Layout::horizontal([Length(MARGIN), Fill(1)]));
    let [table, note] = area.layout(&Layout::vertical([Fill(1), Length(note_rows)]));
    let [header, body] = table.layout(&Layout::vertical([Length(1), Fill(1)]));

    let selected = rows.iter().position(|row| is_selected(state, row));
    let start = scroll(view, rows, selected, body.height.into());
    let visible = &rows[start..rows.len().min(start + usize::from(body.height))];
    let columns = process_columns::choose(view, rows, area.width);
    view.drawn.columns = columns.iter().map(|&(column, _)| column).collect();
    draw_rows(view, table, &columns, visible);
    draw_state(view, header, rows.len(), rows.len() - start - visible.len());

    if rows.is_empty() {
        let text = match caveat {
            _ if !state.filter.is_empty() => "No process matches. Esc clears the filter.",
            Some(_) => "No process is in view.",
            None => "No processes.",
        };
        view.line(Span::styled(text, theme.muted), body);
    }
    for (line, remark) in note.rows().zip(remarks) {
        view.line(Span::styled(remark, theme.muted), line);
    }
}

fn is_selected(state: &State, row: &Row<'_>) -> bool {
    state.row.is_some() && state.row == row.key()
}

/// The first row to show.
fn scroll(view: &mut View<'_>, rows: &[Row<'_>], selected: Option<usize>, room: usize) -> usize {
    // The first member of the first group brings its heading into view.
    let at_top = view.state.row.is_none() || selected == Some(1);
    let previous = if at_top { 0 } else { view.drawn.process_scroll };
    if let Some(row) = selected {
        view.drawn.process_row = rows[..row].iter().filter_map(Row::process_ref).count();
    }
    view.drawn.page = room;
    view.drawn.process_scroll = scroll_to(previous, selected, rows.len(), room);
    view.drawn.process_scroll
}

fn draw_rows(view: &mut View<'_>, area: Rect, columns: &[(Column, u16)], rows: &[Row<'_>]) {
    let theme = view.theme;
    let widths = columns.iter().map(|&(_, width)| Length(width));
    let places = area.layout_vec(&Layout::horizontal(widths).spacing(gap(area.width)));
    let mut lines = area.rows();
    let Some(header) = lines.next() else { return };
    view.style(theme.muted.bold(), header);
    for (&(column, width), place) in columns.iter().zip(&places) {
        let place = place.intersection(header);
        view.fitted_line(&process_columns::header(view, column, width), place);
        view.on_click(place, Target::Column(column));
    }
    for (line, row) in lines.zip(rows) {
        if is_selected(view.state, row) {
            view.style(theme.selected, line);
        }
        match row {
            Row::Group(group) => view.line(heading(view, group), line),
            Row::Remark(text) => view.line(format!("  {text}"), line),
            Row::Model(process_ref, text) => draw_model(view, line, *process_ref, text),
            _ => {
                for (&column, place) in columns.iter().zip(&places) {
                    draw_cell(view, place.intersection(line), column, row);
                }
            }
        }
        let Some(key) = row.key() else { continue };
        if view.state.marked.contains(&key) {
            let margin = Rect { x: line.x.saturating_sub(MARGIN), width: MARGIN, ..line };
            view.line(Span::styled("●", theme.accent), margin);
        }
        view.on_click(line, Target::Row(key));
    }
}

fn draw_cell(view: &mut View<'_>, area: Rect, (column, width): (Column, u16), row: &Row<'_>) {
    if column == Column::History {
        draw_history(view, area, row);
    } else if let Some(text) = process_columns::cell(view, column, width, row) {
        view.fitted_line(&text, area);
    }
}

fn draw_history(view: &mut View<'_>, area: Rect, row: &Row<'_>) {
    let Some((history, window)) = row.history().filter(|_| !area.is_empty()) else { return };
    let plot = Plot::new(&history.busy, window, Unit::Percent, view.theme.fills.load);
    view.render(plot.recent_over(area.width).sparkline(), area);
}

/// With the history of its rate, in the room that the text leaves.
fn draw_model(view: &mut View<'_>, area: Rect, process_ref: ProcessRef<'_>, text: &str) {
    let line = fit(Line::raw(format!("  └ {text}")), area.width);
    // The figures change in width, and the sparkline should hold still.
    let text_width = (width_of(&line) + 1).next_multiple_of(RATE_HISTORY_WIDTH / 2);
    let [_, rest] = area.layout(&Layout::horizontal([Length(text_width), Fill(1)]));
    let place = Rect { width: rest.width.min(RATE_HISTORY_WIDTH), ..rest };
    view.line(line, area);
    let plot = server::rate_plot(view, process_ref).filter(|_| view.state.look.charts);
    if let Some(plot) = plot.filter(|_| place.width >= RATE_HISTORY_WIDTH / 4) {
        view.render(plot.recent_over(place.width).sparkline(), place);
    }
}

/// Says, at the right of the header, what the list leaves out.
fn draw_state(view: &mut View<'_>, header: Rect, rows: usize, below: usize) {
    let state = view.state;
    let narrowed = state.selected_gpu().filter(|_| state.only_selected_gpu);
    let is_grouped = matches!(state.grouping, Grouping::User | Grouping::Workload);
    let parts = [
        narrowed.map(|gpu_ref| format!("only GPU {}", gpu_ref.gpu.index)),
        (!state.filter.is_empty()).then(|| format!("/{}", state.filter)),
        (is_grouped && rows > 0).then(|| "grouped".to_owned()),
        (!state.marked.is_empty()).then(|| format!("{} marked", state.marked.len())),
        (below > 0).then(|| format!("↓{below}{}", if header.width < 60 { "" } else { " more" })),
    ];
    let text = Span::styled(
        join(parts.into_iter().flatten().map(|part| format!(" {part}")), " "),
        view.theme.accent,
    );
    let width = width_of(&text).min(header.width / 2);
    let [_, right] = header.layout(&Layout::horizontal([Fill(1), Length(width)]));
    view.line(text, right);
}

/// Why the list may be incomplete, said once for all GPUs.
fn caveat(state: &State, processes: &[ProcessRef<'_>]) -> Option<String> {
    let mut processes = processes.iter().map(|process_ref| process_ref.process);
    let foreign = processes.find(|process| process.state == ProcessState::Foreign);
    let incomplete = || {
        let lists = state.gpu_refs().map(|gpu_ref| &gpu_ref.gpu.processes);
        let mut whys = lists.filter_map(|list| list.partial().or(list.missing()));
        whys.find(|why| {
            matches!(why.reason, Reason::Permission | Reason::TimedOut | Reason::Failed)
        })
    };
    let why = foreign.and_then(|process| process.command.missing()).or_else(incomplete)?;
    Some(format!("Note: {why}"))
}

fn heading(view: &View<'_>, group: &Group) -> Line<'static> {
    let amount = |unit, value: Option<f64>| {
        value.map_or(DASH.into(), |value| view.units.format(unit, value))
    };
    let noun = if group.processes == 1 { "process" } else { "processes" };
    let memory = amount(Unit::Bytes, group.memory_bytes);
    let busy = amount(Unit::Percent, group.busy_percent);
    Line::from_iter([
        Span::styled(group.name.clone(), view.theme.accent),
        Span::raw(format!("  {} {noun}, {memory}, {busy} busy", group.processes)),
    ])
}
