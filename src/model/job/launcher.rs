//! Finds the process that started a rank or a worker.

use crate::model::Process;
use crate::model::process::is_python;
use crate::model::program::Invocation;
use crate::model::tree::ProcessTree;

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
/// In the command line of a process that works for its parent: multiprocessing's, and the titles
/// that inference servers give theirs.
const WORKER_MARKS: [&str; 4] =
    ["from multiprocessing.spawn ", "from multiprocessing.forkserver ", "VLLM::", "sglang::"];

impl ProcessTree {
    /// The outermost process that this one works for, or itself. A shell or a sweep that merely
    /// started it is none.
    pub fn top_of<'a>(&'a self, process: &'a Process) -> &'a Process {
        let (mut top, mut child) = (process, Parsed::of(process));
        for parent in self.ancestors(process).map(Parsed::of) {
            if parent.is_launcher() || (top.pid == child.process.pid && child.works_for(&parent)) {
                top = parent.process;
            }
            child = parent;
        }
        top
    }
}

/// Whether it is a server each of whose workers runs a model of its own.
pub fn serves_several_models(program: &str) -> bool {
    program.starts_with("ollama") || program == "tritonserver"
}

/// A process with its command line, which takes a while to parse.
struct Parsed<'a> {
    process: &'a Process,
    command: &'a str,
    invocation: Option<Invocation<'a>>,
}

impl<'a> Parsed<'a> {
    fn of(process: &'a Process) -> Self {
        let command = process.command.value().map_or("", |command| command);
        Self { process, command, invocation: process.invocation() }
    }

    fn is_launcher(&self) -> bool {
        let Some(invocation) = &self.invocation else { return false };
        if let Some((_, module)) = invocation.program.split_once(" -m ") {
            return LAUNCHER_MODULES.iter().any(|start| module.starts_with(start));
        }
        // Debian's are `mpirun.openmpi` and `mpiexec.hydra`.
        invocation.program.split([' ', '.']).next().is_some_and(|name| LAUNCHERS.contains(&name))
    }

    fn is_worker(&self) -> bool {
        WORKER_MARKS.iter().any(|mark| self.command.contains(mark))
    }

    /// An orphan is handed to init, a container's first process or a shell, which do not.
    fn may_have_workers(&self) -> bool {
        let executable = self.command.split(' ').next().and_then(|path| path.rsplit('/').next());
        let is_server =
            self.invocation.as_ref().is_some_and(|call| call.program.starts_with("jupyter-"));
        self.is_worker() || (executable.is_some_and(is_python) && !is_server)
    }

    fn works_for(&self, parent: &Self) -> bool {
        if self.is_worker() {
            return parent.may_have_workers();
        }
        // A fork has its parent's command line. Lightning's first rank starts its own script again.
        let (Some(own), Some(parents)) = (&self.invocation, &parent.invocation) else {
            return false;
        };
        own.program == parents.program
            && (own.arguments == parents.arguments || self.process.rank.is_some())
    }
}
