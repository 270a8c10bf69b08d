//! Points in time: a length before now, or a day, a time of day and a zone, of which any may lack.

use std::time::Duration;

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::duration;

const TIME_FORMATS: [&str; 5] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%p", "%I:%M%p", "%I%p"];

/// One end of a stretch of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    /// With the next time of that name, if it lacks its day or its year.
    At { time: Timestamp, next: Option<Timestamp> },
    /// Such as `+1d`: so long after the start.
    After(Duration),
}

impl Bound {
    pub fn parse(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Self> {
        if let Some(length) = text.trim().strip_prefix('+') {
            return duration::with_unit(length).map(Self::After);
        }
        let time = past(text, now, zone)?;
        let next = meanings(text.trim(), now, zone).into_iter().filter(|&it| it > time).min();
        Some(Self::At { time, next })
    }

    /// `first` is the time of the first sample, if that is known.
    pub fn as_start(self, first: Option<Timestamp>) -> Option<Timestamp> {
        match self {
            Self::At { time, .. } => Some(time),
            Self::After(length) => Some(first?.checked_add(length).unwrap_or(Timestamp::MAX)),
        }
    }

    /// At noon, the end of "9am to 5pm" is still to come.
    pub fn as_end(self, start: Option<Timestamp>, first: Option<Timestamp>) -> Option<Timestamp> {
        match self {
            Self::At { time, next: Some(next) } if Some(time) < start => Some(next),
            _ => self.as_start(start.or(first)),
        }
    }
}

/// A time ago, such as `7d`, or a date or time. One without its day or year is the latest before `now`.
pub fn past(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let text = Some(text.trim()).filter(|text| !text.starts_with('+'))?;
    let length = text.strip_prefix('-').or(text.strip_suffix("ago")).unwrap_or(text);
    let nearest = |&time: &Timestamp| (time > now, time.duration_since(now).abs());
    let named = meanings(text, now, zone).into_iter().min_by_key(nearest);
    named.or_else(|| now.checked_sub(duration::with_unit(length)?).ok())
}

/// The times around `now` that a date or time may mean, where it lacks its day or its year.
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
    // A report names the local zone, as in `CET`. That tells the two hours apart when clocks go back.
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
    match word {
        "today" => vec![today],
        "yesterday" => today.yesterday().into_iter().collect(),
        _ if word.matches('-').count() == 1 => (-1..=1).filter_map(in_year).collect(),
        _ => Date::strptime("%Y-%m-%d", word).into_iter().collect(),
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
        assert_eq!(at("23:30").unwrap(), "2026-01-29T21:30:00Z");
        assert_eq!(at("2026-01-29").unwrap(), "2026-01-28T22:00:00Z");
        assert_eq!(at("2025-10-26 03:30:00 EEST").unwrap(), "2025-10-26T00:30:00Z");
        assert_eq!(at("2025-10-26 03:30:00 EET").unwrap(), "2025-10-26T01:30:00Z");
        for unclear in ["7", "1M", "01/02/2026", "", "+1d", "13pm", "03:00 PST"] {
            assert_eq!(at(unclear), None, "{unclear}");
        }
    }

    #[test]
    fn a_stretch_that_has_begun_ends_at_the_next_time_of_that_name() {
        let stretch = |now: &str| {
            let bound = |text| Bound::parse(text, now.parse().unwrap(), &TimeZone::UTC).unwrap();
            let start = bound("9am").as_start(None);
            format!("{} {}", start.unwrap(), bound("5pm").as_end(start, None).unwrap())
        };
        for now in ["2026-01-30T12:00Z", "2026-01-30T18:00Z", "2026-01-31T08:00Z"] {
            assert_eq!(stretch(now), "2026-01-30T09:00:00Z 2026-01-30T17:00:00Z", "{now}");
        }
    }

    #[test]
    fn fuzz() {
        let seeds = ["2026-01-30 03:00:00.5 +02:00", "yesterday 3pm", "12-31 23:59 EET", "7d ago"];
        crate::testing::fuzz_text(&seeds, |text| _ = at(text));
    }
}
