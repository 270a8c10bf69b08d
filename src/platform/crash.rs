//! Handles a crash of one of gputop's threads, which can happen inside a driver's library.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::OnceLock;

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};

use super::signal::is_ignored;

const CRASHES: [c_int; 7] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS];

static ACTION: OnceLock<fn()> = OnceLock::new();

/// Makes a crashing thread call `action`. If `action` returns, the signal then ends the process.
///
/// `action` runs in a signal handler, so it must neither allocate nor lock. gputop itself ends
/// through `_exit`, so any call of `exit` comes from a library, and counts as a crash too.
pub fn on_crash(action: fn()) {
    if ACTION.set(action).is_err() {
        return;
    }
    // SAFETY: zeros are a valid `sigaction`, and `handle` is safe in a signal handler.
    unsafe {
        libc::atexit(act);
        let mut handler: libc::sigaction = std::mem::zeroed();
        handler.sa_sigaction = handle as *const () as usize;
        // A stack overflow leaves no room on the usual stack.
        handler.sa_flags = libc::SA_ONSTACK;
        for signal in CRASHES.into_iter().filter(|&signal| !is_ignored(signal)) {
            libc::sigaction(signal, &raw const handler, std::ptr::null_mut());
        }
    }
}

extern "C" fn act() {
    ACTION.get().into_iter().for_each(|action| action());
}

extern "C" fn handle(signal: c_int) {
    act();
    drop(signal_hook::low_level::emulate_default_handler(signal));
}
