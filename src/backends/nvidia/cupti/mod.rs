//! Reads counters through CUPTI's PM sampling. This is experimental: `device` has not run on a
//! card.
//!
//! The library can crash or hang, so it is loaded only in child processes, one for each GPU. This
//! file sends a job through `parent` to the `child`. There, `plan` chooses the metrics with the
//! help of `host`, `device` samples them, and `tally` sums the samples up into a report. `library`,
//! `ffi`, `abi` and `errors` are the binding to CUPTI.

mod abi;
mod child;
mod device;
mod errors;
mod ffi;
mod host;
mod library;
mod parent;
mod plan;
mod tally;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use self::child::Job;
pub use self::child::serve;
use self::parent::ChildProcess;
use self::plan::wants;
pub use self::plan::{Plan, Recipe};
use self::tally::Report;
use crate::snapshot::counters::{Resolved, Sampled};
use crate::snapshot::{Attempt, Gpu, GpuState, Reading, Reason, Text, Vendor, Why};

pub struct Cupti<'a> {
    library: Option<&'a Path>,
    /// How long a child may take to answer.
    timeout: Duration,
    /// The sessions, by the id of their GPU.
    sessions: BTreeMap<Text, GpuSession>,
}

struct GpuSession {
    counters: Vec<Text>,
    /// The child, or why it failed. A failed child is not started again, as it would fail again and
    /// take as long.
    process: Attempt<ChildProcess>,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Starting,
    /// The first answer is late, as CUDA can be slow to start. It is still looked for, but not
    /// waited for.
    Overdue,
    /// The child has answered once. From here on, a child that does not answer is ended.
    Sampling,
}

impl<'a> Cupti<'a> {
    pub fn new(library: Option<&'a Path>, timeout: Duration) -> Self {
        Self { library, timeout, sessions: BTreeMap::new() }
    }

    /// Returns what would be sampled on a chip for each set of counters. This needs no GPU.
    pub fn plan(&self, chip: Text, sets: &[Vec<Resolved<'_>>]) -> Attempt<Vec<Plan>> {
        let job = Job::Plan { chip, sets: sets.iter().map(wants).collect() };
        ChildProcess::start(self.library, &job)?.answer(Instant::now() + self.timeout)
    }

    /// Samples the counters that the driver does not give for free. Returns their values since the
    /// last call, by the id of the GPU.
    pub fn sample(&mut self, gpus: &[Gpu], counters: &[Resolved<'_>]) -> BTreeMap<Text, Sampled> {
        self.sessions.values_mut().for_each(GpuSession::ask);
        // Sampling starts only on an active GPU, so that a sleeping one is not kept awake.
        for gpu in gpus.iter().filter(|g| g.vendor == Vendor::Nvidia && g.state == GpuState::Active)
        {
            if !self.sessions.contains_key(&gpu.id) {
                self.sessions
                    .insert(gpu.id.clone(), GpuSession::start(self.library, gpu, counters));
            }
        }
        let deadline = Instant::now() + self.timeout;
        self.sessions.iter_mut().map(|(id, session)| (id.clone(), session.read(deadline))).collect()
    }
}

impl Drop for Cupti<'_> {
    fn drop(&mut self) {
        // All children are asked to exit together. Each is then waited for as it is dropped.
        self.sessions
            .values()
            .flat_map(|session| &session.process)
            .for_each(ChildProcess::ask_to_exit);
    }
}

impl GpuSession {
    fn start(library: Option<&Path>, gpu: &Gpu, counters: &[Resolved<'_>]) -> Self {
        let wants = wants(counters.iter().filter(|counter| counter.driver_reading(gpu).is_none()));
        let counters: Vec<Text> = wants.iter().map(|want| want.name.clone()).collect();
        let process = match gpu.uuid.attempt() {
            _ if counters.is_empty() => Err(Why::NOT_SHOWN),
            Ok(uuid) => ChildProcess::start(library, &Job::Sample { uuid: uuid.clone(), wants }),
            Err(why) => Err(Reason::Failed.because(format!("CUPTI needs this GPU's UUID: {why}"))),
        };
        Self { counters, process, phase: Phase::Starting }
    }

    fn ask(&mut self) {
        if let (Ok(process), Phase::Sampling) = (&mut self.process, self.phase) {
            process.ask();
        }
    }

    fn read(&mut self, deadline: Instant) -> Sampled {
        let deadline = if self.phase == Phase::Overdue { Instant::now() } else { deadline };
        let process = self.process.as_mut().map_err(|why| why.clone());
        match process.and_then(|process| process.answer::<Report>(deadline)) {
            Ok(Report { seconds, counters, proxies }) => {
                self.phase = Phase::Sampling;
                let counters = counters.into_iter().map(|(name, value)| (name, value.into()));
                let seconds = Some(seconds).filter(|&seconds| seconds > 0.0);
                Sampled { counters: counters.collect(), proxies, seconds }
            }
            Err(why) => {
                let missing = |name: &Text| (name.clone(), Reading::Missing(why.clone()));
                let counters = self.counters.iter().map(missing).collect();
                if why.reason == Reason::TimedOut && self.phase != Phase::Sampling {
                    self.phase = Phase::Overdue;
                } else {
                    self.process = Err(why);
                }
                Sampled { counters, ..Sampled::default() }
            }
        }
    }
}
