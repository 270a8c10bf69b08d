//! The pane that lists a GPU's hardware counters, each with its history.

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::charts;
use super::sheet::Sheet;
use crate::presentation::columns::DASH;
use crate::snapshot::reading::Explained;
use crate::ui::plot::Plot;
use crate::ui::state::GpuRef;
use crate::ui::view::View;

pub fn draw(view: &mut View<'_>, area: Rect, gpu_ref: GpuRef<'_>) {
    let (state, theme, gpu) = (view.state, view.theme, gpu_ref.gpu);
    let window = gpu_ref.window(state.settings.window_seconds);
    let mut sheet = Sheet::new(view, area, 22, 1);
    sheet.heading("Hardware counters");
    let has_room_for_help = state.counters.offered_by(gpu).count() * 2 + 2 <= area.height.into();
    for (name, counter, source) in state.counters.offered_by(gpu) {
        let series = gpu_ref.series().and_then(|all| all.counters.get(source));
        let plot = series.map(|series| Plot::new(series, window, counter.format, theme.fills.load));
        let value =
            gpu.counter(source).map(|value| counter.show(value * counter.scale, view.units));
        sheet.with_history(name, value.unwrap_or(DASH.into()), plot);
        match gpu.counters.value().and_then(|all| all.get(source)?.missing()) {
            Some(why) => sheet.note(&why.detail, Style::new()),
            None if has_room_for_help && !counter.help.is_empty() => {
                sheet.note(&counter.help, theme.muted)
            }
            None => {}
        }
    }
    if let Some(why) = gpu.counters.missing() {
        sheet.text(&format!("None: {why}."), Style::new());
    }
    sheet.text("`gputop counters --list` has the rest.", theme.muted);
    if sheet.bands.is_empty() {
        sheet
            .bands
            .extend(state.charts().into_iter().filter_map(|it| charts::band(view, gpu_ref, it)));
    }
    sheet.draw(view);
}
