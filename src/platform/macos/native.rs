//! What takes macOS's own system calls. `linux::native` has the same names, and explains them.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixListener;

use rustix::process::{Pid, Signal, kill_process};
use sysinfo::System;

use super::host::HostMeter;
use super::processes::{Processes, look_up};
use crate::platform::facts::ProcessTable;
use crate::platform::signal::NotSent;
use crate::platform::{Root, SocketHolder, linux};
use crate::snapshot::Host;

/// A capture has its processes in Linux's form.
pub fn process_table(root: &Root) -> Box<dyn ProcessTable> {
    match root.is_system() {
        true => Box::new(Processes::new()),
        false => Box::new(linux::processes::Processes::new(root)),
    }
}

pub fn host_meter(root: &Root) -> impl FnMut() -> Host + use<> {
    let mut captured = (!root.is_system()).then(|| linux::host::HostMeter::new(root));
    let mut own = HostMeter::new();
    move || captured.as_mut().map_or_else(|| own.read(), linux::host::HostMeter::read)
}

pub fn system_name(_: &Root) -> String {
    format!("macOS {}", System::os_version().as_deref().unwrap_or("of unknown version"))
}

pub fn parent_of(pid: u32) -> Option<u32> {
    look_up(pid, |process| Some(process.parent()?.as_u32()))?
}

/// The PID could be reused in the microseconds between the check and the signal.
pub fn send_signal(pid: Pid, started: u64, signal: Signal) -> Result<(), NotSent> {
    match look_up(pid.as_raw_pid().unsigned_abs(), sysinfo::Process::start_time) {
        None => Err(NotSent::Ended),
        Some(time) if time != started => Err(NotSent::Replaced),
        Some(_) => Ok(kill_process(pid, signal)?),
    }
}

pub fn bind_name(_: &str) -> io::Result<UnixListener> {
    Err(io::Error::new(ErrorKind::Unsupported, "reservations need Linux"))
}

pub fn holder_of_name(_: &str) -> Option<SocketHolder> {
    None
}

/// macOS has no clock of another process.
pub fn cpu_nanoseconds(_: u32) -> Option<u64> {
    None
}

/// Only a capture is scanned here, and nothing opens its files.
pub struct OpenWatch;

impl OpenWatch {
    pub fn of_files_in(_: &[&std::path::Path]) -> Self {
        Self
    }

    pub fn saw_one(&mut self) -> bool {
        false
    }
}

/// Orphans always go to launchd.
pub fn adopt_orphans() {}

pub fn end_with_parent() -> io::Result<()> {
    Err(io::Error::new(ErrorKind::Unsupported, "it needs Linux"))
}

pub fn is_from_kernel(signal: &libc::siginfo_t) -> bool {
    signal.si_pid == 0
}

pub fn other_fatal_signals() -> Vec<libc::c_int> {
    Vec::new()
}

/// macOS has none to give up.
pub mod capabilities {
    use std::io;

    pub fn has_perfmon() -> bool {
        false
    }

    pub fn give_up_all() -> io::Result<()> {
        Ok(())
    }

    pub fn keep_only_perfmon() -> io::Result<()> {
        Ok(())
    }
}
