//! Each setting's key in the config file, and how it is read and written.

use std::fmt::Display;
use std::str::FromStr;

use strum::IntoEnumIterator;
use toml_edit::{Item, Value};

use super::settings::{Settings, WINDOWS, chart_names};
use crate::input::gpu_selector::GpuSelector;
use crate::input::{self, duration};
use crate::snapshot::Text;
use crate::snapshot::text::join;
use crate::snapshot::units::span;

pub struct Key {
    pub name: &'static str,
    pub read: fn(&mut Settings, &Item) -> Result<(), String>,
    pub write: fn(&Settings) -> Value,
}

pub static KEYS: &[Key] = &[
    Key {
        name: "interval",
        read: |settings, item| duration::interval(&word(item)).map(|time| settings.interval = time),
        write: |settings| settings.interval.as_secs_f64().into(),
    },
    Key {
        name: "window",
        read: |settings, item| window(&word(item)).map(|seconds| settings.window_seconds = seconds),
        write: |settings| span(settings.window_seconds.into()).into(),
    },
    Key {
        name: "charts",
        read: |settings, item| list(item, chart).map(|charts| settings.charts = charts),
        write: |settings| array(&settings.charts),
    },
    Key {
        name: "columns",
        read: |settings, item| list(item, choice).map(|columns| settings.columns = columns),
        write: |settings| array(&settings.columns),
    },
    Key {
        name: "sort",
        read: |settings, item| choice(&word(item)).map(|column| settings.sort = column),
        write: |settings| settings.sort.to_string().into(),
    },
    Key {
        name: "reverse",
        read: |settings, item| either(item, "false", "true").map(|on| settings.reverse = on),
        write: |settings| settings.reverse.into(),
    },
    Key {
        name: "hidden_gpus",
        read: |settings, item| list(item, gpu_address).map(|ids| settings.hidden_gpus = ids),
        write: |settings| array(&settings.hidden_gpus),
    },
    Key {
        name: "theme",
        read: |settings, item| choice(&word(item)).map(|theme| settings.theme = theme),
        write: |settings| settings.theme.to_string().into(),
    },
    Key {
        name: "temperature_unit",
        read: |settings, item| {
            either(item, "celsius", "fahrenheit").map(|on| settings.units.fahrenheit = on)
        },
        write: |settings| if settings.units.fahrenheit { "fahrenheit" } else { "celsius" }.into(),
    },
    Key {
        name: "memory_unit",
        read: |settings, item| either(item, "auto", "mib").map(|on| settings.units.mebibytes = on),
        write: |settings| if settings.units.mebibytes { "MiB" } else { "auto" }.into(),
    },
    Key {
        name: "mouse",
        read: |settings, item| either(item, "false", "true").map(|on| settings.mouse = on),
        write: |settings| settings.mouse.into(),
    },
    Key {
        name: "servers",
        read: |settings, item| either(item, "false", "true").map(|on| settings.servers = on),
        write: |settings| settings.servers.into(),
    },
];

/// Returns a plain value as lower-case text, whether or not it was quoted.
pub fn word(item: &Item) -> String {
    match item.as_value() {
        Some(Value::String(text)) => text.value().trim().to_lowercase(),
        Some(Value::Integer(number)) => number.value().to_string(),
        Some(Value::Float(number)) => number.value().to_string(),
        Some(Value::Boolean(truth)) => truth.value().to_string(),
        _ => String::new(),
    }
}

fn one_of<T: Display>(options: impl IntoIterator<Item = T>) -> String {
    format!("expected one of {}", join(options, ", "))
}

fn choice<T: FromStr + IntoEnumIterator + Display>(word: &str) -> Result<T, String> {
    word.parse().map_err(|_| one_of(T::iter()))
}

fn either(item: &Item, off: &str, on: &str) -> Result<bool, String> {
    let word = word(item);
    (word == on || word == off).then(|| word == on).ok_or_else(|| one_of([off, on]))
}

fn chart(word: &str) -> Result<&'static str, String> {
    chart_names().find(|name| name.eq_ignore_ascii_case(word)).ok_or_else(|| one_of(chart_names()))
}

/// Parses a GPU's address in any spelling that `--gpu` takes, after an optional `host/`.
fn gpu_address(entry: &str) -> Result<Text, String> {
    const NO_ADDRESS: &str =
        "expected PCI addresses, such as \"0000:03:00.0\"; `gputop --once` lists them";
    let (host, id) = entry.split_at(entry.rfind('/').map_or(0, |slash| slash + 1));
    match id.parse() {
        Ok(GpuSelector::Id(address)) => Ok(format!("{host}{address}").into()),
        Ok(_) if host.is_empty() => Err(NO_ADDRESS.into()),
        // An incomplete address, such as 03:00, is refused.
        Err(_) if id.contains(':') && id.chars().all(|c| c.is_ascii_hexdigit() || c == ':') => {
            Err(NO_ADDRESS.into())
        }
        _ if input::list::range(entry).is_some() => Err(NO_ADDRESS.into()),
        _ => Ok(Text::new(entry)),
    }
}

fn window(word: &str) -> Result<u32, String> {
    let seconds = duration::parse(word).map(|time| time.as_secs());
    let known = WINDOWS.into_iter().find(|&window| seconds == Some(window.into()));
    known.ok_or_else(|| one_of(WINDOWS.map(|window| span(window.into()))))
}

fn list<T: PartialEq>(
    item: &Item,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    const NO_LIST: &str = "expected a list of quoted words in brackets";
    let texts: Option<Vec<&str>> = match item.as_array() {
        Some(array) => array.iter().map(Value::as_str).collect(),
        None => item.as_str().map(|text| vec![text]),
    };
    let mut items = Vec::new();
    for entry in texts.ok_or(NO_LIST)?.into_iter().flat_map(input::list::entries) {
        let parsed = parse(entry)?;
        if !items.contains(&parsed) {
            items.push(parsed);
        }
    }
    Ok(items)
}

fn array<T: Display>(items: &[T]) -> Value {
    items.iter().map(ToString::to_string).collect()
}
