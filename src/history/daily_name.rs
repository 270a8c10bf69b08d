//! The names of the files of `record --dir`, such as `gputop-node7-2026-01-31.jsonl.gz`.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::sources::time_range::TimeRange;

const SUFFIX: &str = ".jsonl.gz";

/// Names one machine's daily files. A name includes the machine's, as many machines may share a
/// folder. Days are in UTC.
#[derive(Clone)]
pub struct DailyName {
    prefix: String,
}

impl DailyName {
    pub fn of(machine: &str) -> Self {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        let plain: String = machine.chars().map(|c| if is_plain(c) { c } else { '_' }).collect();
        Self { prefix: format!("gputop-{plain:.128}-") }
    }

    pub fn at(&self, time: Timestamp) -> String {
        format!("{}{}{SUFFIX}", self.prefix, TimeZone::UTC.to_datetime(time).date())
    }

    /// Returns when a file's day ends, or `None` if the name is not one of this machine's.
    pub fn end_of(&self, file_name: &str) -> Option<Timestamp> {
        end_of_date(file_name.strip_prefix(&self.prefix)?.strip_suffix(SUFFIX)?)
    }
}

/// Returns the day of any machine's daily file, even if that has been unzipped.
pub fn day_of(file_name: &str) -> Option<TimeRange> {
    let rest = file_name.strip_prefix("gputop-")?.trim_end_matches(".gz").strip_suffix(".jsonl")?;
    let end = end_of_date(rest.get(rest.len().checked_sub("2026-01-31".len())?..)?)?;
    let [day, tick] = [SignedDuration::from_hours(24), SignedDuration::from_nanos(1)];
    Some(TimeRange { since: end.checked_sub(day).ok()?, until: end.checked_sub(tick).ok()? })
}

fn end_of_date(written: &str) -> Option<Timestamp> {
    let day = written.parse::<Date>().ok().filter(|day| day.to_string() == written)?;
    TimeZone::UTC.to_timestamp(day.tomorrow().ok()?.into()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        let names = DailyName::of("a");
        crate::testing::fuzz_text(
            &["gputop-a-2026-01-31.jsonl.gz", "gputop-a-9999-12-31.jsonl.gz"],
            |name| {
                let day = day_of(name);
                if let Some(end) = names.end_of(name) {
                    assert!(day.is_none_or(|day| day.until < end && names.at(day.since) == name));
                    assert_eq!(names.at(end - jiff::SignedDuration::from_secs(1)), name);
                }
            },
        );
    }
}
