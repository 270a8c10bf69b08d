//! Sorts a snapshot's compute processes into jobs.

use std::collections::{BTreeMap, BTreeSet};

use super::Job;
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
        runs_by_job.entry(run.job_id()).or_default().push(run);
    }
    let mut jobs: Vec<Job> =
        runs_by_job.into_iter().filter_map(|(id, runs)| job_of(id, runs, &snapshot.tree)).collect();
    jobs.sort_by_key(|job| job.pid);
    let ids: BTreeMap<u32, Text> =
        jobs.iter().flat_map(|job| job.pids.iter().map(|&pid| (pid, job.id.clone()))).collect();
    for process in snapshot.gpus.iter_mut().flat_map(|gpu| gpu.processes.items_mut()) {
        process.job = ids.get(&process.pid).cloned();
    }
    jobs.iter_mut().for_each(|job| add_usage(job, &snapshot.gpus));
    snapshot.jobs = jobs;
}

fn runs(snapshot: &Snapshot) -> impl Iterator<Item = Run<'_>> {
    let all = snapshot.gpus.iter().flat_map(|gpu| gpu.processes.items());
    let once_each: BTreeMap<u32, &Process> =
        all.filter(|process| process.compute).map(|process| (process.pid, process)).collect();
    let mut runs = BTreeMap::new();
    for process in once_each.into_values() {
        let top = snapshot.tree.top_of(process);
        runs.entry(top.pid).or_insert(Run { top, members: Vec::new() }).members.push(process);
    }
    runs.into_values()
}

impl Run<'_> {
    /// Runs with the same id are one job.
    fn job_id(&self) -> Text {
        let is_kernel = self.top.invocation().is_some_and(|call| call.program == JUPYTER_KERNEL);
        let workload = self.workload().filter(|_| !is_kernel);
        let id = match (workload, self.rendezvous()) {
            (Some(slurm), _) if slurm.kind == WorkloadKind::Slurm => format!("slurm-{}", slurm.id),
            (Some(pod), _) if pod.kind == WorkloadKind::Kubernetes => format!("pod-{}", pod.id),
            (_, Some(address)) => {
                // Each container has a localhost of its own.
                let is_container =
                    |kind| matches!(kind, WorkloadKind::Docker | WorkloadKind::Podman);
                let container = workload.filter(|workload| is_container(workload.kind));
                let scope = container.filter(|_| is_loopback(address));
                let scope = scope.map(|it| format!("-{:.12}", it.id)).unwrap_or_default();
                format!("rendezvous-{}{scope}-{address}", self.top.uid.unwrap_or_default())
            }
            _ => format!("process-{}-{}", self.top.pid, self.top.start_ticks.unwrap_or_default()),
        };
        id.into()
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

fn job_of(id: Text, mut runs: Vec<Run<'_>>, tree: &ProcessTree) -> Option<Job> {
    runs.sort_by_key(|run| (run.top.start_ticks, run.top.pid));
    let first = runs.first()?.top;
    let tops: Vec<u32> = runs.iter().map(|run| run.top.pid).collect();
    let members = || runs.iter().flat_map(|run| run.members.iter().copied());
    let relatives = tree.families(&tops).into_iter().map(|(_, process)| process);
    let everyone: BTreeMap<u32, &Process> =
        relatives.chain(members()).map(|process| (process.pid, process)).collect();
    let cpu = everyone.values().map(|process| &process.cpu_percent);
    Some(Job {
        id,
        pid: first.pid,
        program: first.program_name(),
        user: first.user.clone(),
        started: first.started.clone(),
        workload: runs.first()?.workload().cloned(),
        pids: members().map(|process| process.pid).collect(),
        cpu_percent: Reading::total(cpu, |a, b| tenths(a + b)),
        is_sweep: is_sweep(&runs, tree),
        tops,
        ..Job::default()
    })
}

/// Whether one parent started several of the runs, and that is not Slurm starting a step's tasks.
fn is_sweep(runs: &[Run<'_>], tree: &ProcessTree) -> bool {
    let alone = runs.iter().filter(|run| run.rendezvous().is_none());
    let parents = alone.filter_map(|run| tree.ancestors(run.top).next());
    let mut seen = BTreeSet::new();
    parents.filter(|parent| !parent.is_named("slurmstepd")).any(|parent| !seen.insert(parent.pid))
}

fn add_usage(job: &mut Job, gpus: &[Gpu]) {
    let own: Vec<&Gpu> = gpus.iter().filter(|gpu| job.processes_on(gpu).next().is_some()).collect();
    let loads: Vec<_> = own.iter().map(|gpu| job.busy_on(gpu)).collect();
    let mut busy = Reading::total(&loads, |a, b| a + b);
    busy.value_mut().into_iter().for_each(|sum| *sum = tenths(*sum / own.len() as f64));
    let sizes = own.iter().flat_map(|gpu| job.processes_on(gpu)).map(|it| &it.memory_bytes);
    job.memory_bytes = Reading::total(sizes, u64::saturating_add);
    job.busy_percent = busy;
    job.gpus = own.iter().map(|gpu| gpu.id.clone()).collect();
}
