//! The CPU-time clock of another process.
#![allow(unsafe_code)]

/// Returns the CPU time of all of a process's threads. This needs no privilege, and costs far less
/// than a read of `/proc`.
pub fn cpu_nanoseconds(pid: u32) -> Option<u64> {
    let mut clock = 0;
    // SAFETY: the call writes only to `clock`.
    if unsafe { libc::clock_getcpuclockid(pid.try_into().ok()?, &raw mut clock) } != 0 {
        return None;
    }
    let mut time = std::mem::MaybeUninit::<libc::timespec>::zeroed();
    // SAFETY: the call writes only to the variable that it is given, and zeros are a valid
    // `timespec`.
    let time = unsafe {
        (libc::clock_gettime(clock, time.as_mut_ptr()) == 0).then(|| time.assume_init())?
    };
    u64::try_from(time.tv_sec).ok()?.checked_mul(1_000_000_000)?.checked_add(time.tv_nsec as u64)
}
