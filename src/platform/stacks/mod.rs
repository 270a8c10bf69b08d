//! Samples where processes are in their code, without ever stopping or waking them.
//!
//! The `sampler`'s thread goes through the processes of a [`Plan`], and sends a [`Sample`] of each.
//! The `reader` of their stacks keeps a panic or a hang from costing more than one stack.
//! On its first look at a process, the reader checks its `access`, and then finds the interpreter
//! with `python`. Where a process waits for its `workers`, one that has work is read too.
//! `source_lines` looks up the text of the lines that are shown.

mod access;
#[cfg_attr(not(all(feature = "stacks", target_os = "linux")), path = "no_python.rs")]
mod python;
mod reader;
mod sample;
mod sampler;
mod source_lines;
mod workers;

pub use self::sample::{Found, Plan, PythonThread, Sample, Subject, Target, WorkerStack};
pub use self::sampler::StackSampler;
pub use self::source_lines::SourceLines;
