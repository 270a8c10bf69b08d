//! gputop, a terminal GPU monitor. This library is the program's inside, and has no public API.
#![doc(hidden)]
// Each feature uses its own part of what they share.
#![cfg_attr(
    not(all(feature = "cupti", feature = "amd", feature = "intel", feature = "stacks")),
    allow(unused)
)]
#![cfg_attr(target_os = "macos", allow(dead_code))]

mod app;
mod backends;
pub mod bench;
mod cli;
mod command;
mod config;
mod counters;
mod diagnosis;
mod doctor;
mod export;
mod health;
mod history;
mod input;
mod llm;
mod platform;
mod presentation;
mod remote;
mod sharing;
mod snapshot;
mod sources;
mod specs;
mod stream;
#[cfg(test)]
mod testing;
mod ui;
mod why;

use std::io::{self, Write};

use crate::command::{Exit, UsageError, is_broken_pipe, warn};
use crate::platform::{panics, startup};

pub fn main() -> ! {
    startup::keep_exit_statuses();
    panics::install_hook(app::terminal::restore);
    let status = match cli::run() {
        Ok(Exit(status)) => status,
        // Whoever was reading has all that they wanted.
        Err(error) if is_broken_pipe(&error) => 0,
        Err(error) => {
            warn(format_args!("{error:#}"));
            if error.is::<UsageError>() { 2 } else { 1 }
        }
    };
    let _ = io::stdout().flush();
    // An ordinary exit runs the vendor libraries' destructors, which wait for a hung driver.
    signal_hook::low_level::exit(status)
}
