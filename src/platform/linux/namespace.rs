//! Tells which PID namespace a `/proc` belongs to.

use super::sysfs::{Dir, Root};

/// `PROC_PID_INIT_INO` in the kernel's `include/linux/proc_ns.h`.
const FIRST_NAMESPACE: &str = "pid:[4026531836]";

/// Returns gputop's own PID, if `proc` numbers processes as gputop's system calls do.
pub fn own_pid(proc: &Dir) -> Option<u32> {
    let pid = proc.link_target("self")?.to_str()?.parse().ok()?;
    (pid == std::process::id()).then_some(pid)
}

/// Whether `proc` is a container's, where a PID that a driver gives may mean another process.
pub fn is_nested(proc: &Dir) -> bool {
    let in_first =
        proc.link_target("self/ns/pid").is_some_and(|link| link.as_os_str() == FIRST_NAMESPACE);
    // Only the first namespace has the kernel's threads.
    let has_kernel_threads = proc.text("2/stat").is_ok_and(|stat| stat.contains("(kthreadd)"));
    !in_first && !has_kernel_threads && proc.has("1")
}

pub fn is_container(root: &Root) -> bool {
    is_nested(&root.dir("proc"))
}
