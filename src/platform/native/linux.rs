//! Linux's own system calls. The `macos` module beside this one has the same names.

mod abstract_socket;
pub mod capabilities;
mod cpu_clock;
mod open_watch;

use std::io;

use rustix::process::{Signal, getpid, set_child_subreaper, set_parent_process_death_signal};

pub use self::abstract_socket::{bind_name, holder_of_name};
pub use self::cpu_clock::cpu_nanoseconds;
pub use self::open_watch::OpenWatch;

/// Makes this process the new parent of any descendant whose parent exits, so that the orphan stays
/// a descendant.
pub fn adopt_orphans() {
    let _ = set_child_subreaper(Some(getpid()));
}

pub fn end_with_parent() -> io::Result<()> {
    Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
}

/// Whether the kernel sent the signal and no process did, as when the user types Ctrl-C.
pub fn is_from_kernel(signal: &libc::siginfo_t) -> bool {
    signal.si_code == libc::SI_KERNEL
}

/// The signals beyond the portable ones that end a process unless it handles them.
pub fn other_fatal_signals() -> Vec<libc::c_int> {
    let named = [libc::SIGPWR, libc::SIGSTKFLT, libc::SIGIO];
    named.into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX()).collect()
}
