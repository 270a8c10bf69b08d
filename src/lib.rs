//! gputop, a terminal GPU monitor. This library is the program's inside, and has no public API.
#![doc(hidden)]
// Each vendor uses its own part of what they share.
#![cfg_attr(not(all(feature = "cupti", feature = "amd", feature = "intel")), allow(unused))]
#![cfg_attr(target_os = "macos", allow(dead_code))]

mod app;
mod backends;
pub mod bench;
mod cli;
mod commands;
mod config;
mod model;
mod output;
mod platform;
mod presentation;
mod sources;
mod tee;
#[cfg(test)]
mod testing;
mod ui;

use std::io::{self, Write};

use crate::cli::Cli;
use crate::commands::{Exit, UsageError, is_broken_pipe, warn};
use crate::platform::{logging, panics, startup};

pub fn main() -> ! {
    startup::keep_exit_statuses();
    startup::share_one_heap();
    panics::install_hook(app::terminal::restore);
    let status = match run(cli::parse()) {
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

fn run(cli: Cli) -> anyhow::Result<Exit> {
    startup::limit_privilege(cli.runs_users_choice())?;
    if let Some(path) = &cli.source.log {
        logging::start(path)?;
    }
    commands::dispatch(cli)
}
