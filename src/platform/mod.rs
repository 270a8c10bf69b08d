//! What the operating system gives: devices, processes, signals and the host's load.
//!
//! Linux's files can be read on any system, which `--root` needs. What takes a system's own calls
//! is in its `native` module, and the two have the same names. `sources`, `app` and most commands
//! use only what is exported here.

pub mod crash;
mod facts;
pub mod linux;
pub mod logging;
#[cfg(any(target_os = "macos", test))]
pub mod macos;
pub mod meter;
pub mod native;
pub mod panics;
mod relatives;
pub mod secrets;
pub mod signal;
pub mod startup;
mod system;
mod users;
pub mod worker;

pub use self::facts::{Facts, ReportedPid};
pub use self::linux::{
    client_reader::ClientReader,
    clients::Clients,
    device_list::DeviceList,
    devices::Device,
    kernel_log,
    listeners::{Listener, Wanted},
    namespace::is_container,
    process_view::ProcessView,
    processes::FOREIGN,
    scan::{OpenFiles, Scanner, Target},
    sysfs::Root,
};
pub use self::native::{SocketHolder, own_name};
pub use self::relatives::{Inspected, TreeReader, TreeRequest, ancestor_pids};
pub use self::system::{host_meter, system_name};
pub use self::users::UserNames;
