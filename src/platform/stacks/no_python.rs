//! Takes the place of `python.rs` in a build that cannot read Python stacks.

use super::sample::PythonThread;
use crate::snapshot::{Attempt, Reason, Why};

const NOT_BUILT: Why = Why::new(
    Reason::Unsupported,
    "this gputop reads no stacks: that takes Linux, and the Cargo feature `stacks`",
);

pub enum Interpreter {}

impl Interpreter {
    /// Returns why this build of gputop reads no stacks.
    pub fn lacking() -> Option<Why> {
        Some(NOT_BUILT)
    }

    pub fn find(_: u32) -> Attempt<Self> {
        Err(NOT_BUILT)
    }

    pub fn threads(&mut self, _: u32) -> Attempt<Vec<PythonThread>> {
        match *self {}
    }
}
