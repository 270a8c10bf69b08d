//! Sorts a snapshot's compute processes into jobs.

use std::collections::{BTreeMap, BTreeSet};

use super::launcher::serves_several_models;
use super::{Job, process_id};
use crate::model::program::JUPYTER_KERNEL;
use crate::model::reading::tenths;
use crate::model::tree::ProcessTree;
use crate::model::{Gpu, Process, Reading, Snapshot, Text, Workload, WorkloadKind};

/// A launcher with all its ranks, or a process that has none.
struct Run<'a> {
    top: &'a Process,
    members: Vec<&'a Process>,
}

/// Sets the snapshot's jobs, and each compute process's `job`.
pub fn find_jobs(snapshot: &mut Snapshot) {
    let mut runs_by_job = BTreeMap::<Text, Vec<Run<'_>>>::new();
    for run in runs(snapshot) {
        let shared = run.workload_id().or_else(|| {
            // The ranks that a killed launcher left behind had the same address.
            let is_free = |id: &Text| runs_by_job.get(id).is_none_or(|others| !run.clashes(others));
            run.rendezvous_id().filter(is_free)
        });
        let top = run.top;
        let own = || process_id(format!("{}-{}", top.pid, top.start_ticks.unwrap_or_default()));
        runs_by_job.entry(shared.unwrap_or_else(own)).or_default().push(run);
    }
    let mut groups = Vec::from_iter(runs_by_job);
    groups.sort_by_key(|(_, runs)| runs.first().map(|run| run.top.pid));
    let mut jobs = Vec::with_capacity(groups.len());
    jobs.extend(groups.into_iter().filter_map(|(id, runs)| job_of(id, &runs, &snapshot.tree)));
    link(&mut jobs, &mut snapshot.gpus);
    snapshot.jobs = jobs;
}

/// Gives each process its job, and each job its use of the GPUs.
fn link(jobs: &mut [Job], gpus: &mut [Gpu]) {
    let mut place_by_pid = BTreeMap::new();
    for (place, job) in jobs.iter().enumerate() {
        place_by_pid.extend(job.pids.iter().map(|&pid| (pid, place)));
    }
    for process in gpus.iter_mut().flat_map(|gpu| gpu.processes.items_mut()) {
        process.job = place_by_pid.get(&process.pid).map(|&place| jobs[place].id.clone());
    }
    let mut gpus_by_place = vec![Vec::<&Gpu>::new(); jobs.len()];
    for gpu in gpus.iter() {
        for &place in gpu.processes.items().iter().filter_map(|it| place_by_pid.get(&it.pid)) {
            gpus_by_place[place].push(gpu);
        }
    }
    for (job, mut own) in jobs.iter_mut().zip(gpus_by_place) {
        own.dedup_by_key(|gpu| std::ptr::from_ref(*gpu));
        add_usage(job, &own);
    }
}

/// The oldest first.
fn runs(snapshot: &Snapshot) -> Vec<Run<'_>> {
    let all = snapshot.processes();
    let once_each: BTreeMap<u32, &Process> =
        all.filter(|process| process.compute).map(|process| (process.pid, process)).collect();
    let mut runs = BTreeMap::new();
    for process in once_each.into_values() {
        let top = snapshot.tree.top_of(process);
        runs.entry(top.pid).or_insert(Run { top, members: Vec::new() }).members.push(process);
    }
    let mut runs: Vec<_> = runs.into_values().collect();
    runs.sort_by_key(|run| run.top.start_ticks);
    runs
}

