//! Users' names, which may come from a server that is slow or down.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::worker::Worker;
use crate::snapshot::{Reading, Reason, Text, Why};

/// The most slow look-ups at a time. Each holds a thread for as long as it takes.
const MAX_SLOW_LOOK_UPS: usize = 4;
const MAX_NAMES: usize = 4096;
const UNANSWERED: Why =
    Why::new(Reason::TimedOut, "a user's name has not been found yet; --user also takes a uid");

type LookUp = fn(u32) -> Option<Text>;

pub struct UserNames {
    look_up: LookUp,
    timeout: Duration,
    known: HashMap<u32, Text>,
    /// The look-ups that timed out.
    slow: HashMap<u32, Worker<u32, Option<Text>>>,
}

impl UserNames {
    pub fn new(timeout: Duration) -> Self {
        let look_up = |uid| Some(Text::new(&uzers::get_user_by_uid(uid)?.name().to_string_lossy()));
        Self { look_up, timeout, known: HashMap::new(), slow: HashMap::new() }
    }

    /// Returns the user's name, or the uid if there is no name. While the look-up is still running,
    /// it returns the uid as a partial reading.
    pub fn of(&mut self, uid: u32) -> Reading<Text> {
        if !self.known.contains_key(&uid) {
            self.find(uid);
        }
        let name = self.known.get(&uid).cloned();
        name.map_or_else(
            || Reading::Partial(uid.to_string().into(), UNANSWERED.into()),
            Reading::Value,
        )
    }

    fn find(&mut self, uid: u32) {
        if self.known.len() >= MAX_NAMES {
            self.known.clear();
        }
        let deadline = Instant::now() + self.timeout;
        if !self.slow.contains_key(&uid) && self.slow.len() < MAX_SLOW_LOOK_UPS {
            let look_up = self.look_up;
            self.slow.entry(uid).or_insert(Worker::spawn("user", move || look_up)).ask(uid);
        }
        // `answer` waits only on its first call after a question, so older look-ups cost no time
        // here.
        self.slow.retain(|&uid, worker| {
            let Some(answer) = worker.answer(deadline) else { return true };
            self.known.insert(uid, answer.ok().flatten().unwrap_or_else(|| uid.to_string().into()));
            false
        });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[test]
    fn a_slow_name_arrives_in_the_end_and_holds_up_no_other() {
        static SERVER: Mutex<()> = Mutex::new(());
        let look_up = |uid| {
            let _answered = (uid == 1).then(|| SERVER.lock());
            Some(format!("user{uid}").into())
        };
        let mut names = UserNames { look_up, ..UserNames::new(Duration::ZERO) };
        let deadline = Instant::now() + Duration::from_secs(60);
        let settles = |names: &mut UserNames, uid| {
            while names.of(uid) != Reading::Value(format!("user{uid}").into()) {
                assert!(Instant::now() < deadline, "{uid} never got a name");
                std::thread::yield_now();
            }
        };
        let down = SERVER.lock();
        assert_eq!(names.of(1), Reading::Partial("1".into(), UNANSWERED.into()));
        settles(&mut names, 2);
        drop(down);
        settles(&mut names, 1);
    }
}
