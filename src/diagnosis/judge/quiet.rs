//! Since when a GPU or a job has done no work.

use super::sample::{SHORT_WINDOW, seconds};
use crate::snapshot::Reading;
use crate::snapshot::moment::Moment;

#[derive(Clone, Copy)]
pub struct Quiet {
    /// The time in Unix seconds.
    pub since: f64,
    /// Whether the work was seen to stop. If not, it may have stopped long before `since`.
    pub is_exact: bool,
}

impl Quiet {
    /// Starts a quiet time at `now`. A program that has only just `started` cannot have been quiet
    /// for longer.
    pub fn starting_at(now: f64, has_worked: bool, started: Option<&Reading<Moment>>) -> Self {
        let started = started.and_then(Reading::get);
        let is_new = started.is_some_and(|it| now - seconds(it.0) <= SHORT_WINDOW);
        Self { since: now, is_exact: has_worked || is_new }
    }
}
