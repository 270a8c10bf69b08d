//! Has the stacks of this machine's jobs sampled while they are asked for, and adds what they show
//! to each snapshot.

use std::collections::HashMap;
use std::time::Duration;

use crate::backends::{Demand, StacksOf};
use crate::diagnosis::pauses::{LONG_PAUSE_SECONDS, Pauses};
use crate::diagnosis::stacks::{Profile, USUAL_WINDOW, members_of};
use crate::input::filter::Filter;
use crate::platform::linux::threads::Cores;
use crate::platform::stacks::{Plan, SourceLines, StackSampler, Subject, Target};
use crate::platform::{FOREIGN, Root};
use crate::snapshot::reading::Explained;
use crate::snapshot::stack::MAX_PROCESSES;
use crate::snapshot::tree::worker::is_resource_tracker;
use crate::snapshot::{Attempt, Job, Process, Reading, Reason, Snapshot, Verdict, Why};
use crate::sources::local::Extension;

/// The shortest times between two samples: while a person waits for the answer, under `gputop run`,
/// and under `gputop run` for a job that does not move.
const ASKED_PERIOD: Duration = Duration::from_millis(50);
const RUN_PERIOD: Duration = Duration::from_millis(200);
const STILL_PERIOD: Duration = Duration::from_secs(1);
/// The share of a core that sampling may take for each job, and for all together. A job's ranks pool
/// their samples, but each job needs its own.
const CORE_SHARE_OF_JOB: f64 = 0.006;
const MAX_CORE_SHARE: f64 = 0.05;

pub struct StackWatch {
    root: Root,
    filter: Filter,
    pauses: Pauses,
    profile: Profile,
    /// The threads, which start when stacks are first wanted.
    readers: Option<Attempt<(StackSampler, SourceLines)>>,
}

impl StackWatch {
    pub fn new(root: &Root, filter: &Filter) -> Self {
        let (pauses, profile) = Default::default();
        Self { root: root.clone(), filter: filter.clone(), pauses, profile, readers: None }
    }

    fn is_wanted(&self, job: &Job, snapshot: &Snapshot, wanted: StacksOf) -> bool {
        match wanted {
            StacksOf::Filtered(_) => self.filter.admits_job(job, snapshot),
            StacksOf::JobOf(pid) => job.includes(pid),
            StacksOf::OwnInTrouble => {
                // Sampling starts early enough for the event of a long pause to have the stacks.
                let lead = USUAL_WINDOW.as_secs_f64();
                let has_paused = self.pauses.seconds(job, snapshot) >= LONG_PAUSE_SECONDS - lead;
                (has_paused || job.verdict.value().is_some_and(Verdict::points_at_code))
                    && members_of(job, snapshot).iter().any(|it| is_ours(it, snapshot))
            }
        }
    }
}

impl Extension for StackWatch {
    fn conclude(&mut self, snapshot: &mut Snapshot, demand: Demand) {
        if demand.stacks == Some(StacksOf::OwnInTrouble) {
            self.pauses.observe(snapshot);
        }
        let is_wanted = |&place: &usize| {
            demand.stacks.is_some_and(|it| self.is_wanted(&snapshot.jobs[place], snapshot, it))
        };
        let places: Vec<usize> = (0..snapshot.jobs.len()).filter(is_wanted).collect();
        if places.is_empty() && self.readers.is_none() {
            return;
        }
        let (sampler, sources) = match self.readers.get_or_insert_with(|| start(&self.root)) {
            Ok(readers) => readers,
            Err(why) => {
                let missing = Some(Reading::Missing(why.clone()));
                return places.iter().for_each(|&it| snapshot.jobs[it].stacks = missing.clone());
            }
        };
        let jobs: Vec<&Job> = places.iter().map(|&place| &snapshot.jobs[place]).collect();
        let (plan, left_out) = plan(&jobs, snapshot, demand.stacks);
        sampler.follow(plan);
        sampler.take().for_each(|sample| self.profile.add(sample));
        self.profile.leave_out(left_out);
        let window = match demand.stacks {
            Some(StacksOf::Filtered(time)) => USUAL_WINDOW.max(time),
            _ => USUAL_WINDOW.max(demand.interval),
        };
        self.profile.advance(snapshot, window);
        for place in places {
            let job = &snapshot.jobs[place];
            let cores = job.verdict.value().filter(|verdict| verdict.may_wait_for_host());
            let cores = cores.and_then(|_| Cores::of(&self.root, &job.pids));
            self.profile.explain(snapshot, place, cores, |process, frames| {
                sources.fill_in(process, frames)
            });
        }
    }
}

