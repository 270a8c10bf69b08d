//! Limits how many connections are being made at once.
//!
//! By default sshd, on a jump host too, drops connections once ten are waiting to log in.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::platform::worker::lock;

const AT_ONCE: usize = 8;
/// A login that takes longer is not waited for, so that hosts which are down hold up no other.
const LONGEST_TURN: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Pacer {
    /// When each of the turns that are going on began.
    turns: Mutex<Vec<Instant>>,
    turn_ended: Condvar,
}

/// It ends when it is dropped.
pub struct Permit<'a> {
    pacer: &'a Pacer,
    began: Instant,
}

impl Pacer {
    pub fn acquire(&self) -> Permit<'_> {
        let mut turns = lock(&self.turns);
        loop {
            turns.retain(|began| began.elapsed() < LONGEST_TURN);
            let Some(oldest) = turns.first().filter(|_| turns.len() >= AT_ONCE) else {
                return Permit { pacer: self, began: *turns.push_mut(Instant::now()) };
            };
            let left = LONGEST_TURN.saturating_sub(oldest.elapsed());
            turns =
                self.turn_ended.wait_timeout(turns, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        lock(&self.pacer.turns).retain(|&began| began != self.began);
        self.pacer.turn_ended.notify_one();
    }
}