impl Run<'_> {
    fn workload_id(&self) -> Option<Text> {
        let is_kernel = || self.top.invocation().is_some_and(|call| call.program == JUPYTER_KERNEL);
        let Workload { kind, id, .. } = self.workload().filter(|_| !is_kernel())?;
        match kind {
            WorkloadKind::Slurm => Some(format!("slurm-{id}").into()),
            WorkloadKind::Kubernetes => Some(format!("pod-{id}").into()),
            _ => None,
        }
    }

    fn rendezvous_id(&self) -> Option<Text> {
        let (address, user) = (self.rendezvous()?, self.top.uid.unwrap_or_default());
        // Each container has a localhost of its own.
        let is_container =
            |it: &&Workload| matches!(it.kind, WorkloadKind::Docker | WorkloadKind::Podman);
        let container = self.workload().filter(is_container).filter(|_| is_loopback(address));
        let scope = container.map(|it| format!("-{:.12}", it.id)).unwrap_or_default();
        Some(format!("rendezvous-{user}{scope}-{address}").into())
    }

    /// Whether one of the others has a rank that it has too.
    fn clashes(&self, others: &[Self]) -> bool {
        let mut theirs = others.iter().flat_map(|run| &run.members).filter_map(|it| it.rank);
        theirs.any(|rank| self.members.iter().any(|own| own.rank == Some(rank)))
    }

    fn workload(&self) -> Option<&Workload> {
        self.members.first()?.workload.as_ref()
    }

    fn rendezvous(&self) -> Option<&Text> {
        self.members.iter().find_map(|process| process.environment.value()?.rendezvous.as_ref())
    }
}

fn is_loopback(address: &str) -> bool {
    ["localhost:", "127.", "::1:", "0.0.0.0:"].iter().any(|start| address.starts_with(start))
}

fn job_of(id: Text, runs: &[Run<'_>], tree: &ProcessTree) -> Option<Job> {
    let first = runs.first()?.top;
    let roots: Vec<u32> = runs.iter().map(|run| run.top.pid).collect();
    let members = || runs.iter().flat_map(|run| run.members.iter().copied());
    let relatives = tree.subtrees(&roots).into_iter().map(|(_, process)| process);
    let everyone: BTreeMap<u32, &Process> =
        relatives.chain(members()).map(|process| (process.pid, process)).collect();
    let cpu = everyone.values().map(|process| &process.cpu_percent);
    let program = first.program_name();
    let is_sweep = match runs {
        [_] => program.value().is_some_and(|program| serves_several_models(program)),
        _ => are_separate(runs, tree),
    };
    Some(Job {
        id,
        pid: first.pid,
        program,
        user: first.user.clone(),
        started: first.started.clone(),
        workload: runs.first()?.workload().cloned(),
        pids: members().map(|process| process.pid).collect(),
        cpu_percent: Reading::total(cpu, |a, b| tenths(a + b)),
        is_sweep,
        roots,
        ..Job::default()
    })
}

/// Several runs work together only if they meet at one address, or are the tasks of one Slurm step.
fn are_separate(runs: &[Run<'_>], tree: &ProcessTree) -> bool {
    let addresses: BTreeSet<_> = runs.iter().map(Run::rendezvous).collect();
    if addresses.len() == 1 && !addresses.contains(&None) {
        return false;
    }
    let step_and_task = |run: &Run<'_>| {
        let children = [run.top].into_iter().chain(tree.ancestors(run.top));
        let mut pairs = tree.ancestors(run.top).zip(children);
        pairs
            .find(|(parent, _)| parent.is_named("slurmstepd"))
            .map(|(step, task)| (step.pid, task.pid))
    };
    let (steps, tasks): (BTreeSet<u32>, BTreeSet<u32>) =
        runs.iter().filter_map(step_and_task).unzip();
    steps.len() != 1 || tasks.len() != runs.len()
}

fn add_usage(job: &mut Job, own: &[&Gpu]) {
    let loads: Vec<_> = own.iter().map(|gpu| job.busy_on(gpu)).collect();
    let mut busy = Reading::total(&loads, |a, b| a + b);
    if let Some(sum) = busy.value_mut() {
        *sum = tenths(*sum / own.len() as f64);
    }
    let sizes = own.iter().flat_map(|gpu| job.processes_on(gpu)).map(|it| &it.memory_bytes);
    job.memory_bytes = Reading::total(sizes, u64::saturating_add);
    job.busy_percent = busy;
    job.gpus = own.iter().map(|gpu| gpu.id.clone()).collect();
}
