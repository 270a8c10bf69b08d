//! `gputop why`, and stacks in the live view and under `gputop run`.
#![cfg(all(feature = "nvidia", feature = "stacks"))]

mod command;
mod loads;
mod python;
mod pytorch;
mod trainer;
