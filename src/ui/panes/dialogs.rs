//! The dialogs that open over the screen: help, settings, sorting and signals.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Clear, Paragraph};

use super::process_columns::says_something;
use super::sheet::draw_more;
use super::{charts, help};
use crate::presentation::columns::Column;
use crate::ui::menus::{self, Item};
use crate::ui::state::{Menu, MenuKind, Recipient, Signal, Target};
use crate::ui::text::{width_of, wrap_within};
use crate::ui::view::{FRAME, View, border_below};

const SIGNAL_WIDTH: u16 = 56;
const LIST_WIDTH: u16 = 78;
/// A dialog with fewer rows than this has no border.
const SHORTEST_FRAMED: u16 = 5;

pub fn draw(view: &mut View<'_>, body: Rect) {
    let Some(menu) = &view.state.menu else { return };
    view.drawn.targets.clear();
    let centred = |width, height| body.centered(Length(width), Length(height));
    match &menu.kind {
        MenuKind::Help => draw_help(view, body),
        // The setup menu stands to one side, so that each change can be seen as it is made.
        MenuKind::Setup => {
            let [_, side] = body.layout(&Layout::horizontal([Fill(1), Length(40)]));
            let inside = open(view, side, "Setup");
            draw_list(view, inside, menu);
        }
        MenuKind::Sort => {
            let inside = open(
                view,
                centred(32, Column::sortable().count() as u16 + FRAME.height),
                "Sort by",
            );
            draw_list(view, inside, menu);
        }
        MenuKind::Signal(recipients) => {
            let inside = open(view, centred(SIGNAL_WIDTH, 14), "Send a signal");
            let [about, list] = inside.layout(&Layout::vertical([
                Length(inside.height.saturating_sub(1).min(3)),
                Fill(1),
            ]));
            view.render(describe(view, recipients, about), about);
            draw_list(view, list, menu);
        }
        MenuKind::Confirm(recipients, signal) => {
            let (width, height) = match recipients.len() {
                1 => (SIGNAL_WIDTH, 7),
                count => (LIST_WIDTH, count.min(1000) as u16 + 2 + FRAME.height),
            };
            let inside = open(view, centred(width, height), "Confirm");
            draw_confirmation(view, inside, recipients, *signal);
        }
    }
}

/// Clears the area, frames it, and returns the area inside the frame.
fn open(view: &mut View<'_>, area: Rect, title: &str) -> Rect {
    view.render(Clear, area);
    if area.height < SHORTEST_FRAMED {
        return area;
    }
    let title = Span::styled(format!(" {title} "), view.theme.strong);
    view.frame(area, view.theme.accent.not_bold(), [title.into()])
}

