//! The signs by which a process shows that it works for another.

use std::borrow::Cow;

use super::ray;
use crate::snapshot::Process;
use crate::snapshot::process::is_python;

/// Text in the command line of a process that Python's multiprocessing has started.
const SPAWN_MARKS: [&str; 2] = ["from multiprocessing.spawn ", "from multiprocessing.forkserver "];
/// The starts of the titles that inference servers and Ray give their workers.
const WORKER_TITLES: [&str; 3] = ["VLLM::", "sglang::", ray::TITLE];
/// Words, in lower case, that mark a title as a worker's. A title alone is not enough, as people
/// also give titles to whole runs.
const WORKER_WORDS: [&str; 2] = ["worker", "rank"];
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "fish"];
/// The helper that multiprocessing starts beside the first process that it spawns.
const RESOURCE_TRACKER: &str = "from multiprocessing.resource_tracker ";

/// Whether two processes are related by a fork. A fork has its stack at the same address as its
/// parent, whereas a newly started program has it at a random address.
pub fn are_forks(one: &Process, other: &Process) -> bool {
    one.lineage.stack_address.is_some() && one.lineage.stack_address == other.lineage.stack_address
}

pub fn has(process: &Process, words: &str) -> bool {
    process.command.value().is_some_and(|command| command.contains(words))
}

pub fn has_worker_mark(process: &Process) -> bool {
    let command = process.command.value().map_or("", |command| command);
    WORKER_TITLES.iter().any(|start| command.starts_with(start))
        || SPAWN_MARKS.iter().any(|mark| command.contains(mark))
}

/// Whether a process's command line or title says that it works for another process.
pub fn is_worker(process: &Process) -> bool {
    let title = process.command.value().filter(|_| process.lineage.has_title);
    let mut words = title.into_iter().flat_map(|title| title.split(|c: char| !c.is_alphabetic()));
    // `GpuWorker` is a worker's title, and `reranker` is not.
    let is_telling = |word: &str| WORKER_WORDS.iter().any(|it| word.to_lowercase().ends_with(it));
    is_surely_worker(process) || words.any(is_telling)
}

/// Whether a process has a worker's mark, or `::` in its title. Programs put `::` into their
/// workers' titles, and people do not.
fn is_surely_worker(process: &Process) -> bool {
    has_worker_mark(process) || (process.lineage.has_title && has(process, "::"))
}

/// Whether a process works together with similar children of `parent`. Under a shell, more proof is
/// needed, as the titles of a script's separate runs may have a word such as `rank` too, as in
/// `lora-rank8`.
pub fn is_worker_under(process: &Process, parent: &Process) -> bool {
    let is_shell = SHELLS.iter().any(|name| parent.is_named(name));
    if is_shell { is_surely_worker(process) } else { is_worker(process) }
}

/// Whether a process is a rank. The `--local-rank` option reveals a rank of another user, whose
/// environment cannot be read.
pub fn is_rank(process: &Process) -> bool {
    process.rank.is_some() || has(process, " --local_rank") || has(process, " --local-rank")
}

/// Returns the text that the workers of one run share: their command line, or their title without
/// its numbers.
pub fn likeness(process: &Process) -> Option<Cow<'_, str>> {
    let command = process.command.value()?;
    Some(match process.lineage.has_title {
        true => command.replace(char::is_numeric, "").into(),
        false => Cow::from(&**command),
    })
}

pub fn is_resource_tracker(process: &Process) -> bool {
    has(process, RESOURCE_TRACKER)
}

/// Whether a process runs Python. The command line is checked, as the process of a script has the
/// script's name.
pub fn runs_python(process: &Process) -> bool {
    let command = process.command.value().map_or("", |command| command);
    command.split(' ').next().and_then(|path| path.rsplit('/').next()).is_some_and(is_python)
}
