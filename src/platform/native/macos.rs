//! macOS's own system calls. The `linux` module beside this one has the same names, and explains
//! them.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixListener;

use super::SocketHolder;

pub fn bind_name(_: &str) -> io::Result<UnixListener> {
    Err(io::Error::new(ErrorKind::Unsupported, "reservations need Linux"))
}

pub fn holder_of_name(_: &str) -> Option<SocketHolder> {
    None
}

/// Returns `None`, as macOS offers no CPU clock of another process.
pub fn cpu_nanoseconds(_: u32) -> Option<u64> {
    None
}

/// A watch that never fires. macOS scans only captures, whose files nothing opens.
pub struct OpenWatch;

impl OpenWatch {
    pub fn of_files_in(_: &[&std::path::Path]) -> Self {
        Self
    }

    pub fn saw_one(&mut self) -> bool {
        false
    }
}

/// Does nothing, as orphans always go to launchd.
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

/// macOS has no capabilities, so there are none to give up.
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