/// Describes the first recipient by its program and owner, and says how many others follow.
fn describe(view: &View<'_>, recipients: &[Recipient], area: Rect) -> Paragraph<'static> {
    let Some((first, others)) = recipients.split_first() else { return Paragraph::default() };
    let Recipient { pid, user, holding, command, .. } = first;
    let program = wrap_within(command, area.width, 1).into_iter();
    let program = program.map(|line| Line::styled(line, view.theme.strong));
    let holding = holding.as_ref().map(|holding| format!(" ({holding})")).unwrap_or_default();
    let more = (!others.is_empty()).then(|| format!(", and {} more", others.len()));
    let owner = format!("{pid} of {user}{holding}{}", more.unwrap_or_default());
    let owner = wrap_within(&owner, area.width, 2);
    Paragraph::new(Vec::from_iter(program.chain(owner.into_iter().map(Line::raw))))
}

fn draw_confirmation(view: &mut View<'_>, area: Rect, recipients: &[Recipient], signal: Signal) {
    let whom = match recipients {
        [only] => only.pid.to_string(),
        all => format!("these {}, in this order", all.len()),
    };
    let question = format!("Send {signal} to {whom}?  y: yes   n: no");
    let question = wrap_within(&question, area.width, area.height.into());
    let [about, last] = area.layout(&Layout::vertical([Fill(1), Length(question.len() as u16)]));
    match recipients {
        [_] => view.render(describe(view, recipients, about), about),
        _ => draw_recipients(view, about, border_below(area), recipients),
    }
    let lines = Vec::from_iter(question.into_iter().map(Line::raw));
    view.render(Paragraph::new(lines).style(view.theme.warning), last);
}

fn draw_recipients(view: &mut View<'_>, area: Rect, border: Rect, recipients: &[Recipient]) {
    let theme = view.theme;
    let visible = view.drawn.dialog_scroll.visible(recipients.len(), area.height.into());
    view.drawn.page = area.height.into();
    let widest = |text: fn(&Recipient) -> &str| {
        usize::from(recipients.iter().map(|it| width_of(text(it))).max().unwrap_or(0))
    };
    let user_width = widest(|it| &it.user);
    let holding_width = widest(|it| it.holding.as_deref().unwrap_or(""));
    for (line, recipient) in area.rows().zip(&recipients[visible.clone()]) {
        let Recipient { pid, user, holding, command, .. } = recipient;
        let holding = holding.as_deref().unwrap_or("");
        let about = format!("{pid:>7}  {:user_width$}  {holding:holding_width$}  ", &**user);
        view.line(
            Line::from_iter([Span::raw(about), Span::styled(&**command, theme.strong)]),
            line,
        );
    }
    draw_more(view, border, recipients.len() - visible.end);
}

#[derive(Clone, Copy, PartialEq)]
enum Entry<'a> {
    Heading(&'a str),
    /// An item, given by its place among the menu's items.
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
    if let Some(row) = entries.iter().position(|entry| *entry == Entry::Item(menu.cursor)) {
        view.drawn.menu_scroll.reveal(row, room);
    }
    let visible = view.drawn.menu_scroll.visible(entries.len(), room);
    view.drawn.page = room;
    for (row, entry) in area.rows().zip(&entries[visible.clone()]) {
        match *entry {
            Entry::Heading(heading) => view.line(Span::styled(heading, theme.accent), row),
            Entry::Item(number) => {
                let (label, value) = items[number].label_and_value(state);
                let absence = why_not_shown(view, &items[number]);
                let value = absence.map_or(Span::raw(value), |why| Span::styled(why, theme.muted));
                let style = if number == menu.cursor { theme.selected } else { Style::new() };
                view.on_click(row, Target::MenuItem(number));
                view.render(Block::new().style(style), row);
                view.line(label, row);
                view.line(value.into_right_aligned_line(), row);
            }
        }
    }
    draw_more(view, border_below(area), entries.len() - visible.end);
}

/// Says why a chart or a column that is ticked is not on the screen behind the menu.
fn why_not_shown(view: &View<'_>, item: &Item) -> Option<&'static str> {
    let (state, drawn) = (view.state, &view.drawn);
    match *item {
        Item::Chart(name) if item.is_ticked(state) && !drawn.charts.contains(name) => {
            let is_read = state.gpu_refs().any(|it| charts::band(view, it, name).is_some());
            Some(match (state.look.charts, is_read) {
                (false, _) => "off by -p",
                (true, false) => "no data",
                (true, true) => "no room",
            })
        }
        Item::Column(column) if item.is_ticked(state) && !drawn.columns.contains(&column) => {
            Some(match (state.look.processes, says_something(state, column, &state.rows())) {
                (false, _) => "off by -P",
                (true, false) => "nothing to say",
                (true, true) => "no room",
            })
        }
        _ => None,
    }
}

fn draw_help(view: &mut View<'_>, body: Rect) {
    let width = body.width.min(help::WIDEST + FRAME.width);
    let lines = help::lines(view, width.saturating_sub(FRAME.width));
    let area = body.centered(Length(width), Length(lines.len() as u16 + FRAME.height));
    let inside = open(view, area, "Verdicts and keys");
    let visible = view.drawn.dialog_scroll.visible(lines.len(), inside.height.into());
    view.drawn.page = inside.height.into();
    view.render(Paragraph::new(&lines[visible.clone()]), inside);
    draw_more(view, border_below(inside).intersection(area), lines.len() - visible.end);
}
