//! Finds the process that started a rank or a worker.

use super::worker::{are_forks, has, is_rank, is_resource_tracker, is_worker, runs_python};
use super::{ProcessTree, ray};
use crate::snapshot::program::Invocation;
use crate::snapshot::reading::Explained;
use crate::snapshot::{Process, Reason};

/// Commands whose descendants work together.
const LAUNCHERS: [&str; 19] = [
    "torchrun",
    "accelerate",
    "accelerate-launch",
    "deepspeed",
    "mpirun",
    "mpiexec",
    "orterun",
    "prterun",
    "orted",
    "prted",
    "hydra_pmi_proxy",
    "srun",
    "vllm",
    "sglang",
    "ollama",
    "lmdeploy",
    "tritonserver",
    "trtllm-serve",
    "text-generation-launcher",
];
/// The starts of the names of modules that are launchers when run with `python -m`.
const LAUNCHER_MODULES: [&str; 6] = [
    "torch.distributed.run",
    "torch.distributed.launch",
    "accelerate.commands.",
    "deepspeed.launcher.",
    "vllm.entrypoints.",
    "sglang.launch_server",
];
/// The starts of the launchers' names that give each rank a session of its own.
const SESSION_STARTERS: [&str; 4] = ["torch", "accelerate", "hydra", "text-generation-launcher"];
/// The starts of the names of Python programs that start other people's work.
const SUPERVISORS: [&str; 3] = ["jupyter", "supervisord", "circusd"];

impl ProcessTree {
    /// Returns the outermost process that `process` works for, or `process` itself. A shell or a
    /// sweep that merely started it does not count, nor does a process that adopted it, or anything
    /// above that adopter.
    pub fn top_of<'a>(&'a self, process: &'a Process) -> &'a Process {
        let (mut top, mut child) = (process, Parsed::of(process));
        for parent in self.ancestors(process).map(Parsed::of) {
            if may_be_adopted(child.process, &parent) {
                break;
            }
            let is_at_top = top.pid == child.process.pid;
            if ray::is_raylet(parent.process) {
                let Some(driver) = self.ray_driver(child.process, parent.process) else { break };
                top = if is_at_top { driver } else { top };
            } else if parent.is_launcher() || (is_at_top && self.works_for(&child, &parent)) {
                top = parent.process;
            }
            child = parent;
        }
        top
    }

    fn works_for(&self, child: &Parsed<'_>, parent: &Parsed<'_>) -> bool {
        let (own, parents) = (child.process, parent.process);
        if own.uid != parents.uid || own.is_outside_group_of(parents) {
            return false;
        }
        let spawns = || self.children(parents.pid).any(is_resource_tracker);
        if parents.lineage.has_title && !is_worker(parents) && !parents.adopts_orphans() {
            // A title hides whether the parent is Python, so more proof is needed: a database's
            // forks have titles too.
            let title = parents.command.value().map_or("", |title| title);
            let is_named_after = are_forks(own, parents) && has(own, title);
            if is_named_after || ((is_worker(own) || own.lineage.has_title) && spawns()) {
                return true;
            }
        }
        if is_worker(own) {
            return parent.may_have_workers();
        }
        if own.lineage.has_title && !parents.lineage.has_title && parent.may_have_workers() {
            return are_forks(own, parents) || spawns();
        }
        // A fork has its parent's command line. Lightning's first rank starts its own script again.
        let (Some(call), Some(parents_call)) = (&child.invocation, &parent.invocation) else {
            return false;
        };
        call.program == parents_call.program
            && (call.arguments == parents_call.arguments || own.rank.is_some())
    }

    /// Returns the script that started a Ray cluster for itself, if this worker serves that
    /// script's run.
    fn ray_driver(&self, worker: &Process, raylet: &Process) -> Option<&Process> {
        let driver = Parsed::of(self.ancestors(raylet).next()?);
        let is_ray_start = driver.invocation.as_ref().is_some_and(ray::is_command_line_tool);
        let is_its_own = !raylet.was_adopted_by(driver.process) && ray::may_serve_first_run(worker);
        let may_be_driver = driver.is_launcher() || driver.may_have_workers();
        (is_its_own && may_be_driver && !is_ray_start).then_some(driver.process)
    }
}

impl Process {
    /// Whether only the parent's other children can tell if this process is the parent's worker.
    pub fn needs_siblings_under(&self, parent: &Self) -> bool {
        let has_title = parent.lineage.has_title && !parent.adopts_orphans();
        (self.lineage.has_title && runs_python(parent))
            || (has_title
                && self.is_in_group_of(parent)
                && (self.lineage.has_title || is_worker(self)))
    }
}

/// Whether the parent may merely have adopted the child. A child with its own session may have come
/// from anywhere. So under a parent that adopts orphans, such a child counts as the parent's own
/// only if it is a rank, and the parent starts its ranks that way.
fn may_be_adopted(child: &Process, parent: &Parsed<'_>) -> bool {
    let is_private =
        child.environment.missing().is_some_and(|why| why.reason == Reason::Permission);
    let is_own_rank = || (is_rank(child) || is_private) && parent.starts_sessions();
    let may_be_stranger = || child.lineage.session == Some(child.pid) && !is_own_rank();
    child.was_adopted_by(parent.process) || (parent.process.adopts_orphans() && may_be_stranger())
}

/// Whether the program is a server each of whose workers runs a model of its own.
pub fn serves_several_models(program: &str) -> bool {
    program.starts_with("ollama") || program == "tritonserver"
}

/// A process with its parsed command line, which is kept because parsing is slow.
struct Parsed<'a> {
    process: &'a Process,
    invocation: Option<Invocation<'a>>,
}

impl<'a> Parsed<'a> {
    fn of(process: &'a Process) -> Self {
        Self { process, invocation: process.invocation() }
    }

    fn is_launcher(&self) -> bool {
        let Some(invocation) = &self.invocation else { return false };
        if let Some((_, module)) = invocation.program.split_once(" -m ") {
            return LAUNCHER_MODULES.iter().any(|start| module.starts_with(start));
        }
        // A suffix is ignored, as Debian names its launchers `mpirun.openmpi` and `mpiexec.hydra`.
        invocation.program.split([' ', '.']).next().is_some_and(|name| LAUNCHERS.contains(&name))
    }

    fn starts_sessions(&self) -> bool {
        let program = self.invocation.as_ref().map_or("", |call| &call.program);
        let name = program.split_once(" -m ").map_or(program, |(_, module)| module);
        SESSION_STARTERS.iter().any(|start| name.starts_with(start))
    }

    /// Whether workers under this process can be taken for its own. That is never so for a process
    /// that adopts orphans: its workers may be anyone's, and ending a container's first process
    /// ends all the others.
    fn may_have_workers(&self) -> bool {
        let program = self.invocation.as_ref().map_or("", |call| &call.program);
        let name = program.rsplit(' ').next().unwrap_or_default();
        let supervises = SUPERVISORS.iter().any(|start| name.starts_with(start));
        (runs_python(self.process) || is_worker(self.process))
            && !supervises
            && !self.process.adopts_orphans()
    }
}
