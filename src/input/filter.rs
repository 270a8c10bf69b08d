//! Filters snapshots down to the GPUs and processes that the user asked for, in the same way in
//! every mode.

use super::gpu_selector::GpuSelector;
use crate::snapshot::reading::Explained;
use crate::snapshot::text::join;
use crate::snapshot::{
    Gpu, Job, Process, ProcessState, Reading, Reason, Snapshot, Vendor, WorkloadKind,
};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub vendors: Vec<Vendor>,
    pub gpus: Vec<GpuSelector>,
    pub users: Vec<String>,
    pub pids: Vec<u32>,
    /// Jobs, by their id, their PID or their number in Slurm. Only [`Self::admits_job`] heeds
    /// these.
    pub jobs: Vec<String>,
    pub no_processes: bool,
}

impl Filter {
    pub fn apply(&self, snapshot: &mut Snapshot) {
        self.keep_gpus(snapshot);
        self.keep_processes(snapshot);
    }

    pub fn narrows_processes(&self) -> bool {
        !self.users.is_empty() || !self.pids.is_empty()
    }

    pub fn admits(&self, process: &Process) -> bool {
        any_or_all(&self.pids, |&pid| pid == process.pid)
            && any_or_all(&self.users, |user| is_run_by(process, user))
    }

    pub fn admits_gpu(&self, gpu: &Gpu) -> bool {
        any_or_all(&self.vendors, |&vendor| vendor == gpu.vendor)
            && any_or_all(&self.gpus, |selector| selector.matches(gpu))
    }

    /// Whether some part of a job meets each kind of entry. `snapshot` must not be filtered.
    pub fn admits_job(&self, job: &Job, snapshot: &Snapshot) -> bool {
        let slurm = job.workload.as_ref().filter(|it| it.kind == WorkloadKind::Slurm);
        let is_named = |name: &String| {
            *job.id == **name
                || name.parse() == Ok(job.pid)
                || slurm.is_some_and(|workload| *workload.id == **name)
        };
        let has_pid = |&pid: &u32| {
            job.includes(pid) || snapshot.tree.subtrees(&job.roots).iter().any(|it| it.1.pid == pid)
        };
        let is_of =
            |user: &String| snapshot.processes().any(|it| job.has(it) && is_run_by(it, user));
        any_or_all(&self.jobs, is_named)
            && any_or_all(&self.pids, has_pid)
            && any_or_all(&self.users, is_of)
            && snapshot.gpus_of(job).any(|gpu| self.admits_gpu(gpu))
    }

    pub fn keep_gpus(&self, snapshot: &mut Snapshot) {
        snapshot.backends.retain(|backend| any_or_all(&self.vendors, |&v| v == backend.vendor));
        snapshot.gpus.retain(|gpu| self.admits_gpu(gpu));
    }

    pub fn keep_processes(&self, snapshot: &mut Snapshot) {
        for gpu in &mut snapshot.gpus {
            gpu.had_compute_process = gpu.has_compute_process();
            if self.no_processes {
                gpu.processes = Reading::Missing(Reason::NotRequested.because("left out by -P"));
            } else {
                self.narrow(&mut gpu.processes);
            }
        }
        snapshot.drop_absent_jobs();
    }

    /// Drops the processes that the filter does not admit. The list becomes partial if a dropped
    /// process has an unknown user, who might be one of the users asked for.
    fn narrow(&self, processes: &mut Reading<Vec<Process>>) {
        let Some(list) = processes.value_mut() else { return };
        list.retain(|process| any_or_all(&self.pids, |&pid| pid == process.pid));
        let mut doubt = None;
        list.retain(|process| {
            let admitted = self.admits(process);
            let unknown = process.user.missing().or(process.user.partial());
            if !admitted && unknown.is_some() && process.state != ProcessState::Gone {
                doubt = unknown.cloned();
            }
            admitted
        });
        if let Some(why) = doubt {
            processes.set_partial(why);
        }
    }
}

/// The entries of a filter that have matched nothing so far.
pub struct Unmatched(Filter);

impl Unmatched {
    pub fn of(filter: &Filter) -> Self {
        Self(filter.clone())
    }

    pub fn of_gpus(filter: &Filter) -> Self {
        Self(Filter { gpus: filter.gpus.clone(), ..Filter::default() })
    }

    /// Crosses off the entries that match something in `snapshot`, which must not be filtered yet.
    pub fn see(&mut self, snapshot: &Snapshot) {
        let Filter { gpus, users, pids, .. } = &mut self.0;
        gpus.retain(|selector| !snapshot.gpus.iter().any(|gpu| selector.matches(gpu)));
        pids.retain(|&pid| snapshot.processes().all(|process| process.pid != pid));
        // A user name with a space also gave an entry for each of its words, so those entries count
        // as matched too.
        let is_part_of = |process: &Process, word: &str| {
            process.user.value().is_some_and(|name| name.split(' ').any(|part| part == word))
        };
        users.retain(|user| {
            !snapshot.processes().any(|it| is_run_by(it, user) || is_part_of(it, user))
        });
    }

    pub fn message(&self) -> Option<String> {
        const MAX_NAMED: usize = 8;
        let Filter { gpus, users, pids, .. } = &self.0;
        let named = |what: &str, entries: Vec<String>| {
            let more = if entries.len() > MAX_NAMED { " and more" } else { "" };
            let list = join(entries.iter().take(MAX_NAMED), ", ");
            (!entries.is_empty()).then(|| format!("no {what} {list}{more}"))
        };
        let parts = [
            named("GPU matches --gpu", gpus.iter().map(GpuSelector::to_string).collect()),
            named(
                "GPU process matches --user",
                users.iter().filter(|it| !it.contains(' ')).cloned().collect(),
            ),
            named("GPU process matches --pid", pids.iter().map(u32::to_string).collect()),
        ];
        Some(join(parts.into_iter().flatten(), "; ")).filter(|message| !message.is_empty())
    }
}

fn is_run_by(process: &Process, name_or_uid: &str) -> bool {
    process.user.value().is_some_and(|name| **name == *name_or_uid)
        || name_or_uid.parse().is_ok_and(|uid| process.uid == Some(uid))
}

/// Whether any entry is met. An empty list admits everything.
fn any_or_all<T>(wanted: &[T], met: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(met)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_is_not_free_because_its_job_is_filtered_out() {
        let mut snapshot = crate::testing::demo_snapshot(0);
        let gpu = &mut snapshot.gpus[0];
        gpu.verdict.value_mut().unwrap().kind = crate::snapshot::VerdictKind::Idle;
        gpu.memory.set_pool(Ok(80 << 30), Reading::Value(0));
        assert!(Gpu { processes: Reading::Value(Vec::new()), ..gpu.clone() }.is_free());
        Filter { pids: vec![8], ..Filter::default() }.keep_processes(&mut snapshot);
        assert!(!snapshot.gpus[0].is_free());
    }
}
