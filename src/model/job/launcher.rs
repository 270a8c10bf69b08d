//! Finds the process that started a rank or a worker.

use super::ray;
use crate::model::process::is_python;
use crate::model::program::Invocation;
use crate::model::reading::Explained;
use crate::model::tree::ProcessTree;
use crate::model::{Process, Reason};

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
/// Likewise for the start of what follows `python -m`.
const LAUNCHER_MODULES: [&str; 6] = [
    "torch.distributed.run",
    "torch.distributed.launch",
    "accelerate.commands.",
    "deepspeed.launcher.",
    "vllm.entrypoints.",
    "sglang.launch_server",
];
/// In the command line of a process that multiprocessing has started.
const SPAWN_MARKS: [&str; 2] = ["from multiprocessing.spawn ", "from multiprocessing.forkserver "];
/// The starts of the titles that inference servers and Ray give their workers.
const WORKER_TITLES: [&str; 3] = ["VLLM::", "sglang::", ray::TITLE];
/// In lower case, a title with one of these is a worker's. People also give whole runs a title.
const WORKER_WORDS: [&str; 3] = ["::", "worker", "rank"];
/// The helper that multiprocessing starts beside the first process that it spawns.
const RESOURCE_TRACKER: &str = "from multiprocessing.resource_tracker ";
/// The starts of the names of Python programs that start other people's work.
const SUPERVISORS: [&str; 3] = ["jupyter", "supervisord", "circusd"];

impl ProcessTree {
    /// The outermost process that this one works for, or itself. A shell or a sweep that merely
    /// started it is none, and nor is a process that adopted it, or anything above that one.
    pub fn top_of<'a>(&'a self, process: &'a Process) -> &'a Process {
        let (mut top, mut child) = (process, Parsed::of(process));
        for parent in self.ancestors(process).map(Parsed::of) {
            if may_be_adopted(child.process, parent.process) {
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
        if is_worker(own) {
            return parent.may_have_workers();
        }
        if own.lineage.has_title && !parents.lineage.has_title && parent.may_have_workers() {
            let stack = own.lineage.stack_address;
            let is_fork = stack.is_some() && stack == parents.lineage.stack_address;
            let spawns = || self.children(parents.pid).any(|it| has(it, RESOURCE_TRACKER));
            return is_fork || spawns();
        }
        // A fork has its parent's command line. Lightning's first rank starts its own script again.
        let (Some(call), Some(parents_call)) = (&child.invocation, &parent.invocation) else {
            return false;
        };
        call.program == parents_call.program
            && (call.arguments == parents_call.arguments || own.rank.is_some())
    }

    /// The script that started a Ray cluster for itself, if this worker serves that script's run.
    fn ray_driver(&self, worker: &Process, raylet: &Process) -> Option<&Process> {
        let driver = Parsed::of(self.ancestors(raylet).next()?);
        let is_ray_start = driver.invocation.as_ref().is_some_and(ray::is_command_line_tool);
        let is_its_own = !raylet.was_adopted_by(driver.process) && ray::may_serve_first_run(worker);
        let may_be_driver = driver.is_launcher() || driver.may_have_workers();
        (is_its_own && may_be_driver && !is_ray_start).then_some(driver.process)
    }

    /// Whether this process, which works for no other, is a worker whose launcher has ended.
    pub fn is_leftover(&self, top: &Process) -> bool {
        let Some(parent) = self.ancestors(top).next().map(Parsed::of) else { return false };
        let is_adopted = top.was_adopted_by(parent.process);
        // A container's first process may well have started the worker, if it is Python.
        let is_reaped = parent.process.adopts_orphans() && !parent.is_python();
        if has_worker_mark(top) {
            return is_adopted || is_reaped;
        }
        if top.environment.value().is_some_and(|environment| environment.is_launched) {
            // torchrun gives each rank a session of its own.
            return is_adopted || (is_reaped && top.inherited_session().is_none());
        }
        // A run that someone started with `nohup` leads its own process group.
        is_adopted && top.inherited_group().is_some() && (is_worker(top) || is_rank(top))
    }
}

/// Whether the parent may merely have adopted the child. A child with a session of its own may have come
/// from anywhere, so under a parent that adopts orphans only a rank or a worker counts as the parent's own.
fn may_be_adopted(child: &Process, parent: &Process) -> bool {
    let is_private =
        child.environment.missing().is_some_and(|why| why.reason == Reason::Permission);
    let may_be_stranger = child.lineage.session == Some(child.pid)
        && !(is_rank(child) || is_worker(child) || is_private);
    child.was_adopted_by(parent) || (parent.adopts_orphans() && may_be_stranger)
}

fn has(process: &Process, words: &str) -> bool {
    process.command.value().is_some_and(|command| command.contains(words))
}

fn has_worker_mark(process: &Process) -> bool {
    let command = process.command.value().map_or("", |command| command);
    WORKER_TITLES.iter().any(|start| command.starts_with(start))
        || SPAWN_MARKS.iter().any(|mark| command.contains(mark))
}

/// Whether a process's command line or title says that it works for another process.
pub fn is_worker(process: &Process) -> bool {
    let title = process.command.value().filter(|_| process.lineage.has_title);
    let title = title.map(|title| title.to_lowercase());
    has_worker_mark(process)
        || title.is_some_and(|title| WORKER_WORDS.iter().any(|word| title.contains(word)))
}

/// The `--local-rank` option tells a rank of another user, whose environment cannot be read.
fn is_rank(process: &Process) -> bool {
    process.rank.is_some() || has(process, " --local_rank") || has(process, " --local-rank")
}

/// Whether it is a server each of whose workers runs a model of its own.
pub fn serves_several_models(program: &str) -> bool {
    program.starts_with("ollama") || program == "tritonserver"
}

/// A process with its command line, which takes a while to parse.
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
        // Debian's are `mpirun.openmpi` and `mpiexec.hydra`.
        invocation.program.split([' ', '.']).next().is_some_and(|name| LAUNCHERS.contains(&name))
    }

    fn is_python(&self) -> bool {
        let command = self.process.command.value().map_or("", |command| command);
        command.split(' ').next().and_then(|path| path.rsplit('/').next()).is_some_and(is_python)
    }

    /// A worker under a process that adopts orphans may be anyone's, and ending a container's first
    /// process ends all the others.
    fn may_have_workers(&self) -> bool {
        let program = self.invocation.as_ref().map_or("", |call| &call.program);
        let name = program.rsplit(' ').next().unwrap_or_default();
        let supervises = SUPERVISORS.iter().any(|start| name.starts_with(start));
        (self.is_python() || is_worker(self.process))
            && !supervises
            && !self.process.adopts_orphans()
    }
}
