//! This machine: finds its GPUs, samples each on its own worker, and joins the results.

mod failure_log;
mod gpu_handle;
mod gpu_sampler;
mod inspection;
mod registry;
mod rest;
mod servers;

use std::collections::HashMap;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use self::gpu_sampler::SampleRequest;
use self::inspection::Inspection;
use self::registry::GpuRegistry;
use self::servers::Servers;
use super::history::HistoryFolder;
use super::periodic::{Sampler, StartUp, Timeouts};
use crate::backends::{self, Demand, Options};
use crate::model::idleness::Idleness;
use crate::model::job::{JobIds, find_jobs};
use crate::model::judge::Judge;
use crate::model::{Attempt, Gpu, Host, Reason, Snapshot, Text, Why};
use crate::platform::worker::Worker;
use crate::platform::{OpenFiles, Scanner, Target};

const PROC_BLOCKED: Why = Why::new(Reason::TimedOut, "a read of /proc has not returned yet");

type FilesByGpu = HashMap<Text, OpenFiles>;

pub struct Local {
    registry: GpuRegistry,
    scanner: Worker<Vec<Target>, Attempt<FilesByGpu>>,
    inspection: Inspection,
    servers: Servers,
    /// It gives more as more of the history is read.
    idleness: Option<Receiver<Idleness>>,
    judge: Judge,
}

impl Local {
    pub fn new(options: &Options, judge: Judge, history: Option<HistoryFolder>) -> Self {
        let idleness = history.map(HistoryFolder::trace_idleness);
        let root = options.root.clone();
        let scanner = Worker::spawn("scan", move || {
            let mut scanner = Scanner::new(&root);
            move |targets: Vec<Target>| scanner.scan(&targets)
        });
        Self {
            registry: GpuRegistry::new(backends::all(options), options),
            scanner,
            inspection: Inspection::new(&options.root),
            servers: Servers::new(&options.root),
            idleness,
            judge,
        }
    }

    /// The GPUs and their jobs, with no verdicts, from one reading that ends by `deadline` whatever
    /// a driver does.
    pub fn read_by(mut self, deadline: Instant, demand: Demand) -> Snapshot {
        let left = || deadline.saturating_duration_since(Instant::now());
        self.registry.refresh(left() * 3 / 4);
        let mut snapshot = self.read(demand, left() * 7 / 8, left);
        find_jobs(&mut snapshot, &mut JobIds::default());
        snapshot
    }

    /// The wait for `/proc` begins when the drivers have answered, so its length is asked for then.
    fn read(
        &mut self,
        demand: Demand,
        for_drivers: Duration,
        for_processes: impl FnOnce() -> Duration,
    ) -> Snapshot {
        let time = Timestamp::now();
        let gpus = self.collect(demand, for_drivers);
        let backends = self.registry.statuses();
        let mut snapshot = Snapshot { backends, gpus, ..Snapshot::new(time, Host::default()) };
        snapshot.interval_seconds = demand.interval.as_secs_f64();
        let handles = self.registry.handles();
        let reported = handles.flat_map(|handle| handle.reported_pids(&snapshot.gpus)).collect();
        self.inspection.fill_in(&mut snapshot, reported, demand, for_processes());
        snapshot
    }

    /// One pass over the processes for all GPUs, and none if no GPU needs it.
    fn scan(&mut self, timeout: Duration) -> Attempt<FilesByGpu> {
        let targets = self.registry.targets();
        if !targets.iter().any(|target| target.wanted) {
            return Ok(HashMap::new());
        }
        self.scanner.ask(targets);
        self.scanner.answer(Instant::now() + timeout).unwrap_or(Err(PROC_BLOCKED))?
    }

    fn collect(&mut self, demand: Demand, timeout: Duration) -> Vec<Gpu> {
        let (mut scan, started) = (self.scan(timeout), Instant::now());
        for handle in self.registry.handles_mut() {
            let files = match &mut scan {
                Ok(by_gpu) => by_gpu.remove(&handle.found.id).ok_or(Why::NEEDS_TWO_SAMPLES),
                Err(why) => Err(why.clone()),
            };
            handle.ask(SampleRequest { demand, started, files });
        }
        let asked = Instant::now();
        // The last one asked tends to finish last, so waiting for it first saves wake-ups.
        let handles = self.registry.handles_mut().rev();
        let mut gpus: Vec<Gpu> = handles.map(|handle| handle.answer(asked, timeout)).collect();
        gpus.sort_by_key(|gpu| gpu.index);
        gpus
    }
}

impl Sampler for Local {
    fn sample(&mut self, demand: Demand, timeouts: Timeouts) -> Snapshot {
        self.registry.refresh(timeouts.start);
        let mut snapshot = self.read(demand, timeouts.answer, || timeouts.answer);
        if demand.servers {
            self.servers.fill_in(&mut snapshot, self.judge.spec_files(), timeouts.servers);
        }
        if let Some(found) = self.idleness.as_ref().and_then(|found| found.try_iter().last()) {
            self.judge.set_recorded_idleness(found);
        }
        self.judge.judge(&mut snapshot);
        self.inspection.watch_slow_jobs(&snapshot);
        snapshot
    }

    fn start_up(&self) -> StartUp {
        self.registry.start_up()
    }
}
