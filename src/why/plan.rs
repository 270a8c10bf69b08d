//! Decides which processes of the wanted jobs are sampled, and how often.

use std::collections::HashMap;
use std::time::Duration;

use crate::backends::StacksOf;
use crate::diagnosis::stacks::members_of;
use crate::platform::FOREIGN;
use crate::platform::stacks::{Plan, Subject, Target};
use crate::snapshot::reading::Explained;
use crate::snapshot::stack::MAX_PROCESSES;
use crate::snapshot::tree::worker::is_resource_tracker;
use crate::snapshot::{Job, Process, Reason, Snapshot, Verdict, Why};

/// The shortest times between two samples: while a person waits for the answer, under `gputop run`,
/// and under `gputop run` for a job that does not move.
const ASKED_PERIOD: Duration = Duration::from_millis(50);
const RUN_PERIOD: Duration = Duration::from_millis(200);
const STILL_PERIOD: Duration = Duration::from_secs(1);
/// The share of a core that sampling may take for each job, and for all together. A job's ranks
/// pool their samples, but each job needs its own.
const CORE_SHARE_OF_JOB: f64 = 0.006;
const MAX_CORE_SHARE: f64 = 0.05;

/// Whether a process descends from gputop.
pub fn is_ours(process: &Process, snapshot: &Snapshot) -> bool {
    snapshot.tree.ancestors(process).any(|ancestor| ancestor.pid == std::process::id())
}

/// Returns the plan for these jobs, and the reason for each of their GPU processes that is not in
/// it. GPU processes go before helpers, which share the room that is left.
pub fn plan(
    jobs: &[&Job],
    snapshot: &Snapshot,
    wanted: Option<StacksOf>,
) -> (Plan, HashMap<u32, Why>) {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::{Gpu, Host, Reading};

    /// Plans for a job whose GPU processes have the PIDs `ranks`. `parents` has every process's PID
    /// with its parent's.
    fn planned(
        ranks: &[u32],
        parents: &[(u32, u32)],
        wanted: StacksOf,
    ) -> (Plan, HashMap<u32, Why>) {
        let process = |&(pid, parent): &(u32, u32)| Process {
            parent_pid: Reading::Value(parent),
            start_ticks: Some(pid.into()),
            job: Some("job".into()),
            ..Process::new(pid)
        };
        let on_gpu = parents.iter().filter(|(pid, _)| ranks.contains(pid)).map(process).collect();
        let snapshot = Snapshot {
            gpus: vec![Gpu { processes: Reading::Value(on_gpu), ..Gpu::default() }],
            jobs: vec![Job {
                id: "job".into(),
                gpus: vec!["".into()],
                pids: ranks.into(),
                ..Job::default()
            }],
            tree: parents.iter().map(process).collect(),
            ..Snapshot::new(jiff::Timestamp::UNIX_EPOCH, Host::default())
        };
        plan(&[&snapshot.jobs[0]], &snapshot, Some(wanted))
    }

    fn helpers(plan: &Plan) -> Vec<Vec<u32>> {
        plan.targets.iter().map(|it| it.helpers.iter().map(|helper| helper.pid).collect()).collect()
    }

    #[test]
    fn a_rank_that_started_the_others_has_only_its_own_workers() {
        let parents = [(1, 0), (2, 1), (3, 2), (4, 1), (5, 4)];
        let (plan, _) = planned(&[1, 2], &parents, StacksOf::JobOf(1));
        assert_eq!(helpers(&plan), [vec![5, 4], vec![3]]);
    }

    #[test]
    fn beyond_the_limit_ranks_go_before_workers() {
        let ranks = Vec::from_iter(1..=300);
        let parents = Vec::from_iter(ranks.iter().flat_map(|&pid| [(pid, 0), (pid + 1000, pid)]));
        let (plan, left_out) = planned(&ranks, &parents, StacksOf::JobOf(1));
        assert_eq!(
            (plan.targets.len(), left_out.len(), helpers(&plan).concat().len()),
            (256, 44, 0)
        );
        assert!(plan.targets.iter().all(|target| target.is_cut));
    }

    #[test]
    fn run_reads_only_its_own_descendants() {
        let own = std::process::id();
        let (child, stranger) = (own + 1, own + 2);
        let parents = [(own, 0), (child, own), (stranger, 0)];
        let (plan, left_out) = planned(&[child, stranger], &parents, StacksOf::OwnInTrouble);
        assert_eq!(Vec::from_iter(plan.targets.iter().map(|it| it.process.pid)), [child]);
        assert_eq!(left_out[&stranger].reason, Reason::NotRequested);
    }
}
