//! Which charts a GPU has. They share one time axis, so that a dip in load lines up with the host's
//! CPU, the clock and heat.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Span;
use ratatui::widgets::{Block, Borders};

use super::bands::{self, Band, FIRST_ROWS, LEAST_ROWS};
use super::server;
use crate::config::settings::{CPU_CHART, CPU_LABEL};
use crate::snapshot::Unit;
use crate::snapshot::gpu::metrics;
use crate::ui::plot::{Plot, Plotted};
use crate::ui::series::{Series, Window};
use crate::ui::state::{GpuRef, HostView};
use crate::ui::view::View;
use crate::ui::widgets::{Limit, LimitStrip};

/// The name of the chart of a server's token rate, which comes first wherever there is one.
const TOKENS_CHART: &str = "tokens";

/// The charts of GPUs that stand side by side. Each chart that any of them has gets the same rows
/// in all.
pub struct Lineup {
    names: Vec<&'static str>,
    has_limit_strip: bool,
}

impl Lineup {
    pub fn of(view: &View<'_>, gpu_refs: &[GpuRef<'_>]) -> Self {
        let is_had = |name: &&str| gpu_refs.iter().any(|&it| band(view, it, name).is_some());
        let limited_by =
            Vec::from_iter(gpu_refs.iter().flat_map(|&it| limits(view, it, 2)).flatten());
        let mut names = view.state.charts();
        // Where only a few charts fit, a hot GPU's temperature must be among them.
        if limited_by.contains(&Limit::Heat)
            && view.state.extra_chart.is_none()
            && !names.is_empty()
        {
            names[1..].sort_by_key(|&name| name != "temperature");
        }
        Self {
            names: [TOKENS_CHART].into_iter().chain(names).filter(is_had).collect(),
            has_limit_strip: !limited_by.is_empty(),
        }
    }

    /// Leaves out the host's CPU, for a screen that charts it once for all GPUs.
    pub fn without_cpu(mut self) -> Self {
        self.names.retain(|&name| name != CPU_CHART);
        self
    }

    /// Draws a GPU's charts into `area`, and the times over `axis`, the line below `area`.
    pub fn draw(&self, view: &mut View<'_>, area: Rect, axis: Rect, gpu_ref: GpuRef<'_>) {
        let has_strip = self.has_limit_strip && area.height > FIRST_ROWS;
        let [area, strip] = area.layout(&Layout::vertical([Fill(1), Length(has_strip.into())]));
        let placed = self.place(view, area, gpu_ref);
        let Some((_, first, _)) = placed.first().filter(|_| !area.is_empty()) else { return };
        first.draw_time_axis(view, axis);
        for (name, band, place) in placed {
            band.draw(view, place);
            view.drawn.charts.insert(name);
        }
        draw_limits(view, strip, gpu_ref);
    }

    /// Gives each of the GPU's charts its rows. The rows of a chart that only its neighbours have
    /// go to the chart above, or at the top to the one below.
    fn place<'a>(
        &self,
        view: &View<'_>,
        area: Rect,
        gpu_ref: GpuRef<'a>,
    ) -> Vec<(&'static str, Band<'a>, Rect)> {
        let mut placed: Vec<(_, _, Rect)> = Vec::new();
        let mut places = bands::places(area, self.names.len(), 2).into_iter();
        for &name in &self.names {
            match (band(view, gpu_ref, name), places.next(), placed.last_mut()) {
                (Some(band), place, None) => {
                    let height = place.unwrap_or(area).bottom() - area.y;
                    placed.push((name, band, Rect { height, ..area }));
                }
                (Some(band), Some(place), Some(_)) => placed.push((name, band, place)),
                (None, Some(place), Some((_, _, above))) => *above = above.union(place),
                _ => {}
            }
        }
        placed
    }
}

