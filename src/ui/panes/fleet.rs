//! The fleet view: a line for each host, for when their GPUs would not fit on the screen.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Alignment, Layout, Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::{overview, process_table};
use crate::diagnosis::alike::Lack;
use crate::presentation::columns::figure;
use crate::snapshot::text::join;
use crate::snapshot::{Reading, Unit};
use crate::ui::fleet::{Cell, HostLine, Urgency, is_down};
use crate::ui::keys::PROBLEM_KEY;
use crate::ui::state::{HostView, State, Target};
use crate::ui::status::headline_rows;
use crate::ui::table::{Claim, Content, Priority, Row, Table, TableColumn};
use crate::ui::text::{width_of, wrap_within};
use crate::ui::view::View;

/// The fewest rows in which the table of jobs is of use.
const LEAST_JOB_ROWS: u16 = 4;
const LONGEST_NAME: u16 = 24;
const MOST_CELLS: u16 = 32;

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Host,
    Gpus,
    State,
    Users,
    Jobs,
    Received,
    Sent,
}

impl TableColumn for Field {
    fn title(self, _: &View<'_>, _: u16) -> Line<'static> {
        Line::raw(match self {
            Self::Host => " HOST",
            Self::Gpus => "GPUS",
            Self::State => "STATE",
            Self::Users => "USERS",
            Self::Jobs => "JOBS",
            Self::Received => "RDMA IN",
            Self::Sent => "RDMA OUT",
        })
    }

    fn alignment(self) -> Alignment {
        if matches!(self, Self::Received | Self::Sent) { Alignment::Right } else { Alignment::Left }
    }
}

/// Whether a row for each GPU would leave no room for the selected one's verdict and for the jobs.
pub fn is_needed(state: &State, body: Rect) -> bool {
    let rows = state.all_hosts().iter().map(|host| 1 + host.snapshot.gpus.len());
    let jobs = if state.look.processes { LEAST_JOB_ROWS } else { 0 };
    rows.sum::<usize>() + usize::from(1 + headline_rows(body.width) + jobs) > body.height.into()
}

pub fn draw(view: &mut View<'_>, body: Rect) {
    let state = view.state;
    let lines = state.host_lines();
    let headline = headline_rows(body.width).min(body.height / 4);
    let room = body.height.saturating_sub(1 + headline);
    // The table keeps its height under a filter, so that the jobs are listed only while they are
    // few.
    let needed = u16::try_from(state.hosts().len() + 1).unwrap_or(u16::MAX);
    let has_jobs = state.look.processes && room.saturating_sub(needed) >= LEAST_JOB_ROWS;
    let heights =
        [Length(1), Length(if has_jobs { needed } else { room }), Length(headline), Fill(1)];
    let [top, hosts, headline, jobs] = body.layout(&Layout::vertical(heights));
    view.line(counts(view, &lines), top.inner(Margin::new(1, 0)));
    let selected = state.selected_line(&lines);
    if has_jobs {
        process_table::draw(view, jobs);
    }
    draw_hosts(view, hosts, &lines, selected);
    match lines.get(selected) {
        Some(line) => draw_headline(view, headline, line),
        None => view.line(" No host matches. Esc clears the filter.", headline),
    }
}

fn counts(view: &View<'_>, lines: &[HostLine<'_>]) -> Line<'static> {
    let (state, theme) = (view.state, view.theme);
    let cells = Vec::from_iter(lines.iter().flat_map(HostLine::cells));
    let count = |test: fn(Cell) -> bool| cells.iter().filter(|&&cell| test(cell)).count();
    let (idle, troubled) = (count(|cell| cell == Cell::Idle), count(Cell::needs_attention));
    let down = lines.iter().filter(|line| is_down(&line.host.snapshot)).count();
    let has_problem = lines.iter().any(|line| line.urgency > Urgency::HeldBack);
    let parts = [
        (!state.filter.is_empty()).then(|| (format!("/{}", state.filter), theme.strong)),
        Some((format!("{} working", count(|it| matches!(it, Cell::Working(_)))), theme.accent)),
        Some((format!("{} free", count(|cell| cell == Cell::Free)), theme.good)),
        (idle > 0).then(|| (format!("{idle} idle"), theme.muted)),
        Some(match troubled {
            0 => ("0 need attention".into(), theme.muted),
            1 => ("1 needs attention".into(), theme.warning),
            _ => (format!("{troubled} need attention"), theme.warning),
        }),
        (down > 0).then(|| {
            (format!("{down} host{} silent", if down == 1 { "" } else { "s" }), theme.alarm)
        }),
        has_problem.then(|| (format!("({PROBLEM_KEY}: next)"), theme.muted)),
    ];
    let spans = parts
        .into_iter()
        .flatten()
        .flat_map(|(text, style)| ["   ".into(), Span::styled(text, style)]);
    spans.skip(1).collect()
}

