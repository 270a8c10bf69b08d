//! Reads one process's stacks at a time, on a worker. A read that fails, panics or hangs costs only
//! that stack.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::access;
use super::python::Interpreter;
use super::sample::{PythonThread, Subject};
use crate::platform::Root;
use crate::platform::facts::GONE;
use crate::platform::linux::threads::Threads;
use crate::platform::worker::Worker;
use crate::snapshot::stack::origin::has_own_code;
use crate::snapshot::stack::{MAX_PROCESSES, ThreadState};
use crate::snapshot::{Attempt, Reason, Why};

/// A read waits for the process's memory lock, and for pages that are swapped out.
const TIMEOUT: Duration = Duration::from_millis(300);
/// The first wait before a failed search for an interpreter is repeated. A process that has just
/// started has none yet. Each further wait is four times as long.
const FIRST_RETRY: Duration = Duration::from_millis(200);
/// After this many reads in a row have failed, they were not just torn, and the interpreter is
/// searched for again.
const MAX_TORN: u32 = 10;
/// How long a GPU process that is no longer read is remembered, and how long a helper. A loader may
/// start new workers every few seconds.
const MEMORY: Duration = Duration::from_secs(600);
const HELPER_MEMORY: Duration = Duration::from_secs(30);

const BLOCKED: Why = Why::new(Reason::TimedOut, "a read of its memory has not returned yet");
const NO_FRAMES: Why = Why::new(Reason::Failed, "its Python runs no code just now");

/// Identifies a process with its forks: by the PID of the GPU process that they belong to, and by
/// the address of their stacks.
type Family = (u32, Option<u64>);

type Reader = Worker<Question, Answer>;

struct Question {
    subject: Subject,
    interpreter: Option<Interpreter>,
    /// The kernel's ids of the process's threads, by their ids within its PID namespace.
    thread_ids: HashMap<u32, Option<u32>>,
}

struct Answer {
    question: Question,
    threads: Attempt<Vec<PythonThread>>,
}

/// What is remembered of a process from one read to the next.
struct Record {
    family: Family,
    last_wanted: Instant,
    thread_ids: HashMap<u32, Option<u32>>,
    /// The worker that is blocked in a read of this process.
    blocked: Option<Reader>,
    failures: Failures,
    /// Why the process is left alone, and until when. A refusal is final, as the kernel logs each.
    pause: Option<(Why, Option<Instant>)>,
}

/// What has gone wrong since the last read that succeeded.
#[derive(Default)]
struct Failures {
    reads: u32,
    pauses: u32,
}

pub struct StackReader {
    spawn: Box<dyn Fn() -> Reader>,
    reader: Reader,
    interpreters: HashMap<Family, Interpreter>,
    records: HashMap<Subject, Record>,
    /// Counts the searches for an interpreter, which cost far more than a read.
    pub searches: u64,
}

impl StackReader {
    pub fn new(root: &Root) -> Self {
        let root = root.clone();
        Self::reading_with(move |question| read(&root, question))
    }

    fn reading_with(
        read: impl Fn(&mut Question) -> Attempt<Vec<PythonThread>> + Clone + Send + 'static,
    ) -> Self {
        let answer = move |mut question| Answer { threads: read(&mut question), question };
        let spawn = move || {
            let answer = answer.clone();
            Worker::spawn("stack", move || answer.clone())
        };
        Self {
            reader: spawn(),
            spawn: Box::new(spawn),
            interpreters: HashMap::new(),
            records: HashMap::new(),
            searches: 0,
        }
    }

    /// Reads `subject`, which is the GPU process `owner` or one of its helpers.
    pub fn read(
        &mut self,
        subject: Subject,
        owner: u32,
        now: Instant,
    ) -> Attempt<Vec<PythonThread>> {
        let family = (subject.stack_address.map_or(subject.pid, |_| owner), subject.stack_address);
        let blocked = self.records.values().filter(|record| record.blocked.is_some()).count();
        let record = self.records.entry(subject).or_insert_with(|| Record::new(family, now));
        record.last_wanted = now;
        if let Some((why, until)) = &record.pause
            && until.is_none_or(|until| now < until)
        {
            return Err(why.clone());
        }
        if let Some(reader) = &mut record.blocked {
            // A late answer's stacks are out of date, but its interpreter is of use.
            let late = reader.answer(now).ok_or(BLOCKED)?;
            record.blocked = None;
            if let Some(interpreter) = late.ok().and_then(|answer| answer.question.interpreter) {
                self.interpreters.insert(family, interpreter);
            }
        }
        let interpreter = self.interpreters.remove(&family);
        self.searches += u64::from(interpreter.is_none());
        let thread_ids = std::mem::take(&mut record.thread_ids);
        let (interpreter, threads) =
            match self.reader.call(Question { subject, interpreter, thread_ids }, TIMEOUT) {
                Some(Ok(Answer { question, threads })) => {
                    record.thread_ids = question.thread_ids;
                    (question.interpreter, threads)
                }
                Some(Err(panic)) => (None, Err(panic)),
                None => {
                    if blocked < MAX_PROCESSES {
                        record.blocked = Some(std::mem::replace(&mut self.reader, (self.spawn)()));
                    }
                    return Err(BLOCKED);
                }
            };
        let is_of_use = record.note(&threads, interpreter.is_some(), now);
        self.interpreters.extend(interpreter.filter(|_| is_of_use).map(|it| (family, it)));
        threads
    }