/// The chart of this name, or `None` if the GPU has never given its value.
pub fn band<'a>(view: &View<'_>, gpu_ref: GpuRef<'a>, name: &str) -> Option<Band<'a>> {
    let seconds = view.state.settings.window_seconds;
    match name {
        TOKENS_CHART => Some(Band::new("Tokens/s", server::gpu_rate_plot(view, gpu_ref)?)),
        CPU_CHART => cpu_band(view, gpu_ref.host, gpu_ref.window(seconds)),
        _ => {
            let metric = metrics::by_name(name)?;
            let plot = Plot::of_metric(gpu_ref, metric, seconds, view.theme.fill_of(metric))?;
            Some(Band::new(if name == "temperature" { "Temp" } else { metric.label }, plot))
        }
    }
}

/// The mean load of the host's cores, before the load of the busiest core.
pub fn cpu_band<'a>(view: &View<'_>, host: &'a HostView, window: Window) -> Option<Band<'a>> {
    let plot = |series| Plot::new(series, window, Unit::Percent, view.theme.fills.clock);
    let band = Band::new(CPU_LABEL, plot(&host.series.cpu));
    (!host.series.cpu.is_empty())
        .then(|| band.before(plot(&host.series.busiest_core), ["busiest", "all"]))
}

/// Draws a GPU's charts without a frame, above a rule for the times if there is room.
pub fn draw_unframed(view: &mut View<'_>, area: Rect, gpu_ref: GpuRef<'_>) {
    let has_axis = area.height > LEAST_ROWS;
    let [area, axis] = area.layout(&Layout::vertical([Fill(1), Length(has_axis.into())]));
    view.render(Block::new().borders(Borders::TOP).border_style(view.theme.border), axis);
    Lineup::of(view, &[gpu_ref]).draw(view, area, axis, gpu_ref);
}

/// Plots the recent past of the first chosen metric, and notes that the metric is on screen.
pub fn first(view: &mut View<'_>, gpu_ref: GpuRef<'_>, width: u16) -> Option<Plotted> {
    let metric = view.state.charts().into_iter().find_map(metrics::by_name)?;
    let (seconds, fill) = (view.state.settings.window_seconds, view.theme.fill_of(metric));
    let plot = Plot::of_metric(gpu_ref, metric, seconds, fill)?;
    view.drawn.charts.insert(metric.name);
    Some(plot.recent_over(width))
}

/// Draws only the first chosen metric, without labels. In a single row it is a sparkline.
pub fn draw_first(view: &mut View<'_>, area: Rect, gpu_ref: GpuRef<'_>) {
    if area.is_empty() {
        return;
    }
    match first(view, gpu_ref, area.width) {
        Some(plotted) if area.height == 1 => view.render(plotted.sparkline(), area),
        Some(plotted) => view.render(&plotted, area),
        None => {}
    }
}

fn draw_limits(view: &mut View<'_>, line: Rect, gpu_ref: GpuRef<'_>) {
    let [label, strip] = bands::split(line);
    let columns = &limits(view, gpu_ref, strip.width);
    if columns.iter().any(Option::is_some) {
        let (heat, power) = (view.theme.alarm.not_bold(), view.theme.fills.power.solid.into());
        view.line(Span::styled("Limited by", view.theme.muted), label);
        view.render(LimitStrip { columns, heat, power }, strip);
    }
}

/// What limited the GPU in each of `count` columns. Where both heat and power did, heat is shown,
/// because heat needs attention.
fn limits(view: &View<'_>, gpu_ref: GpuRef<'_>, count: u16) -> Vec<Option<Limit>> {
    let Some(all) = gpu_ref.series() else { return Vec::new() };
    let window = gpu_ref.window(view.state.settings.window_seconds);
    let marks = |series: &Series, limit: Limit| {
        let columns = series.columns(window, count).into_iter();
        columns.map(move |column| column.filter(|column| column.max > 0.0).map(|_| limit))
    };
    let heat = marks(&all.heat_limited, Limit::Heat);
    heat.zip(marks(&all.power_limited, Limit::Power)).map(|(heat, power)| heat.or(power)).collect()
}
