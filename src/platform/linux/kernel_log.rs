//! The kernel's messages, from `/dev/kmsg`. `Documentation/ABI/testing/dev-kmsg` has the format.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use jiff::Timestamp;
use rustix::time::{ClockId, clock_gettime};

use super::sysfs::Root;
use crate::snapshot::{Attempt, Reason, Why};

/// The size of the read buffer. A read fails if the buffer is smaller than the next record.
const MAX_RECORD: usize = 16 * 1024;
/// The most bytes that are read. The kernel keeps far fewer.
const MAX_LOG: u64 = 256 << 20;

const PRIVATE: Why = Why::new(Reason::Permission, "reading it takes root, or CAP_SYSLOG");

/// Calls `take` with each message that the kernel still has, from `since` on and the oldest first.
pub fn each_message(
    root: &Root,
    since: Option<Timestamp>,
    mut take: impl FnMut(&str),
) -> Attempt<()> {
    let path = root.dir("dev").path().join("kmsg");
    let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
    let file = opened.map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied => PRIVATE,
        _ => Reason::Unsupported.because(format!("/dev/kmsg cannot be opened: {error}")),
    })?;
    // The kernel times its messages by a clock that stops during a suspend, as the monotonic one
    // does.
    let uptime = Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
    let age =
        since.map(|since| Timestamp::now().duration_since(since).try_into().unwrap_or_default());
    let earliest = age.map_or(Duration::ZERO, |age| uptime.saturating_sub(age));
    for line in BufReader::with_capacity(MAX_RECORD, file.take(MAX_LOG)).split(b'\n') {
        match line {
            Ok(line) => {
                let line = String::from_utf8_lossy(&line);
                let record = parse(&line).filter(|&(time, _)| time >= earliest);
                record.into_iter().for_each(|(_, message)| take(message));
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            // The record has just been overwritten. The next read gives the oldest one left.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            Err(error) => return Err(Reason::Failed.because(format!("/dev/kmsg: {error}"))),
        }
    }
    Ok(())
}

/// Returns a record's time since boot, and its text. Records from user space are accepted too: only
/// root may write one, as admins do to test a check.
fn parse(record: &str) -> Option<(Duration, &str)> {
    let (prefix, message) = record.split_once(';')?;
    Some((Duration::from_micros(prefix.split(',').nth(2)?.parse().ok()?), message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        let log = "4,812,5000000,-;NVRM: Xid (PCI:0000:01:00): 79\n SUBSYSTEM=pci\n";
        let count = crate::testing::fuzz_files(&[("dev/kmsg", log)], |folder| {
            let mut count = 0;
            each_message(&Root::at(folder.path()), None, |_| count += 1).unwrap();
            count
        });
        assert_eq!(count, 1);
    }
}
