//! Plays recordings as a [`Source`] that can be paused, stepped, sped up and moved through time.

mod pacing;
#[cfg(test)]
mod tests;

use std::sync::mpsc::{self, Receiver, Sender};
use std::{io, thread};

use self::pacing::{Delivery, Player};
use super::archive::Archive;
use crate::snapshot::{Snapshot, Text};
use crate::sources::playback::{Control, Playback};
use crate::sources::{Source, Waker};

pub struct Replay {
    deliveries: Receiver<Delivery>,
    controls: Sender<Control>,
    playback: Playback,
    warning: Option<Text>,
}

impl Replay {
    /// Starts playing on a thread. `first` is the snapshot that the caller has already read to
    /// check the archive.
    pub fn start(archive: Archive, first: Snapshot, waker: Waker) -> io::Result<Self> {
        let (outbox, deliveries) = mpsc::sync_channel(1);
        let (controls, inbox) = mpsc::channel();
        let player = Player::new(archive, first, outbox, waker);
        let playback = player.playback;
        thread::Builder::new().name("replay".into()).spawn(move || player.run(&inbox))?;
        Ok(Self { deliveries, controls, playback, warning: None })
    }
}

impl Source for Replay {
    /// Takes only one delivery for each wake-up, so that a fast replay cannot starve the handling
    /// of keys.
    fn poll(&mut self) -> Vec<Snapshot> {
        let Ok(delivery) = self.deliveries.try_recv() else { return Vec::new() };
        self.playback = delivery.playback;
        self.warning = delivery.warning;
        delivery.snapshots
    }

    fn take_warning(&mut self) -> Option<Text> {
        self.warning.take()
    }

    fn playback(&self) -> Option<Playback> {
        Some(self.playback)
    }

    fn control(&mut self, control: Control) {
        // Sending cannot fail, as the player's thread ends only after `self` is dropped.
        let _ = self.controls.send(control);
    }
}
