//! The page that gives a single GPU the whole screen, with a tab for each pane.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Span;
use ratatui::widgets::Tabs;
use strum::IntoEnumIterator;

use super::{card, counters, details, process_table, specs};
use crate::ui::state::{Action, GpuRef, Pane, Target};
use crate::ui::text::width_of;
use crate::ui::view::View;

pub fn draw(view: &mut View<'_>, area: Rect, gpu_ref: GpuRef<'_>, pane: Pane) {
    let [tabs, body] = area.layout(&Layout::vertical([Length((area.height > 3).into()), Fill(1)]));
    draw_tabs(view, tabs, gpu_ref, pane);
    match pane {
        Pane::Charts => draw_charts(view, body, gpu_ref),
        Pane::Details => details::draw(view, body, gpu_ref),
        Pane::Specs => specs::draw(view, body, gpu_ref),
        Pane::Counters => counters::draw(view, body, gpu_ref),
    }
}

fn draw_tabs(view: &mut View<'_>, area: Rect, gpu_ref: GpuRef<'_>, shown: Pane) {
    let theme = view.theme;
    let labels: Vec<String> = Pane::iter().map(|pane| format!(" {pane} ")).collect();
    let widths = labels.iter().map(|label| Length(width_of(&**label)));
    let all = labels.iter().map(|label| width_of(&**label)).sum::<u16>();
    let title = Span::styled(format!(" {}  ", view.state.title_of(gpu_ref)), theme.strong);
    let title_width = width_of(&title).min(area.width.saturating_sub(all));
    let [left, middle, right] =
        area.layout(&Layout::horizontal([Length(title_width), Length(all), Fill(1)]));
    for (pane, place) in Pane::iter().zip(middle.layout_vec(&Layout::horizontal(widths))) {
        view.on_click(place, Target::Action(Action::Show(pane)));
    }
    let tabs = Tabs::new(labels).select(Pane::iter().position(|pane| pane == shown));
    view.line(title, left);
    view.render(tabs.divider("").padding("", "").highlight_style(theme.accent.reversed()), middle);
    view.render(Span::styled("  ← →", theme.muted), right);
}

fn draw_charts(view: &mut View<'_>, area: Rect, gpu_ref: GpuRef<'_>) {
    // Each process may need a second row, for its arguments.
    let wanted = (2 * gpu_ref.gpu.processes.items().len()).max(1) + 1;
    let rows = if view.state.look.processes { wanted.min((area.height / 4).into()) } else { 0 };
    let [top, bottom] = area.layout(&Layout::vertical([Fill(1), Length(rows as u16)]));
    card::draw_alone(view, top, gpu_ref);
    process_table::draw(view, bottom);
}
