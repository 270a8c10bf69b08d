//! Filters snapshots down to the GPUs and processes that the user asked for, in the same way in
//! every mode.

use std::collections::HashSet;

use super::gpu_selector::GpuSelector;
use crate::snapshot::reading::Explained;
use crate::snapshot::text::join;
use crate::snapshot::{Gpu, Job, Process, ProcessState, Reading, Reason, Snapshot, Text, Vendor};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub vendors: Vec<Vendor>,
    pub gpus: Vec<GpuSelector>,
    pub users: Vec<String>,
    pub pids: Vec<u32>,
    pub job: Option<JobFilter>,
    pub no_processes: bool,
    /// The shared ids of the jobs that span hosts, of which some part has met the entries above.
    pub spans: HashSet<Text>,
}

#[derive(Clone, Debug)]
pub enum JobFilter {
    /// The job with this id, PID or number in Slurm, and the GPUs that it uses.
    Named(String),
    /// The Slurm job with this number. The GPUs that nobody else uses stay too, as they may be the
    /// job's.
    Allocation(u32),
}

impl JobFilter {
    fn matches(&self, job: &Job) -> bool {
        match self {
            Self::Named(name) => job.is_named(name),
            Self::Allocation(number) => job.is_in_slurm_job(*number),
        }
    }
}

impl Filter {
    pub fn apply(&self, snapshot: &mut Snapshot) {
        self.keep_gpus(snapshot);
        self.keep_processes(snapshot);
    }

    /// Notes the jobs that span hosts and have a part that the filter names, as a PID names a job
    /// on only one of its hosts. The snapshots must not be filtered yet.
    pub fn follow_spans<'a>(&mut self, snapshots: impl IntoIterator<Item = &'a Snapshot>) {
        if !self.narrows_processes() && self.gpus.is_empty() {
            return;
        }
        for snapshot in snapshots {
            for (job, span) in snapshot.jobs.iter().filter_map(|it| Some((it, it.span.as_ref()?))) {
                if !self.follows(job) && self.admits_job(job, snapshot) {
                    self.spans.insert(span.id.clone());
                }
            }
        }
    }

    /// Filters snapshots of about the same time.
    pub fn apply_to_all(&mut self, snapshots: &mut [Snapshot]) {
        self.follow_spans(&*snapshots);
        snapshots.iter_mut().for_each(|snapshot| self.apply(snapshot));
    }

    fn follows(&self, job: &Job) -> bool {
        job.span.as_ref().is_some_and(|span| self.spans.contains(&span.id))
    }

    /// Whether a job meets `--job`.
    pub fn names_job(&self, job: &Job) -> bool {
        self.job.as_ref().is_none_or(|wanted| wanted.matches(job) || self.follows(job))
    }

    pub fn narrows_processes(&self) -> bool {
        !self.users.is_empty() || !self.pids.is_empty() || self.job.is_some()
    }

    /// The name that `--job` gives, unless that job is read through Slurm.
    pub fn job_name(&self) -> Option<&str> {
        let Some(JobFilter::Named(name)) = &self.job else { return None };
        Some(name)
    }

    /// `jobs` are those of the process's snapshot.
    pub fn admits(&self, process: &Process, jobs: &[Job]) -> bool {
        self.names(process, jobs) && any_or_all(&self.users, |user| is_run_by(process, user))
    }

    /// Whether a process meets `--pid` and `--job`. The PID of a launcher that uses no GPU itself
    /// stands for its job.
    fn names(&self, process: &Process, jobs: &[Job]) -> bool {
        let job = || jobs.iter().find(|job| job.has(process));
        let is_launcher = |pid| job().is_some_and(|job| job.pid == pid && !job.pids.contains(&pid));
        any_or_all(&self.pids, |&pid| pid == process.pid || is_launcher(pid))
            && (self.job.is_none() || job().is_some_and(|job| self.names_job(job)))
    }

    /// Whether the filter admits a holder that has no process: a reservation of `user`'s, or with
    /// `None`, work that nobody is known to do.
    pub fn admits_reservation(&self, user: Option<&Text>) -> bool {
        let is_named = |name: &String| user.is_some_and(|user| **user == **name);
        self.pids.is_empty() && self.job.is_none() && any_or_all(&self.users, is_named)
    }

    pub fn admits_gpu(&self, gpu: &Gpu) -> bool {
        any_or_all(&self.vendors, |&vendor| vendor == gpu.vendor)
            && any_or_all(&self.gpus, |selector| selector.matches(gpu))
    }

    /// Whether some part of a job meets each kind of entry. `snapshot` must not be filtered.
    pub fn admits_job(&self, job: &Job, snapshot: &Snapshot) -> bool {
        let has_pid = |&pid: &u32| {
            job.includes(pid) || snapshot.tree.subtrees(&job.roots).iter().any(|it| it.1.pid == pid)
        };
        let is_of = |user: &String| snapshot.processes_of(job).any(|it| is_run_by(it, user));
        self.follows(job)
            || (self.names_job(job)
                && any_or_all(&self.pids, has_pid)
                && any_or_all(&self.users, is_of)
                && snapshot.gpus_of(job).any(|gpu| self.admits_gpu(gpu)))
    }

    pub fn keep_gpus(&self, snapshot: &mut Snapshot) {
        snapshot.backends.retain(|backend| any_or_all(&self.vendors, |&v| v == backend.vendor));
        snapshot.gpus.retain(|gpu| self.admits_gpu(gpu) && self.may_be_of_job(gpu, &snapshot.jobs));
    }

    fn may_be_of_job(&self, gpu: &Gpu, jobs: &[Job]) -> bool {
        match self.job {
            None => true,
            // A GPU that cannot be read may be the job's, and may be what ails it.
            Some(_) if gpu.state.is_unreadable() => true,
            Some(JobFilter::Allocation(_)) if !gpu.has_compute_process() => true,
            Some(_) => jobs.iter().any(|job| self.names_job(job) && job.gpus.contains(&gpu.id)),
        }
    }

    pub fn keep_processes(&self, snapshot: &mut Snapshot) {
        for gpu in &mut snapshot.gpus {
            gpu.had_compute_process = gpu.has_compute_process();
            if self.no_processes {
                gpu.processes = Reading::Missing(Reason::NotRequested.because("left out by -P"));
            } else {
                self.narrow(&mut gpu.processes, &snapshot.jobs);
            }
        }
        snapshot.drop_absent_jobs();
        if self.no_processes || self.narrows_processes() {
            snapshot.outcome.iter_mut().for_each(|outcome| outcome.drop_arguments());
        }
    }

    /// Drops the processes that the filter does not admit. The list becomes partial if a dropped
    /// process has an unknown user, who might be one of the users asked for.
    fn narrow(&self, processes: &mut Reading<Vec<Process>>, jobs: &[Job]) {
        let Some(list) = processes.value_mut() else { return };
        list.retain(|process| self.names(process, jobs));
        let mut doubt = None;
        list.retain(|process| {
            let admitted = self.admits(process, jobs);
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
        let Filter { gpus, users, pids, job, .. } = &mut self.0;
        job.take_if(|wanted| snapshot.jobs.iter().any(|job| wanted.matches(job)));
        pids.retain(|&pid| snapshot.jobs.iter().all(|job| job.pid != pid));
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
            named("job on a GPU matches --job", Vec::from_iter(self.0.job_name().map(Into::into))),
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
