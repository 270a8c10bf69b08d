//! Parses points in time: either a length before now, or a day, a time of day and a zone, any of
//! which may be left out.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::duration;

const TIME_FORMATS: [&str; 5] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%p", "%I:%M%p", "%I%p"];

/// The value of `--since` or `--until`.
#[derive(Clone, Debug, PartialEq)]
pub enum Bound {
    At(Timestamp),
    /// A time that was given by how long ago it was, such as `7d`.
    Ago(Timestamp),
    /// A length after the start, such as `+1d`.
    After(Duration),
    /// A time without its day or its year, which the recording supplies.
    Recurring(String, TimeZone),
}

impl Bound {
    pub fn parse(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Self> {
        let text = text.trim();
        if let Some(length) = text.strip_prefix('+') {
            return duration::with_unit(length).map(Self::After);
        }
        let mut named = meanings(text, now, zone);
        named.dedup();
        match named[..] {
            [] => past(text, now, zone).map(Self::Ago),
            [only] => Some(Self::At(only)),
            _ => Some(Self::Recurring(text.into(), zone.clone())),
        }
    }

    /// Turns the bound into a timestamp. `first` and `last` are the times of the recording's first
    /// and last samples, if known. `since` is the start of the range that this bound ends, if any.
    pub fn resolve(
        &self,
        since: Option<Timestamp>,
        first: Option<Timestamp>,
        last: impl FnOnce() -> Option<Timestamp>,
    ) -> Option<Timestamp> {
        match self {
            Self::At(time) | Self::Ago(time) => Some(*time),
            Self::After(length) => {
                Some(since.or(first)?.checked_add(*length).unwrap_or(Timestamp::MAX))
            }
            Self::Recurring(text, zone) => {
                let (first, last) = (first?, last()?);
                // The latest match within the recording wins, or else the nearest, which may lie in
                // the future: at noon, the end of "9am to 5pm" is still to come.
                let rank = |&time: &Timestamp| {
                    let outside = time.duration_since(time.max(first).min(last)).abs();
                    (Some(time) < since, outside, Reverse(time))
                };
                meanings(text, last, zone).into_iter().min_by_key(rank)
            }
        }
    }
}

/// Parses a time ago, such as `7d`, or a date or time. If the day or the year is left out, the
/// latest match before `now` is taken.
pub fn past(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let text = Some(text.trim()).filter(|text| !text.starts_with('+'))?;
    let length = text.strip_prefix('-').or(text.strip_suffix("ago")).unwrap_or(text);
    let nearest = |&time: &Timestamp| (time > now, time.duration_since(now).abs());
    let named = meanings(text, now, zone).into_iter().min_by_key(nearest);
    named.or_else(|| now.checked_sub(duration::with_unit(length)?).ok())
}

/// Returns the times around `now` that `text` may mean. There are several if it leaves out the day
/// or the year.
pub fn meanings(text: &str, now: Timestamp, zone: &TimeZone) -> Vec<Timestamp> {
    if let Ok(with_offset) = text.parse() {
        return vec![with_offset];
    }
    let text = text.to_lowercase();
    if text == "now" {
        return vec![now];
    }
    let (rest, last_word) = text.rsplit_once(' ').unwrap_or((&text, ""));
    if let Some(named) = zone_named(last_word) {
        let times = civil_meanings(rest, named.to_datetime(now).date());
        return times.into_iter().filter_map(|time| named.to_timestamp(time).ok()).collect();
    }
    let today = zone.to_datetime(now).date();
    let plain =
        civil_meanings(&text, today).into_iter().filter_map(|it| zone.to_timestamp(it).ok());
    // Reports print the local zone's abbreviation, such as `CET`, so it is accepted here. It also
    // tells the two hours apart when clocks go back.
    let ambiguous =
        civil_meanings(rest, today).into_iter().map(|it| zone.to_ambiguous_timestamp(it));
    let either = ambiguous.flat_map(|time| [time.earlier(), time.later()]).flatten();
    let is_so_named = |&time: &Timestamp| {
        zone.to_offset_info(time).abbreviation().eq_ignore_ascii_case(last_word)
    };
    plain.chain(either.filter(is_so_named)).collect()
}

fn zone_named(word: &str) -> Option<TimeZone> {
    if matches!(word, "utc" | "gmt" | "z") {
        return Some(TimeZone::UTC);
    }
    let offset = |format| strtime::parse(format, word).ok()?.offset();
    ["%z", "%:z", "%:::z"].into_iter().find_map(offset).map(TimeZone::fixed)
}

fn civil_meanings(text: &str, today: Date) -> Vec<DateTime> {
    if let Ok(whole) = text.parse() {
        return vec![whole];
    }
    let (first_word, rest) = text.split_once(' ').unwrap_or((text, ""));
    let (mut days, mut time) = (days_named(first_word, today), time_of_day(rest));
    if days.is_empty() {
        days = (-1..=1).filter_map(|step| today.checked_add(step.days()).ok()).collect();
        time = time_of_day(text).filter(|_| !text.is_empty());
    }
    days.into_iter().filter_map(|day| Some(day.to_datetime(time?))).collect()
}

fn days_named(word: &str, today: Date) -> Vec<Date> {
    let in_year = |step| Date::strptime("%Y-%m-%d", format!("{}-{word}", today.year() + step)).ok();
    let weekday = ["%A", "%a"].iter().find_map(|it| strtime::parse(it, word).ok()?.weekday());
    match word {
        _ if let Some(weekday) = weekday => {
            today.checked_sub(today.weekday().since(weekday).days()).into_iter().collect()
        }
        "today" => vec![today],
        "yesterday" => today.yesterday().into_iter().collect(),
        _ if word.matches('-').count() == 1 => (-1..=1).filter_map(in_year).collect(),
        // The year must have four digits, as `26-12-30` could be any of three days.
        _ if word.find('-') == Some(4) => Date::strptime("%Y-%m-%d", word).into_iter().collect(),
        _ => Vec::new(),
    }
}

fn time_of_day(text: &str) -> Option<Time> {
    let text: String = text.trim_start_matches("at ").split_whitespace().collect();
    match &*text {
        "" | "midnight" => Some(Time::midnight()),
        "noon" => Time::new(12, 0, 0, 0).ok(),
        _ => TIME_FORMATS.iter().find_map(|format| Time::strptime(format, &text).ok()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Option<String> {
        let zone = TimeZone::posix("EET-2EEST,M3.5.0/3,M10.5.0/4").unwrap();
        past(text, "2026-01-30T21:00:00Z".parse().unwrap(), &zone).map(|time| time.to_string())
    }

    #[test]
    fn a_time_in_the_past_is_a_length_a_word_or_a_local_time() {
        for week in ["7d", "-7d", " 1W", "168h", "7 days ago", "6d24h"] {
            assert_eq!(at(week).unwrap(), "2026-01-23T21:00:00Z", "{week}");
        }
        for night in [
            "3am",
            "3 AM",
            "3:00",
            "today at 03:00:00",
            "01-30 3am",
            "Friday 3am",
            "2026-1-30 3:00",
            "2026-01-30T03:00",
            "1:00 UTC",
            "04:00 +0300",
            "2026-01-30 03:00:00 EET",
            "2026-01-30 05:00:00 +04",
        ] {
            assert_eq!(at(night).as_deref(), Some("2026-01-30T01:00:00Z"), "{night}");
        }
        assert_eq!(at("Yesterday").unwrap(), "2026-01-28T22:00:00Z");
        assert_eq!(at("yesterday 12:30pm").unwrap(), "2026-01-29T10:30:00Z");
        assert_eq!(at("sat").unwrap(), "2026-01-23T22:00:00Z");
        assert_eq!(at("23:30").unwrap(), "2026-01-29T21:30:00Z");
        assert_eq!(at("2026-01-29").unwrap(), "2026-01-28T22:00:00Z");
        assert_eq!(at("2025-10-26 03:30:00 EEST").unwrap(), "2025-10-26T00:30:00Z");
        assert_eq!(at("2025-10-26 03:30:00 EET").unwrap(), "2025-10-26T01:30:00Z");
        for unclear in [
            "7",
            "1M",
            "01/02/2026",
            "",
            "+1d",
            "13pm",
            "03:00 PST",
            "26-12-30",
            "30-12-26 3am",
            "1-2-3",
            "026-12-30",
        ] {
            assert_eq!(at(unclear), None, "{unclear}");
        }
    }

    #[test]
    fn a_time_without_its_day_is_the_latest_in_the_recording_or_else_the_nearest_to_it() {
        let time = |text: &str| format!("2026-01-{text}:00Z").parse::<Timestamp>().unwrap();
        let now = "2027-06-01T00:00:00Z".parse().unwrap();
        for (first, last, since, until, expected) in [
            ("30T08", "30T12", "9am", "5pm", ["30T09", "30T17"]),
            ("20T08", "30T18", "9am", "5pm", ["30T09", "30T17"]),
            ("20T08", "31T08", "9am", "5pm", ["30T09", "30T17"]),
            ("20T08", "30T12", "9am", "5pm", ["30T09", "30T17"]),
            ("30T10", "30T12", "9am", "11:00", ["30T09", "30T11"]),
            ("30T03", "30T05", "06:00", "+1h", ["30T06", "30T07"]),
            ("29T20", "30T08", "23:00", "3am", ["29T23", "30T03"]),
            ("20T08", "30T12", "01-22 9am", "01-24", ["22T09", "24T00"]),
        ] {
            let resolve = |text, since| {
                let bound = Bound::parse(text, now, &TimeZone::UTC).unwrap();
                bound.resolve(since, Some(time(first)), || Some(time(last))).unwrap()
            };
            let start = resolve(since, None);
            assert_eq!([start, resolve(until, Some(start))], expected.map(time), "{first} {since}");
        }
    }

    #[test]
    fn fuzz() {
        let seeds = ["2026-01-30 03:00:00.5 +02:00", "yesterday 3pm", "12-31 23:59 EET", "7d ago"];
        crate::testing::fuzz_text(&seeds, |text| _ = at(text));
    }
}
