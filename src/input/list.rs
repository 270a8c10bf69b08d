//! Parses lists, with commas or spaces between their entries, and ranges of numbers.

use std::ops::RangeInclusive;

const MAX_RANGE: u32 = 4096;

pub fn entries(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_separator).filter(|entry| !entry.is_empty())
}

pub fn is_separator(c: char) -> bool {
    c == ',' || c.is_whitespace()
}

/// Parses a range such as `0-3`. Returns `None` if the entry is not a range.
pub fn range(entry: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = entry.split_once(['-', '–']).or(entry.split_once(".."))?;
    Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
}

/// Parses each entry of a list with `parse`. A range is first expanded into its numbers.
pub fn parse<T>(text: &str, parse: fn(&str) -> Result<T, String>) -> Result<Vec<T>, String> {
    let (text, mut values) = (text.replace(" - ", "-"), Vec::new());
    for entry in entries(&text) {
        match range(entry) {
            Some(range) if range.is_empty() || range.end() - range.start() >= MAX_RANGE => {
                return Err(format!("{entry}: a range goes upwards, by less than {MAX_RANGE}"));
            }
            Some(range) => {
                for number in range {
                    values.push(parse(&number.to_string())?);
                }
            }
            None if entry == text => values.push(parse(entry)?),
            None => values.push(parse(entry).map_err(|cause| format!("{entry}: {cause}"))?),
        }
    }
    if values.is_empty() { Err("the list is empty".into()) } else { Ok(values) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(text: &str) -> Result<Vec<u32>, String> {
        parse(text, |entry| entry.parse().map_err(|_| "no number".into()))
    }

    #[test]
    fn spaces_ranges_and_a_trailing_comma_change_nothing() {
        for text in ["0,1,2,7", "0, 1, 2, 7,", "0 1\n2 7", "0-2,7", " 0 - 2 , 7", "0..2 7"] {
            assert_eq!(numbers(text), Ok(vec![0, 1, 2, 7]), "{text}");
        }
        assert_eq!(numbers("0,x"), Err("x: no number".into()));
        for wrong in ["", " ,", "3-1", "0-4000000000", "1-", "-1"] {
            assert!(numbers(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn fuzz() {
        crate::testing::fuzz_text(&["0-3, 7 9..12,"], |text| drop(numbers(text)));
    }
}