    pub fn forget_unwanted(&mut self, now: Instant) {
        self.records.retain(|subject, record| {
            let is_helper = subject.pid != record.family.0;
            now - record.last_wanted < if is_helper { HELPER_MEMORY } else { MEMORY }
        });
        self.interpreters.retain(|family, _| self.records.values().any(|it| it.family == *family));
    }
}

impl Record {
    fn new(family: Family, now: Instant) -> Self {
        let (thread_ids, blocked, failures, pause) = Default::default();
        Self { family, last_wanted: now, thread_ids, blocked, failures, pause }
    }

    /// Pauses the process if its read has failed for more than a moment. Returns whether the
    /// interpreter is still of use.
    fn note<T>(&mut self, read: &Attempt<T>, has_interpreter: bool, now: Instant) -> bool {
        let Err(why) = read else {
            self.failures = Failures::default();
            return true;
        };
        self.failures.reads += 1;
        let may_pass = why.reason == Reason::Failed;
        if has_interpreter && may_pass && self.failures.reads < MAX_TORN {
            return true;
        }
        let wait = FIRST_RETRY * 4_u32.pow(self.failures.pauses.min(4));
        self.failures.pauses += 1;
        self.pause = Some((why.clone(), may_pass.then(|| now + wait)));
        !may_pass
    }
}

fn read(root: &Root, question: &mut Question) -> Attempt<Vec<PythonThread>> {
    let Question { subject, interpreter, thread_ids } = question;
    let interpreter = match interpreter {
        Some(known) => known,
        None => {
            Interpreter::lacking().map_or_else(|| access::check(root, subject.pid), Err)?;
            interpreter.insert(Interpreter::find(subject.pid)?)
        }
    };
    let (found, tasks) = (interpreter.threads(subject.pid), Threads::of(root, subject.pid));
    // The PID may have gone to another process since the plan was made.
    let main = tasks.state_and_start(subject.pid).filter(|it| it.1 == subject.start_ticks);
    let (main_state, _) = main.ok_or(GONE)?;
    let mut threads = found?;
    thread_ids.retain(|&inner, _| threads.iter().any(|thread| thread.inner_id == Some(inner)));
    for (place, thread) in threads.iter_mut().enumerate() {
        let mut of_other_thread = || {
            let inner = thread.inner_id.filter(|_| has_own_code(&thread.frames))?;
            let id = (*thread_ids.entry(inner).or_insert_with(|| tasks.outer_id(inner)))?;
            Some(tasks.state_and_start(id)?.0)
        };
        thread.state =
            if place == 0 { main_state } else { of_other_thread().unwrap_or(ThreadState::Unknown) };
    }
    threads.retain(|thread| !thread.frames.is_empty());
    if threads.is_empty() { Err(NO_FRAMES) } else { Ok(threads) }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    fn subject(pid: u32) -> Subject {
        Subject { pid, start_ticks: 0, stack_address: None }
    }

    /// Reads until the worker has answered, which a busy machine can delay beyond the timeout.
    fn answered(reader: &mut StackReader, pid: u32, now: Instant) -> Result<usize, Reason> {
        let read =
            || reader.read(subject(pid), pid, now).map(|it| it.len()).map_err(|it| it.reason);
        std::iter::repeat_with(read).find(|it| *it != Err(Reason::TimedOut)).unwrap()
    }

    #[test]
    fn a_panic_or_a_hang_costs_only_that_stack() {
        let mut reader = StackReader::reading_with(|question| match question.subject.pid {
            1 => panic!("torn"),
            2 => loop {
                std::thread::park();
            },
            _ => Ok(vec![PythonThread::default()]),
        });
        let now = Instant::now();
        for _ in 0..2 {
            assert_eq!(answered(&mut reader, 1, now), Err(Reason::Failed));
            assert_eq!(reader.read(subject(2), 2, now).err(), Some(BLOCKED));
            assert_eq!(answered(&mut reader, 3, now), Ok(1));
        }
    }

    #[test]
    fn a_refusal_is_final_and_a_failure_is_retried_ever_more_rarely() {
        for (reason, most_tries) in [(Reason::Permission, 1), (Reason::Failed, 5)] {
            let tries = Arc::new(AtomicU32::new(0));
            let counted = Arc::clone(&tries);
            let mut reader = StackReader::reading_with(move |_| {
                counted.fetch_add(1, Ordering::Relaxed);
                Err(reason.because("no"))
            });
            let start = Instant::now();
            for tenth in 0..600 {
                let now = start + Duration::from_millis(100) * tenth;
                assert_eq!(answered(&mut reader, 1, now), Err(reason));
            }
            assert_eq!(tries.load(Ordering::Relaxed), most_tries);
        }
    }
}
