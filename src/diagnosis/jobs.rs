//! Sorts a snapshot's compute processes into jobs.
//!
//! The processes under one launcher form a `run`, and runs that share a tie, such as a Slurm job or
//! a rendezvous address, form a job. `leftover` marks workers whose launcher has ended, and `ids`
//! keeps each job's id the same from one snapshot to the next.

pub mod ids;
mod leftover;
mod run;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use self::ids::{JobIds, Unnamed};
use self::run::{Run, Tie, id_of};
pub use self::run::{is_loopback, port_of, slurm_job_id};
use crate::snapshot::reading::tenths;
use crate::snapshot::tree::launcher::serves_several_models;
use crate::snapshot::tree::worker::is_worker;
use crate::snapshot::tree::{ProcessTree, ray};
use crate::snapshot::{Gpu, Host, Job, Process, Reading, Snapshot, Text};

/// The runs of one job, the oldest first.
struct Group<'a> {
    tie: Option<Tie<'a>>,
    runs: Vec<Run<'a>>,
}

/// Sets the snapshot's jobs, and each compute process's `job` and `leftover`.
pub fn find_jobs(snapshot: &mut Snapshot, ids: &mut JobIds) {
    let groups = groups(snapshot);
    let ids = ids.assign(&Vec::from_iter(groups.iter().map(Group::unnamed)));
    let jobs = ids.into_iter().zip(&groups).map(|(id, group)| job_of(id, group, snapshot));
    let mut jobs: Vec<Job> = jobs.collect();
    link(&mut jobs, &mut snapshot.gpus);
    snapshot.jobs = jobs;
}

fn groups(snapshot: &Snapshot) -> Vec<Group<'_>> {
    let (mut groups, mut places) = (Vec::<Group<'_>>::new(), HashMap::<_, Vec<usize>>::new());
    for run in runs(snapshot) {
        let tie = run.tie(&snapshot.tree);
        let tied = tie.clone().map(|tie| places.entry(tie).or_default());
        // Two runs that each have a rank 0 are two jobs, though they may have used one address.
        let fits =
            |&place: &usize| matches!(tie, Some(Tie::Id(_))) || !run.clashes(&groups[place].runs);
        match tied.as_ref().and_then(|places| places.iter().copied().find(fits)) {
            Some(place) => groups[place].runs.push(run),
            None => {
                tied.into_iter().for_each(|places| places.push(groups.len()));
                groups.push(Group { tie, runs: vec![run] });
            }
        }
    }
    groups.sort_by_key(|group| group.first().top.pid);
    groups
}

impl<'a> Group<'a> {
    /// Returns the oldest run. A group always has at least one.
    fn first(&self) -> &Run<'a> {
        &self.runs[0]
    }

    fn members(&self) -> impl Iterator<Item = &'a Process> {
        self.runs.iter().flat_map(|run| run.members.iter().copied())
    }

    fn unnamed(&self) -> Unnamed<'a> {
        let processes = self.runs.iter().map(|run| run.top).chain(self.members()).collect();
        match &self.tie {
            Some(Tie::Id(id)) => Unnamed { own_id: id.clone(), is_fixed: true, processes },
            _ => Unnamed { own_id: id_of(self.first().top), is_fixed: false, processes },
        }
    }
}

/// Gives each process its job, and each job its use of the GPUs.
fn link(jobs: &mut [Job], gpus: &mut [Gpu]) {
    let mut place_by_pid = BTreeMap::new();
    for (place, job) in jobs.iter().enumerate() {
        place_by_pid.extend(job.pids.iter().map(|&pid| (pid, place)));
    }
    for process in gpus.iter_mut().flat_map(|gpu| gpu.processes.items_mut()) {
        let job = place_by_pid.get(&process.pid).map(|&place| &jobs[place]);
        process.job = job.map(|job| job.id.clone());
        process.leftover = job.is_some_and(|job| job.leftover);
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

/// Groups the compute processes into runs, the oldest first.
fn runs(snapshot: &Snapshot) -> Vec<Run<'_>> {
    let all = snapshot.processes();
    let once_each: BTreeMap<u32, &Process> =
        all.filter(|process| process.compute).map(|process| (process.pid, process)).collect();
    let mut runs = BTreeMap::new();
    for process in once_each.into_values() {
        let top = snapshot.tree.top_of(process);
        let new = || Run { top, members: Vec::new(), is_leftover: snapshot.tree.is_leftover(top) };
        runs.entry(top.pid).or_insert_with(new).members.push(process);
    }
    let mut runs: Vec<_> = runs.into_values().collect();
    runs.sort_by_key(|run| run.top.start_ticks);
    runs
}

fn job_of(id: Text, group: &Group<'_>, snapshot: &Snapshot) -> Job {
    let (first, tree) = (group.first().top, &snapshot.tree);
    let roots: Vec<u32> = group.runs.iter().map(|run| run.top.pid).collect();
    let relatives = tree.subtrees(&roots).into_iter().map(|(_, process)| process);
    let everyone: BTreeMap<u32, &Process> =
        relatives.chain(group.members()).map(|process| (process.pid, process)).collect();
    let cpu = everyone.values().map(|process| &process.cpu_percent);
    let program = first.program_name();
    let is_sweep = match (&group.runs[..], &group.tie) {
        _ if group.members().all(|it| ray::class_of(it).is_some()) => {
            ray::may_be_separate(group.members())
        }
        ([_], _) => program.value().is_some_and(|program| serves_several_models(program)),
        (_, Some(Tie::Siblings(_))) => !group.runs.iter().all(|run| is_worker(run.top)),
        (runs, _) => are_separate(runs, tree),
    };
    let environment = group.members().find_map(|process| process.environment.value());
    let world_size = environment.and_then(|it| it.world_size);
    let is_all_here = world_size.is_some_and(|ranks| {
        group.members().filter(|it| it.rank.is_some()).count() >= ranks as usize
    });
    let rendezvous = group.first().rendezvous().filter(|_| !is_all_here).cloned();
    let has_others = group.members().any(|process| process.pid != first.pid);
    Job {
        id,
        pid: first.pid,
        program,
        command: first.command.value().filter(|_| has_others).cloned(),
        user: first.user.clone(),
        started: first.started.clone(),
        workload: group.first().workload().cloned(),
        pids: group.members().map(|process| process.pid).collect(),
        cpu_percent: Reading::total(cpu, |a, b| tenths(a + b)),
        host_memory_bytes: host_memory(everyone.values().copied(), &snapshot.host),
        leftover: group.runs.iter().all(|run| run.is_leftover),
        slurm_job: environment.and_then(|it| it.slurm_job),
        world_size: world_size.filter(|_| rendezvous.is_some()),
        rendezvous,
        is_sweep,
        roots,
        ..Job::default()
    }
}

/// Adds up resident memory. Pages that a loader's workers share count in each of them, and the
/// kernel tells which those are only by walking the job's page tables. So the sum over several
/// processes is bounded by what the whole host uses.
fn host_memory<'a>(processes: impl Iterator<Item = &'a Process>, host: &Host) -> Option<u64> {
    let in_use = host.memory_used_bytes.get().unwrap_or(u64::MAX);
    let add = |a: u64, b: u64| a.saturating_add(b).min(in_use).max(a).max(b);
    Reading::total(processes.map(|process| &process.host_memory_bytes), add).get()
}

/// Whether the runs are independent of each other. Several runs work together only if they meet at
/// one address, or are the tasks of one Slurm step.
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
