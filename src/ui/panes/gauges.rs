//! A GPU's present readings: bars for load, memory and power, and figures for the rest.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use crate::presentation::columns::figure;
use crate::presentation::phrases::{fan_text, memory_text, power_text};
use crate::snapshot::gpu::MemoryKind;
use crate::snapshot::reading::{Explained, Numeric};
use crate::snapshot::{Engine, Gpu, Reason, Unit};
use crate::ui::state::GpuRef;
use crate::ui::status::{memory_look, temperature_style};
use crate::ui::text::{flow, labelled, width_of};
use crate::ui::view::View;
use crate::ui::widgets::{self, gauge};

/// From this width on, the sensors stand beside the bars.
const WIDE: u16 = 76;
const BARS: u16 = 3;
const SENSORS_WIDTH: u16 = 40;
/// The link's traffic is shown when the sensors have at least this width.
const WIDE_SENSORS: u16 = 56;
const SENSOR_ROWS_BELOW: u16 = 2;
const LABEL_WIDTH: u16 = 6;
const MIN_REASON: u16 = 10;
const WORKING_PERCENT: f32 = 1.0;

pub struct Bar<'a> {
    label: &'static str,
    reading: &'a dyn Explained,
    fraction: Option<f64>,
    fill: widgets::Fill,
    figure: Span<'static>,
}

pub fn height(width: u16, has_engines: bool) -> u16 {
    BARS + if width >= WIDE { 0 } else { SENSOR_ROWS_BELOW } + u16::from(has_engines)
}

/// The engines that have worked within the charts' window. An engine that pauses stays in the list,
/// so that the others do not move.
pub fn working_engines<'a>(view: &View<'_>, gpu_ref: GpuRef<'a>) -> Vec<&'a Engine> {
    let window = gpu_ref.window(view.state.settings.window_seconds);
    let has_worked = |engine: &&Engine| {
        let series = gpu_ref.series().and_then(|all| all.engines.get(&engine.name));
        let halves = series.map(|series| series.columns(window, 2)).unwrap_or_default();
        halves.into_iter().flatten().any(|half| half.max >= WORKING_PERCENT)
    };
    gpu_ref.gpu.engines.items().iter().filter(has_worked).collect()
}

pub fn draw(view: &mut View<'_>, area: Rect, gpu: &Gpu, engines: &[&Engine]) {
    let heights = [Length(height(area.width, false)), Fill(1)];
    let [readings, engine_line] = area.layout(&Layout::vertical(heights));
    let [bars_area, sensors_area] = match area.width {
        ..WIDE => readings.layout(&Layout::vertical([Length(BARS), Fill(1)])),
        width => {
            let sensors = SENSORS_WIDTH.max(width.saturating_sub(SENSORS_WIDTH).min(width / 2));
            readings.layout(&Layout::horizontal([Fill(1), Length(sensors)]).spacing(2))
        }
    };
    let sensors = sensors(view, gpu, sensors_area.width, area.width >= WIDE);
    draw_bars(view, bars_area, bars(view, gpu));
    view.render(Paragraph::new(sensors), sensors_area);
    draw_engines(view, engine_line, engines);
}

/// The bars for load, memory and power, in that order.
pub fn bars<'a>(view: &View<'_>, gpu: &'a Gpu) -> [Bar<'a>; 3] {
    let (theme, units) = (view.theme, view.units);
    let (memory_fill, memory_style, mark) = memory_look(gpu, &theme);
    let power = gpu.power_watts.get().zip(gpu.power_limit_watts.get());
    [
        Bar {
            label: "Busy",
            reading: &gpu.busy_percent,
            fraction: gpu.busy_percent.get().map(|percent| percent / 100.0),
            fill: theme.fills.load,
            figure: Span::styled(figure(&gpu.busy_percent, Unit::Percent, units), theme.strong),
        },
        Bar {
            label: if gpu.memory.kind == MemoryKind::Unified { "Shared" } else { "Memory" },
            reading: &gpu.memory.used_bytes,
            fraction: gpu.memory.used_fraction(),
            fill: memory_fill,
            figure: Span::styled(format!("{mark}{}", memory_text(gpu, units)), memory_style),
        },
        Bar {
            label: "Power",
            reading: &gpu.power_watts,
            fraction: power.map(|(watts, limit)| watts / limit),
            fill: theme.fills.power,
            figure: Span::raw(power_text(gpu, units)),
        },
    ]
}

/// Draws as many bars as the area has rows. A missing value shows its reason in place of its bar.
pub fn draw_bars(view: &mut View<'_>, area: Rect, bars: [Bar<'_>; 3]) {
    let steady = if view.units.mebibytes { 15 } else { 13 };
    let figures = bars.iter().map(|bar| width_of(&bar.figure)).fold(steady, u16::max);
    let columns = Layout::horizontal([Length(LABEL_WIDTH), Fill(1), Length(figures)]).spacing(1);
    for (bar, row) in bars.into_iter().zip(area.rows()) {
        let [label, middle, right] = row.layout(&columns);
        view.line(Span::styled(bar.label, view.theme.muted), label);
        let why = bar.reading.missing().filter(|why| why.reason != Reason::WarmingUp);
        match (why, bar.fraction) {
            (Some(why), _) if middle.union(right).width >= MIN_REASON => {
                view.line(
                    Span::styled(format!("- {}", why.detail), view.theme.muted),
                    middle.union(right),
                );
                continue;
            }
            (_, Some(fraction)) => view.render(gauge(fraction, bar.fill, middle.width), middle),
            (_, None) => {}
        }
        view.line(bar.figure.into_right_aligned_line(), right);
    }
}

