//! Checks that a process runs Python and that gputop may read its memory, or else says what would
//! let it.

use std::fs::{self, File};
use std::io::ErrorKind;

use crate::platform::facts::GONE;
use crate::platform::{ProcessView, Root};
use crate::snapshot::process::is_python;
use crate::snapshot::{Attempt, Reason, Why};

const CAPTURED: Why = Why::new(Reason::Unsupported, "a tree under --root has no stacks");
const NOT_OURS: Why =
    Why::new(Reason::Permission, "only its owner and root may look into it; run `sudo gputop why`");

pub fn check(root: &Root, pid: u32) -> Attempt<()> {
    if !root.is_system() {
        return Err(CAPTURED);
    }
    let process = root.dir(format!("proc/{pid}"));
    let program =
        fs::read_link(process.path().join("exe")).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied if rustix::process::geteuid().is_root() => refusal(root),
            ErrorKind::PermissionDenied => NOT_OURS,
            _ => GONE,
        })?;
    let is_library = |path: &String| path.contains("/libpython");
    if !program.file_name().is_some_and(|name| is_python(&name.to_string_lossy()))
        && !ProcessView::new(root, pid).mapped_files().iter().any(is_library)
    {
        let native = format!("`perf top -p {pid}` shows native code");
        return Err(Reason::Unsupported.because(format!("it runs no Python; {native}")));
    }
    // Opening this file takes the same right as reading the memory does.
    match File::open(process.path().join("mem")) {
        Ok(_) => Ok(()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(refusal(root)),
        Err(_) => Err(GONE),
    }
}

/// Says why the owner of a process, or root, may not read its memory. The levels are those of the
/// kernel's `security/yama/yama_lsm.c`.
fn refusal(root: &Root) -> Why {
    let scope = root.dir("proc/sys/kernel/yama").number::<u8>("ptrace_scope").unwrap_or(0);
    Reason::Permission.because(match scope {
        3.. => "Yama's ptrace_scope is 3, which lets nobody read another process",
        _ if rustix::process::geteuid().is_root() => {
            "root lacks CAP_SYS_PTRACE here; start the container with --cap-add SYS_PTRACE"
        }
        2 => "Yama's ptrace_scope is 2, which lets only root read it; run `sudo gputop why`",
        1 => {
            "Yama lets only its ancestors read it; run `sudo gputop why`, \
             or start the job with `gputop run`"
        }
        0 => "a security policy keeps gputop from reading it; try `sudo gputop why`",
    })
}
