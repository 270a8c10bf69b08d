//! The connection to one host, made anew whenever it fails.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::copy::Binary;
use super::pacer::{Pacer, Permit};
use super::stderr::{Cause, find_cause};
use super::{Remote, ssh};
use crate::platform::worker::lock;
use crate::snapshot::units::span;
use crate::snapshot::{Attempt, Host, Reason, Snapshot, Text, Why};
use crate::sources::lines::{Line, Lines, ReadError, Selection};

const COMMAND_NOT_FOUND: i32 = 127;
const SSH_FAILED: i32 = 255;
/// A connection that is dropped before its login is tried again so often, before that is told.
const QUICK_RETRIES: u32 = 4;
const QUICK_RETRY: Duration = Duration::from_millis(200);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY: Duration = Duration::from_secs(60);
/// That `--timeout` takes.
const MIN_TIMEOUT: Duration = Duration::from_millis(100);
const MIN_SILENCE: Duration = Duration::from_secs(5);
/// After this much more silence, the connection is made anew.
const GIVE_UP_AFTER: Duration = Duration::from_secs(30);
const MAX_QUEUED: usize = 4;

const CONNECTING: Why = Why::new(Reason::WarmingUp, "connecting…");
const ENDED: Why = Why::new(Reason::Lost, "the connection ended");
const UNEXPLAINED: Why =
    Why::new(Reason::Failed, "ssh failed, and gave no known cause; try `ssh HOST gputop --once`");
const NO_GPU: Why = Why::new(Reason::NoDriver, "no GPU found; run `gputop doctor` there");
const NO_GPUTOP: Why = Why::new(
    Reason::NoDriver,
    "gputop is not installed there, or not on the PATH that ssh gives; --ssh-copy puts it there",
);
const NO_SNAPSHOTS: Why =
    Why::new(Reason::Failed, "it sent no snapshots; try `gputop --once --json` there");

pub struct Connection {
    host: Text,
    remote: Arc<Remote>,
    timeout: Duration,
    retries: bool,
    pacer: Arc<Pacer>,
    state: Mutex<State>,
}

struct State {
    interval: Duration,
    ssh: Option<Child>,
    queue: VecDeque<Snapshot>,
    /// When its first turn came. A connection that was dropped does not count.
    first_tried: Option<Instant>,
    /// When the connection began, or last gave a snapshot.
    last_data: Instant,
    /// Why there is no data, if there is none.
    problem: Option<Why>,
    /// Whether this run's latest snapshot had no GPU.
    has_no_gpu: bool,
    /// A copy is silent for as long as it takes.
    is_copying: bool,
    warning: Option<Text>,
    closed: bool,
}

impl State {
    fn is_connecting(&self) -> bool {
        self.problem.as_ref().is_some_and(|why| why.reason == Reason::WarmingUp)
    }
}

/// How one run of ssh ended.
enum Ending {
    CommandNotFound,
    Dropped(Why),
    Other(Why),
}

