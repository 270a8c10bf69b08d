//! The table of jobs and processes.

use std::cell::LazyCell;
use std::ops::{Deref, Range};

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};

use super::{process_arguments, process_columns, server};
use crate::presentation::columns::{Column, DASH};
use crate::snapshot::reading::Explained;
use crate::snapshot::sweep::Sweeps;
use crate::snapshot::text::join;
use crate::snapshot::{ProcessState, Reason, Unit};
use crate::ui::rows::{Group, ProcessRef, Row};
use crate::ui::scroll::Scroll;
use crate::ui::state::{Grouping, HostView, State, Target};
use crate::ui::status::Level;
use crate::ui::table::{self, Content, Table};
use crate::ui::text::width_of;
use crate::ui::view::View;

/// The width at the left of the table, where a marked row has its mark.
const MARGIN: u16 = 1;
const RATE_HISTORY_WIDTH: u16 = 24;

/// How many lines the table would fill with `rows`, the queues, and the hint about an inference
/// server.
pub fn wanted_rows(state: &State, rows: &[Row<'_>]) -> usize {
    rows.len() + queues(state).count() + usize::from(server::hint(state).is_some())
}

/// How many of the `rows` need a second line for their arguments. Rows that fill `body` get none.
pub fn cut_commands(view: &View<'_>, rows: &[Row<'_>], body: Rect) -> usize {
    if rows.len() >= body.height.into() {
        return 0;
    }
    let table = process_columns::table(view, rows, body.width.saturating_sub(MARGIN));
    rows.iter().filter_map(|row| process_arguments::cut_off(view, &table, row)).count()
}

/// A line for each host on which someone waits for GPUs.
fn queues(state: &State) -> impl Iterator<Item = String> {
    state.hosts().iter().filter_map(|HostView { snapshot, .. }| {
        let line = snapshot.queue_line()?;
        Some(if state.look.remote { format!("{}: {line}", snapshot.host.name) } else { line })
    })
}

