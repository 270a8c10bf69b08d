//! The items of the settings, sort and signal menus.

use strum::IntoEnumIterator;

use super::state::{Colors, MenuKind, Signal, State};
use crate::config::settings::{CPU_LABEL, ThemeName, chart_names};
use crate::presentation::columns::Column;
use crate::snapshot::Text;
use crate::snapshot::gpu::metrics;
use crate::snapshot::units::span;

/// A line of a menu that the user can choose.
pub enum Item {
    Interval,
    Window,
    Theme,
    Fahrenheit,
    Mebibytes,
    Mouse,
    /// A GPU to show or hide, with its name in the config file and its label in the menu.
    Gpu(Text, String),
    /// A chart, by its name.
    Chart(&'static str),
    Column(Column),
    SortBy(Column),
    Send(Signal),
}

pub fn items(state: &State, kind: &MenuKind) -> Vec<Item> {
    match kind {
        MenuKind::Setup => {
            let general = [
                Item::Interval,
                Item::Window,
                Item::Theme,
                Item::Fahrenheit,
                Item::Mebibytes,
                Item::Mouse,
            ];
            let gpus = state.all_gpu_refs().map(|gpu_ref| {
                let label = format!("{} {}", state.number_of(gpu_ref), gpu_ref.gpu.short_name());
                Item::Gpu(state.config_name(gpu_ref), label)
            });
            general
                .into_iter()
                .chain(chart_names().map(Item::Chart))
                .chain(Column::iter().map(Item::Column))
                .chain(gpus)
                .collect()
        }
        MenuKind::Sort => Column::sortable().map(Item::SortBy).collect(),
        MenuKind::Signal(_) => Signal::iter().map(Item::Send).collect(),
        MenuKind::Help | MenuKind::Confirm(..) => Vec::new(),
    }
}

impl Item {
    pub fn section(&self) -> &'static str {
        match self {
            Self::Gpu(..) => "GPUs",
            Self::Chart(_) => "Charts",
            Self::Column(_) => "Columns",
            _ => "",
        }
    }

    pub fn is_ticked(&self, state: &State) -> bool {
        let settings = &state.settings;
        match self {
            Self::Gpu(name, _) => {
                !settings.hidden_gpus.iter().any(|hidden| hidden.eq_ignore_ascii_case(name))
            }
            Self::Chart(name) => settings.charts.contains(name),
            Self::Column(column) => settings.columns.contains(column),
            _ => false,
        }
    }

    pub fn label_and_value(&self, state: &State) -> (String, String) {
        let settings = &state.settings;
        let choice = |label: &str, value: &str| (label.into(), format!("← {value} →"));
        let mark = if self.is_ticked(state) { 'x' } else { ' ' };
        let tick = |label: &str| (format!("[{mark}] {label}"), String::new());
        match self {
            Self::Interval => choice("Interval", &span(settings.interval.as_secs_f64())),
            Self::Window => choice("History", &span(settings.window_seconds.into())),
            Self::Theme => choice("Theme", &theme_in_effect(state)),
            Self::Fahrenheit => choice(
                "Temperature",
                if settings.units.fahrenheit { "Fahrenheit" } else { "Celsius" },
            ),
            Self::Mebibytes => {
                choice("Memory unit", if settings.units.mebibytes { "MiB" } else { "auto" })
            }
            Self::Mouse => choice("Mouse", if settings.mouse { "on" } else { "off" }),
            Self::Gpu(_, label) => tick(label),
            Self::Chart(name) => tick(metrics::by_name(name).map_or(CPU_LABEL, |it| it.label)),
            Self::Column(column) => tick(column.live_header()),
            Self::SortBy(column) => (
                column.live_header().into(),
                if settings.sort == *column { "Enter reverses" } else { "" }.into(),
            ),
            Self::Send(signal) => (signal.to_string(), meaning(*signal).into()),
        }
    }
}

/// The theme's name, with a note if the terminal or a flag decides how it looks.
fn theme_in_effect(state: &State) -> String {
    let (theme, look) = (state.settings.theme, &state.look);
    let effect = match (theme, look.colors) {
        (ThemeName::Mono, _) | (ThemeName::Terminal, Colors::Sixteen) => "",
        (_, Colors::None) => " (no colour)",
        (_, Colors::Sixteen) => " (16 colours)",
        (ThemeName::Auto, _) if look.has_light_background() => " (light)",
        (ThemeName::Auto, _) => " (dark)",
        _ => "",
    };
    format!("{theme}{effect}")
}

fn meaning(signal: Signal) -> &'static str {
    match signal {
        Signal::Term => "ask it to end",
        Signal::Kill => "end it at once",
        Signal::Int => "interrupt, as Ctrl-C",
        Signal::Hup => "hang up, or reload",
        Signal::Quit => "end, with a core dump",
        Signal::Stop => "suspend it",
        Signal::Cont => "let it go on",
        Signal::Usr1 | Signal::Usr2 => "as the program defines",
    }
}
