//! Turns a series into the columns and the scale that a widget draws.

use ratatui::text::Line;

use super::series::{Bucket, Series, Window};
use super::state::GpuRef;
use super::widgets::{Chart, Fill, sparkline};
use crate::snapshot::Unit;
use crate::snapshot::gpu::metrics::Metric;
use crate::snapshot::units::{GIB, MIB};

/// A peak up to this multiple of the ceiling is drawn at the ceiling, to keep the scale still.
const OVERSHOOT: f64 = 1.25;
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
    pub top: f64,
    fill: Fill,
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
            top: self.top(),
            fill: self.fill,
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

    fn top(&self) -> f64 {
        let peak = || f64::from(self.series.peak().unwrap_or(0.0));
        match (self.unit, self.ceiling) {
            (Unit::Percent, _) => 100.0,
            (Unit::Celsius, _) if peak() <= 100.0 => 100.0,
            (Unit::Celsius, _) => 120.0,
            (_, Some(ceiling)) if ceiling > 0.0 && peak() <= ceiling * OVERSHOOT => ceiling,
            (Unit::Bytes, _) => {
                let unit = if peak() > GIB as f64 { GIB } else { MIB } as f64;
                round_up(peak() / unit) * unit
            }
            _ => round_up(peak()),
        }
    }
}

impl Plotted {
    pub fn chart(&self) -> Chart<'_> {
        Chart { columns: &self.columns, top: self.top, fill: self.fill }
    }

    pub fn sparkline(&self) -> Line<'static> {
        sparkline(&self.columns, self.top, self.fill)
    }

    /// The minimum, mean and maximum of all columns together.
    pub fn summary(&self) -> Option<Bucket> {
        Bucket::of_all(self.columns.iter().flatten().copied())
    }
}

/// Rounds up to a round number, so that a scale seldom changes.
fn round_up(value: f64) -> f64 {
    let mut powers = std::iter::successors(Some(1.0), |power| Some(power * 10.0)).take(30);
    let power = powers.find(|power| power * 10.0 >= value).unwrap_or(value);
    let steps = [1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0].map(|step| step * power);
    steps.into_iter().find(|&top| top >= value).unwrap_or(power * 10.0)
}
