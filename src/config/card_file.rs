//! Reads a card file, which has a user's own figures for one card.

use std::path::Path;

use strum::IntoEnumIterator;
use toml_edit::Item;

use super::document::{BadLine, TomlFile};
use super::keys::word;
use crate::input::quantity;
use crate::snapshot::text::join;
use crate::snapshot::units::{MIB, plain};
use crate::snapshot::{Text, Unit};
use crate::specs::{Spec, SpecFile, Subject};

pub fn load(path: &Path) -> Result<SpecFile, String> {
    let file = TomlFile::read(path, BadLine::Refuse)?
        .ok_or_else(|| format!("{}: no such card file", path.display()))?;
    let mut spec_file = SpecFile { path: path.display().to_string().into(), ..SpecFile::default() };
    for (key, item) in file.document.iter() {
        take(&mut spec_file, key, item).map_err(|cause| file.error_at(key, &cause))?;
    }
    if spec_file.facts.is_empty() {
        return Err(format!("{}: no figure in it; add one of {}", spec_file.path, figures()));
    }
    Ok(spec_file)
}

/// Applies one key of the file. An unknown key is an error, as a misspelt figure would otherwise be
/// left out in silence.
fn take(spec_file: &mut SpecFile, key: &str, item: &Item) -> Result<(), String> {
    let key = key.to_lowercase();
    match (&*key, &spec_file.subject) {
        ("name", Subject::Every) => {
            let name = item.as_str().map(str::trim).filter(|name| !name.is_empty());
            spec_file.subject = Subject::Named(Text::new(name.ok_or("expected a quoted name")?));
        }
        ("gpu", Subject::Every) => spec_file.subject = Subject::Gpu(word(item).parse()?),
        ("name" | "gpu", _) => return Err("give either name or gpu, and only once".into()),
        _ => {
            let spec: Spec =
                key.parse().map_err(|_| format!("expected name, gpu, {}", figures()))?;
            if spec_file.facts.insert(spec, amount(item, spec)?).is_some() {
                return Err("given twice; keep one".into());
            }
        }
    }
    Ok(())
}

fn figures() -> String {
    join(Spec::iter(), ", ")
}

/// Parses a figure: a number in the unit that the key names, or text with its own unit.
fn amount(item: &Item, spec: Spec) -> Result<f64, String> {
    let text = item.as_str().map_or_else(|| word(item), str::to_owned);
    let unit = spec.label_and_unit().1;
    // The lower limits catch a forgotten unit: each is above any card's figure in the larger unit
    // that it is usually quoted in.
    let (with_unit, range, example) = match unit {
        Unit::Percent => (quantity::scaled(&text, &[("%", 1.0)]), 1.0..=100.0, "85%"),
        Unit::Bytes => {
            let least = if spec == Spec::MemoryBytes { 16.0 * MIB as f64 } else { 1e5 };
            (quantity::size(&text).ok().map(|bytes| bytes as f64), least..=1e18, "24 GiB")
        }
        Unit::BytesPerSecond => (quantity::bytes_per_second(&text), 1e8..=1e18, "936 GB/s"),
        _ => (quantity::operations_per_second(&text), 1e8..=1e21, "35.6 TFLOP/s"),
    };
    let bare = quantity::scaled(&text, &[("", 1.0)]);
    match with_unit.or(bare) {
        Some(value) if range.contains(&value) => Ok(value),
        _ if unit == Unit::Percent => Err("expected a percentage from 1 to 100".into()),
        Some(value) if bare.is_some() && value < *range.start() => Err(format!(
            "that is only {}, so it has lost its unit; give one, as in \"{example}\"",
            plain(unit, value)
        )),
        _ => Err(format!("expected a number with its unit, such as \"{example}\"")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<SpecFile, String> {
        let (file, mut spec_file) =
            (TomlFile::parse(Path::new("card"), text, BadLine::Refuse)?, SpecFile::default());
        file.document.iter().try_for_each(|(key, item)| take(&mut spec_file, key, item))?;
        Ok(spec_file)
    }

    #[test]
    fn a_figure_that_has_lost_its_unit_is_refused() {
        for line in
            ["memory_bytes = 143771", "memory_bytes_per_second = 4800000", "fp32_flops = 67"]
        {
            assert!(read(line).unwrap_err().contains("lost its unit"), "{line}");
        }
    }

    #[test]
    fn fuzz() {
        let seeds = [include_str!("../../tests/released/card-1.toml")];
        crate::testing::fuzz_text(&seeds, |text| drop(read(text)));
    }
}
