//! Keeps the summaries of the recorder's daily files up to date, on a thread of its own.

use std::io;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::thread::{self, JoinHandle};

use super::daily::DailyFiles;
use crate::history::summary::store::Store;

/// The latest files are the open one, and the day that may just have been closed.
const LATEST: usize = 2;

/// Dropping the summariser waits for the latest files, but not for older ones.
pub struct Summariser {
    requests: Option<SyncSender<()>>,
    worker: Option<JoinHandle<()>>,
}

impl Summariser {
    pub fn start(files: DailyFiles) -> io::Result<Self> {
        let (requests, inbox) = mpsc::sync_channel(1);
        let work = move || inbox.iter().for_each(|()| update(&files, &inbox));
        let worker = thread::Builder::new().name("summaries".into()).spawn(work)?;
        Ok(Self { requests: Some(requests), worker: Some(worker) })
    }

    /// Asks for an update, unless one is already waiting. The call never blocks.
    pub fn request(&self) {
        let _ = self.requests.as_ref().map(|requests| requests.try_send(()));
    }
}

/// Updates each file's summary, the newest first. Older files lack one only after an upgrade.
fn update(files: &DailyFiles, inbox: &Receiver<()>) {
    for (age, (_, path)) in files.own_recordings().iter().rev().enumerate() {
        if age >= LATEST {
            match inbox.try_recv() {
                Ok(()) => return update(files, inbox),
                Err(TryRecvError::Disconnected) => return,
                Err(TryRecvError::Empty) => {}
            }
        }
        if let Err(error) = Store::default().update(path, 0) {
            log::info!("{} has no summary: {error:#}", path.display());
        }
    }
}

impl Drop for Summariser {
    fn drop(&mut self) {
        self.requests = None;
        drop(self.worker.take().map(JoinHandle::join));
    }
}
