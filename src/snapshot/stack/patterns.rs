//! Recognises what a Python stack is doing, by the frames of the standard library and of well-known
//! packages.

use super::Frame;
use super::origin::Origin;

/// The end of a file's path, and a function in that file. An empty name stands for any function.
type Mark = (&'static str, &'static str);

const LOADER_WAIT: Mark = ("/torch/utils/data/dataloader.py", "_try_get_data");
const LOADER: Mark = ("/torch/utils/data/dataloader.py", "");
const LOADER_WORKER: Mark = ("/torch/utils/data/_utils/worker.py", "_worker_loop");
const LOADER_FETCH: Mark = ("/torch/utils/data/_utils/fetch.py", "fetch");
/// Every process that multiprocessing starts runs its work under this function.
const WORKER_START: Mark = ("/multiprocessing/process.py", "_bootstrap");
/// Before that, a process that is no plain fork imports the program under one of these.
const WORKER_IMPORTS: [Mark; 2] =
    [("/multiprocessing/spawn.py", "spawn_main"), ("/multiprocessing/forkserver.py", "_serve_one")];
const PROCESS_QUEUES: [Mark; 2] =
    [("/multiprocessing/queues.py", "get"), ("/multiprocessing/connection.py", "")];
const MANAGER_CALL: Mark = ("/multiprocessing/managers.py", "");
const RESULTS: [Mark; 2] = [("/multiprocessing/pool.py", ""), ("/concurrent/futures/_base.py", "")];
const THREAD_JOINS: [Mark; 2] = [("/threading.py", "join"), ("/threading.py", "_shutdown")];
const THREAD_QUEUE: Mark = ("/queue.py", "get");
const THREAD_POOL: Mark = ("/concurrent/futures/thread.py", "run");
const CHILD_PROCESS: Mark = ("/subprocess.py", "");
/// The innermost frames of an event loop that waits. uvloop has none of its own, so it waits in
/// asyncio's `run`.
const EVENT_LOOPS: [Mark; 2] =
    [("/asyncio/runners.py", "run"), ("/asyncio/base_events.py", "_run_once")];
/// The loops in which Python itself waits for a client or for a person.
const CLIENT_WAITS: [Mark; 3] =
    [("/socketserver.py", "serve_forever"), ("/socket.py", "accept"), ("/cmd.py", "cmdloop")];
/// The functions of packages that do nothing but wait for requests.
const SERVER_WAITS: [Mark; 7] = [
    ("/ipykernel/kernelapp.py", "start"),
    ("/gradio/blocks.py", "block_thread"),
    ("/grpc/_server.py", "wait_for_termination"),
    ("/gunicorn/workers/sync.py", "wait"),
    ("/waitress/wasyncore.py", "poll"),
    ("/uvicorn/server.py", "run"),
    ("/zmq/sugar/poll.py", "poll"),
];
/// The folders of the code that launches a model's kernels.
const MODEL_FOLDERS: [&str; 4] =
    ["/torch/nn/", "/torch/autograd/", "/torch/optim/", "/torch/cuda/"];
/// The starts of words in the names of functions that drive a GPU, and of those that only help.
const TRAINER_WORDS: [&str; 6] = ["train", "step", "epoch", "forward", "infer", "generate"];
const HELPER_WORDS: [&str; 8] =
    ["heartbeat", "beat", "log", "monitor", "watch", "report", "metric", "progress"];

/// Whether any of the frames has the mark. From Python 3.11 on, a method's name has its class in
/// front.
fn has(frames: &[Frame], (file, function): Mark) -> bool {
    frames.iter().any(|frame| {
        frame.file.ends_with(file)
            && (function.is_empty() || frame.function.rsplit('.').next() == Some(function))
    })
}

fn has_any(frames: &[Frame], marks: &[Mark]) -> bool {
    marks.iter().any(|&mark| has(frames, mark))
}

/// Returns the frames of the standard library that the innermost other frame has called.
fn standard_call(frames: &[Frame]) -> &[Frame] {
    &frames[..frames.iter().take_while(|frame| frame.origin() == Origin::Python).count()]
}

pub fn waits_for_loader(frames: &[Frame]) -> bool {
    has(frames, LOADER_WAIT)
}

/// Whether the stack is anywhere in PyTorch's loader, which also starts and ends its workers.
pub fn is_in_loader(frames: &[Frame]) -> bool {
    has(frames, LOADER)
}

/// Whether the stack waits for what another process may send.
pub fn waits_for_workers(frames: &[Frame]) -> bool {
    waits_for_loader(frames) || waits_for_message(frames) || waits_for_result(frames)
}

/// Whether the stack waits for a pool of processes or of threads.
pub fn waits_for_result(frames: &[Frame]) -> bool {
    has_any(standard_call(frames), &RESULTS)
}

pub fn runs_in_thread_pool(frames: &[Frame]) -> bool {
    has(frames, THREAD_POOL)
}

pub fn waits_for_child(frames: &[Frame]) -> bool {
    has(standard_call(frames), CHILD_PROCESS)
}

pub fn waits_in_event_loop(frames: &[Frame]) -> bool {
    has_any(standard_call(frames), &EVENT_LOOPS)
}

/// Whether the stack is that of a process of multiprocessing that waits for a task.
pub fn is_idle_worker(frames: &[Frame]) -> bool {
    has(frames, WORKER_START) && waits_for_message(frames) && !waits_for_loader(frames)
}

/// Whether the stack waits on a queue or a pipe of multiprocessing.
fn waits_for_message(frames: &[Frame]) -> bool {
    let call = standard_call(frames);
    has_any(call, &PROCESS_QUEUES) && !has(call, MANAGER_CALL)
}

