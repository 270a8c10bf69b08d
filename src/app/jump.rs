//! Parses the time that a user types to jump to in a replay.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::input::duration;
use crate::input::time::meanings;

/// Times are shown without their fraction, so a typed time means the end of its second.
const REST_OF_SECOND: SignedDuration = SignedDuration::from_millis(999);

pub fn parse(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let text = text.trim();
    let offset = |text: &str| SignedDuration::try_from(duration::parse(text)?).ok();
    if let Some(ahead) = text.strip_prefix('+') {
        return now.checked_add(offset(ahead)?).ok();
    }
    if let Some(back) = text.strip_prefix('-') {
        return now.checked_sub(offset(back)?).ok();
    }
    let time =
        meanings(text, now, zone).into_iter().min_by_key(|it| it.duration_since(now).abs())?;
    if text.contains('.') { Some(time) } else { time.checked_add(REST_OF_SECOND).ok() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_local_and_a_time_of_day_is_the_nearest() {
        let (now, zone) =
            ("2026-01-30T21:00:00Z".parse().unwrap(), TimeZone::fixed(jiff::tz::offset(2)));
        let at = |text| parse(text, now, &zone).map(|time| time.to_string());
        assert_eq!(at("3:00").unwrap(), "2026-01-31T01:00:00.999Z");
        assert_eq!(at("22:30:05").unwrap(), "2026-01-30T20:30:05.999Z");
        assert_eq!(at("2026-01-29 03:00").unwrap(), "2026-01-29T01:00:00.999Z");
        assert_eq!(at("12-31 03:00:30").unwrap(), "2025-12-31T01:00:30.999Z");
        assert_eq!(at("2026-01-29T03:00:00.12Z").unwrap(), "2026-01-29T03:00:00.12Z");
        assert_eq!(at("3am").unwrap(), "2026-01-31T01:00:00.999Z");
        assert_eq!(at("+1d").unwrap(), "2026-01-31T21:00:00Z");
        assert_eq!(at("-90m").unwrap(), "2026-01-30T19:30:00Z");
        assert_eq!([at("25:00"), at("soon"), at(""), at("+1e30h")], [None, None, None, None]);
    }
}
