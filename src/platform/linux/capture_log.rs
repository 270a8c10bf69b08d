//! A record of the kernel files that gputop touches, kept only for `doctor --capture`.
//!
//! Taking it where the files are read means that a capture can never fall behind the backends.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use crate::platform::worker::lock;

/// Each path, with its latest content if it was read.
pub type Entries = BTreeMap<PathBuf, Option<Vec<u8>>>;

static JOURNAL: OnceLock<Mutex<Entries>> = OnceLock::new();

pub fn start() {
    JOURNAL.get_or_init(Mutex::default);
}

pub fn entries() -> Entries {
    JOURNAL.get().map(|capture_log| lock(capture_log).clone()).unwrap_or_default()
}

pub fn is_kept() -> bool {
    JOURNAL.get().is_some()
}

pub fn note(path: &Path, content: Option<&[u8]>) {
    if let Some(mut capture_log) = JOURNAL.get().map(lock) {
        let entry = capture_log.entry(path.into()).or_default();
        *entry = content.map(Into::into).or(entry.take());
    }
}
