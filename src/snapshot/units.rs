//! Units, and numbers as people read them.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumIter)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Unit {
    Percent,
    Bytes,
    BytesPerSecond,
    Celsius,
    Watts,
    Volts,
    Mhz,
    Rpm,
    Flops,
    Ops,
    #[serde(other)]
    Count,
}

/// The user's choice of units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Units {
    pub fahrenheit: bool,
    /// Whether all sizes are in MiB, as in nvidia-smi.
    pub mebibytes: bool,
    /// Whether the terminal has only ASCII.
    pub ascii: bool,
}

impl Units {
    /// Returns the mark that goes before a figure that is only a lower bound, or else an empty
    /// string.
    pub fn lower_bound_mark(self, is_lower_bound: bool) -> &'static str {
        match (is_lower_bound, self.ascii) {
            (false, _) => "",
            (true, false) => "≥",
            (true, true) => ">=",
        }
    }

    /// Converts a temperature to the chosen scale, and leaves any other value as it is.
    pub fn convert(self, unit: Unit, value: f64) -> f64 {
        if unit == Unit::Celsius && self.fahrenheit { value * 1.8 + 32.0 } else { value }
    }

    pub fn format(self, unit: Unit, value: f64) -> String {
        // Round to an integer first, as printing a float with no decimals takes the formatter's
        // slowest path.
        let whole = |value: f64| value.round() as i64;
        match unit {
            Unit::Percent => format!("{}%", whole(value)),
            Unit::Bytes if self.mebibytes => format!("{} MiB", whole(value / MIB as f64)),
            Unit::Bytes => bytes(value),
            Unit::BytesPerSecond => with_prefix(value, "B/s"),
            Unit::Celsius if self.fahrenheit => format!("{}°F", whole(self.convert(unit, value))),
            Unit::Celsius => format!("{}°C", whole(value)),
            Unit::Watts if value < 9.95 => format!("{value:.1} W"),
            Unit::Watts => format!("{} W", whole(value)),
            Unit::Volts => format!("{value:.3} V"),
            Unit::Mhz => format!("{} MHz", whole(value)),
            Unit::Rpm => format!("{} rpm", whole(value)),
            Unit::Flops => with_prefix(value, "FLOP/s"),
            Unit::Ops => with_prefix(value, "OP/s"),
            Unit::Count => whole(value).to_string(),
        }
    }
}

/// Formats in the default units, for text that is stored or sent.
pub fn plain(unit: Unit, value: f64) -> String {
    Units::default().format(unit, value)
}

fn bytes(value: f64) -> String {
    match value / MIB as f64 {
        mib if mib >= 1e6 => format!("{:.1} TiB", mib / MIB as f64),
        mib if mib >= 999.5 => format!("{:.1} GiB", mib / KIB as f64),
        mib if mib >= 1.0 || value == 0.0 => format!("{mib:.0} MiB"),
        _ => format!("{:.0} KiB", value / KIB as f64),
    }
}

/// Formats a value with three significant digits and a decimal prefix.
pub fn with_prefix(mut value: f64, unit: &str) -> String {
    let mut prefix = "";
    for larger in ["k", "M", "G", "T", "P"] {
        if value < 999.5 {
            break;
        }
        value /= 1000.0;
        prefix = larger;
    }
    let decimals = match value {
        _ if prefix.is_empty() || value >= 99.95 => 0,
        _ if value >= 9.995 => 1,
        _ => 2,
    };
    format!("{value:.decimals$} {prefix}{unit}")
}

/// Formats a length of time in its two largest units.
pub fn span(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    let pair = |large: u64, large_unit: &str, small: u64, small_unit: &str| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit}{small:02}{small_unit}"),
    };
    match whole {
        _ if seconds > 0.0 && seconds < 0.9995 => format!("{:.0}ms", seconds * 1000.0),
        0..10 => format!("{}s", super::reading::tenths(seconds)),
        10..60 => format!("{whole}s"),
        60..3600 => pair(whole / 60, "m", whole % 60, "s"),
        3600..172_800 => pair(whole / 3600, "h", whole % 3600 / 60, "m"),
        _ => pair(whole / 86_400, "d", whole % 86_400 / 3600, "h"),
    }
}

/// Formats a length of time in one unit, or for a few hours in two: `45s`, `9m`, `3h12m`, `6d`.
pub fn rough_span(seconds: f64) -> String {
    match seconds as u64 {
        whole @ 0..60 => format!("{whole}s"),
        whole @ 60..3600 => format!("{}m", whole / 60),
        whole @ 3600..36_000 => span((whole - whole % 60) as f64),
        whole @ 36_000..172_800 => format!("{}h", whole / 3600),
        whole => format!("{}d", whole / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_across_prefixes() {
        assert_eq!(plain(Unit::BytesPerSecond, 3.3523e12), "3.35 TB/s");
        assert_eq!(plain(Unit::BytesPerSecond, 999_600.0), "1.00 MB/s");
        assert_eq!(plain(Unit::Flops, 66.908e12), "66.9 TFLOP/s");
        assert_eq!(plain(Unit::Bytes, 900.0 * MIB as f64), "900 MiB");
        assert_eq!(plain(Unit::Bytes, 1010.0 * MIB as f64), "1.0 GiB");
        assert_eq!(
            [0.25, 1.5, 59.7, 125.0, 7260.0].map(span),
            ["250ms", "1.5s", "1m", "2m05s", "2h01m"]
        );
    }
}
