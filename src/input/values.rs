//! Parsers for the values of flags, each with the message that a wrong value gets.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::gpu_selector::GpuSelector;
use super::time::{self, Bound};
use super::{duration, list, quantity};
use crate::snapshot::units::KIB;

/// The values from one use of a flag.
#[derive(Clone)]
pub struct List<T>(pub Vec<T>);

/// Joins the values from all uses of a flag.
pub fn all<T: Clone>(lists: &[List<T>]) -> Vec<T> {
    lists.iter().flat_map(|list| list.0.clone()).collect()
}

pub fn gpus(text: &str) -> Result<List<GpuSelector>, String> {
    list::parse(text, str::parse).map(List)
}

pub fn pids(text: &str) -> Result<List<u32>, String> {
    list::parse(text, |entry| Ok(positive(entry)?)).map(List)
}

pub fn names(text: &str) -> Result<List<String>, String> {
    list::parse(text, |entry| Ok(entry.into())).map(List)
}

pub fn job(text: &str) -> Result<String, String> {
    match &names(text)?.0[..] {
        [name] if !name.starts_with('-') => Ok(name.clone()),
        _ => Err("expected one job, such as 8812, or 8812_3 for a task of an array".into()),
    }
}

pub fn jobs(text: &str) -> Result<List<String>, String> {
    list::parse(text, job).map(List)
}

/// Parses a list of users. A name from a directory service can contain a space, so an entry with
/// spaces is kept whole as well as split.
pub fn users(text: &str) -> Result<List<String>, String> {
    let spaced = text.split(',').map(str::trim).filter(|entry| entry.contains(' '));
    Ok(List(names(text)?.0.into_iter().chain(spaced.map(String::from)).collect()))
}

pub fn positive(text: &str) -> Result<u32, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|&number| number > 0)
        .ok_or("expected a whole number, 1 or more")
}

pub fn weights(text: &str) -> Result<u64, String> {
    match quantity::size(text)? {
        0 => Err("expected a size above zero, such as 16GB".into()),
        // A tiny size is likely a model's name, such as `70B`, which reads as 70 bytes.
        1..KIB => Err("that is a size in bytes; for 70B parameters of 2 bytes each, \
             give --weights 140GB --params 70B"
            .into()),
        bytes => Ok(bytes),
    }
}

pub fn recording() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| {
        Some(path)
            .filter(|path| path != "-")
            .ok_or("expected a file; `gputop --json` writes the same lines to stdout")
    })
}

const NO_TIME: &str = "expected a time ago with its unit (7d, 12h), or such as 3am, yesterday or \
    '2026-01-31 03:00', where the year has four digits";

pub fn past_time(text: &str) -> Result<Timestamp, &'static str> {
    time::past(text, Timestamp::now(), &TimeZone::system()).ok_or(NO_TIME)
}

pub fn bound(text: &str) -> Result<Bound, &'static str> {
    Bound::parse(text, Timestamp::now(), &TimeZone::system()).ok_or(NO_TIME)
}

/// Parses the value of `--keep`. Less than an hour is refused, as `6m` more likely means months
/// than minutes, and that slip would delete a history.
pub fn keeping_time(text: &str) -> Result<Duration, &'static str> {
    duration::with_unit(text)
        .filter(|&time| time >= Duration::from_secs(3600))
        .ok_or("expected an hour or more, in hours, days or weeks, such as 30d")
}

fn time_within(allowed: RangeInclusive<Duration>, text: &str) -> Option<Duration> {
    duration::parse(text).filter(|time| allowed.contains(time))
}

pub fn timeout(text: &str) -> Result<Duration, &'static str> {
    time_within(Duration::from_millis(100)..=Duration::from_secs(3600), text)
        .ok_or("expected a time from 100ms to 1h, such as 30")
}

pub fn longest_wait(text: &str) -> Result<Duration, &'static str> {
    duration::parse(text).ok_or("expected a time, such as 90s, 10m or 2h")
}

pub fn reservation_time(text: &str) -> Result<Duration, &'static str> {
    time_within(Duration::from_secs(1)..=Duration::from_secs(3600), text)
        .ok_or("expected a time from 1s to 1h; `gputop run -n N` holds GPUs for a whole job")
}

pub fn watching_time(text: &str) -> Result<Duration, &'static str> {
    time_within(Duration::from_secs(1)..=Duration::from_secs(600), text)
        .ok_or("expected a time from 1s to 10m; `gputop run` samples a whole job")
}

pub fn folder(text: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(text))
        .filter(|path| path.is_dir())
        .ok_or("expected an existing folder, with sys and proc in it")
}

pub fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let spelled_out = match text.rsplit_once(':') {
        None => format!("127.0.0.1:{text}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        Some(("", port)) => format!("[::]:{port}"),
        Some(_) => text.into(),
    };
    spelled_out
        .parse()
        .map_err(|_| "expected an address and port, such as 127.0.0.1:9845, [::]:9845 or :9845")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        crate::testing::fuzz_text(
            &["0-3, 0000:01:00.0 GPU-1a", "[::]:9845", "ml, a b", "+1d"],
            |text| {
                drop((gpus(text), pids(text), users(text), weights(text)));
                _ = (listen_address(text), bound(text), keeping_time(text), timeout(text));
            },
        );
    }
}
