//! The parent's end of a child process. Whatever goes wrong with the child becomes a reason.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::child::Job;
use crate::snapshot::{Attempt, Reason, Why};

/// How long a child gets to let go of the counters before it is killed.
const GRACE: Duration = Duration::from_secs(1);
const SILENT: Why =
    Why::new(Reason::TimedOut, "CUPTI has not answered; a longer --timeout may help");

pub struct ChildProcess {
    child: Child,
    socket: BufReader<UnixStream>,
}

impl ChildProcess {
    /// Starts a child and sends it the job. The child dies when the calling thread ends.
    pub fn start(library: Option<&Path>, job: &Job) -> Attempt<Self> {
        Self::spawn(library, job).map_err(|error| {
            Reason::Failed.because(format!("cannot start a process for CUPTI: {error}"))
        })
    }

    fn spawn(library: Option<&Path>, job: &Job) -> io::Result<Self> {
        let line = serde_json::to_string(job)? + "\n";
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_write_timeout(Some(GRACE))?;
        // This path runs the same program, even if its file has since been replaced.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("gputop").args(["counters", "--cupti", "--cupti-child"]);
        if let Some(library) = library {
            command.arg("--cupti-library").arg(Path::new(".").join(library));
        }
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        // Ctrl-C must reach the parent alone, which then lets the child close in order.
        let child = command.process_group(0).spawn()?;
        let mut process = Self { child, socket: BufReader::new(ours) };
        process.socket.get_mut().write_all(line.as_bytes())?;
        Ok(process)
    }

    pub fn ask(&mut self) {
        // If the child has gone, `answer` says how.
        let _ = self.socket.get_mut().write_all(b"\n");
    }

    pub fn answer<T: DeserializeOwned>(&mut self, deadline: Instant) -> Attempt<T> {
        // Past the deadline, an answer that is already there still counts.
        let timeout = deadline.saturating_duration_since(Instant::now());
        let timed =
            self.socket.get_ref().set_read_timeout(Some(timeout.max(Duration::from_millis(1))));
        let mut line = String::new();
        match timed.and_then(|()| self.socket.read_line(&mut line)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(SILENT),
            _ => serde_json::from_str(&line).unwrap_or_else(|_| Err(self.crash_reason())),
        }
    }

    fn crash_reason(&mut self) -> Why {
        let how = self.wait().map_or("it stopped answering".into(), |status| status.to_string());
        Reason::Failed
            .because(format!("CUPTI crashed ({how}); try another version with --cupti-library"))
    }

    /// Waits for the child to exit, but only briefly: a process that is stuck in the driver
    /// outlives even SIGKILL.
    fn wait(&mut self) -> Option<ExitStatus> {
        let deadline = Instant::now() + GRACE;
        loop {
            match self.child.try_wait() {
                Ok(None) if Instant::now() < deadline => thread::sleep(Duration::from_millis(5)),
                status => return status.ok().flatten(),
            }
        }
    }

    /// Tells the child to finish, without waiting for it.
    pub fn ask_to_exit(&self) {
        let _ = self.socket.get_ref().shutdown(Shutdown::Write);
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        self.ask_to_exit();
        if self.wait().is_none() {
            let _ = self.child.kill();
        }
    }
}
