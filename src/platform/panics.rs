//! Handles panics. A panic that is caught costs one reading, and any other ends the program.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::thread;

use crate::snapshot::{Attempt, Reason};

/// The status with which Rust exits after a panic on the main thread.
const EXIT_STATUS: i32 = 101;

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
    /// Where this thread's latest panic happened. Only the hook is told, so it leaves it here.
    static LOCATION: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Installs the panic hook, which calls `restore_terminal` before it prints an uncaught panic.
pub fn install_hook(restore_terminal: fn()) {
    let (print, main) = (panic::take_hook(), thread::current().id());
    panic::set_hook(Box::new(move |panic| {
        log::error!("{panic}");
        if IS_CATCHING.get() {
            LOCATION.set(panic.location().map(ToString::to_string));
            return;
        }
        restore_terminal();
        print(panic);
        // Other threads would wait for the dead one for ever, as the live view does for its keys.
        if thread::current().id() != main {
            signal_hook::low_level::exit(EXIT_STATUS);
        }
    }));
}

/// Runs `work`, and turns a panic into a reason that has its message and location.
pub fn catch<T>(work: impl FnOnce() -> T) -> Attempt<T> {
    let was_catching = IS_CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    outcome.map_err(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let message =
            owned.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        let place = LOCATION.take().map(|location| format!(" at {location}")).unwrap_or_default();
        Reason::Failed.because(format!("a bug in gputop ({message}{place}); please report it"))
    })
}
