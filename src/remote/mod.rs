//! Other machines, each through the system's `ssh` running `gputop --json` there.

mod connection;
mod copy;
mod pacer;
mod ssh;
mod stderr;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::Result;

use self::connection::Connection;
use self::copy::Binary;
use self::pacer::Pacer;
use crate::backends::Demand;
use crate::command::Context;
use crate::command::flags::Flags;
use crate::snapshot::text::join;
use crate::snapshot::{Snapshot, Text};
use crate::sources::periodic::FirstSnapshot;
use crate::sources::{Source, Waker};

const START_UP_TICK: Duration = Duration::from_millis(100);
/// A change of interval is noticed within this time.
const MAX_SLEEP: Duration = Duration::from_secs(1);

pub struct Ssh {
    connections: Vec<Arc<Connection>>,
    batches: Receiver<Vec<Snapshot>>,
}

/// How gputop is run on each host.
pub struct Remote {
    /// They go to the remote shell, so they must be our own words and nothing that was typed.
    pub flags: String,
    /// What a host that has no gputop gets, if the user has asked for that.
    pub copy: Option<Binary>,
}

/// Connects to the hosts of `--ssh`, and passes on the flags that say what to read there.
pub fn open(
    context: &Context,
    interval: Duration,
    first_snapshot: FirstSnapshot,
    waker: Waker,
) -> Result<Box<dyn Source>> {
    let Flags { machine, hosts, monitoring, .. } = &context.flags;
    let vendors = context.filter.vendors.iter().map(|vendor| format!("--{vendor}"));
    let others = [
        machine.wake.then(|| "--wake".into()),
        monitoring.servers.then(|| "--servers".into()),
        machine.demo.map(|scene| format!("--demo={scene}")),
        // The config file there may be this one, and would tell each event a second time.
        context.config.on_event.as_ref().map(|_| "--config /dev/null".into()),
    ];
    let flags = join(vendors.chain(others.into_iter().flatten()), " ");
    let remote = Remote { flags, copy: hosts.ssh_copy.then(Binary::own).transpose()? };
    Ok(Box::new(Ssh::start(
        &hosts.names(),
        remote,
        interval,
        machine.timeout,
        first_snapshot,
        waker,
    )?))
}

impl Ssh {
    pub fn start(
        hosts: &[String],
        remote: Remote,
        interval: Duration,
        timeout: Duration,
        first_snapshot: FirstSnapshot,
        waker: Waker,
    ) -> io::Result<Self> {
        let (outbox, batches) = mpsc::sync_channel(2);
        let (mut source, mut seen) = (Self { connections: Vec::new(), batches }, HashSet::new());
        let retry = !matches!(first_snapshot, FirstSnapshot::Only(_));
        let (pacer, remote) = (Arc::new(Pacer::default()), Arc::new(remote));
        for host in hosts.iter().filter(|&host| seen.insert(host)) {
            source.connections.push(Connection::start(
                Text::new(host),
                &remote,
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

/// Each host's time counts from its own turn.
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
