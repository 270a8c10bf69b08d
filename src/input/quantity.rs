//! Parses sizes, rates and counts, as a shell's user or a data sheet writes them.

use crate::snapshot::units::{KIB, MIB};

/// The prefix for each power of a thousand: its letter, its name, and the name of the matching
/// binary prefix.
const PREFIXES: [(&str, &str, &str); 5] = [
    ("k", "kilo", "kibi"),
    ("m", "mega", "mebi"),
    ("g", "giga", "gibi"),
    ("t", "tera", "tebi"),
    ("p", "peta", "pebi"),
];
const PER_SECOND: [&str; 5] = ["/s", "/sec", "/second", "persecond", "ps"];

/// Splits text into a finite number that is not negative, and a unit in lower case without spaces.
pub fn split(text: &str) -> Option<(f64, String)> {
    let is_in_unit = |c: char| c.is_alphabetic() || c.is_whitespace() || c == '/' || c == '%';
    let text = text.trim();
    let number = text.trim_end_matches(is_in_unit);
    let unit = text[number.len()..].split_whitespace().collect::<String>().to_lowercase();
    let value = ungrouped(number)?.parse::<f64>().ok()?;
    (value.is_finite() && value >= 0.0).then_some((value, unit))
}

/// Removes thousands separators. Refuses any other grouping, as the comma in `1,5` is a decimal
/// comma.
fn ungrouped(number: &str) -> Option<String> {
    let is_mark = |c: char| matches!(c, ',' | '_' | '\'') || c.is_whitespace();
    let (whole, fraction) = number.split_at(number.find('.').unwrap_or(number.len()));
    let groups: Vec<&str> = whole.split(is_mark).collect();
    let is_sound = match &groups[..] {
        [first, others @ ..] if !others.is_empty() => {
            !first.trim_start_matches('0').is_empty() && others.iter().all(|it| it.len() == 3)
        }
        _ => true,
    };
    is_sound.then(|| groups.concat() + fraction)
}

/// Parses a number with one of `units`, and multiplies it by that unit's factor.
pub fn scaled(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let (number, unit) = split(text)?;
    let (_, factor) = units.iter().find(|(name, _)| *name == unit)?;
    Some(number * factor).filter(|value| value.is_finite())
}

/// Returns the factor of a unit that consists of an optional prefix and a word from `base`. A
/// prefix's letter alone, as in `40G`, is a power of `bare`.
fn factor(unit: &str, base: &[&str], bare: f64) -> Option<f64> {
    let prefix = base.iter().find_map(|word| unit.strip_suffix(word));
    let of_power = |(power, &(letter, decimal, binary)): (i32, &(&str, &str, &str))| {
        let step = match prefix.unwrap_or(unit) {
            name if name == letter && prefix.is_none() => bare,
            name if name == letter || name == decimal => 1000.0,
            name if name == binary || name.strip_suffix('i') == Some(letter) => KIB as f64,
            _ => return None,
        };
        Some(step.powi(power))
    };
    if prefix == Some("") { Some(1.0) } else { (1..).zip(&PREFIXES).find_map(of_power) }
}

/// Returns the bytes in one `unit`. A letter alone is a binary prefix, as in `du -h`.
fn bytes_in(unit: &str) -> Option<f64> {
    factor(unit, &["bytes", "byte", "b"], KIB as f64)
}

/// Parses a size in bytes. The unit is required, as a bare `40` is far more likely a slip than 40
/// bytes.
pub fn size(text: &str) -> Result<u64, String> {
    let bytes = split(text).and_then(|(number, unit)| Some(number * bytes_in(&unit)?));
    bytes
        .filter(|&bytes| bytes < 1e18)
        .map(|bytes| bytes as u64)
        .ok_or_else(|| "expected a size with its unit, such as 16GB, 40GiB or 1.5TB".into())
}

