//! The connection to one host: the state that its thread writes and the source reads.

mod retry;
mod session;

use std::collections::VecDeque;
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

use jiff::Timestamp;

use super::invocation::Invocation;
use super::pacer::Pacer;
use super::ssh;
use crate::platform::worker::lock;
use crate::snapshot::units::span;
use crate::snapshot::{Host, Reason, Snapshot, Text, Why};

/// A silent host counts as slow after this time, `--timeout` or three intervals: the longest.
const MIN_SILENCE: Duration = Duration::from_secs(5);
/// A slow host that stays silent for this much longer gets a new connection.
const GIVE_UP_AFTER: Duration = Duration::from_secs(30);

const CONNECTING: Why = Why::new(Reason::WarmingUp, "connecting…");

pub struct Connection {
    host: Text,
    invocation: Arc<Invocation>,
    timeout: Duration,
    /// False if only one snapshot is wanted, so that a failure is final.
    retries: bool,
    pacer: Arc<Pacer>,
    state: Mutex<State>,
}

struct State {
    interval: Duration,
    ssh: Option<Child>,
    queue: VecDeque<Snapshot>,
    /// When ssh was first started. A run that was dropped before its login does not count.
    first_tried: Option<Instant>,
    /// When the connection began, or last gave a snapshot.
    last_data: Instant,
    /// Why there is no data, if there is none.
    problem: Option<Why>,
    /// Whether the latest snapshot from the current run of ssh had no GPU.
    has_no_gpu: bool,
    /// Whether gputop is being copied to the host, during which silence does not mean slowness.
    is_copying: bool,
    warning: Option<Text>,
    closed: bool,
}

impl State {
    fn is_connecting(&self) -> bool {
        self.problem.as_ref().is_some_and(|why| why.reason == Reason::WarmingUp)
    }
}

impl Connection {
    pub fn start(
        host: Text,
        invocation: &Arc<Invocation>,
        interval: Duration,
        timeout: Duration,
        retries: bool,
        pacer: &Arc<Pacer>,
    ) -> io::Result<Arc<Self>> {
        let state = State {
            interval,
            ssh: None,
            queue: VecDeque::new(),
            first_tried: None,
            last_data: Instant::now(),
            problem: Some(CONNECTING),
            has_no_gpu: false,
            is_copying: false,
            warning: None,
            closed: false,
        };
        let connection = Arc::new(Self {
            host,
            invocation: Arc::clone(invocation),
            timeout,
            retries,
            pacer: Arc::clone(pacer),
            state: Mutex::new(state),
        });
        let shared = Arc::clone(&connection);
        thread::Builder::new().name("ssh".into()).spawn(move || shared.keep_connected())?;
        Ok(connection)
    }

    pub fn is_connecting(&self) -> bool {
        lock(&self.state).is_connecting()
    }

    pub fn gives_data(&self) -> bool {
        lock(&self.state).problem.is_none()
    }

    /// Marks the host as timed out if it has been connecting for `waited`. ssh keeps trying.
    pub fn time_out(&self, waited: Duration) {
        let mut state = lock(&self.state);
        if state.is_connecting() && state.first_tried.is_some_and(|it| it.elapsed() >= waited) {
            let waited = span(waited.as_secs_f64());
            let detail = format!("no answer within {waited}; a longer --timeout waits for it");
            state.problem = Some(Reason::TimedOut.because(detail));
        }
    }

    pub fn interval(&self) -> Duration {
        lock(&self.state).interval
    }

    /// A stream's interval is fixed when it starts, so a new one takes a new connection.
    pub fn set_interval(&self, interval: Duration) {
        let mut state = lock(&self.state);
        if std::mem::replace(&mut state.interval, interval) != interval {
            state.ssh.iter().for_each(ssh::end);
        }
    }

    pub fn take_warning(&self) -> Option<Text> {
        lock(&self.state).warning.take()
    }

    pub fn close(&self) {
        let mut state = lock(&self.state);
        state.closed = true;
        state.ssh.iter().for_each(ssh::end);
    }

    /// Returns the snapshots since the last call, or an empty one that says why there are none.
    pub fn take_snapshots(&self) -> Vec<Snapshot> {
        let mut state = lock(&self.state);
        let silence = state.last_data.elapsed();
        let allowed = MIN_SILENCE.max(self.timeout).max(state.interval * 3);
        if state.ssh.is_some() && !state.is_copying && silence > allowed {
            let detail = format!("slow: no data for {}", span(silence.as_secs() as f64));
            state.problem = Some(Reason::TimedOut.because(detail));
            state.ssh.iter().filter(|_| silence > allowed + GIVE_UP_AFTER).for_each(ssh::end);
        }
        if state.problem.is_none() || !state.queue.is_empty() {
            return state.queue.drain(..).collect();
        }
        let host =
            Host { name: self.host.clone(), unreachable: state.problem.clone(), ..Host::default() };
        let interval_seconds = state.interval.as_secs_f64();
        vec![Snapshot { interval_seconds, ..Snapshot::new(Timestamp::now(), host) }]
    }
}