impl Connection {
    pub fn start(
        host: Text,
        remote: &Arc<Remote>,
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
            remote: Arc::clone(remote),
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

    /// Counts a host that has been connecting for so long as late. It may yet answer.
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

    /// The snapshots since the last call, or one that says why there are none.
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

    fn keep_connected(&self) {
        let (mut wait, mut search_home, mut drops) = (FIRST_RETRY, false, 0);
        let mut uncopied = self.remote.copy.as_ref();
        while !lock(&self.state).closed {
            let permit = if drops > 0 && self.is_connecting() {
                self.pacer.acquire_after_drop()
            } else {
                self.pacer.acquire()
            };
            let (interval, started) = (self.interval(), Instant::now());
            let why = match self.run_ssh(permit, interval, search_home) {
                Ok(Ending::CommandNotFound) if !search_home => {
                    search_home = true;
                    continue;
                }
                Ok(Ending::CommandNotFound) if let Some(binary) = uncopied => {
                    let Err(why) = self.copy(binary) else {
                        uncopied = None;
                        continue;
                    };
                    why
                }
                Ok(Ending::CommandNotFound) => NO_GPUTOP,
                Ok(Ending::Dropped(_)) if drops < QUICK_RETRIES && self.is_connecting() => {
                    drops += 1;
                    lock(&self.state).first_tried = None;
                    thread::sleep(QUICK_RETRY * drops);
                    continue;
                }
                Ok(Ending::Dropped(why) | Ending::Other(why)) => why,
                Err(error) => Reason::Failed
                    .because(format!("cannot run ssh: {error}; install OpenSSH's client")),
            };
            if self.interval() != interval {
                continue;
            }
            log::warn!("{}: {why}", self.host);
            if !self.retries {
                lock(&self.state).problem = Some(why);
                return;
            }
            if started.elapsed() > MAX_RETRY {
                wait = FIRST_RETRY;
            }
            let detail = format!("{why} (retrying after {})", span(wait.as_secs_f64()));
            lock(&self.state).problem = Some(why.reason.because(detail));
            thread::sleep(wait);
            wait = MAX_RETRY.min(wait * 2);
        }
    }

    fn copy(&self, binary: &Binary) -> Attempt<()> {
        let send = || -> io::Result<Option<i32>> {
            let _permit = self.pacer.acquire();
            let (command, input) = (binary.receiving_command(), binary.open()?);
            let mut child = ssh::start(&self.host, &command, input.into())?;
            let stderr = child.stderr.take();
            // On record, it is ended when gputop ends.
            lock(&self.state).ssh = Some(child);
            if let Some(mut stderr) = stderr {
                io::copy(&mut stderr, &mut io::sink())?;
            }
            self.wait_for_ssh()
        };
        let failed = |error| Reason::Failed.because(format!("cannot copy gputop: {error}"));
        lock(&self.state).is_copying = true;
        let status = send();
        lock(&self.state).is_copying = false;
        binary.outcome(status.map_err(failed)?)
    }

    fn wait_for_ssh(&self) -> io::Result<Option<i32>> {
        let child = lock(&self.state).ssh.take();
        Ok(child.map(|mut child| child.wait()).transpose()?.and_then(|status| status.code()))
    }

    /// Runs ssh until it ends, and returns why it did.
    fn run_ssh(
        &self,
        permit: Permit<'_>,
        interval: Duration,
        search_home: bool,
    ) -> io::Result<Ending> {
        // With only one try, the host must give up on a hung driver in time to say so.
        let timeout = (if self.retries { self.timeout } else { self.timeout * 2 / 3 })
            .max(MIN_TIMEOUT)
            .as_millis();
        let plain = format!(
            "gputop --json --interval {}ms --timeout {timeout}ms {}",
            interval.as_millis(),
            self.remote.flags
        );
        let cache = self.remote.copy.as_ref().map(Binary::folder);
        let command =
            if search_home { ssh::searching_home(&plain, cache.as_deref()) } else { plain };
        let mut child = ssh::start(&self.host, command.trim_end(), Stdio::null())?;
        let (stdout, stderr) =
            child.stdout.take().zip(child.stderr.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let mut state = lock(&self.state);
        if state.closed || state.interval != interval {
            ssh::end(&child);
        }
        state.ssh = Some(child);
        state.first_tried.get_or_insert_with(Instant::now);
        state.last_data = Instant::now();
        state.has_no_gpu = false;
        drop(state);
        let cause = thread::Builder::new().spawn(move || find_cause(stderr));

        let outcome = self.listen(&mut BufReader::new(stdout), permit);
        if let Err(
            ReadError::NewerSchema(_) | ReadError::OtherKind(_) | ReadError::LineTooLong(_),
        ) = outcome
        {
            lock(&self.state).ssh.iter().for_each(ssh::end);
        }
        // ssh stays on record until it has ended, so that silence can still end it.
        let Cause { line, is_dropped } =
            cause.ok().and_then(|reader| reader.join().ok()).unwrap_or_default();
        let status = self.wait_for_ssh()?;
        if status == Some(COMMAND_NOT_FOUND) {
            return Ok(Ending::CommandNotFound);
        }
        let told = line.map(|line| Reason::Failed.because(line));
        Ok(Ending::Other(match outcome {
            Ok(()) if lock(&self.state).has_no_gpu => NO_GPU,
            Err(ReadError::NoSnapshots) if is_dropped && let Some(why) = told => {
                return Ok(Ending::Dropped(why));
            }
            Ok(()) | Err(ReadError::NoSnapshots) if let Some(why) = told => why,
            Err(ReadError::NoSnapshots) if status == Some(SSH_FAILED) => UNEXPLAINED,
            Ok(()) => ENDED,
            Err(ReadError::NoSnapshots) => NO_SNAPSHOTS,
            Err(refusal) => Reason::Failed.because(format!("its stream was refused: {refusal}")),
        }))
    }

    /// Takes in snapshots until the stream ends.
    fn listen(&self, stream: &mut impl BufRead, permit: Permit<'_>) -> Result<(), ReadError> {
        // Any output shows that the login is over.
        drop(stream.fill_buf());
        drop(permit);
        let mut lines = Lines::from_start();
        while let Some(line) = lines.next(stream, Selection::default())? {
            let mut state = lock(&self.state);
            match line {
                Line::Outside(_) => {}
                Line::Skipped(warning) => {
                    state.warning = Some(format!("{}: {warning}", self.host).into());
                }
                Line::Snapshot(snapshot) if snapshot.gpus.is_empty() => {
                    state.problem = Some(NO_GPU);
                    state.last_data = Instant::now();
                    state.has_no_gpu = true;
                }
                Line::Snapshot(mut snapshot) => {
                    // Hosts are told apart by what the user called them, and timed by one clock.
                    snapshot.host.name = self.host.clone();
                    snapshot.time = Timestamp::now();
                    state.problem = None;
                    state.last_data = Instant::now();
                    state.has_no_gpu = false;
                    if state.queue.len() == MAX_QUEUED {
                        state.queue.pop_front();
                    }
                    state.queue.push_back(*snapshot);
                }
            }
        }
        Ok(())
    }
}
