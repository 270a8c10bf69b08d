//! The system calls in which Linux and macOS differ.
//!
//! `linux` and `macos` define the same names, and this file exports those of the system that gputop
//! is built for. This is the lowest layer of `platform`, so it knows nothing of `/proc` or sysfs.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod socket_holder;

#[cfg(target_os = "linux")]
pub use self::linux::*;
#[cfg(target_os = "macos")]
pub use self::macos::*;
pub use self::socket_holder::SocketHolder;
use crate::snapshot::Text;

/// The host name of the machine that gputop runs on, even under `--root`.
pub fn own_name() -> Text {
    Text::new(&rustix::system::uname().nodename().to_string_lossy())
}
