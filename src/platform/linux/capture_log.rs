//! A record of the kernel files that gputop touches, kept only for `doctor --capture`.
//!
//! Taking it where the files are read means that a capture can never fall behind the backends.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use crate::platform::worker::lock;

/// Each path, with its latest content if it was read.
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