/// Makes a line of temperatures and a line of clocks. The other sensors go on a third line, or
/// wherever they fit if there is none.
fn sensors(view: &mut View<'_>, gpu: &Gpu, width: u16, has_third: bool) -> Vec<Line<'static>> {
    let mut lines = vec![Line::default(); if has_third { 3 } else { 2 }];
    flow(&mut lines[..1], temperatures(view, gpu), width);
    flow(&mut lines[1..2], clocks(view, gpu), width);
    flow(&mut lines[if has_third { 2 } else { 0 }..], others(view, gpu), width);
    if let Some(traffic) = link_traffic(view, gpu).filter(|_| has_third && width >= WIDE_SENSORS) {
        flow(&mut lines[2..], [traffic], width);
    }
    lines
}

/// A reading after its label, or `None` if the GPU does not give it.
fn item(view: &View<'_>, label: &str, reading: &dyn Numeric, unit: Unit) -> Option<Line<'static>> {
    reading.number()?;
    Some(labelled(label, view.theme.muted, Span::raw(figure(reading, unit, view.units))))
}

fn temperatures(view: &View<'_>, gpu: &Gpu) -> Vec<Line<'static>> {
    let style = temperature_style(gpu, &view.theme);
    let sensors = [
        ("Temp ", &gpu.temperature_celsius),
        ("hotspot", &gpu.hotspot_celsius),
        ("mem", &gpu.memory_temperature_celsius),
    ];
    let item = |(label, reading)| {
        let text = Span::styled(view.units.format(Unit::Celsius, Numeric::number(reading)?), style);
        Some(labelled(label, view.theme.muted, text))
    };
    sensors.into_iter().filter_map(item).collect()
}

fn clocks(view: &View<'_>, gpu: &Gpu) -> Vec<Line<'static>> {
    let core = match gpu.clock_mhz.get().zip(gpu.max_clock_mhz.get()) {
        Some((now, highest)) => {
            Some(labelled("Clock", view.theme.muted, Span::raw(format!("{now}/{highest} MHz"))))
        }
        None => item(view, "Clock", &gpu.clock_mhz, Unit::Mhz),
    };
    core.into_iter().chain(item(view, "mem", &gpu.memory_clock_mhz, Unit::Mhz)).collect()
}

fn others(view: &View<'_>, gpu: &Gpu) -> Vec<Line<'static>> {
    let fan = fan_text(gpu, view.units).map(|fan| labelled("Fan", view.theme.muted, fan.into()));
    fan.into_iter()
        .chain(item(view, "Borrowed RAM", &gpu.memory.gtt_used_bytes, Unit::Bytes))
        .collect()
}

/// The PCIe traffic, padded to a steady width. The traffic is shown only where a hardware counter
/// gives it, because measuring it in any other way holds the driver up. That counter is read every
/// few seconds.
fn link_traffic(view: &View<'_>, gpu: &Gpu) -> Option<Line<'static>> {
    let (received, sent) = (&gpu.pcie.rx_bytes_per_second, &gpu.pcie.tx_bytes_per_second);
    let rate = |label, rate| {
        let text = format!("{:9}", figure(rate, Unit::BytesPerSecond, view.units));
        labelled(label, view.theme.muted, Span::raw(text))
    };
    let is_free = gpu.counter("pcie_rx").is_some();
    is_free
        .then(|| rate("Recent PCIe in", received).into_iter().chain(rate(" out", sent)).collect())
}

/// Draws a gauge for each engine on one line, or for the busiest engines if not all fit.
fn draw_engines(view: &mut View<'_>, line: Rect, engines: &[&Engine]) {
    const ROOM_EACH: u16 = 14;
    const WIDEST: u16 = 34;
    let mut engines = engines.to_vec();
    let room = usize::from(line.width / ROOM_EACH);
    if engines.len() > room {
        let load = |engine: &Engine| engine.busy_percent.get().unwrap_or(0.0);
        engines.sort_by(|a, b| load(b).total_cmp(&load(a)));
        engines.truncate(room);
    }
    let width = ((line.width + 2) / (engines.len() as u16).max(1)).saturating_sub(2).min(WIDEST);
    let places =
        line.layout_vec(&Layout::horizontal(vec![Length(width); engines.len()]).spacing(2));
    for (engine, place) in engines.into_iter().zip(places) {
        let text = Line::raw(figure(&engine.busy_percent, Unit::Percent, view.units));
        let name = width_of(&*engine.name).max(LABEL_WIDTH);
        let widths = [Length(name), Fill(1), Length(width_of(&text).max(4))];
        let [label, middle, right] = place.layout(&Layout::horizontal(widths).spacing(1));
        view.line(Span::styled(&*engine.name, view.theme.muted), label);
        if let Some(percent) = engine.busy_percent.get() {
            view.render(gauge(percent / 100.0, view.theme.fills.load, middle.width), middle);
        }
        view.line(text.right_aligned(), right);
    }
}
