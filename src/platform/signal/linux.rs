//! Signals a process on Linux, in a way that cannot reach a later owner of its PID.

use std::os::fd::OwnedFd;

use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};

use super::NotSent;
use crate::platform::Root;
use crate::platform::linux::namespace::own_pid;
use crate::platform::linux::procfs_files::read_stat;

/// Signals `pid` if that process started at `start_ticks`.
///
/// A pidfd pins whichever process has the PID, and the start time then proves that it is the right
/// one. Linux before 5.3 has no pidfd, and old container runtimes forbid it. Without one, the PID
/// could be reused in the microseconds between the check and the signal.
pub fn send_signal(pid: Pid, start_ticks: u64, signal: Signal) -> Result<(), NotSent> {
    send_through(pidfd_open(pid, PidfdFlags::empty()).ok(), pid, start_ticks, signal)
}

fn send_through(
    pinned: Option<OwnedFd>,
    pid: Pid,
    start_ticks: u64,
    signal: Signal,
) -> Result<(), NotSent> {
    let proc = Root::default().dir("proc");
    own_pid(&proc).ok_or(NotSent::OtherNamespace)?;
    let stat = read_stat(&proc, pid.as_raw_pid().unsigned_abs()).map_err(|_| NotSent::Ended)?;
    if stat.start_ticks != start_ticks {
        return Err(NotSent::Replaced);
    }
    match pinned {
        Some(pinned) => Ok(pidfd_send_signal(pinned, signal)?),
        None => Ok(kill_process(pid, signal)?),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn a_pid_with_another_start_time_is_left_alone_with_or_without_a_pidfd() {
        let without = |pid, started, signal| send_through(None, pid, started, signal);
        for send in [send_signal, without] {
            let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
            let started = read_stat(&Root::default().dir("proc"), child.id()).unwrap().start_ticks;
            let pid = Pid::from_child(&child);
            assert_eq!(send(pid, started - 1, Signal::KILL), Err(NotSent::Replaced));
            assert_eq!(send(pid, started, Signal::TERM), Ok(()));
            assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
            assert_eq!(send(pid, started, Signal::TERM), Err(NotSent::Ended));
        }
    }
}
