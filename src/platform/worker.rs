//! A thread for calls that may block for ever. All of gputop's waiting on drivers goes through it.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::panics;
use crate::snapshot::{Attempt, Reason, Why};

/// Turns questions into answers on its own thread, one at a time.
///
/// A stuck worker is never joined or replaced: it takes no new question until it has answered.
pub struct Worker<Q, A> {
    shared: Arc<Shared<Q, A>>,
    asked_at: Option<Instant>,
    /// Whether the question in flight is the caller's latest, and so worth waiting for.
    current: bool,
    /// An answer that came after its deadline, kept in case the next one is late too.
    late: Option<Attempt<A>>,
    not_started: Option<Why>,
}

struct Shared<Q, A> {
    slots: Mutex<Slots<Q, A>>,
    changed: Condvar,
}

struct Slots<Q, A> {
    question: Option<Q>,
    answer: Option<Attempt<A>>,
    closed: bool,
}

/// Locks a mutex whose data a panic cannot leave half-changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<Q: Send + 'static, A: Send + 'static> Worker<Q, A> {
    /// Starts the thread. `make` runs on it to build the function that answers questions, and runs
    /// again after that function panics.
    pub fn spawn<F: FnMut(Q) -> A>(name: &str, make: impl Fn() -> F + Send + 'static) -> Self {
        let slots = Mutex::new(Slots { question: None, answer: None, closed: false });
        let shared = Arc::new(Shared { slots, changed: Condvar::new() });
        let theirs = Arc::clone(&shared);
        let started = thread::Builder::new().name(name.into()).spawn(move || theirs.serve(make));
        let not_started = started.err().map(|error| {
            Reason::Failed.because(format!("cannot start a thread: {error}; raise `ulimit -u`"))
        });
        Self { shared, asked_at: None, current: false, late: None, not_started }
    }

    /// Hands over a question, unless the last one is still unanswered.
    pub fn ask(&mut self, question: Q) {
        let mut slots = lock(&self.shared.slots);
        if let Some(answer) = slots.answer.take() {
            self.late = Some(answer);
            self.asked_at = None;
        }
        self.current = self.asked_at.is_none();
        if self.current {
            slots.question = Some(question);
            self.asked_at = Some(Instant::now());
            drop(slots);
            self.shared.changed.notify_one();
        }
    }

    /// Takes the newest answer. It waits until `deadline`, but only if the question in flight is
    /// the latest one.
    pub fn answer(&mut self, deadline: Instant) -> Option<Attempt<A>> {
        if let Some(why) = &self.not_started {
            return Some(Err(why.clone()));
        }
        let mut slots = lock(&self.shared.slots);
        if std::mem::take(&mut self.current) {
            let timeout = deadline.saturating_duration_since(Instant::now());
            let waited =
                self.shared.changed.wait_timeout_while(slots, timeout, |t| t.answer.is_none());
            slots = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        if let Some(answer) = slots.answer.take() {
            self.late = Some(answer);
            self.asked_at = None;
        }
        self.late.take()
    }

    /// Asks a question and waits for its answer. A late answer to an earlier question is never
    /// returned.
    pub fn call(&mut self, question: Q, timeout: Duration) -> Option<Attempt<A>> {
        self.ask(question);
        self.late = None;
        if !self.current && self.not_started.is_none() {
            return None;
        }
        self.answer(Instant::now() + timeout)
    }

    pub fn has_answer(&self) -> bool {
        lock(&self.shared.slots).answer.is_some()
    }

    /// How long the question in flight has gone unanswered.
    pub fn pending_for(&self) -> Duration {
        self.asked_at.map_or(Duration::ZERO, |asked| asked.elapsed())
    }
}

impl<Q, A> Shared<Q, A> {
    fn serve<F: FnMut(Q) -> A>(&self, make: impl Fn() -> F) {
        let mut function = None;
        while let Some(question) = self.next_question() {
            // The function is taken out for the call, so a panic drops it and what it holds.
            let outcome = panics::catch(|| {
                let mut running = function.take().unwrap_or_else(&make);
                let answer = running(question);
                function = Some(running);
                answer
            });
            lock(&self.slots).answer = Some(outcome);
            self.changed.notify_one();
        }
    }

    fn next_question(&self) -> Option<Q> {
        let nothing_to_do = |slots: &mut Slots<Q, A>| slots.question.is_none() && !slots.closed;
        let waited = self.changed.wait_while(lock(&self.slots), nothing_to_do);
        waited.unwrap_or_else(PoisonError::into_inner).question.take()
    }
}

impl<Q, A> Drop for Worker<Q, A> {
    fn drop(&mut self) {
        lock(&self.shared.slots).closed = true;
        self.shared.changed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    const LONG_TIMEOUT: Duration = Duration::from_secs(60);

    #[test]
    fn a_stuck_worker_takes_no_second_question_and_its_answer_still_counts() {
        let (release, gate) = mpsc::channel();
        let mut worker = Worker::spawn("test", || {
            |(number, gate): (u32, Option<mpsc::Receiver<()>>)| {
                gate.map(|gate| gate.recv());
                number
            }
        });
        worker.ask((1, Some(gate)));
        assert_eq!(worker.answer(Instant::now()), None);
        assert_eq!(worker.call((2, None), LONG_TIMEOUT), None);
        release.send(()).unwrap();
        while !worker.has_answer() {
            thread::yield_now();
        }
        assert_eq!(worker.answer(Instant::now()), Some(Ok(1)));
        assert_eq!(worker.call((3, None), LONG_TIMEOUT), Some(Ok(3)));
    }

    #[test]
    fn a_panic_costs_one_answer_and_the_state() {
        let mut worker = Worker::spawn("test", || {
            let mut calls = 0;
            move |fail: bool| {
                assert!(!fail, "boom");
                calls += 1;
                calls
            }
        });
        assert_eq!(worker.call(false, LONG_TIMEOUT), Some(Ok(1)));
        worker.ask(true);
        let why = worker.answer(Instant::now() + LONG_TIMEOUT).unwrap().unwrap_err();
        assert!(why.detail.contains("boom"));
        assert_eq!(worker.call(false, LONG_TIMEOUT), Some(Ok(1)));
    }
}
