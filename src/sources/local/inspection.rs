//! Adds what the operating system knows to a snapshot: the host's load, and each process with its
//! relatives.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::PROC_BLOCKED;
use crate::backends::Demand;
use crate::diagnosis::judge::processes_to_time;
use crate::platform::worker::Worker;
use crate::platform::{
    self, FOREIGN, Facts, Inspected, ReportedPid, Root, TreeReader, TreeRequest,
};
use crate::snapshot::reading::Explained;
use crate::snapshot::{Gpu, GpuState, Host, Job, ProcessState, Snapshot, Verdict, Why};

struct Question {
    asked: Instant,
    processes: TreeRequest,
}

struct Answer {
    asked: Instant,
    host: Host,
    processes: Inspected,
}

pub struct Inspection {
    worker: Worker<Question, Answer>,
    latest: Answer,
    /// The processes of the jobs that gave a GPU too little to do in the last sample.
    slow: BTreeSet<u32>,
    /// Whether gputop sees only the processes of a container.
    contained: bool,
}

fn answerer(root: &Root) -> impl FnMut(Question) -> Answer + use<> {
    let (mut read_host, mut tree) = (platform::host_meter(root), TreeReader::new(root));
    move |Question { asked, processes }| {
        let processes = tree.read(&processes);
        Answer { asked, host: read_host(), processes }
    }
}

impl Inspection {
    pub fn new(root: &Root) -> Self {
        let (contained, root) = (platform::is_container(root), root.clone());
        let latest = Answer {
            asked: Instant::now(),
            host: Host { name: platform::own_name(), ..Host::default() },
            processes: Inspected::default(),
        };
        let worker = Worker::spawn("processes", move || answerer(&root));
        Self { worker, latest, slow: BTreeSet::new(), contained }
    }

    pub fn fill_in(
        &mut self,
        snapshot: &mut Snapshot,
        reported: Vec<ReportedPid>,
        demand: Demand,
        timeout: Duration,
    ) {
        let mut slow = std::mem::take(&mut self.slow);
        slow.extend(snapshot.gpus.iter().flat_map(processes_to_time).map(|it| it.pid));
        let processes = TreeRequest { reported, all_relatives: demand.relatives, slow };
        let failure = self.ask(Question { asked: Instant::now(), processes }, timeout);
        let Answer { host, processes, .. } = &mut self.latest;
        if let Some(why) = &failure {
            host.cpu_percent.set_missing(why.clone());
            host.busiest_core_percent.set_missing(why.clone());
            host.memory_used_bytes.set_missing(why.clone());
            processes.expire(why);
        }
        let unknown = Facts::unknown(&failure.unwrap_or(PROC_BLOCKED));
        let has_current_list =
            |gpu: &&mut Gpu| matches!(gpu.state, GpuState::Active | GpuState::Resting);
        for gpu in snapshot.gpus.iter_mut().filter(has_current_list) {
            for process in gpu.processes.items_mut() {
                processes.facts.get(&process.pid).unwrap_or(&unknown).apply_to(process);
            }
            if let Some(recalled) = gpu.processes.value_mut().filter(|_| gpu.state.is_dormant()) {
                recalled.retain(|process| process.state != ProcessState::Gone);
            }
            if self.contained && gpu.processes.partial().is_none() {
                gpu.processes.set_partial(FOREIGN);
            }
        }
        snapshot.host = host.clone();
        snapshot.tree = std::mem::take(&mut processes.tree);
    }

    /// Asks the worker and waits for its answer. If `self.latest` does not then answer this
    /// question, returns the reason.
    fn ask(&mut self, question: Question, timeout: Duration) -> Option<Why> {
        let asked = question.asked;
        self.worker.ask(question);
        match self.worker.answer(asked + timeout) {
            Some(Ok(answer)) => {
                self.latest = answer;
                // A late answer still names the processes, but its rates are an earlier sample's.
                (self.latest.asked != asked).then_some(PROC_BLOCKED)
            }
            Some(Err(why)) => Some(why),
            None => Some(PROC_BLOCKED),
        }
    }

    /// Picks the processes whose threads the next sample reads. Reading every thread is costly, so
    /// it is done only for jobs whose verdict the threads can explain.
    pub fn watch_slow_jobs(&mut self, judged: &Snapshot) {
        let is_slow = |job: &&Job| {
            let mut verdicts = judged.gpus_of(job).filter_map(|gpu| gpu.verdict.value());
            verdicts.any(Verdict::may_wait_for_host)
        };
        let subtrees =
            judged.jobs.iter().filter(is_slow).map(|job| judged.tree.subtrees(&job.roots));
        self.slow = subtrees.flatten().map(|(_, process)| process.pid).collect();
    }
}
