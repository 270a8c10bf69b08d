//! Parses lengths of time.

use std::time::Duration;

use jiff::Span;
use jiff::civil::date;

use super::quantity;

/// Parses a length of time. A bare number is seconds, a month is 31 days, and a year is 365.
pub fn parse(text: &str) -> Option<Duration> {
    // jiff accepts no fraction of a day or a week, so a number with a single unit is multiplied by
    // the length of that unit.
    match quantity::split(text) {
        Some((seconds, unit)) if unit.is_empty() => Duration::try_from_secs_f64(seconds).ok(),
        Some((count, unit)) => {
            Duration::try_from_secs_f64(count * of_span(&format!("1{unit}"))?.as_secs_f64()).ok()
        }
        None => of_span(text.trim()),
    }
}

/// Parses a span such as `1m30s` or `2 days 3 hours`.
fn of_span(text: &str) -> Option<Duration> {
    let span: Span = text.to_lowercase().parse().ok()?;
    span.to_duration(date(2001, 1, 1)).ok()?.try_into().ok()
}

/// Like [`parse`], but refuses what is ambiguous where a long time is expected: a bare `30` may
/// mean days, and `1M` a month.
pub fn with_unit(text: &str) -> Option<Duration> {
    let is_ambiguous = text.trim_end().ends_with(|c: char| c.is_ascii_digit() || c == 'M');
    parse(text).filter(|_| !is_ambiguous)
}

pub fn interval(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(50)..=Duration::from_secs(3600);
    let accepted = "expected a time from 50ms to 1h, such as 1, 0.5 or 250ms";
    parse(text).filter(|time| allowed.contains(time)).ok_or_else(|| accepted.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::units::{rough_span, span};

    #[test]
    fn every_usual_spelling_is_taken() {
        for text in ["90", "1m30s", "1.5min", "1 min 30 sec", "1.5 Minutes", "00:01:30", "90000MS"]
        {
            assert_eq!(parse(text), Some(Duration::from_secs(90)), "{text}");
        }
        let days = |text| with_unit(text).map(|time| time.as_secs_f64() / 86_400.0);
        assert_eq!(["1.5w", "1y", "1 month"].map(days), [10.5, 365.0, 31.0].map(Some));
        assert_eq!(interval("50ms"), Ok(Duration::from_millis(50)));
        for wrong in ["", "49ms", "-1", "nan", "inf", "1e400", "1x", "1,5"] {
            assert!(interval(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn what_gputop_prints_is_taken() {
        for seconds in [0.25, 1.5, 125.0, 7260.0, 183_600.0] {
            assert_eq!(parse(&span(seconds)), Some(Duration::from_secs_f64(seconds)));
            assert!(parse(&rough_span(seconds)).is_some());
        }
    }

    #[test]
    fn fuzz() {
        crate::testing::fuzz_text(&["1m30s", "1.5 weeks", "P1DT2H"], |text| _ = with_unit(text));
    }
}
