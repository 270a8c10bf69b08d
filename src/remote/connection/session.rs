//! One run of ssh: takes in the host's snapshots, or copies gputop there, and tells how it ended.

use std::io::{self, BufRead, BufReader};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Connection;
use crate::platform::worker::lock;
use crate::remote::copy::Binary;
use crate::remote::pacer::Permit;
use crate::remote::ssh;
use crate::remote::stderr::{Cause, find_cause};
use crate::snapshot::{Attempt, Reason, Why};
use crate::sources::lines::{Line, Lines, ReadError, Selection};

const COMMAND_NOT_FOUND: i32 = 127;
const SSH_FAILED: i32 = 255;
const MAX_QUEUED: usize = 4;

const ENDED: Why = Why::new(Reason::Lost, "the connection ended");
const UNEXPLAINED: Why =
    Why::new(Reason::Failed, "ssh failed, and gave no known cause; try `ssh HOST gputop --once`");
const NO_GPU: Why = Why::new(Reason::NoDriver, "no GPU found; run `gputop doctor` there");
const NO_SNAPSHOTS: Why =
    Why::new(Reason::Failed, "it sent no snapshots; try `gputop --once --json` there");

/// How one run of ssh ended.
pub enum Ending {
    /// The host's shell found no gputop.
    CommandNotFound,
    /// The server hung up before the login.
    Dropped(Why),
    Other(Why),
}

impl Connection {
    /// Runs gputop on the host, and queues its snapshots until ssh ends.
    pub(super) fn run_ssh(
        &self,
        permit: Permit<'_>,
        interval: Duration,
        search_home: bool,
    ) -> io::Result<Ending> {
        // Without retries, the host must give up on a hung driver in time to tell us so.
        let timeout = if self.retries { self.timeout } else { self.timeout * 2 / 3 };
        let command = self.invocation.command(interval, timeout, search_home);
        let mut child = ssh::start(&self.host, &command, Stdio::null())?;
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
        // The child stays in the state until stderr closes, so that silence can still end it.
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

    /// Queues snapshots until the stream ends. Gives up the `permit` once the login is over.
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
                    // A host goes by the name that the user typed, and is timed by our clock.
                    snapshot.rename_host(&self.host);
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

    pub(super) fn copy(&self, binary: &Binary) -> Attempt<()> {
        let send = || -> io::Result<Option<i32>> {
            let _permit = self.pacer.acquire();
            let (command, input) = (binary.receiving_command(), binary.open()?);
            let mut child = ssh::start(&self.host, &command, input.into())?;
            let stderr = child.stderr.take();
            // With the child in the state, closing the connection ends the copy too.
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
}
