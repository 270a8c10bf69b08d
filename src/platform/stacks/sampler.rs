//! The thread that samples the processes of a plan in rounds, as often as its share of a core
//! allows.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::{Duration, Instant};
use std::{io, thread};

use jiff::Timestamp;
use rustix::time::{ClockId, clock_gettime};

use super::reader::StackReader;
use super::sample::{Found, Plan, PythonThread, Sample, Subject, Target, WorkerStack};
use crate::platform::Root;
use crate::platform::linux::threads::Threads;
use crate::snapshot::Why;
use crate::snapshot::stack::Frame;
use crate::snapshot::stack::origin::Origin;
use crate::snapshot::stack::patterns::{WorkerRole, waits_for_workers};

/// The share of a core that the rounds may take.
const CORE_SHARE: f64 = 0.006;
/// However costly a round is, the next one comes after this time, so that a few seconds give each
/// process several samples.
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// The shortest time between two listings of a process's threads.
const THREADS_PERIOD: Duration = Duration::from_millis(500);
/// How long a helper that is no worker is left unread.
const UNRELATED_FOR: Duration = Duration::from_secs(10);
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
    /// The time until which each process is not listed again, or each helper not read again.
    resting: HashMap<Subject, Instant>,
    /// The place among each process's helpers of the worker that was last found at work.
    turns: HashMap<u32, usize>,
}

impl Rounds {
    fn new(root: Root) -> Self {
        let (resting, turns) = Default::default();
        Self { reader: StackReader::new(&root), root, count: 0, resting, turns }
    }

    /// Samples until the [`StackSampler`] has gone.
    fn run(mut self, plans: &Receiver<Plan>, outbox: &SyncSender<Vec<Sample>>) -> Option<()> {
        let (mut plan, mut due, mut usual_cost) = (Plan::default(), Instant::now(), None);
        loop {
            let wait = due.saturating_duration_since(Instant::now());
            match plans.recv_timeout(if plan.targets.is_empty() { Duration::MAX } else { wait }) {
                Ok(newer) => {
                    plan = newer;
                    self.reader.forget_unwanted(Instant::now());
                    self.turns
                        .retain(|&pid, _| plan.targets.iter().any(|it| it.process.pid == pid));
                    continue;
                }
                Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) => {}
            }
            let (searches, before) = (self.reader.searches, cpu_seconds());
            outbox.send(self.round(&plan)).ok()?;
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
        let affordable = Duration::try_from_secs_f64(cost_seconds / CORE_SHARE).unwrap_or_default();
        let mean = affordable.min(MAX_PAUSE).max(plan.period);
        mean.mul_f64(0.5 + (self.count as f64 * GOLDEN).fract())
    }

    fn round(&mut self, plan: &Plan) -> Vec<Sample> {
        let now = Instant::now();
        self.count += 1;
        self.resting.retain(|_, until| now < *until);
        plan.targets.iter().filter_map(|target| self.sample(target, now)).collect()
    }

    fn sample(&mut self, target: &Target, now: Instant) -> Option<Sample> {
        let (pid, time) = (target.process.pid, Timestamp::now());
        let found = match self.reader.read(target.process, pid, now) {
            Ok(mut threads) => {
                if let Some(waiting) = thread_that_waits_for_workers(&mut threads) {
                    waiting.worker = self.worker_at_work(target, &waiting.frames, now);
                    waiting.is_cut |= target.is_cut;
                }
                Found::Stacks(threads)
            }
            Err(why) => self.list_threads(target, why, now)?,
        };
        Some(Sample { pid, time, found })
    }

    /// Finds a worker that has work. The workers take turns, so that each counts equally.
    fn worker_at_work(
        &mut self,
        target: &Target,
        waiting: &[Frame],
        now: Instant,
    ) -> Option<WorkerStack> {
        let (owner, count) = (target.process.pid, target.helpers.len());
        let last = self.turns.get(&owner).copied().unwrap_or(0);
        for place in (1..=count).map(|step| (last + step) % count) {
            let helper = target.helpers[place];
            if self.resting.contains_key(&helper) {
                continue;
            }
            let threads = self.reader.read(helper, owner, now);
            let Some(mut main) = threads.into_iter().flatten().next() else { continue };
            match WorkerRole::of(&main.frames, waiting) {
                WorkerRole::Working(own_frames) => {
                    main.frames.truncate(own_frames);
                    self.turns.insert(owner, place);
                    let (state, frames) = (main.state, main.frames);
                    return Some(WorkerStack { pid: helper.pid, state, frames });
                }
                WorkerRole::Idle => {}
                WorkerRole::Unrelated => drop(self.resting.insert(helper, now + UNRELATED_FOR)),
            }
        }
        None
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
    let counts = |place: usize, thread: &PythonThread| {
        place == 0 || thread.frames.iter().any(|frame| frame.origin() == Origin::Own)
    };
    let mut threads = threads.iter_mut().enumerate();
    threads.find(|(place, it)| counts(*place, it) && waits_for_workers(&it.frames)).map(|it| it.1)
}

/// The CPU time of the whole process, as a round runs on this thread and on the reader's.
fn cpu_seconds() -> f64 {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default().as_secs_f64()
}
