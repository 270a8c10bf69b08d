//! The CPU-time clock of another process.
#![allow(unsafe_code)]

/// As in the kernel's `make_process_cpuclock`.
const CPUCLOCK_SCHED: libc::clockid_t = 2;

/// The CPU time of all its threads. Needs no privilege, and costs far less than a read of `/proc`.
pub fn cpu_nanoseconds(pid: u32) -> Option<u64> {
    // `clock_getcpuclockid` gives the same, and makes a system call to check it.
    let clock = (!libc::clockid_t::try_from(pid).ok()?).checked_mul(8)? | CPUCLOCK_SCHED;
    let mut time = std::mem::MaybeUninit::<libc::timespec>::zeroed();
    // SAFETY: the call writes only to the variable that it is given, and zeros are a valid `timespec`.
    let time = unsafe {
        (libc::clock_gettime(clock, time.as_mut_ptr()) == 0).then(|| time.assume_init())?
    };
    Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}