/// Whether the stack waits for another thread of its process to end.
pub fn joins_thread(frames: &[Frame]) -> bool {
    has_any(standard_call(frames), &THREAD_JOINS)
}

/// Whether the stack waits for another thread to hand it something, other than a loader's batch.
pub fn waits_for_thread(frames: &[Frame]) -> bool {
    has(standard_call(frames), THREAD_QUEUE) && !waits_for_loader(frames)
}

/// Whether the stack is that of a server or a notebook with nothing to do.
pub fn waits_for_requests(frames: &[Frame]) -> bool {
    let (call, callers) = frames.split_at(standard_call(frames).len());
    let package_frames = callers.iter().take_while(|frame| frame.origin() != Origin::Own).count();
    has_any(call, &CLIENT_WAITS) || has_any(&callers[..package_frames.min(3)], &SERVER_WAITS)
}

/// Whether the innermost line waits for what a person types. Built-in functions have no frames, so
/// only the line's source tells.
pub fn reads_input(frames: &[Frame]) -> bool {
    let source = frames.first().and_then(|frame| frame.source.as_deref()).unwrap_or_default();
    let is_in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '.');
    source.match_indices("input(").any(|(place, _)| !source[..place].ends_with(is_in_name))
        || source.contains("sys.stdin")
}

/// Whether the stack prepares a batch for PyTorch's loader.
pub fn fetches_batch(frames: &[Frame]) -> bool {
    has(frames, LOADER_FETCH)
}

/// Whether the stack runs a model, and so launches kernels or waits for them.
pub fn runs_model(frames: &[Frame]) -> bool {
    let is_of_model = |frame: &Frame| MODEL_FOLDERS.iter().any(|it| frame.file.contains(it));
    frames.iter().any(is_of_model) && !fetches_batch(frames)
}

/// Whether the stack is that of a new worker, which still imports the program.
pub fn starts_worker(frames: &[Frame]) -> bool {
    has_any(frames, &WORKER_IMPORTS) && !has(frames, WORKER_START)
}

pub fn is_named_as_trainer(frames: &[Frame]) -> bool {
    has_own_function(frames, &TRAINER_WORDS)
}

pub fn is_named_as_helper(frames: &[Frame]) -> bool {
    has_own_function(frames, &HELPER_WORDS)
}

fn has_own_function(frames: &[Frame], starts: &[&str]) -> bool {
    let own = frames.iter().filter(|frame| frame.origin() == Origin::Own);
    let mut words =
        own.flat_map(|frame| frame.function.rsplit('.').next()).flat_map(|it| it.split('_'));
    words.any(|word| starts.iter().any(|start| word.starts_with(start)))
}

/// What a descendant of a waiting process has to do with the wait.
#[derive(Debug, PartialEq)]
pub enum WorkerRole {
    /// The process is a worker with work. The number counts its innermost frames that are its own,
    /// as a fork also has the frames that its parent had.
    Working(usize),
    Idle,
    Unrelated,
}

impl WorkerRole {
    pub fn of(worker: &[Frame], waiting: &[Frame]) -> Self {
        let is_start = |frame: &Frame| {
            let frame = std::slice::from_ref(frame);
            has(frame, WORKER_START) || has_any(frame, &WORKER_IMPORTS)
        };
        let Some(start) = worker.iter().position(is_start) else { return Self::Unrelated };
        let own = &worker[..=start];
        let has_started = has(own, WORKER_START);
        if has_started && waits_for_loader(waiting) && !has(own, LOADER_WORKER) {
            Self::Unrelated
        } else if waits_for_message(own) || (has_started && standard_call(own).len() == own.len()) {
            Self::Idle
        } else {
            Self::Working(own.len())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::frames;

    const AT_LOADER: &str = "select std/selectors.py, Queue.get std/multiprocessing/queues.py, \
        _Iter._try_get_data pkg/torch/utils/data/dataloader.py, train t.py";
    const LOOP: &str = "_worker_loop pkg/torch/utils/data/_utils/worker.py";
    const FORKED: &str = "_bootstrap std/multiprocessing/process.py, train t.py";

    #[test]
    fn only_a_worker_with_work_is_followed_and_without_its_parents_frames() {
        let role = |stack: String| WorkerRole::of(&frames(&stack), &frames(AT_LOADER));
        let on_queue = "wait std/multiprocessing/connection.py, get std/multiprocessing/queues.py";
        assert_eq!(role(format!("__getitem__ d.py, {LOOP}, {FORKED}")), WorkerRole::Working(3));
        assert_eq!(role(format!("{on_queue}, {LOOP}, {FORKED}")), WorkerRole::Idle);
        assert_eq!(role(format!("upload log.py, {FORKED}")), WorkerRole::Unrelated);
        assert_eq!(role("main std/multiprocessing/forkserver.py".into()), WorkerRole::Unrelated);
        let importing = "<module> t.py, spawn_main std/multiprocessing/spawn.py, <module> <string>";
        assert_eq!(role(importing.into()), WorkerRole::Working(2));
    }

    #[test]
    fn a_server_waits_for_requests_only_while_it_handles_none() {
        let event_loop =
            "_run_once std/asyncio/base_events.py, run pkg/uvicorn/server.py, main a.py";
        assert!(waits_for_requests(&frames(&format!("select std/selectors.py, {event_loop}"))));
        assert!(waits_for_requests(&frames("Blocks.block_thread pkg/gradio/blocks.py, main a.py")));
        assert!(!waits_for_requests(&frames(&format!("predict a.py, {event_loop}"))));
        assert!(!waits_for_requests(&frames(AT_LOADER)));
    }
}
