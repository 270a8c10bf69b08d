//! Recognises Ray's processes. A raylet starts the workers of every run on its node, and gives each
//! a title such as `ray::Trainer.step`.

use crate::snapshot::Process;
use crate::snapshot::program::Invocation;

pub const TITLE: &str = "ray::";

pub fn is_raylet(process: &Process) -> bool {
    process.is_named("raylet")
}

/// Whether the call is to Ray's command-line tool, such as `ray start`, whose cluster serves
/// anyone's runs.
pub fn is_command_line_tool(call: &Invocation<'_>) -> bool {
    call.program == "ray" || call.program.contains(" -m ray.")
}

pub fn run_of(worker: &Process) -> Option<u32> {
    worker.environment.value()?.ray_run
}

/// Whether the worker may serve the cluster's first run, which belongs to the script that started
/// the cluster. Other scripts can connect to the cluster later.
pub fn may_serve_first_run(worker: &Process) -> bool {
    run_of(worker).is_none_or(|run| run == 1)
}

/// The class of the actor that a worker runs, or the function of its task.
pub fn class_of(worker: &Process) -> Option<&str> {
    worker.command.value()?.strip_prefix(TITLE)?.split(['.', ' ', '(']).next()
}

/// Whether the Ray workers among `processes` may be separate trials or services, which do not wait
/// for each other. The ranks of Ray Train, vLLM and verl are of one class, with `Worker` in its
/// name.
pub fn may_be_separate<'a>(processes: impl Iterator<Item = &'a Process>) -> bool {
    let mut classes = processes.filter_map(class_of);
    let Some(first) = classes.next() else { return false };
    !first.contains("Worker") || classes.any(|class| class != first)
}
