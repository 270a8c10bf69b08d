//! The parts of the screen, each in a file of its own.

mod bands;
pub mod card;
mod charts;
mod counters;
mod details;
pub mod dialogs;
pub mod fleet;
pub mod footer;
mod gauges;
mod gpu_columns;
pub mod gpu_page;
mod gpu_table;
pub mod header;
mod help;
pub mod job_page;
pub mod no_gpus;
pub mod overview;
mod process_arguments;
mod process_columns;
pub mod process_page;
mod process_table;
mod quiet;
mod server;
mod sheet;
mod sidebar;
mod specs;
pub mod strip;
