//! Turns a series into the columns and the scale that a widget draws.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::scale::Scale;
use super::series::{Bucket, Series, Window};
use super::state::GpuRef;
use super::widgets::{AreaChart, Fill, LineChart, sparkline};
use crate::snapshot::Unit;
use crate::snapshot::gpu::metrics::Metric;

/// A sparkline this wide shows the whole window.
const FULL_WIDTH: u32 = 120;

/// A series, and how to scale and colour it.
#[derive(Clone, Copy)]
pub struct Plot<'a> {
    pub series: &'a Series,
    pub window: Window,
    pub unit: Unit,
    /// The natural top of the scale. Without one, the peak of the whole series decides the scale.
    pub ceiling: Option<f64>,
    pub fill: Fill,
}

/// A plot whose series has been merged into a fixed number of columns.
pub struct Plotted {
    columns: Vec<Option<Bucket>>,
    pub scale: Scale,
    fill: Fill,
    is_line: bool,
}

impl<'a> Plot<'a> {
    pub fn new(series: &'a Series, window: Window, unit: Unit, fill: Fill) -> Self {
        Self { series, window, unit, ceiling: None, fill }
    }

    /// Plots a GPU's metric, or returns `None` if the GPU has never given it.
    pub fn of_metric(
        gpu_ref: GpuRef<'a>,
        metric: &Metric,
        seconds: u32,
        fill: Fill,
    ) -> Option<Self> {
        let series = gpu_ref.series()?.metric(metric.name)?;
        let plot = Self::new(&series.values, gpu_ref.window(seconds), metric.unit, fill);
        (!series.values.is_empty()).then_some(Self { ceiling: series.ceiling, ..plot })
    }

    pub fn over(self, columns: u16) -> Plotted {
        Plotted {
            columns: self.series.columns(self.window, columns),
            scale: self.scale(),
            fill: self.fill,
            is_line: false,
        }
    }

    /// Plots less time the fewer columns there are. Over the whole window, all columns of a narrow
    /// sparkline would look alike.
    pub fn recent_over(mut self, columns: u16) -> Plotted {
        let Window { seconds, interval_seconds, .. } = self.window;
        let one_sample_each = (interval_seconds * f64::from(columns)).ceil() as u32;
        let share = seconds * u32::from(columns) / FULL_WIDTH;
        self.window.seconds = share.max(one_sample_each).clamp(1, seconds);
        self.over(columns)
    }

    /// Plots a chart that is `width` cells wide. A percentage is an area, whose notches show
    /// stutters. Anything else is a line.
    pub fn chart(self, width: u16) -> Plotted {
        if self.unit == Unit::Percent {
            return self.over(width);
        }
        let plotted = self.over(width.saturating_mul(LineChart::COLUMNS_PER_CELL));
        let close = plotted.summary().and_then(|all| Scale::around(self.unit, self.ceiling, all));
        Plotted { scale: close.unwrap_or(plotted.scale), is_line: true, ..plotted }
    }

    fn scale(&self) -> Scale {
        let peak = if self.unit == Unit::Percent { None } else { self.series.peak() };
        Scale::from_zero(self.unit, self.ceiling, peak.unwrap_or(0.0).into())
    }
}

impl Widget for &Plotted {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let Plotted { ref columns, scale, fill, is_line } = *self;
        let range = [scale.bottom, scale.top];
        match is_line {
            true => LineChart { columns, range, fill }.render(area, buffer),
            false => AreaChart { columns, top: scale.top, fill }.render(area, buffer),
        }
    }
}

impl Plotted {
    /// Combines two areas into one, which is strong up to this one's mean and lighter up to the
    /// mean of the `higher` one.
    pub fn before(mut self, higher: &Self) -> Self {
        for (column, higher) in self.columns.iter_mut().zip(&higher.columns) {
            let combined = |low: Bucket| {
                let high = higher.map_or(low.mean, |it| it.mean.max(low.mean));
                Bucket { min: low.mean, mean: high, max: high }
            };
            *column = column.map(combined);
        }
        self
    }

    pub fn sparkline(&self) -> Line<'static> {
        sparkline(&self.columns, self.scale.top, self.fill)
    }

    /// The minimum, mean and maximum of all columns together.
    pub fn summary(&self) -> Option<Bucket> {
        Bucket::of_all(self.columns.iter().flatten().copied())
    }
}
