//! Checks and gives up the capabilities that `setcap` may have given the binary, and that its user
//! does not have.
#![allow(unsafe_code)]

use std::io;

use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

/// Whether `CAP_PERFMON` is in force on this thread, wherever it comes from.
pub fn has_perfmon() -> bool {
    capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::PERFMON))
}

pub fn give_up_all() -> io::Result<()> {
    keep_only(CapabilitySet::empty())
}

pub fn keep_only_perfmon() -> io::Result<()> {
    keep_only(CapabilitySet::PERFMON)
}

/// Permanently gives up every capability but `kept`, on this thread and on any that it starts
/// later. Root's own capabilities, and those that a service manager hands down, are left alone.
fn keep_only(kept: CapabilitySet) -> io::Result<()> {
    // SAFETY: `getauxval` takes a plain number, and reads what the kernel left for this process.
    let raised_by_the_binary = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    if !raised_by_the_binary || rustix::process::getuid().is_root() {
        return Ok(());
    }
    let sets = capabilities(None)?;
    let permitted = sets.permitted & kept;
    Ok(set_capabilities(None, CapabilitySets { effective: permitted, permitted, ..sets })?)
}
