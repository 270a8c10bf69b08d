//! A log of the kernel files that gputop touches, kept only for `doctor --capture`.
//!
//! The log is written by the code that reads the files, so a capture always holds whatever the
//! backends need.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use crate::platform::worker::lock;

/// Maps each path that was touched to its latest content, or to `None` if it was never read.
pub type Entries = BTreeMap<PathBuf, Option<Vec<u8>>>;

static LOG: OnceLock<Mutex<Entries>> = OnceLock::new();

pub fn start() {
    LOG.get_or_init(Mutex::default);
}

pub fn entries() -> Entries {
    LOG.get().map(|log| lock(log).clone()).unwrap_or_default()
}

pub fn is_kept() -> bool {
    LOG.get().is_some()
}

pub fn note(path: &Path, content: Option<&[u8]>) {
    if let Some(mut log) = LOG.get().map(lock) {
        let entry = log.entry(path.into()).or_default();
        *entry = content.map(Into::into).or(entry.take());
    }
}
