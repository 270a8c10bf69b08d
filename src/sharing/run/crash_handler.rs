//! Keeps a crash in gputop from killing the job or losing its exit status. The thread that crashed
//! stays in its signal handler, so to the other threads it looks like a driver that hangs. If they
//! fail to exit with the job's status, the crashed thread does so.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use signal_hook::low_level::exit;

use crate::platform::crash;

/// How long a crashed thread gives the main thread, after the job's end, for the last sample and
/// the report.
const GRACE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);
const NO_REPORT: &[u8] = b"gputop: reading the GPUs crashed, so there is no report\n";
const NONE: c_int = -1;

static HAS_CRASHED: AtomicBool = AtomicBool::new(false);
static JOB_STATUS: AtomicI32 = AtomicI32::new(NONE);
static JOB_STARTED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_MAIN: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Installs the handler. Call this on the thread that will start the job.
pub fn install() {
    IS_MAIN.set(true);
    crash::on_crash(wait_for_job);
}

pub fn job_started() {
    JOB_STARTED.store(true, SeqCst);
}

pub fn job_ended(status: c_int) {
    JOB_STATUS.store(status, SeqCst);
}

pub fn has_crashed() -> bool {
    HAS_CRASHED.load(SeqCst)
}

fn wait_for_job() {
    if IS_MAIN.get() && !JOB_STARTED.load(SeqCst) {
        return;
    }
    HAS_CRASHED.store(true, SeqCst);
    while JOB_STATUS.load(SeqCst) == NONE {
        thread::sleep(POLL);
    }
    if !IS_MAIN.get() {
        thread::sleep(GRACE);
    }
    _ = rustix::io::write(rustix::stdio::stderr(), NO_REPORT);
    exit(JOB_STATUS.load(SeqCst))
}
