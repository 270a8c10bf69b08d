//! What the user can set in the live view, and keep in the config file.

use std::time::Duration;

use strum::{Display, EnumIter, EnumString, IntoEnumIterator};

use crate::presentation::columns::Column;
use crate::snapshot::Text;
use crate::snapshot::gpu::metrics::METRICS;
use crate::snapshot::units::Units;

/// The spans of history that a chart can show, in seconds.
pub const WINDOWS: [u32; 7] = [15, 60, 120, 300, 900, 1800, 3600];
/// The name of the chart of the host's CPU. Every other chart is named after a GPU's metric.
pub const CPU_CHART: &str = "cpu";
pub const CPU_LABEL: &str = "Host CPU";

/// The name of each chart that can be chosen.
pub fn chart_names() -> impl Iterator<Item = &'static str> {
    METRICS.iter().map(|metric| metric.name).chain([CPU_CHART])
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub interval: Duration,
    pub window_seconds: u32,
    /// The names of the charts. As many as fit are drawn, from the first on.
    pub charts: Vec<&'static str>,
    pub columns: Vec<Column>,
    pub sort: Column,
    pub reverse: bool,
    /// The addresses of hidden GPUs, each after `host/` if it is on another machine. Absent GPUs
    /// stay in the list.
    pub hidden_gpus: Vec<Text>,
    pub theme: ThemeName,
    pub units: Units,
    pub mouse: bool,
    /// Whether inference servers are queried.
    pub servers: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(1),
            window_seconds: 120,
            charts: vec!["busy", "memory_used", CPU_CHART, "power", "temperature", "clock"],
            columns: Column::iter().collect(),
            sort: Column::Memory,
            reverse: false,
            hidden_gpus: Vec::new(),
            theme: ThemeName::Auto,
            units: Units::default(),
            mouse: true,
            servers: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum ThemeName {
    /// The light theme if the terminal reports that it is light, or else the dark theme.
    Auto,
    Dark,
    Light,
    /// The terminal's own sixteen colours, even where it has more.
    Terminal,
    Nord,
    Gruvbox,
    Solarized,
    Mono,
}
