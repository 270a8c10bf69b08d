//! GPUs on a screen of a few rows: one to a row if they fit, and otherwise in several columns.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};

use super::gpu_table::{self, Entry};
use super::{charts, gpu_columns, header, overview};
use crate::ui::status::headline_rows;
use crate::ui::text::width_of;
use crate::ui::view::View;

/// The width of a GPU's number, its load and a gap.
const NARROWEST_COLUMN: u16 = 9;

pub fn draw(view: &mut View<'_>, area: Rect) {
    let entries = gpu_table::entries(view.state);
    let rows = entries.len().min(area.height.into()) as u16;
    let headline = headline_rows(area.width).min(area.height - rows);
    let [top, headline, history] =
        area.layout(&Layout::vertical([Length(rows), Length(headline), Fill(1)]));
    let badges = header::badges(view);
    let [gpus, corner] = top.layout(&Layout::horizontal([Fill(1), Length(width_of(&badges))]));
    view.line(badges, corner);
    draw_columns(view, gpus, &entries);
    overview::selected_headline(view, headline);
    if let Some(gpu_ref) = view.state.selected_gpu() {
        charts::draw_first(view, history, gpu_ref);
    }
}

fn draw_columns(view: &mut View<'_>, area: Rect, entries: &[Entry<'_>]) {
    const HINT_WIDTH: u16 = 16;
    let rows = usize::from(area.height).max(1);
    let needed = entries.len().div_ceil(rows);
    let room = |width: u16| usize::from((width + 1) / NARROWEST_COLUMN).max(1);
    let hint = if needed > room(area.width) { HINT_WIDTH.min(area.width / 2) } else { 0 };
    let [area, hint] = area.layout(&Layout::horizontal([Fill(1), Length(hint)]));
    let count = needed.min(room(area.width)).max(1);
    // Every column has the same width, so that all show the same fields.
    let width = ((area.width + 1) / count as u16).saturating_sub(1);
    let places = area.layout_vec(&Layout::horizontal(vec![Length(width); count]).spacing(1));
    let visible = gpu_table::scroll(view, entries, count * rows);
    let mut table = gpu_columns::table(view, width);
    table.has_header = false;
    for (place, entries) in places.into_iter().zip(entries[visible.clone()].chunks(rows)) {
        gpu_table::draw_rows(view, place, &table, entries);
    }
    view.line(gpu_table::overflow_hint(view, entries, visible, hint.width), hint);
}
