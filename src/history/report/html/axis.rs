//! The ticks of the time axis that a page's charts share.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::snapshot::units::span;

const MAX_TICKS: f64 = 8.0;
/// The share of the axis that may have ticks. A label further right would jut out of the page.
const LABELLED: f64 = 0.96;
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const STEPS: [i64; 18] = [
    1,
    2,
    5,
    10,
    15,
    30,
    60,
    120,
    300,
    600,
    900,
    1800,
    HOUR,
    2 * HOUR,
    3 * HOUR,
    6 * HOUR,
    12 * HOUR,
    DAY,
];

pub struct Tick {
    /// The tick's place, in percent of the axis.
    pub percent: f64,
    pub label: String,
}

/// Returns round seconds between ticks.
fn step(length: f64) -> i64 {
    let fits = |&step: &i64| length / step as f64 <= MAX_TICKS;
    STEPS.into_iter().find(fits).unwrap_or((length / MAX_TICKS / DAY as f64).ceil() as i64 * DAY)
}

/// Returns ticks for the time since a start, on an axis of `length` seconds.
pub fn of_elapsed_time(length: f64) -> Vec<Tick> {
    let seconds =
        (0..).map(|count| (count * step(length)) as f64).take_while(|&it| it <= length * LABELLED);
    seconds.map(|it| Tick { percent: it / length * 100.0, label: span(it) }).collect()
}

/// Returns ticks at round times of the local clock, on an axis of `length` seconds from `start`.
pub fn of_clock(start: Timestamp, length: f64, zone: &TimeZone) -> Vec<Tick> {
    let (step, local) = (step(length), zone.to_datetime(start));
    let midnight = local.start_of_day();
    let first = local.duration_since(midnight).as_secs() / step;
    let tick = |count: i64| {
        let local = midnight.checked_add(SignedDuration::from_secs(count * step)).ok()?;
        let seconds = zone.to_timestamp(local).ok()?.duration_since(start).as_secs_f64();
        let format = match step {
            ..60 => "%T",
            _ if local == local.start_of_day() => "%b %-d",
            _ => "%R",
        };
        let label = local.strftime(format).to_string();
        (0.0..=length * LABELLED)
            .contains(&seconds)
            .then(|| Tick { percent: seconds / length * 100.0, label })
    };
    (first..first + MAX_TICKS as i64 + 3).filter_map(tick).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_at_round_times_of_the_local_clock() {
        let zone = TimeZone::fixed(jiff::tz::Offset::from_seconds(5 * 3600 + 1800).unwrap());
        let ticks = of_clock("2026-01-31T14:30:00Z".parse().unwrap(), 20.0 * 3600.0, &zone);
        let labels = Vec::from_iter(ticks.iter().map(|tick| &*tick.label));
        assert_eq!(labels, ["21:00", "Feb 1", "03:00", "06:00", "09:00", "12:00", "15:00"]);
        assert_eq!(ticks[1].percent, 20.0);
    }
}
