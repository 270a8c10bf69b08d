//! What opens over the screen: help, settings, sorting and signals.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Paragraph};

use super::help;
use super::process_columns::says_something;
use super::sheet::draw_more;
use crate::ui::menus::{self, Item};
use crate::ui::rows::Row;
use crate::ui::state::{Menu, MenuKind, Signal, SignalTarget, Target};
use crate::ui::text::wrap_within;
use crate::ui::view::{View, border_below, scroll_to};

/// What the border and the padding take of a dialog's width, and of its height.
const FRAME: (u16, u16) = (4, 2);
const SIGNAL_WIDTH: u16 = 56;
/// A dialog with fewer rows has no border.
const SHORTEST_FRAMED: u16 = 5;

pub fn draw(view: &mut View<'_>, body: Rect) {
    let Some(menu) = &view.state.menu else { return };
    view.drawn.targets.clear();
    let centred = |width, height| body.centered(Length(width), Length(height));
    match &menu.kind {
        MenuKind::Help => draw_help(view, body),
        // To one side, so that each change can be seen as it is made.
        MenuKind::Setup => {
            let [_, side] = body.layout(&Layout::horizontal([Fill(1), Length(40)]));
            let inside = open(view, side, "Setup");
            draw_list(view, inside, menu);
        }
        MenuKind::Sort => {
            let inside = open(view, centred(32, 13), "Sort by");
            draw_list(view, inside, menu);
        }
        MenuKind::Signal(target) => {
            let inside = open(view, centred(SIGNAL_WIDTH, 14), "Send a signal");
            let [about, list] = inside.layout(&Layout::vertical([
                Length(inside.height.saturating_sub(1).min(3)),
                Fill(1),
            ]));
            view.render(describe(view, target, about), about);
            draw_list(view, list, menu);
        }
        MenuKind::Confirm(target, signal) => {
            let inside = open(view, centred(SIGNAL_WIDTH, 7), "Confirm");
            draw_confirmation(view, inside, target, *signal);
        }
    }
}

/// Clears the area, and returns what lies inside its frame.
fn open(view: &mut View<'_>, area: Rect, title: &str) -> Rect {
    view.render(Clear, area);
    if area.height < SHORTEST_FRAMED {
        return area;
    }
    let title = Span::styled(format!(" {title} "), view.theme.strong);
    let block = view.frame().border_style(view.theme.accent.not_bold()).title(title);
    let inside = block.inner(area);
    view.render(block, area);
    inside
}

/// The program, and whose it is.
fn describe(view: &View<'_>, target: &SignalTarget, area: Rect) -> Paragraph<'static> {
    let SignalTarget { pid, user, holding, command, .. } = target;
    let program = wrap_within(command, area.width, 1).into_iter();
    let program = program.map(|line| Line::styled(line, view.theme.strong));
    let owner = wrap_within(&format!("{pid} of {user} ({holding})"), area.width, 2);
    Paragraph::new(Vec::from_iter(program.chain(owner.into_iter().map(Line::raw))))
}

fn draw_confirmation(view: &mut View<'_>, area: Rect, target: &SignalTarget, signal: Signal) {
    let question = format!("Send {signal} to {}?  y: yes   n: no", target.pid);
    let question = wrap_within(&question, area.width, area.height.into());
    let [about, last] = area.layout(&Layout::vertical([Fill(1), Length(question.len() as u16)]));
    view.render(describe(view, target, about), about);
    let lines = Vec::from_iter(question.into_iter().map(Line::raw));
    view.render(Paragraph::new(lines).style(view.theme.warning), last);
}

#[derive(Clone, Copy, PartialEq)]
enum Entry<'a> {
    Heading(&'a str),
    /// By its number.
    Item(usize),
}

fn draw_list(view: &mut View<'_>, area: Rect, menu: &Menu) {
    let (state, theme) = (view.state, view.theme);
    let items = menus::items(state, &menu.kind);
    let mut entries = Vec::new();
    for (number, item) in items.iter().enumerate() {
        if number > 0 && items[number - 1].section() != item.section() {
            entries.extend([Entry::Heading(""), Entry::Heading(item.section())]);
        }
        entries.push(Entry::Item(number));
    }
    let room = usize::from(area.height);
    let cursor = entries.iter().position(|entry| *entry == Entry::Item(menu.cursor));
    let scroll = scroll_to(view.drawn.menu_scroll, cursor, entries.len(), room);
    view.drawn.menu_scroll = scroll;
    view.drawn.page = room;
    for (row, entry) in area.rows().zip(&entries[scroll..]) {
        match *entry {
            Entry::Heading(heading) => view.line(Span::styled(heading, theme.accent), row),
            Entry::Item(number) => {
                let (label, value) = items[number].label_and_value(state);
                let absence = why_not_shown(view, &items[number]);
                let value = absence.map_or(Span::raw(value), |why| Span::styled(why, theme.muted));
                let style = if number == menu.cursor { theme.selected } else { Style::new() };
                view.on_click(row, Target::MenuItem(number));
                view.line(Line::styled(label, style), row);
                view.line(value.into_right_aligned_line(), row);
            }
        }
    }
    draw_more(view, border_below(area), entries.len().saturating_sub(scroll + room));
}

/// Why a chart or a column that is ticked is not on the screen behind.
fn why_not_shown(view: &View<'_>, item: &Item) -> Option<&'static str> {
    let (state, drawn) = (view.state, &view.drawn);
    match *item {
        Item::Chart(metric) if item.is_ticked(state) && !drawn.charts.contains(metric.name) => {
            let is_read =
                state.gpu_refs().any(|gpu_ref| (metric.get)(gpu_ref.gpu).number().is_some());
            Some(match (state.look.charts, is_read) {
                (false, _) => "off by -p",
                (true, false) => "no data",
                (true, true) => "no room",
            })
        }
        Item::Column(column) if item.is_ticked(state) && !drawn.columns.contains(&column) => {
            let processes: Vec<_> = state.rows().iter().filter_map(Row::process_ref).collect();
            Some(match (state.look.processes, says_something(state, column, &processes)) {
                (false, _) => "off by -P",
                (true, false) => "nothing to say",
                (true, true) => "no room",
            })
        }
        _ => None,
    }
}

fn draw_help(view: &mut View<'_>, body: Rect) {
    let width = body.width.min(help::WIDEST + FRAME.0);
    let lines = help::lines(view, width.saturating_sub(FRAME.0));
    let area = body.centered(Length(width), Length(lines.len() as u16 + FRAME.1));
    let inside = open(view, area, "Keys and verdicts");
    let hidden = lines.len().saturating_sub(inside.height.into());
    let scroll = view.drawn.help_scroll.min(hidden);
    view.drawn.help_scroll = scroll;
    view.drawn.page = inside.height.into();
    view.render(Paragraph::new(lines).scroll((scroll as u16, 0)), inside);
    draw_more(view, border_below(inside).intersection(area), hidden - scroll);
}
