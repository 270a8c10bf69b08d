//! Reads a Python process's stacks from its memory, with the py-spy crate.

use py_spy::config::LockingStrategy;
use py_spy::{Config, PythonSpy, StackTrace};

use super::sample::PythonThread;
use crate::snapshot::stack::{Frame, MAX_FRAMES};
use crate::snapshot::{Attempt, Reason, Text, Why};

/// The most bytes that are kept of a function's name or a file's path.
const MAX_NAME: usize = 512;
/// The file of a frame that Python 3.13 and later put around a constructor, once its call has been
/// optimised. Equal stacks would differ by that frame, and it would pass for the user's code.
const CONSTRUCTOR_SHIM: &str = "__init__";

const UNKNOWN: Why = Why::new(
    Reason::Failed,
    "its Python is unknown, as a free-threaded build is; the newest `py-spy dump` may read it",
);

/// The interpreter of a process and of its forks, which have theirs at the same address.
pub struct Interpreter(Box<PythonSpy>);

impl Interpreter {
    /// Returns why this build of gputop reads no stacks, if it reads none.
    pub fn lacking() -> Option<Why> {
        None
    }

    pub fn find(pid: u32) -> Attempt<Self> {
        let config = Config {
            // py-spy's default stops the process for each read.
            blocking: LockingStrategy::NonBlocking,
            dump_locals: 0,
            // Shortening a path would look at the job's file system, which may be what hangs.
            full_filenames: true,
            collect_thread_names: false,
            ..Config::default()
        };
        let spy = PythonSpy::new(pid as py_spy::Pid, &config).map_err(|error| {
            log::warn!("no Python interpreter in process {pid}: {error:#}");
            UNKNOWN
        })?;
        Ok(Self(Box::new(spy)))
    }

    /// Returns the threads of the process or of one of its forks, the main thread first.
    pub fn threads(&mut self, pid: u32) -> Attempt<Vec<PythonThread>> {
        self.0.pid = pid as py_spy::Pid;
        self.0.process.pid = self.0.pid;
        // The crate would remember every path that it has seen.
        self.0.short_filenames.clear();
        let traces = self.0.get_stack_traces().map_err(|error| {
            Reason::Failed.because(format!("its stack cannot be read: {}", error.root_cause()))
        })?;
        // Python lists its newest thread first.
        Ok(traces.iter().rev().map(thread_of).collect())
    }
}

fn thread_of(trace: &StackTrace) -> PythonThread {
    let text = |outside: &str| {
        let mut text = Text::new(outside);
        text.truncate(MAX_NAME);
        text
    };
    let frame = |frame: &py_spy::Frame| Frame {
        function: text(&frame.name),
        file: text(&frame.filename),
        line: frame.line.try_into().unwrap_or(0),
        source: None,
    };
    let mut frames = trace.frames.iter().filter(|frame| frame.filename != CONSTRUCTOR_SHIM);
    PythonThread {
        id: trace.thread_id,
        inner_id: trace.os_thread_id.and_then(|id| id.try_into().ok()),
        frames: frames.by_ref().take(MAX_FRAMES).map(frame).collect(),
        is_cut: frames.next().is_some(),
        ..PythonThread::default()
    }
}
