//! `--on-event`: runs the user's command for each event, and never waits for it.

use std::collections::HashMap;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::model::event::{Event, EventDetector};
use crate::model::{Snapshot, Text, wire};

/// A command that never ends must not fill the machine with processes.
const MAX_RUNNING: usize = 128;
/// How long gputop's exit waits for a command to be given its event.
const HANDOVER: Duration = Duration::from_secs(1);

pub struct Notifier {
    command: String,
    detectors: HashMap<Text, EventDetector>,
    running: Vec<JoinHandle<()>>,
    problems: (Sender<String>, Receiver<String>),
    /// Each thread keeps a sender until its command has the event. Nothing is ever sent.
    undelivered: (Option<Sender<()>>, Receiver<()>),
}

impl Notifier {
    pub fn new(command: &str) -> Self {
        let (sender, receiver) = mpsc::channel();
        Self {
            command: command.into(),
            detectors: HashMap::new(),
            running: Vec::new(),
            problems: mpsc::channel(),
            undelivered: (Some(sender), receiver),
        }
    }

    pub fn offer(&mut self, snapshots: &[Snapshot]) {
        for snapshot in snapshots {
            self.events_in(snapshot).iter().for_each(|event| self.tell(event));
        }
    }

    pub fn events_in(&mut self, snapshot: &Snapshot) -> Vec<Event> {
        self.detectors.entry(snapshot.host.name.clone()).or_default().observe(snapshot)
    }

    pub fn tell(&mut self, event: &Event) {
        if let Err(error) = self.start(event) {
            let _ = self.problems.0.send(format!("--on-event was not run: {error}"));
        }
    }

    pub fn take_problem(&self) -> Option<String> {
        self.problems.1.try_iter().last()
    }

    fn start(&mut self, event: &Event) -> io::Result<()> {
        self.running.retain(|thread| !thread.is_finished());
        if self.running.len() >= MAX_RUNNING {
            return Err(io::Error::other(format!("{MAX_RUNNING} earlier commands have not ended")));
        }
        let (command, line) = (self.command.clone(), wire::document("event", event)?);
        let (problems, undelivered) = (self.problems.0.clone(), self.undelivered.0.clone());
        let work = move || {
            if let Err(error) = run(&command, &line, undelivered) {
                let _ = problems.send(format!("the --on-event command failed: {error}"));
            }
        };
        self.running.push(thread::Builder::new().name("on-event".into()).spawn(work)?);
        Ok(())
    }
}

/// Its output would spoil the screen or a stream, and Ctrl-C is not meant for it.
fn run(command: &str, line: &str, undelivered: Option<Sender<()>>) -> io::Result<()> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]).process_group(0);
    let mut child =
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    // A command need not read its event.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(line.as_bytes()));
    drop(undelivered);
    // `gputop run` reaps every child, and so may have taken its status.
    match child.wait() {
        Ok(status) if !status.success() => Err(io::Error::other(status.to_string())),
        _ => Ok(()),
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        self.undelivered.0 = None;
        let _ = self.undelivered.1.recv_timeout(HANDOVER);
    }
}
