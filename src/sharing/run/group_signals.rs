//! Distinguishes a signal sent to the whole job from one sent to gputop alone. Both look the same
//! to gputop, so an idle shell in the same process group serves as a witness.

use std::collections::HashSet;
use std::ffi::c_int;
use std::io::{self, Read};
use std::process::{Child, Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

/// How long to wait for the shell to get a signal too, as a sender such as systemd goes through a
/// job's processes one by one.
const TIMEOUT: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };
/// The shell's script, which prints an empty line when ready, and later the number of the signal
/// that ends it.
const SCRIPT: &str = r#"for n do trap "echo $n; exit" $n; done; echo; read line"#;

/// An idle shell in gputop's process group, which only a signal to the whole job reaches. The shell
/// also ends when gputop does.
pub struct GroupSignals {
    signals: Vec<c_int>,
    shell: Option<Child>,
    /// Signals that the shell got, and that [`Self::got`] has not been asked about yet. Signals can
    /// overtake each other.
    unclaimed: HashSet<c_int>,
}

impl GroupSignals {
    pub fn start(signals: Vec<c_int>) -> Self {
        Self { shell: shell(&signals), signals, unclaimed: HashSet::new() }
    }

    /// Whether the shell also got `signal`, which gputop has just received.
    pub fn got(&mut self, signal: c_int) -> bool {
        if !self.unclaimed.contains(&signal) {
            let ended_by = self.wait_for_exit();
            self.unclaimed.extend(ended_by);
        }
        self.unclaimed.remove(&signal)
    }

    /// Waits briefly for the shell to exit. If it does, starts another and returns the signal that
    /// ended it.
    fn wait_for_exit(&mut self) -> Option<c_int> {
        let output = self.shell.as_mut()?.stdout.as_mut()?;
        let closed = || poll(&mut [PollFd::new(output, PollFlags::empty())], Some(&TIMEOUT));
        if retry_on_intr(closed) != Ok(1) {
            return None;
        }
        let last_line = io::read_to_string(output);
        self.shell = shell(&self.signals);
        last_line.ok()?.lines().next()?.parse().ok()
    }
}

fn shell(signals: &[c_int]) -> Option<Child> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", SCRIPT, "sh"]).args(signals.iter().map(c_int::to_string)).env_clear();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut shell = command.spawn().ok()?;
    shell.stdout.as_mut()?.read_exact(&mut [0]).ok()?;
    Some(shell)
}
