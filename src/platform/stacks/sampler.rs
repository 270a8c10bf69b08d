//! The thread that samples the processes of a plan in rounds, as often as its share of a core
//! allows.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::{Duration, Instant};
use std::{io, thread};

use jiff::Timestamp;
use rustix::time::{ClockId, clock_gettime};

use super::reader::StackReader;
use super::sample::{Found, Plan, PythonThread, Sample, Subject, Target};
use super::workers::WorkerSearch;
use crate::platform::Root;
use crate::platform::linux::listeners::listens;
use crate::platform::linux::threads::Threads;
use crate::snapshot::Why;
use crate::snapshot::stack::origin::has_own_code;
use crate::snapshot::stack::patterns::{waits_for_workers, waits_in_event_loop};

/// However costly a round is, the next one comes after this time, so that a few seconds give each
/// process several samples.
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// The shortest time between two listings of a process's threads.
const THREADS_PERIOD: Duration = Duration::from_millis(500);
/// How long it is remembered whether a process has a port open.
const PORTS_PERIOD: Duration = Duration::from_secs(10);
/// Sampling waits while this many rounds have not been taken.
const MAX_QUEUED: usize = 2048;
/// The fractional part of the golden ratio, whose multiples spread evenly between 0 and 1.
const GOLDEN: f64 = 0.618_033_988_75;

pub struct StackSampler {
    plans: Sender<Plan>,
    rounds: Receiver<Vec<Sample>>,
    latest: Plan,
}

impl StackSampler {
    pub fn start(root: &Root) -> io::Result<Self> {
        let ((plans, inbox), (outbox, rounds)) = (mpsc::channel(), mpsc::sync_channel(MAX_QUEUED));
        let root = root.clone();
        let work = move || Rounds::new(root).run(&inbox, &outbox);
        thread::Builder::new().name("stacks".into()).spawn(work)?;
        Ok(Self { plans, rounds, latest: Plan::default() })
    }

    /// Samples by this plan from now on. A plan without targets costs nothing.
    pub fn follow(&mut self, plan: Plan) {
        if plan != self.latest {
            self.latest = plan.clone();
            // Sending cannot fail, as the thread ends only after `self` is dropped.
            let _ = self.plans.send(plan);
        }
    }

    /// Returns the samples since the last call, the oldest first.
    pub fn take(&mut self) -> impl Iterator<Item = Sample> {
        self.rounds.try_iter().flatten()
    }
}

struct Rounds {
    root: Root,
    reader: StackReader,
    count: usize,
    workers: WorkerSearch,
    /// The time until which each process's threads are not listed again.
    resting: HashMap<Subject, Instant>,
    /// Whether each process has a port open, and until when that is believed.
    ports: HashMap<Subject, (bool, Instant)>,
}

impl Rounds {
    fn new(root: Root) -> Self {
        let (workers, resting, ports) = Default::default();
        Self { reader: StackReader::new(&root), root, count: 0, workers, resting, ports }
    }

    /// Samples until the [`StackSampler`] has gone.
    fn run(mut self, plans: &Receiver<Plan>, outbox: &SyncSender<Vec<Sample>>) {
        let (mut plan, mut due, mut usual_cost) = (Plan::default(), Instant::now(), None);
        loop {
            let wait = due.saturating_duration_since(Instant::now());
            match plans.recv_timeout(if plan.targets.is_empty() { Duration::MAX } else { wait }) {
                Ok(newer) => {
                    plan = newer;
                    self.reader.forget_unwanted(Instant::now());
                    continue;
                }
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {}
            }
            let (searches, before) = (self.reader.searches, cpu_seconds());
            if outbox.send(self.round(&plan)).is_err() {
                return;
            }
            // The pause follows the mean cost, and not this round's. Otherwise the places that
            // come after a costly one would be sampled too rarely.
            if searches == self.reader.searches {
                let cost = cpu_seconds() - before;
                usual_cost = Some(usual_cost.map_or(cost, |usual| 0.9 * usual + 0.1 * cost));
            }
            due = Instant::now() + self.pause(&plan, usual_cost.unwrap_or(0.0));
        }
    }

    /// The pauses vary, so that the samples do not fall into step with the job.
    fn pause(&self, plan: &Plan, cost_seconds: f64) -> Duration {
        let affordable =
            Duration::try_from_secs_f64(cost_seconds / plan.core_share).unwrap_or_default();
        let mean = affordable.min(MAX_PAUSE).max(plan.period);
        mean.mul_f64(0.5 + (self.count as f64 * GOLDEN).fract())
    }

    fn round(&mut self, plan: &Plan) -> Vec<Sample> {
        let now = Instant::now();
        self.count += 1;
        self.resting.retain(|_, until| now < *until);
        self.ports.retain(|_, (_, until)| now < *until);
        self.workers.forget_old(&plan.targets, now);
        plan.targets.iter().filter_map(|target| self.sample(target, now)).collect()
    }

    fn sample(&mut self, target: &Target, now: Instant) -> Option<Sample> {
        let (pid, time) = (target.process.pid, Timestamp::now());
        let found = match self.reader.read(target.process, pid, now) {
            Ok(mut threads) => {
                if let Some(waiting) = thread_that_waits_for_workers(&mut threads) {
                    waiting.worker =
                        self.workers.find(&mut self.reader, &self.root, target, &waiting.frames);
                    waiting.is_cut |= target.is_cut;
                }
                for thread in threads.iter_mut().filter(|it| waits_in_event_loop(&it.frames)) {
                    thread.listens = self.listens(target.process, now);
                }
                Found::Stacks(threads)
            }
            Err(why) => self.list_threads(target, why, now)?,
        };
        Some(Sample { pid, time, found })
    }

    fn listens(&mut self, process: Subject, now: Instant) -> bool {
        let check = || (listens(&self.root, process.pid), now + PORTS_PERIOD);
        self.ports.entry(process).or_insert_with(check).0
    }

    fn list_threads(&mut self, target: &Target, why: Why, now: Instant) -> Option<Found> {
        if self.resting.contains_key(&target.process) {
            return None;
        }
        self.resting.insert(target.process, now + THREADS_PERIOD);
        let main_thread = |helper: &Subject| Threads::of(&self.root, helper.pid).get(helper.pid);
        Some(Found::Threads {
            why,
            own: Threads::of(&self.root, target.process.pid).all(),
            of_helpers: target.helpers.iter().filter_map(main_thread).collect(),
        })
    }
}

/// Only the main thread and those with the user's code count. A library's own threads, such as the
/// one that pins a loader's batches, wait for workers all the time.
fn thread_that_waits_for_workers(threads: &mut [PythonThread]) -> Option<&mut PythonThread> {
    let counts = |place: usize, thread: &PythonThread| place == 0 || has_own_code(&thread.frames);
    let mut threads = threads.iter_mut().enumerate();
    threads.find(|(place, it)| counts(*place, it) && waits_for_workers(&it.frames)).map(|it| it.1)
}

/// The CPU time of the whole process, as a round runs on this thread and on the reader's.
fn cpu_seconds() -> f64 {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default().as_secs_f64()
}
