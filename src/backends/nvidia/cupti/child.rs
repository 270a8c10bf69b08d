//! The child process, which alone loads CUPTI. It does one job, and answers in lines of JSON.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::device::{Device, Sampler};
use super::host::Chip;
use super::plan::Want;
use super::tally::Tally;
use super::{Plan, library};
use crate::platform::native;
use crate::snapshot::{Attempt, Text};

/// The hardware's buffer is emptied this often, however rarely the parent asks.
const DRAIN_EVERY: Duration = Duration::from_millis(250);
/// How long to sample before the first answer. The first reading of the free counters covers about
/// as long.
const FIRST_WINDOW: Duration = Duration::from_millis(120);
/// How long an answer waits for a sample, if none has been taken yet.
const SAMPLE_TIMEOUT: Duration = Duration::from_millis(200);

/// The job that the parent sends as its first line.
#[derive(Serialize, Deserialize)]
pub enum Job {
    /// Asks for a plan for each set of counters.
    Plan { chip: Text, sets: Vec<Vec<Want>> },
    /// Starts sampling. The child answers this line and each further one with a report.
    Sample { uuid: Text, wants: Vec<Want> },
}

/// The socket to the parent, which is this process's stdin. Whatever the libraries print goes to
/// stdout or stderr, and so cannot corrupt an answer.
struct Parent(BufReader<UnixStream>);

enum Request {
    Report,
    Nothing,
    Closed,
}

impl Parent {
    fn send<T: Serialize>(&mut self, answer: &Attempt<T>) {
        // If the parent has gone, the next `receive` says so.
        if let Ok(line) = serde_json::to_string(answer) {
            let _ = self.0.get_mut().write_all(format!("{line}\n").as_bytes());
        }
    }

    fn receive(&mut self) -> Request {
        match self.0.skip_until(b'\n') {
            Ok(1..) => Request::Report,
            Err(error) if error.kind() == ErrorKind::WouldBlock => Request::Nothing,
            _ => Request::Closed,
        }
    }
}

pub fn serve(library: Option<&Path>) -> io::Result<()> {
    // The child must be killed with its parent, as closing the socket would not end a child that is
    // stuck in the library.
    native::end_with_parent()?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // This fails if the parent died before the call above, or if stdin is not a socket.
    socket.peer_addr().and_then(|_| (&socket).write_all(b" "))?;
    let (mut parent, mut line) = (Parent(BufReader::new(socket)), String::new());
    parent.0.read_line(&mut line)?;
    parent.0.get_ref().set_read_timeout(Some(DRAIN_EVERY))?;
    match serde_json::from_str(&line)? {
        Job::Plan { chip, sets } => parent.send(&plan(library, chip, &sets)),
        Job::Sample { uuid, wants } => {
            if let Err(why) = sample(&mut parent, library, &uuid, &wants) {
                parent.send::<()>(&Err(why));
            }
        }
    }
    Ok(())
}

fn plan(library: Option<&Path>, name: Text, sets: &[Vec<Want>]) -> Attempt<Vec<Plan>> {
    let chip = Chip { cupti: library::cupti(library)?, name, availability: Vec::new() };
    sets.iter().map(|wants| Plan::choose(wants, &|metrics| chip.passes(metrics))).collect()
}

fn sample(parent: &mut Parent, library: Option<&Path>, uuid: &str, wants: &[Want]) -> Attempt<()> {
    let device = Device::open(library::cupti(library)?, uuid)?;
    let plan = Plan::choose(wants, &|metrics| device.chip.passes(metrics))?;
    // With nothing to sample, the counters stay free for others, and the reports give the reasons.
    let sampler = (!plan.metrics.is_empty()).then(|| Sampler::start(&device, &plan.metrics));
    let (mut sampler, mut tally) = (sampler.transpose()?, Tally::new(&plan));
    thread::sleep(FIRST_WINDOW);
    let mut request = Request::Report;
    loop {
        match (request, &mut sampler) {
            (Request::Closed, _) => return Ok(()),
            (Request::Nothing, None) => {}
            (Request::Nothing, Some(sampler)) => sampler.drain(&mut tally)?,
            (Request::Report, sampler) => {
                sampler.as_mut().map(|sampler| drain_some(sampler, &mut tally)).transpose()?;
                parent.send(&Ok(tally.take()));
            }
        }
        request = parent.receive();
    }
}

/// Drains the sampler, and waits briefly if there is no sample yet. That happens when the parent
/// has fallen behind, and sends two requests close together.
fn drain_some(sampler: &mut Sampler<'_>, tally: &mut Tally<'_>) -> Attempt<()> {
    let deadline = Instant::now() + SAMPLE_TIMEOUT;
    sampler.drain(tally)?;
    while tally.seconds() == 0.0 && Instant::now() < deadline {
        thread::sleep(SAMPLE_TIMEOUT / 10);
        sampler.drain(tally)?;
    }
    Ok(())
}
