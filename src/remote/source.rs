//! The source that gathers the snapshots of all hosts into batches.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::connection::Connection;
use super::invocation::Invocation;
use super::pacer::Pacer;
use crate::backends::Demand;
use crate::snapshot::{Snapshot, Text};
use crate::sources::periodic::FirstSnapshot;
use crate::sources::{Source, Waker};

const START_UP_TICK: Duration = Duration::from_millis(100);
/// The longest sleep between checks, which bounds how late a change of interval is noticed.
const MAX_SLEEP: Duration = Duration::from_secs(1);

pub struct Ssh {
    connections: Vec<Arc<Connection>>,
    batches: Receiver<Vec<Snapshot>>,
}

impl Ssh {
    pub fn start(
        hosts: &[String],
        invocation: Invocation,
        interval: Duration,
        timeout: Duration,
        first_snapshot: FirstSnapshot,
        waker: Waker,
    ) -> io::Result<Self> {
        let (outbox, batches) = mpsc::sync_channel(2);
        let (mut source, mut seen) = (Self { connections: Vec::new(), batches }, HashSet::new());
        let retry = !matches!(first_snapshot, FirstSnapshot::Only(_));
        let (pacer, invocation) = (Arc::new(Pacer::default()), Arc::new(invocation));
        for host in hosts.iter().filter(|&host| seen.insert(host)) {
            source.connections.push(Connection::start(
                Text::new(host),
                &invocation,
                interval,
                timeout,
                retry,
                &pacer,
            )?);
        }
        let connections = source.connections.clone();
        thread::Builder::new().name("hosts".into()).spawn(move || {
            if let FirstSnapshot::Complete(timeout) | FirstSnapshot::Only(timeout) = first_snapshot
            {
                await_first_answers(&connections, timeout);
            }
            publish(&connections, &outbox, &waker)
        })?;
        Ok(source)
    }
}

impl Source for Ssh {
    fn poll(&mut self) -> Vec<Snapshot> {
        self.batches.try_iter().flatten().collect()
    }

    fn demand(&mut self, demand: Demand) {
        self.connections.iter().for_each(|connection| connection.set_interval(demand.interval));
    }

    fn take_warning(&mut self) -> Option<Text> {
        self.connections.iter().find_map(|connection| connection.take_warning())
    }
}

impl Drop for Ssh {
    fn drop(&mut self) {
        self.connections.iter().for_each(|connection| connection.close());
    }
}

fn connecting(connections: &[Arc<Connection>]) -> usize {
    connections.iter().filter(|connection| connection.is_connecting()).count()
}

/// Waits until each host has answered, failed or timed out. A host's `timeout` starts when the
/// pacer lets it connect.
fn await_first_answers(connections: &[Arc<Connection>], timeout: Duration) {
    while connecting(connections) > 0 {
        thread::sleep(START_UP_TICK / 4);
        connections.iter().for_each(|connection| connection.time_out(timeout));
    }
}

/// Hands over all hosts' snapshots together, so that fifty hosts cost one frame and not fifty.
/// Returns when the consumer has gone.
fn publish(connections: &[Arc<Connection>], outbox: &SyncSender<Vec<Snapshot>>, waker: &Waker) {
    let Some(first) = connections.first() else { return };
    loop {
        let (waiting, started) = (connecting(connections), Instant::now());
        let batch = connections.iter().flat_map(|connection| connection.take_snapshots());
        if outbox.send(batch.collect()).is_err() {
            return;
        }
        waker();
        let giving_data =
            || connections.iter().filter(|connection| connection.gives_data()).count();
        let gave_data = giving_data();
        // A host that has just connected, or come back, is shown at once.
        while connecting(connections) == waiting
            && giving_data() <= gave_data
            && let Some(left) = first.interval().checked_sub(started.elapsed())
        {
            thread::sleep(left.min(if waiting > 0 { START_UP_TICK } else { MAX_SLEEP }));
        }
    }
}
