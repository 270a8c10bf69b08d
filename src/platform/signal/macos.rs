//! Signals a process on macOS, after checking that its PID has not been reused.

use rustix::process::{Pid, Signal, kill_process};

use super::NotSent;
use crate::platform::macos::processes::look_up;

/// Signals `pid` if that process started at `started`. The PID could still be reused in the
/// microseconds between the check and the signal.
pub fn send_signal(pid: Pid, started: u64, signal: Signal) -> Result<(), NotSent> {
    match look_up(pid.as_raw_pid().unsigned_abs(), sysinfo::Process::start_time) {
        None => Err(NotSent::Ended),
        Some(time) if time != started => Err(NotSent::Replaced),
        Some(_) => Ok(kill_process(pid, signal)?),
    }
}
