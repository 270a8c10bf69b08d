//! An H100 in the stand-in NVML, used by every process of a [`Host`].

use std::fs;
use std::path::PathBuf;

use stand_in_nvml::{Gpu, LOG_EXTENSION, SCENARIO_VARIABLE, Scenario};

use crate::host::Host;

fn scenario(host: &Host) -> PathBuf {
    host.root().join("nvml.json")
}

/// Installs the stand-in, and returns the path of its library.
///
/// # Safety
/// This function sets a variable of the environment, which no other thread may be reading through
/// C.
pub unsafe fn install(host: &Host) -> PathBuf {
    follow(host);
    // The log of calls would take hundreds of megabytes.
    std::os::unix::fs::symlink("/dev/null", scenario(host).with_extension(LOG_EXTENSION)).unwrap();
    // SAFETY: the caller's promise is the same.
    unsafe { std::env::set_var(SCENARIO_VARIABLE, scenario(host)) };
    std::env::current_exe().unwrap().with_file_name("libstand_in_nvml.so")
}

pub fn follow(host: &Host) {
    let gpu = host.pids.iter().fold(Gpu::h100(0x80), |gpu, &pid| gpu.running(pid, 1 << 30, 10));
    fs::write(scenario(host), serde_json::to_vec(&Scenario::of(vec![gpu])).unwrap()).unwrap();
}
