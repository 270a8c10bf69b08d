//! GPUs in a narrow column, without frames. The selected GPU has its verdict under its name.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::card::{self, SIDEBAR_GAUGE_ROWS};
use super::{charts, gauges};
use crate::presentation::columns::figure;
use crate::presentation::phrases::memory_text;
use crate::snapshot::reading::Numeric;
use crate::snapshot::{Gpu, Unit};
use crate::ui::state::{GpuRef, Target};
use crate::ui::status::{Status, headline, headline_rows, memory_look, temperature_style};
use crate::ui::text::{flow, width_of};
use crate::ui::view::View;

/// With fewer rows than this, a GPU gets a single chart with no title and no axis.
const CHARTS_WITH_AXIS: u16 = 5;

pub fn draw(view: &mut View<'_>, area: Rect, rows_each: u16, quiet: &[GpuRef<'_>]) {
    let state = view.state;
    let selected = state.selected_gpu().map(GpuRef::key);
    let verdict_rows =
        |gpu_ref: GpuRef<'_>| match selected.as_ref().is_some_and(|key| gpu_ref.is(key)) {
            true => headline_rows(area.width),
            false => 0,
        };
    let own_rows = |gpu_ref| if quiet.iter().any(|it| it.is_same(gpu_ref)) { 1 } else { rows_each };
    let heights = state.gpu_refs().map(|gpu_ref| Length(own_rows(gpu_ref) + verdict_rows(gpu_ref)));
    for (gpu_ref, place) in state.gpu_refs().zip(area.layout_vec(&Layout::vertical(heights))) {
        view.on_click(place, Target::Gpu(gpu_ref.key()));
        let heights = [Length(1), Length(verdict_rows(gpu_ref)), Fill(1)];
        let [title, verdict, below] = place.layout(&Layout::vertical(heights));
        let lines = headline(
            Line::default(),
            gpu_ref.gpu,
            gpu_ref.gpu.advice(),
            view.units,
            verdict.as_size(),
        );
        view.render(Paragraph::new(lines), verdict);
        let badge = Status::of(gpu_ref).badge(&view.theme);
        let [name, word] = title.layout(&Layout::horizontal([Fill(1), Length(width_of(&badge))]));
        view.line(card::name(view, gpu_ref), name);
        view.line(badge, word);
        if rows_each < SIDEBAR_GAUGE_ROWS {
            draw_short(view, below, gpu_ref);
        } else {
            draw_tall(view, below, gpu_ref);
        }
    }
}

/// Draws the load, its history and the memory on one line, and the sensors on a second if it fits.
fn draw_short(view: &mut View<'_>, area: Rect, gpu_ref: GpuRef<'_>) {
    let gpu = gpu_ref.gpu;
    let [first, second] = area.layout(&Layout::vertical([Length(1), Fill(1)]));
    let (_, style, mark) = memory_look(gpu, &view.theme);
    let memory = Span::styled(format!("{mark}{}", memory_text(gpu, view.units)), style);
    let busy = Line::raw(figure(&gpu.busy_percent, Unit::Percent, view.units));
    let widths = [Length(width_of(&busy).max(5)), Fill(1), Length(width_of(&memory).max(13))];
    let [load, history, right] = first.layout(&Layout::horizontal(widths).spacing(1));
    view.line(busy.right_aligned(), load);
    charts::draw_first(view, history, gpu_ref);
    view.line(memory.into_right_aligned_line(), right);
    let [_, sensors] = second.layout(&Layout::horizontal([Length(2), Fill(1)]));
    draw_sensors(view, sensors, gpu);
}

fn draw_tall(view: &mut View<'_>, area: Rect, gpu_ref: GpuRef<'_>) {
    let [bars, sensors, history] = area.layout(&Layout::vertical([Length(2), Length(1), Fill(1)]));
    gauges::draw_bars(view, bars, gauges::bars(view, gpu_ref.gpu));
    draw_sensors(view, sensors, gpu_ref.gpu);
    if history.height < CHARTS_WITH_AXIS {
        return charts::draw_first(view, history, gpu_ref);
    }
    charts::draw_unframed(view, history, gpu_ref);
}

fn draw_sensors(view: &mut View<'_>, line: Rect, gpu: &Gpu) {
    let sensors: [(&dyn Numeric, Unit, Style); 3] = [
        (&gpu.temperature_celsius, Unit::Celsius, temperature_style(gpu, &view.theme)),
        (&gpu.power_watts, Unit::Watts, Style::new()),
        (&gpu.clock_mhz, Unit::Mhz, Style::new()),
    ];
    let item = |(reading, unit, style): (&dyn Numeric, Unit, Style)| {
        Some(Span::styled(view.units.format(unit, reading.number()?), style).into())
    };
    let mut lines = vec![Line::default()];
    flow(&mut lines, sensors.into_iter().filter_map(item), line.width);
    view.render(Paragraph::new(lines), line);
}
