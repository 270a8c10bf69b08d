//! `--log`: a line for each step of discovery, each failed or slow driver call, and each panic.

use std::fmt::Display;
use std::fs::File;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::snapshot::Text;

/// A call that takes this long is logged. NVML's slowest ordinary call, for PCIe traffic, takes 20
/// ms each way.
const SLOW_CALL: Duration = Duration::from_millis(50);

/// Starts logging to the end of the file at `path`.
pub fn start(path: &Path) -> Result<()> {
    let file = File::options().create(true).append(true).open(path);
    let file = file.with_context(|| format!("cannot write the log {}", path.display()))?;
    fern::Dispatch::new()
        .level(log::LevelFilter::Debug)
        // The reader of Python stacks would log every mapping and symbol of a process.
        .level_for("py_spy", log::LevelFilter::Warn)
        .level_for("goblin", log::LevelFilter::Warn)
        .format(|line, message, record| {
            let (time, thread) = (Timestamp::now(), thread::current());
            // A message may quote a driver, and the log will be read in a terminal.
            let message = Text::new(&message.to_string());
            let name = thread.name().unwrap_or("-");
            line.finish(format_args!("{time:.3} {:5} [{name}] {message}", record.level()));
        })
        .chain(file)
        .apply()?;
    log::info!("gputop {}", env!("CARGO_PKG_VERSION"));
    Ok(())
}

/// Makes a call, and logs it if it is slow.
pub fn timed<T>(what: impl Display, call: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = call();
    let took = started.elapsed();
    if took >= SLOW_CALL {
        log::warn!("slow call: {what} took {} ms", took.as_millis());
    }
    result
}
