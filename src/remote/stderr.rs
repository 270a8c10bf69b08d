//! Finds the cause of a failure in what ssh wrote to stderr.
//!
//! Banners and login scripts write there too, and a jump host's banner cannot be turned off. So only
//! the known wordings of OpenSSH, the loader and gputop count.

use std::io::{BufRead, BufReader, Read};

use crate::snapshot::Text;

const MAX_LINE_BYTES: u64 = 300;

/// The server hung up before the login, as it does when too many wait. It is worth another try.
/// Which of these ssh writes depends on whether it was reading or writing at that moment.
const DROPPED: [&str; 6] = [
    "kex_exchange_identification:",
    "ssh_exchange_identification:",
    "Connection closed by ",
    "Connection reset by ",
    "stdio forwarding failed",
    "banner exchange:",
];
const STARTS: [&str; 15] = [
    "ssh: ",
    "gputop: ",
    "client_loop: ",
    "packet_write_",
    "ssh_dispatch_run_fatal: ",
    "Host key verification failed",
    "Unable to negotiate with ",
    "Received disconnect from ",
    "Bad owner or permissions on ",
    "Timeout, server ",
    "Connection timed out during ",
    "Read from remote host ",
    "error: ",
    "thread '",
    "This account is currently not available",
];
const PARTS: [&str; 7] = [
    ": open failed: ",
    "Permission denied (",
    " closed by remote host.",
    "Bad configuration option",
    ": gputop: ",
    "/gputop: ",
    "Password change required",
];

#[derive(Default)]
pub struct Cause {
    pub line: Option<Text>,
    pub is_dropped: bool,
}

pub fn find_cause(stderr: impl Read) -> Cause {
    let (mut reader, mut cause) = (BufReader::new(stderr), Cause::default());
    loop {
        let mut line = Vec::new();
        match reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
            Ok(0) | Err(_) => return cause,
            Ok(_) if !line.ends_with(b"\n") => drop(reader.skip_until(b'\n')),
            Ok(_) => {}
        }
        let line = String::from_utf8_lossy(line.trim_ascii());
        let starts_with = |starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
        if starts_with(&DROPPED) {
            // When a jump host fails, ssh ends with these, after the line that gives the cause.
            if cause.line.is_none() {
                let line = format!("the connection ended before the login: {line}");
                cause = Cause { line: Some(Text::new(&line)), is_dropped: true };
            }
        } else if starts_with(&STARTS) || PARTS.iter().any(|part| line.contains(part)) {
            cause = Cause { line: Some(Text::new(&line)), is_dropped: false };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        crate::testing::fuzz(
            &[b"Welcome\r\nssh: connect to host a port 22: No route\ngputop: no GPU\n"],
            |bytes| {
                drop(find_cause(bytes));
            },
        );
    }
}
