//! Reads a Mac's `processes`, and the load and memory of its `host`. Both come from the sysinfo
//! crate, so they are tested on Linux too.

pub mod host;
pub(super) mod processes;

use sysinfo::System;

use crate::snapshot::{Attempt, Reason};

fn open_system() -> Attempt<System> {
    System::new().map_err(|error| Reason::Failed.because(format!("macOS did not answer: {error}")))
}