pub fn draw(view: &mut View<'_>, area: Rect) {
    let (state, theme) = (view.state, view.theme);
    let rows = &state.rows();
    let processes: Vec<ProcessRef<'_>> = rows.iter().filter_map(Row::process_ref).collect();
    let caveat = caveat(state, &processes);
    let remarks: Vec<String> =
        queues(state).chain(caveat.clone()).chain(server::hint(state)).collect();
    let spare = usize::from(area.height).saturating_sub(rows.len().max(1) + 1);
    let least = usize::from(queues(state).next().is_some() && area.height > 2);
    let note_rows = remarks.len().min(spare.max(usize::from(area.height) / 10).max(least)) as u16;
    let [margin, area] = area.layout(&Layout::horizontal([Length(MARGIN), Fill(1)]));
    let [list, note] = area.layout(&Layout::vertical([Fill(1), Length(note_rows)]));
    let [header, body] = list.layout(&Layout::vertical([Length(1), Fill(1)]));
    let table = process_columns::table(view, rows, area.width);
    view.drawn.columns = table.columns.iter().map(|&(column, _)| column).collect();

    // What the list leaves out is told beside the last title, or else on a line of its own.
    let mut visible = scroll(view, rows, body.height.into());
    let beside = table.room_in_header(view);
    let own_line = body.height > 1 && width_of(&omissions(view, rows.len(), &visible)) > beside;
    let [body, last] = body.layout(&Layout::vertical([Fill(1), Length(own_line.into())]));
    if own_line {
        visible = scroll(view, rows, body.height.into());
    }
    draw_rows(view, header.union(body), margin, &table, &rows[visible.clone()]);
    let [_, corner] = header.layout(&Layout::horizontal([Fill(1), Length(beside)]));
    let omissions = omissions(view, rows.len(), &visible).into_right_aligned_line();
    view.line(omissions, if own_line { last } else { corner });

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

/// Draws the header and the rows. Lines that are left over go to the arguments that do not fit.
fn draw_rows(
    view: &mut View<'_>,
    area: Rect,
    margin: Rect,
    table: &Table<Column>,
    rows: &[Row<'_>],
) {
    let launches = || Vec::from_iter(rows.iter().filter_map(process_columns::launch));
    let sweeps = LazyCell::new(|| Sweeps::from_iter(&launches()));
    let spare = usize::from(area.height).saturating_sub(1 + rows.len());
    let mut lines = Vec::new();
    for (row, arguments) in
        rows.iter().zip(process_arguments::lines(view, table, rows, spare, area.width))
    {
        let mark = margin.rows().nth(1 + lines.len());
        if let Some(mark) =
            mark.filter(|_| row.key().is_some_and(|key| view.state.marked.contains(&key)))
        {
            view.line(Span::styled("●", view.theme.accent), mark);
        }
        let first =
            table_row(view, table, row, area.width, arguments.is_empty().then_some(&sweeps));
        let (target, is_selected) = (first.target.clone(), first.is_selected);
        let below = |line| table::Row {
            content: Content::Across(line),
            target: target.clone(),
            is_selected,
        };
        lines.extend([first].into_iter().chain(arguments.into_iter().map(below)));
    }
    table.draw(view, area, lines);
}

fn is_selected(state: &State, row: &Row<'_>) -> bool {
    state.row.is_some() && state.row == row.key()
}

/// Scrolls the selected row into view, and returns the range of rows to show.
fn scroll(view: &mut View<'_>, rows: &[Row<'_>], room: usize) -> Range<usize> {
    let (state, drawn) = (view.state, &mut view.drawn);
    let selected = rows.iter().position(|row| is_selected(state, row));
    // The first member of the first group brings its heading into view.
    if state.row.is_none() || selected == Some(1) {
        drawn.process_scroll = Scroll::TOP;
    }
    // With nothing selected, the job in most trouble is in view, with the remark below it.
    let level = |row| process_columns::verdict(row).map(|verdict| Level::of_verdict(verdict.kind));
    let troubled = rows.iter().map(level).enumerate().filter(|&(_, it)| it >= Some(Level::Warning));
    if let Some((row, _)) = troubled.rev().max_by_key(|&(_, it)| it).filter(|_| state.row.is_none())
    {
        drawn.process_scroll.reveal(row + 1, room);
        drawn.process_scroll.reveal(row, room);
    }
    if let Some(row) = selected {
        drawn.process_scroll.reveal(row, room);
        drawn.process_row = rows[..row].iter().filter_map(Row::process_ref).count();
    }
    drawn.page = room;
    drawn.process_scroll.visible(rows.len(), room)
}

/// `sweeps` is `None` for a row whose arguments stand on the lines below it.
fn table_row(
    view: &View<'_>,
    table: &Table<Column>,
    row: &Row<'_>,
    width: u16,
    sweeps: Option<&dyn Deref<Target = Sweeps>>,
) -> table::Row {
    let content = match row {
        Row::Group(group) => Content::Across(heading(view, group)),
        Row::Remark(text) => Content::Across(format!("  {text}").into()),
        Row::Model(process_ref, text) => Content::Across(model(view, *process_ref, text, width)),
        Row::Job(_) | Row::Member(_) | Row::Process(_) => table.cells(|column, width| {
            process_columns::cell(view, column, width, row, sweeps).unwrap_or_default()
        }),
    };
    let target = row.key().map(Target::Row);
    table::Row { content, target, is_selected: is_selected(view.state, row) }
}

/// The text about a served model, and a sparkline of its token rate if the text leaves room.
fn model(view: &View<'_>, process_ref: ProcessRef<'_>, text: &str, width: u16) -> Line<'static> {
    let mut line = Line::raw(format!("  └ {text}"));
    // The figures change in width, and the sparkline should hold still.
    let start = (width_of(&line).min(width) + 1).next_multiple_of(RATE_HISTORY_WIDTH / 2);
    let room = width.saturating_sub(start).min(RATE_HISTORY_WIDTH);
    if view.state.look.charts
        && room >= RATE_HISTORY_WIDTH / 4
        && let Some(plot) = server::rate_plot(view, process_ref)
    {
        line.push_span(" ".repeat((start - width_of(&line)).into()));
        line.extend(plot.recent_over(room).sparkline());
    }
    line
}

/// Says what the list leaves out, of its `rows` in all.
fn omissions(view: &View<'_>, rows: usize, visible: &Range<usize>) -> Span<'static> {
    let state = view.state;
    let narrowed = state.selected_gpu().filter(|_| state.only_selected_gpu);
    let is_grouped = matches!(state.grouping, Grouping::User | Grouping::Workload);
    let parts = [
        narrowed.map(|gpu_ref| format!("only GPU {}", gpu_ref.gpu.index)),
        (!state.filter.is_empty()).then(|| format!("/{}", state.filter)),
        (is_grouped && rows > 0).then(|| "grouped".to_owned()),
        (!state.marked.is_empty()).then(|| format!("{} marked", state.marked.len())),
        (visible.start > 0).then(|| format!("↑{}", visible.start)),
        (visible.end < rows).then(|| format!("↓{}", rows - visible.end)),
    ];
    Span::styled(join(parts.into_iter().flatten(), "  "), view.theme.accent)
}

/// Says why the list may be incomplete. One reason is given for all GPUs.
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
