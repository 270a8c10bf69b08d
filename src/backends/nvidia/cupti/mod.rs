//! Counters from CUPTI's PM sampling. Experimental: the device half has not run on a card.
//!
//! The library can crash or hang, so it is loaded only in child processes, one for each GPU.
//! This file and `parent` are the parent; `child` and what it calls are the child.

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
    /// By the id of the GPU.
    sessions: BTreeMap<Text, GpuSession>,
}

struct GpuSession {
    counters: Vec<Text>,
    /// A child that has failed is not started again: it would fail again, and take as long.
    process: Attempt<ChildProcess>,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Starting,
    /// CUDA can be slow to start, so the first answer is still looked for, but not waited for.
    Overdue,
    /// From here on, silence ends the child.
    Sampling,
}

impl<'a> Cupti<'a> {
    pub fn new(library: Option<&'a Path>, timeout: Duration) -> Self {
        Self { library, timeout, sessions: BTreeMap::new() }
    }

    /// What would be sampled on a chip for each set of counters. It needs no GPU.
    pub fn plan(&self, chip: Text, sets: &[Vec<Resolved<'_>>]) -> Attempt<Vec<Plan>> {
        let job = Job::Plan { chip, sets: sets.iter().map(wants).collect() };
        ChildProcess::start(self.library, &job)?.answer(Instant::now() + self.timeout)
    }

    /// Those of the counters that are not free, since the last call, by the id of the GPU.
    pub fn sample(&mut self, gpus: &[Gpu], counters: &[Resolved<'_>]) -> BTreeMap<Text, Sampled> {
        self.sessions.values_mut().for_each(GpuSession::ask);
        // Only an active GPU is started on, so that a sleeping one is not kept awake.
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
        // All at once, and then each process is waited for as it is dropped.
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