pub fn bytes_per_second(text: &str) -> Option<f64> {
    // Rates in bits are refused: data sheets quote the speed of one memory pin in Gb/s, which is
    // not the bandwidth.
    let is_in_bits =
        ["Gb/", "Gbps", "Mb/", "Mbps", "Tb/", "Tbps"].iter().any(|it| text.contains(it));
    let (number, unit) = split(text).filter(|_| !is_in_bits)?;
    let amount = PER_SECOND.iter().find_map(|ending| unit.strip_suffix(ending));
    Some(number * bytes_in(amount.unwrap_or(&unit))?)
}

pub fn operations_per_second(text: &str) -> Option<f64> {
    let (number, unit) = split(text)?;
    let amount = PER_SECOND.iter().filter(|&&it| it != "ps").find_map(|it| unit.strip_suffix(it));
    Some(number * factor(amount.unwrap_or(&unit), &["flops", "flop", "ops", "op"], 1000.0)?)
}

pub fn parameter_count(text: &str) -> Result<f64, String> {
    let short = [("", 1.0), ("k", 1e3), ("m", 1e6), ("b", 1e9), ("t", 1e12)];
    scaled(text, &short)
        .or_else(|| scaled(text, &[("million", 1e6), ("billion", 1e9), ("trillion", 1e12)]))
        .filter(|&count| count >= 1e3)
        .ok_or_else(|| "expected a number of parameters, such as 8B or 350M".into())
}

/// Parses a number of tokens. Context lengths are named in powers of two, so 32k is 32,768 tokens.
pub fn token_count(text: &str) -> Result<u32, String> {
    scaled(text, &[("", 1.0), ("k", KIB as f64), ("m", MIB as f64)])
        .filter(|&count| count.fract() == 0.0 && (1.0..=1e9).contains(&count))
        .map(|count| count as u32)
        .ok_or_else(|| "expected a number of tokens up to a billion, such as 8192 or 32k".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Unit;
    use crate::snapshot::units::{GIB, plain};

    #[test]
    fn a_size_needs_a_unit_in_any_of_its_spellings() {
        for text in ["40G", "40Gi", "40 gib", "40,960 MiB", "40 gibibytes", "40960\u{a0}Mi"] {
            assert_eq!(size(text), Ok(40 * GIB), "{text}");
        }
        for text in ["1.5TB", "1,500 GB", "1500 gigabytes", "1 500 000 MB", "1.5e3 GB"] {
            assert_eq!(size(text), Ok(1_500_000_000_000), "{text}");
        }
        for wrong in
            ["40", "40Q", "-1GB", "GB", "1e30TB", "1,5GB", "0,500GB", "1.000,5GB", "4 GB/s"]
        {
            assert!(size(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_rate_is_spelled_as_on_a_data_sheet_or_as_gputop_prints_it() {
        for text in ["1,008 GB/s", "1008GBps", "1008 GB/sec", "1008 gigabytes per second"] {
            assert_eq!(bytes_per_second(text), Some(1008e9), "{text}");
        }
        assert_eq!(bytes_per_second("21 Gbps").or(bytes_per_second("21 Gb/s")), None);
        for text in ["989 teraFLOPS", "989 TFLOPS", "989 TOPS", "989T", &plain(Unit::Flops, 989e12)]
        {
            assert_eq!(operations_per_second(text), Some(989e12), "{text}");
        }
    }

    #[test]
    fn tokens_come_in_powers_of_two() {
        for tokens in ["32768", " 32K", "32,768", "32_768", "32 k"] {
            assert_eq!(token_count(tokens), Ok(32_768));
        }
        for wrong in ["0", "-1", "1,5k", "32.768", "8GB", "1e12", ""] {
            assert!(token_count(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn fuzz() {
        crate::testing::fuzz_text(&["1,008.5 GB/s", "989 teraFLOPS", "32k"], |text| {
            let rates = bytes_per_second(text).into_iter().chain(operations_per_second(text));
            assert!(rates.chain(parameter_count(text)).all(|value| value >= 0.0));
            drop((size(text), token_count(text)));
        });
    }
}
