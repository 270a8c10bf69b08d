//! Turns a [`Sampler`] into a [`Source`], by sampling it on a thread.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::{Duration, Instant};
use std::{io, thread};

use jiff::Timestamp;

use super::{Disconnected, Source, Waker};
use crate::backends::Demand;
use crate::platform::panics;
use crate::snapshot::{Host, Snapshot, Text};

/// The time from the end of the first sample to the second. NVML's counters need over 100 ms.
const RATE_WINDOW: Duration = Duration::from_millis(105);
const START_UP_POLL: Duration = Duration::from_millis(50);
/// The shortest wait for a driver that has been quick so far. A driver that hangs delays one sample
/// by this much.
const MIN_USUAL_WAIT: Duration = Duration::from_millis(500);
const MAX_USUAL_WAIT: Duration = Duration::from_secs(2);
/// How long a brief first snapshot waits for drivers to start. Listing NVIDIA's GPUs takes a second
/// if one of them hangs.
const BRIEF_START: Duration = Duration::from_millis(1250);

pub trait Sampler: Send + 'static {
    /// Takes a sample, waiting for slow drivers only as long as `timeouts` allows.
    fn sample(&mut self, demand: Demand, timeouts: Timeouts) -> Snapshot;

    /// Returns snapshots from before start-up, with which to fill the charts.
    fn past(&mut self) -> Vec<Snapshot> {
        Vec::new()
    }

    fn start_up(&self) -> StartUp {
        StartUp::Done
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum StartUp {
    Waiting,
    /// A driver that was slow to start has become ready, so the next sample is taken early.
    Progressed,
    Done,
}

/// How long one sample may wait.
#[derive(Clone, Copy)]
pub struct Timeouts {
    pub start: Duration,
    pub answer: Duration,
    /// The wait for an inference server's rate, which takes two answers from the server.
    pub servers: Duration,
}

#[derive(Clone, Copy)]
pub enum FirstSnapshot {
    /// Show what there is at once, and the rates a moment later.
    Prompt,
    /// Make the first snapshot a whole one, waiting this long for drivers to start and answer.
    Complete(Duration),
    /// Like `Complete`, for a consumer that takes no second snapshot.
    Only(Duration),
    /// Like `Complete`, for a consumer that has other work to start. A slow driver is not waited
    /// for, and shows up in a later snapshot.
    Brief,
}

pub struct Periodic {
    snapshots: Receiver<Vec<Snapshot>>,
    demands: Sender<Demand>,
}

impl Periodic {
    pub fn start(
        sampler: impl Sampler,
        demand: Demand,
        first_snapshot: FirstSnapshot,
        waker: Waker,
    ) -> io::Result<Self> {
        // The queue is short, so that sampling pauses while the consumer takes no snapshots.
        let (outbox, snapshots) = mpsc::sync_channel(2);
        let (demands, inbox) = mpsc::channel();
        let mut sample_loop =
            SampleLoop { sampler, demand, outbox, inbox, waker, host: Text::default() };
        thread::Builder::new()
            .name("sampler".into())
            .spawn(move || sample_loop.run_on(first_snapshot))?;
        Ok(Self { snapshots, demands })
    }
}

impl Source for Periodic {
    fn poll(&mut self) -> Vec<Snapshot> {
        self.snapshots.try_iter().flatten().collect()
    }

    fn demand(&mut self, demand: Demand) {
        // Sending cannot fail, as the sampler's thread ends only after `self` is dropped.
        let _ = self.demands.send(demand);
    }
}

struct SampleLoop<S> {
    sampler: S,
    demand: Demand,
    outbox: SyncSender<Vec<Snapshot>>,
    inbox: Receiver<Demand>,
    waker: Waker,
    /// The host's name in the latest snapshot.
    host: Text,
}

impl<S: Sampler> SampleLoop<S> {
    /// Runs the loop, and restarts it after a panic. The panic is published as a snapshot of an
    /// unreachable host, as the consumer would otherwise wait for ever.
    fn run_on(&mut self, first_snapshot: FirstSnapshot) {
        while let Err(panic) = panics::catch(|| self.run(first_snapshot)) {
            let host =
                Host { name: self.host.clone(), unreachable: Some(panic), ..Host::default() };
            if self.publish(vec![Snapshot::new(Timestamp::now(), host)]).is_err() {
                return;
            }
            thread::sleep(self.demand.interval);
        }
    }

    /// Samples and publishes until the consumer has gone.
    fn run(&mut self, first_snapshot: FirstSnapshot) -> Result<(), Disconnected> {
        let mut timeouts = match first_snapshot {
            FirstSnapshot::Prompt => {
                let brief = Duration::from_millis(250);
                Timeouts { start: brief, answer: brief, servers: Duration::ZERO }
            }
            FirstSnapshot::Brief => {
                Timeouts { start: BRIEF_START, answer: MIN_USUAL_WAIT, servers: Duration::ZERO }
            }
            FirstSnapshot::Complete(timeout) | FirstSnapshot::Only(timeout) => {
                Timeouts { start: timeout, answer: timeout.max(MAX_USUAL_WAIT), servers: timeout }
            }
        };
        let started = Instant::now();
        let first = self.sampler.sample(self.demand, timeouts);
        if let FirstSnapshot::Prompt = first_snapshot {
            let mut past = self.sampler.past();
            past.push(first);
            self.publish(past)?;
        }
        timeouts.servers = timeouts.servers.saturating_sub(started.elapsed());
        thread::sleep(RATE_WINDOW);
        self.demand = self.inbox.try_iter().last().unwrap_or(self.demand);
        if let FirstSnapshot::Brief = first_snapshot {
            timeouts.start = START_UP_POLL;
        }
        let mut tick = Instant::now();
        loop {
            let snapshot = self.sampler.sample(self.demand, timeouts);
            self.publish(vec![snapshot])?;
            tick = self.wait_after(tick)?;
            let answer = (self.demand.interval / 2).clamp(MIN_USUAL_WAIT, MAX_USUAL_WAIT);
            timeouts = Timeouts { start: START_UP_POLL, answer, servers: Duration::ZERO };
        }
    }

    fn publish(&mut self, snapshots: Vec<Snapshot>) -> Result<(), Disconnected> {
        if let Some(latest) = snapshots.last() {
            self.host = latest.host.name.clone();
        }
        self.outbox.send(snapshots).map_err(|_| Disconnected)?;
        (self.waker)();
        Ok(())
    }

    /// Waits for the tick after `last`, and returns it. Ticks keep their phase unless one is missed.
    fn wait_after(&mut self, last: Instant) -> Result<Instant, Disconnected> {
        let mut early = false;
        loop {
            let start_up = self.sampler.start_up();
            early |= start_up == StartUp::Progressed;
            let step =
                if early { RATE_WINDOW.min(self.demand.interval) } else { self.demand.interval };
            let (due, now) = (last + step, Instant::now());
            if due <= now {
                return Ok(if now - due > step / 2 { now } else { due });
            }
            let sleep = if start_up == StartUp::Waiting { START_UP_POLL } else { Duration::MAX };
            match self.inbox.recv_timeout(sleep.min(due - now)) {
                Ok(demand) => {
                    early |= demand.detail && !self.demand.detail;
                    early |= demand.stacks.is_some() && demand.stacks != self.demand.stacks;
                    self.demand = demand;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(Disconnected),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    /// A sampler that counts its samples, and panics in the third.
    struct Faulty(u32);

    impl Sampler for Faulty {
        fn sample(&mut self, _: Demand, _: Timeouts) -> Snapshot {
            self.0 += 1;
            assert!(self.0 != 3, "boom");
            Snapshot::new(Timestamp::now(), Host { name: "here".into(), ..Host::default() })
        }
    }

    #[test]
    fn a_panic_is_published_and_sampling_goes_on() {
        let (demand, first_snapshot) =
            (Demand::gauges(START_UP_POLL), FirstSnapshot::Complete(Duration::ZERO));
        let periodic = Periodic::start(Faulty(0), demand, first_snapshot, Arc::new(|| {})).unwrap();
        let next =
            || periodic.snapshots.recv_timeout(Duration::from_secs(60)).unwrap().remove(0).host;
        let [before, failed, after] = [(); 3].map(|()| next());
        assert_eq!((&failed.name, &after), (&before.name, &before));
        assert!(failed.unreachable.unwrap().detail.contains("boom"));
    }
}
