//! Appends snapshots to a file, or to a file a day, so that a crash or a full disk loses only the
//! last few seconds.

mod daily;
mod file;
mod summariser;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::sync::{Arc, Once};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{io, iter};

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use signal_hook::consts::SIGXFSZ;

use self::daily::Clock;
pub use self::daily::DailyFiles;
use self::file::RecordingFile;
pub use self::file::is_a_recording;
use self::summariser::Summariser;
use crate::snapshot::{Snapshot, wire};

/// The longest time that a line waits for its gzip member to be written.
const MEMBER_TIME: Duration = Duration::from_millis(4400);
const MEMBER_BYTES: usize = 1 << 20;
/// After how many samples the summary of the open day is renewed: an hour's, at the usual interval.
const SAMPLES_PER_SUMMARY: u32 = 360;
const MAX_QUEUED: usize = 256;
/// The permissions of a new file that holds command lines, which other users should not read.
pub const PRIVATE_MODE: u32 = 0o600;

/// Writes snapshots on its own thread, since a disk can stall. Dropping the recorder writes what is
/// left.
pub struct Recorder {
    path: PathBuf,
    /// The queue to the writer's thread, which ends when the queue is closed.
    queue: Option<SyncSender<Vec<Snapshot>>>,
    writer: Option<JoinHandle<Result<()>>>,
}

impl Recorder {
    pub fn start(path: &Path) -> Result<Self> {
        Self::spawn(open(path, None)?, None)
    }

    /// Starts recording to daily files, beginning with the file of the day that `now` lies in.
    pub fn start_daily(files: DailyFiles, now: Timestamp) -> Result<Self> {
        Self::spawn(open_day(&files, now, Clock::Unconfirmed)?, Some(files))
    }

    fn spawn(file: RecordingFile, daily: Option<DailyFiles>) -> Result<Self> {
        let path = file.path().to_owned();
        let summariser = daily.clone().map(Summariser::start).transpose()?;
        let sink = Sink { file, daily, summariser, unsummed: 0, lines: Vec::new(), latest: None };
        let (queue, inbox) = mpsc::sync_channel(MAX_QUEUED);
        let writer =
            thread::Builder::new().name("recorder".into()).spawn(move || sink.run(&inbox))?;
        Ok(Self { path, queue: Some(queue), writer: Some(writer) })
    }

    /// Queues snapshots for writing, and never blocks. Fails if an earlier write failed or the
    /// queue is full.
    pub fn offer(&mut self, snapshots: &[Snapshot]) -> Result<()> {
        match self.queue.as_ref().map(|queue| queue.try_send(snapshots.to_vec())) {
            Some(Ok(())) => Ok(()),
            Some(Err(TrySendError::Full(_))) => {
                // Detach the stuck writer, so that closing does not wait for it.
                self.writer = None;
                bail!("the disk that holds {} has stopped answering", self.path.display())
            }
            Some(Err(TrySendError::Disconnected(_))) | None => self.close(),
        }
    }

    /// Writes what is left, and returns any error in writing.
    pub fn finish(mut self) -> Result<()> {
        self.close()
    }

    fn close(&mut self) -> Result<()> {
        self.queue = None;
        let written = self.writer.take().and_then(|writer| writer.join().ok());
        written.unwrap_or_else(|| Err(anyhow!("the writer of {} has ended", self.path.display())))
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let _ = self.close();
    }
}

fn open(path: &Path, daily: Option<&DailyFiles>) -> Result<RecordingFile> {
    // With SIGXFSZ caught, a write beyond `ulimit -f` fails like one to a full disk.
    static CATCH: Once = Once::new();
    CATCH.call_once(|| drop(signal_hook::flag::register(SIGXFSZ, Arc::default())));
    daily.map(DailyFiles::create_folder).transpose()?;
    let mode = if daily.is_some_and(DailyFiles::is_for_a_group) { 0o640 } else { PRIVATE_MODE };
    RecordingFile::open(path, mode).with_context(|| format!("cannot record to {}", path.display()))
}

/// Opens a day's file, and then deletes old days. Opening takes the lock, so a recorder that is
/// refused deletes nothing.
fn open_day(files: &DailyFiles, time: Timestamp, clock: Clock) -> Result<RecordingFile> {
    let file = open(&files.path(time), Some(files))?;
    files.delete_old(time, clock);
    Ok(file)
}

struct Sink {
    file: RecordingFile,
    daily: Option<DailyFiles>,
    summariser: Option<Summariser>,
    /// The samples since the summaries were last renewed.
    unsummed: u32,
    /// The lines that wait to be written.
    lines: Vec<u8>,
    /// The time of the sample that was added last.
    latest: Option<Timestamp>,
}

impl Sink {
    fn run(mut self, inbox: &Receiver<Vec<Snapshot>>) -> Result<()> {
        let timeout = if self.file.is_zipped() { MEMBER_TIME } else { Duration::ZERO };
        while let Ok(first) = inbox.recv() {
            let due = Instant::now() + timeout;
            let later = || inbox.recv_timeout(due.checked_duration_since(Instant::now())?).ok();
            for snapshots in iter::once(first).chain(iter::from_fn(later)) {
                snapshots.into_iter().try_for_each(|snapshot| self.add(snapshot))?;
                if self.lines.len() >= MEMBER_BYTES {
                    break;
                }
            }
            self.flush()?;
            if self.unsummed >= SAMPLES_PER_SUMMARY {
                self.unsummed = 0;
                self.summariser.iter().for_each(Summariser::request);
            }
        }
        Ok(())
    }

    fn add(&mut self, snapshot: Snapshot) -> Result<()> {
        let step = self.latest.replace(snapshot.time).map(|it| snapshot.time.duration_since(it));
        let is_another_day = |daily: &DailyFiles| daily.path(snapshot.time) != self.file.path();
        if let Some(daily) = self.daily.clone().filter(is_another_day) {
            self.flush()?;
            let follows =
                step.is_some_and(|it| it.abs().as_secs_f64() <= snapshot.longest_step_seconds());
            let clock = if follows { Clock::Steady } else { Clock::Unconfirmed };
            self.file = open_day(&daily, snapshot.time, clock)?;
            self.summariser.iter().for_each(Summariser::request);
        }
        self.unsummed += 1;
        match wire::encode_within_limits(snapshot) {
            Ok(line) => self.lines.extend(line),
            Err(why) => log::warn!("a sample is not recorded: {why}"),
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let path = self.file.path().to_owned();
        if self.file.has_moved() {
            self.file = open(&path, self.daily.as_ref())?;
        }
        self.file.write_lines(&std::mem::take(&mut self.lines)).map_err(|error| {
            let advice = match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    "; the disk is full. What was written is intact: free some space and record again"
                }
                _ => "",
            };
            anyhow!("cannot write {}: {error}{advice}", path.display())
        })
    }
}