fn draw_hosts(view: &mut View<'_>, area: Rect, lines: &[HostLine<'_>], selected: usize) {
    let overflows = lines.len() >= area.height.into();
    let [area, hint] = area.layout(&Layout::vertical([Fill(1), Length(overflows.into())]));
    let room = usize::from(area.height.saturating_sub(1));
    view.drawn.host_scroll.reveal(selected, room);
    view.drawn.page = room;
    let visible = view.drawn.host_scroll.visible(lines.len(), room);
    let table =
        table(view.state.hosts(), lines, &lines[visible.clone()], area.width.saturating_sub(1));
    let row = |place: usize| Row {
        content: content(view, &table, &lines[place], place == selected),
        target: Some(Target::Host(lines[place].host.snapshot.host.name.clone())),
        is_selected: false,
    };
    let rows = visible.clone().map(row).collect();
    table.draw(view, area, rows);
    let hidden = [("↑", visible.start), ("↓", lines.len() - visible.end)];
    let hidden = hidden.into_iter().filter(|&(_, count)| count > 0);
    let hidden = join(hidden.map(|(arrow, count)| format!("{arrow}{count}")), " ");
    view.line(Span::styled(format!(" {hidden} more hosts"), view.theme.accent), hint);
}

fn table(
    hosts: &[HostView],
    lines: &[HostLine<'_>],
    shown: &[HostLine<'_>],
    room: u16,
) -> Table<Field> {
    let name = hosts.iter().map(|host| width_of(&*host.snapshot.host.name)).max().unwrap_or(0);
    let cells = lines.iter().map(|line| line.cells().count()).max().unwrap_or(0);
    let state = shown.iter().map(|line| width_of(&*line.summary())).max().unwrap_or(0);
    let has_network = hosts.iter().any(|host| host.snapshot.host.network.is_some());
    let claims = [
        (Field::Host, name.clamp(4, LONGEST_NAME) + 1, Priority::Always),
        (Field::Gpus, cells.clamp(4, MOST_CELLS.into()) as u16, Priority::Always),
        (Field::State, state.clamp(16, (room / 2).max(16)), Priority::Always),
        (Field::Users, 8, Priority::InTurn),
        (Field::Jobs, 12, Priority::InTurn),
        (Field::Received, 10, Priority::InTurn),
        (Field::Sent, 10, Priority::InTurn),
        (Field::Users, 6, Priority::IfItFits),
        (Field::Jobs, 20, Priority::IfItFits),
    ];
    let claims =
        claims.into_iter().map(|(column, width, priority)| Claim { column, width, priority });
    let is_shown = |claim: &Claim<Field>| {
        has_network || !matches!(claim.column, Field::Received | Field::Sent)
    };
    Table::new(claims.filter(is_shown), Field::Jobs, room, 2)
}

fn content(
    view: &View<'_>,
    table: &Table<Field>,
    line: &HostLine<'_>,
    is_selected: bool,
) -> Content {
    let (theme, host) = (view.theme, &line.host.snapshot.host);
    let (mark, name_style) = if is_selected { ('▶', theme.accent) } else { (' ', theme.strong) };
    let name = Span::styled(format!("{mark}{}", host.name), name_style);
    let state_style = match line.urgency {
        Urgency::None => theme.muted,
        Urgency::HeldBack | Urgency::Warning => theme.warning,
        Urgency::Alarm => theme.alarm,
    };
    if let Some(why) = &host.unreachable {
        let start = table.columns.first().map_or(0, |&(_, width)| width);
        let gap = " ".repeat(usize::from(start.saturating_sub(width_of(&name)) + 2));
        return Content::Across(name + Span::raw(gap) + Span::styled(why.to_string(), state_style));
    }
    let rate = |rate: Option<&Reading<f64>>| {
        rate.map(|it| figure(it, Unit::BytesPerSecond, view.units)).unwrap_or_default().into()
    };
    let cell = |cell: Cell| Span::styled(cell.symbol().to_string(), cell.style(&theme));
    table.cells(|field, _| match field {
        Field::Host => name.clone().into(),
        Field::Gpus => line.cells().map(cell).collect(),
        Field::State => Span::styled(line.summary(), state_style).into(),
        Field::Users => line.users().into(),
        Field::Jobs => Span::styled(line.jobs(), theme.muted).into(),
        Field::Received => rate(host.traffic().map(|it| &it.rx_bytes_per_second)),
        Field::Sent => rate(host.traffic().map(|it| &it.tx_bytes_per_second)),
    })
}

/// Says what is wrong with the selected host, or else what limits its main GPU.
fn draw_headline(view: &mut View<'_>, area: Rect, line: &HostLine<'_>) {
    let (host, gpu) = (&line.host.snapshot.host, line.main_gpu());
    let lack = line.lack.filter(|_| gpu.is_none_or(|(_, cell)| cell.urgency() != Urgency::Alarm));
    let of_host = host.unreachable.as_ref().map(ToString::to_string);
    let of_host = of_host.or(lack.map(|lack| format!("{lack}; {}", Lack::ADVICE)));
    match (of_host, gpu) {
        (Some(problem), _) => {
            let area = area.inner(Margin::new(1, 0));
            let rows =
                wrap_within(&format!("{}: {problem}", host.name), area.width, area.height.into());
            view.render(Paragraph::new(Vec::from_iter(rows.into_iter().map(Line::raw))), area);
        }
        (None, Some((gpu_ref, _))) => overview::draw_headline(view, area, gpu_ref),
        (None, None) => {}
    }
}
