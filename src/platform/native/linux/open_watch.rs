//! Learns from inotify that a file has been opened, though not by whom.

use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};

/// Watches folders for files being opened. It reports nothing if the user has no inotify instance
/// left.
pub struct OpenWatch(Option<OwnedFd>);

impl OpenWatch {
    pub fn of_files_in(folders: &[&Path]) -> Self {
        let instance = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        if let Some(instance) = &instance {
            folders.iter().for_each(|&it| _ = inotify::add_watch(instance, it, WatchFlags::OPEN));
        }
        Self(instance)
    }

    /// Whether a file has been opened since the last call.
    pub fn saw_one(&mut self) -> bool {
        let Some(instance) = &self.0 else { return false };
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let (mut events, mut any) = (Reader::new(instance, &mut buffer), false);
        while let Ok(event) = events.next() {
            any |= !event.events().contains(ReadFlags::ISDIR);
        }
        any
    }
}
