//! Sends a signal to exactly the process that was on screen, and says which signals we ignore.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

use std::ffi::c_int;
use std::mem::MaybeUninit;

use rustix::io::Errno;
use rustix::process::{Pid, Signal};
use strum::Display;

#[cfg(target_os = "linux")]
use self::linux::send_signal;
#[cfg(target_os = "macos")]
use self::macos::send_signal;

#[derive(Debug, PartialEq, Display)]
pub enum NotSent {
    #[strum(to_string = "it has already ended")]
    Ended,
    #[strum(to_string = "it has ended, and another process has its PID")]
    Replaced,
    #[strum(to_string = "permission denied; only its owner or root may signal it")]
    Denied,
    #[strum(to_string = "/proc belongs to another PID namespace")]
    OtherNamespace,
    #[strum(to_string = "{0}")]
    Other(Errno),
}

impl From<Errno> for NotSent {
    fn from(error: Errno) -> Self {
        match error {
            Errno::SRCH => Self::Ended,
            Errno::PERM => Self::Denied,
            other => Self::Other(other),
        }
    }
}

pub fn send(pid: u32, start_ticks: u64, signal: Signal) -> Result<(), NotSent> {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(NotSent::Ended)?;
    send_signal(pid, start_ticks, signal)
}

/// Signals a child. The signal is a plain number, since rustix has no names for real-time signals.
pub fn send_to_child(child: Pid, signal: c_int) {
    // SAFETY: `kill` takes two numbers, and fails on a wrong one.
    unsafe { libc::kill(child.as_raw_pid(), signal) };
}

/// Whether this process ignores the signal, as it does SIGHUP under `nohup`.
pub fn is_ignored(signal: c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: given no new action, the call only writes the present one to `action`, and zeros are
    // a valid `sigaction`.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Whether this process raised the signal itself, as a library or a failed write may.
pub fn is_from_us(signal: &libc::siginfo_t) -> bool {
    // SAFETY: `si_pid` reads a plain number, which is 0 for a signal from the kernel.
    u32::try_from(unsafe { signal.si_pid() }) == Ok(std::process::id())
}
