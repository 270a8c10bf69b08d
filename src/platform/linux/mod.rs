//! Linux: sysfs, PCI, hwmon, DRM fdinfo and `/proc`.

mod board_names;
pub mod board_sensors;
pub mod capture_log;
mod cgroup;
mod children;
pub mod client_reader;
pub mod clients;
mod descriptors;
pub mod device_list;
pub mod devices;
mod fdinfo;
mod gpu_file;
pub mod host;
pub mod hwmon;
pub mod ioctl;
pub mod kernel_log;
pub mod known_names;
mod launch;
pub mod link;
pub mod listeners;
pub mod names;
pub mod namespace;
pub mod node;
#[cfg(all(feature = "intel", target_os = "linux"))]
pub mod pmu;
mod pods;
mod power;
pub mod process_view;
pub mod processes;
pub(super) mod procfs_files;
mod ray;
pub mod scan;
pub mod sysfs;
pub mod waits;
