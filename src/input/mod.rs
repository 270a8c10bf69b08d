//! Parses values as people type them, in a flag, a file or the live view. Each kind of value has
//! one parser, so it is spelled the same everywhere.
//!
//! `quantity`, `duration`, `time`, `list`, `hosts` and `gpu_selector` each turn text into one kind
//! of value. `values` wraps them for flags, with limits and error messages. The values that choose
//! GPUs and processes end in a `filter`, which is applied to each snapshot.

pub mod duration;
pub mod filter;
pub mod gpu_selector;
pub mod hosts;
pub mod list;
pub mod quantity;
pub mod time;
pub mod values;
