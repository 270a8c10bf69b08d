//! A launcher with its ranks, and what ties such a run to others in one job.

use std::borrow::Cow;

use crate::snapshot::job::process_id;
use crate::snapshot::program::JUPYTER_KERNEL;
use crate::snapshot::tree::worker::{is_worker_under, likeness};
use crate::snapshot::tree::{ProcessTree, ray};
use crate::snapshot::{Process, Text, Workload, WorkloadKind};

/// A launcher with all its ranks, or a single process that has no launcher.
pub struct Run<'a> {
    pub top: &'a Process,
    /// The processes that use a GPU.
    pub members: Vec<&'a Process>,
    pub is_leftover: bool,
}

/// What joins runs into one job: runs with equal ties belong together.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Tie<'a> {
    /// The job id that a Slurm job, a pod or a run of Ray's gives.
    Id(Text),
    Rendezvous {
        user: Option<u32>,
        container: Option<&'a Text>,
        address: &'a Text,
        is_leftover: bool,
    },
    Siblings(Siblings<'a>),
}

/// The tie between workers whose launcher has ended, or cannot be distinguished from a process that
/// adopted them.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Siblings<'a> {
    parent: u32,
    user: Option<u32>,
    session: Option<u32>,
    process_group: Option<u32>,
    /// Something more that the siblings must share: the class of a Ray actor, a command line, or a
    /// title apart from its numbers.
    likeness: Option<Cow<'a, str>>,
}

impl<'a> Run<'a> {
    pub fn tie(&self, tree: &'a ProcessTree) -> Option<Tie<'a>> {
        let parent = tree.ancestors(self.top).next();
        let raylet = parent.filter(|parent| ray::is_raylet(parent));
        // Under Ray, the pod is no tie, as one pod serves many runs. A Slurm job still is.
        let is_in_slurm = self.workload().is_some_and(|it| it.kind == WorkloadKind::Slurm);
        match raylet.filter(|_| !is_in_slurm) {
            Some(raylet) => self.ray_tie(raylet),
            None => self
                .workload_tie()
                .or_else(|| self.rendezvous_tie())
                .or_else(|| self.sibling_tie(parent?)),
        }
    }

    fn ray_tie(&self, raylet: &Process) -> Option<Tie<'a>> {
        Some(match ray::run_of(self.top) {
            Some(run) => Tie::Id(format!("{}-ray-{run}", id_of(raylet)).into()),
            None => self.siblings_under(raylet, Some(ray::class_of(self.top)?.into())),
        })
    }

    /// Ties a run to its Slurm job or pod. Leftovers stay apart, so that ending them does not end
    /// the next run in the same allocation.
    fn workload_tie(&self) -> Option<Tie<'a>> {
        let is_kernel = || self.top.invocation().is_some_and(|call| call.program == JUPYTER_KERNEL);
        let Workload { kind, id, .. } =
            self.workload().filter(|_| !self.is_leftover && !is_kernel())?;
        match kind {
            WorkloadKind::Slurm => Some(Tie::Id(slurm_job_id(id))),
            WorkloadKind::Kubernetes => Some(Tie::Id(format!("pod-{id}").into())),
            _ => None,
        }
    }

    fn rendezvous_tie(&self) -> Option<Tie<'a>> {
        let address = self.rendezvous()?;
        // A loopback address ties runs only within one container, as each has its own localhost.
        let is_container = |it: &&Workload| {
            matches!(
                it.kind,
                WorkloadKind::Docker | WorkloadKind::Podman | WorkloadKind::Kubernetes
            )
        };
        let container = self.workload().filter(is_container).filter(|_| is_loopback(address));
        let (user, container) = (self.top.uid, container.map(|it| &it.id));
        Some(Tie::Rendezvous { user, container, address, is_leftover: self.is_leftover })
    }

    /// Ties workers that have the same parent, session and process group. Separate runs from one
    /// shell share a session too, but each leads its own process group.
    fn sibling_tie(&self, parent: &Process) -> Option<Tie<'a>> {
        let (top, has_group) = (self.top, self.top.inherited_group().is_some());
        if self.is_leftover {
            return top.inherited_session().map(|_| self.siblings_under(parent, None));
        }
        if is_worker_under(top, parent) {
            return has_group.then(|| self.siblings_under(parent, None));
        }
        let likeness = likeness(top).filter(|_| has_group && top.was_adopted_by(parent))?;
        Some(self.siblings_under(parent, Some(likeness)))
    }

    fn siblings_under(&self, parent: &Process, likeness: Option<Cow<'a, str>>) -> Tie<'a> {
        Tie::Siblings(Siblings {
            parent: parent.pid,
            user: self.top.uid,
            session: self.top.inherited_session(),
            process_group: self.top.inherited_group(),
            likeness,
        })
    }

    /// Whether this run and one of the others have the same rank.
    pub fn clashes(&self, others: &[Self]) -> bool {
        let mut theirs = others.iter().flat_map(|run| &run.members).filter_map(|it| it.rank);
        theirs.any(|rank| self.members.iter().any(|own| own.rank == Some(rank)))
    }

    pub fn workload(&self) -> Option<&'a Workload> {
        self.members.first()?.workload.as_ref()
    }

    pub fn rendezvous(&self) -> Option<&'a Text> {
        self.members.iter().find_map(|process| process.environment.value()?.rendezvous.as_ref())
    }
}

/// The id that a Slurm job has on each of its hosts.
pub fn slurm_job_id(in_slurm: &str) -> Text {
    format!("slurm-{in_slurm}").into()
}

/// Returns an id that no other process on this host has, until the host is restarted.
pub fn id_of(process: &Process) -> Text {
    process_id(format!("{}-{}", process.pid, process.start_ticks.unwrap_or_default()))
}

pub fn port_of(address: &str) -> &str {
    address.rsplit(':').next().unwrap_or_default()
}

pub fn is_loopback(address: &str) -> bool {
    ["localhost:", "127.", "::1:", "0.0.0.0:"].iter().any(|start| address.starts_with(start))
}