fn start(root: &Root) -> Attempt<(StackSampler, SourceLines)> {
    let failed = |error| Reason::Failed.because(format!("cannot start a thread: {error}"));
    Ok((StackSampler::start(root).map_err(failed)?, SourceLines::new(root)))
}

fn is_ours(process: &Process, snapshot: &Snapshot) -> bool {
    snapshot.tree.ancestors(process).any(|ancestor| ancestor.pid == std::process::id())
}

/// Returns the plan for these jobs, and the reason for each of their GPU processes that is not in
/// it. GPU processes go before helpers, which share the room that is left.
fn plan(jobs: &[&Job], snapshot: &Snapshot, wanted: Option<StacksOf>) -> (Plan, HashMap<u32, Why>) {
    let is_run = wanted == Some(StacksOf::OwnInTrouble);
    let (mut subjects, mut left_out) = (Vec::new(), HashMap::new());
    for process in jobs.iter().flat_map(|job| members_of(job, snapshot)) {
        let subject = match Subject::of(process) {
            None => Err(process.name.missing().cloned().unwrap_or(FOREIGN)),
            Some(_) if is_run && !is_ours(process, snapshot) => {
                Err(Reason::NotRequested.because("`gputop run` did not start it"))
            }
            Some(_) if subjects.len() == MAX_PROCESSES => {
                Err(Reason::Failed.because(format!("at most {MAX_PROCESSES} processes are read")))
            }
            Some(subject) => Ok(subject),
        };
        match subject {
            Ok(subject) => subjects.push(subject),
            Err(why) => drop(left_out.insert(process.pid, why)),
        }
    }
    let room = (MAX_PROCESSES - subjects.len()) / subjects.len().max(1);
    let target = |process: Subject| {
        let mut helpers = helpers_of(process.pid, snapshot);
        let is_cut = helpers.len() > room;
        helpers.truncate(room);
        Target { process, helpers, is_cut }
    };
    let stand_still = jobs.iter().all(|it| it.verdict.value().is_some_and(Verdict::stands_still));
    let period = match (is_run, stand_still) {
        (false, _) => ASKED_PERIOD,
        (true, false) => RUN_PERIOD,
        (true, true) => STILL_PERIOD,
    };
    let core_share = MAX_CORE_SHARE.min(CORE_SHARE_OF_JOB * jobs.len() as f64);
    (Plan { targets: subjects.into_iter().map(target).collect(), period, core_share }, left_out)
}

/// Lists the descendants of a GPU process, but for other GPU processes and what descends from them.
/// The newest come first, as a loader starts its workers anew for each epoch.
fn helpers_of(pid: u32, snapshot: &Snapshot) -> Vec<Subject> {
    let uses_gpu = |child: &Process| snapshot.jobs.iter().any(|job| job.pids.contains(&child.pid));
    let mut skipped_depth = usize::MAX;
    let is_helper = |&(depth, process): &(usize, &Process)| {
        if depth <= skipped_depth {
            skipped_depth = if uses_gpu(process) { depth } else { usize::MAX };
        }
        skipped_depth == usize::MAX && !is_resource_tracker(process)
    };
    let below = snapshot.tree.subtrees(&[pid]).into_iter().skip(1).filter(is_helper);
    let mut helpers: Vec<Subject> = below.filter_map(|(_, it)| Subject::of(it)).collect();
    helpers.sort_by_key(|helper| std::cmp::Reverse(helper.start_ticks));
    helpers
}
