//! Where snapshots come from: this machine, a simulation, a recording, or other hosts.

pub mod demo;
pub mod lines;
pub mod local;
pub mod periodic;
pub mod playback;
pub mod time_range;

use std::sync::Arc;

use self::playback::{Control, Playback};
use crate::backends::Demand;
use crate::snapshot::{Snapshot, Text};

/// Every view and every output works with each source.
pub trait Source: Send {
    /// The snapshots made since the last call, oldest first. Never blocks.
    fn poll(&mut self) -> Vec<Snapshot>;

    /// Says what the consumer needs from now on. A source that cannot adapt may ignore it.
    fn demand(&mut self, _demand: Demand) {}

    /// Something that the user should know about the source itself, such as a corrupt line.
    fn take_warning(&mut self) -> Option<Text> {
        None
    }

    /// Where a source that can be paused and moved stands.
    fn playback(&self) -> Option<Playback> {
        None
    }

    fn control(&mut self, _control: Control) {}
}

/// Called from any thread when [`Source::poll`] has something new.
pub type Waker = Arc<dyn Fn() + Send + Sync>;

/// Ends a source's thread: nothing takes its snapshots any more.
pub struct Disconnected;
