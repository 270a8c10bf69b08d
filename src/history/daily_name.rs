//! The names of the files of `record --dir`, such as `gputop-node7-2026-01-31.jsonl.gz`.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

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
        let written = file_name.strip_prefix(&self.prefix)?.strip_suffix(SUFFIX)?;
        let day = written.parse::<Date>().ok().filter(|day| day.to_string() == written)?;
        TimeZone::UTC.to_timestamp(day.tomorrow().ok()?.into()).ok()
    }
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
                if let Some(end) = names.end_of(name) {
                    assert_eq!(names.at(end - jiff::SignedDuration::from_secs(1)), name);
                }
            },
        );
    }
}
