//! Adds up where the command of `gputop run` was in its code while it held its GPUs up.

use std::collections::BTreeMap;

use serde::Serialize;

use super::extend;
use crate::snapshot::reading::{Explained, tenths};
use crate::snapshot::stack::{StackGroup, ThreadState, Wait, WaitsOf};
use crate::snapshot::{Job, Reason, Text, Why};

/// The most places that are added up, and the most that are given.
const MAX_KEPT: usize = 1000;
const MAX_GIVEN: usize = 8;
const LEAST_PERCENT: f64 = 2.0;
/// A job that hangs or ends reads as underused for a moment, which says nothing of its work.
const LEAST_SECONDS: f64 = 5.0;

/// A place's file, function, line and state, and whether it is in a worker.
type Key = (Text, Text, u32, ThreadState, bool);

#[derive(Default, Serialize)]
pub struct Places {
    /// Where the job was while its GPUs waited, the largest share first.
    pub waits: Vec<Wait>,
    pub waits_of: Option<WaitsOf>,
    /// How long the job was sampled for `waits`.
    pub waits_seconds: f64,
    /// The stacks of the job's latest hang, unless it has worked since.
    pub stacks: Vec<StackGroup>,
    /// Why stacks were wanted and could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stacks_missing: Option<Why>,
    #[serde(skip)]
    sums: BTreeMap<WaitsOf, Sum>,
}

/// The places, each with its percentages added up over `seconds`.
#[derive(Default)]
struct Sum {
    seconds: f64,
    places: BTreeMap<Key, Wait>,
}

impl Places {
    pub fn add(&mut self, job: &Job, seconds: f64) {
        let Some(verdict) = job.verdict.value() else { return };
        let missing = job.stacks.as_ref().and_then(Explained::missing);
        if let Some(why) =
            missing.filter(|it| !matches!(it.reason, Reason::WarmingUp | Reason::Lost))
        {
            self.stacks_missing = Some(why.clone());
        }
        if verdict.stands_still() {
            if !job.stack_groups().is_empty() {
                self.stacks = job.stack_groups().into();
                self.stacks.retain(|_| !job.awaits_requests);
            }
            return;
        }
        self.stacks.clear();
        let Some(of) = job.waits_of else { return };
        let sum = self.sums.entry(of).or_default();
        extend(&mut sum.seconds, seconds);
        for wait in job.wait_places() {
            let frame = &wait.frame;
            let key = (
                frame.file.clone(),
                frame.function.clone(),
                frame.line,
                wait.state,
                wait.in_worker,
            );
            let earlier = sum.places.get(&key).map(|it| it.percent);
            if earlier.is_some() || sum.places.len() < MAX_KEPT {
                let percent = earlier.unwrap_or(0.0) + wait.percent * seconds;
                sum.places.insert(key, Wait { percent, ..wait.clone() });
            }
        }
    }

    /// Shares of the gaps and shares of all time do not add up, so the kind that was sampled for
    /// longer is given.
    pub fn finish(&mut self) {
        let sums = std::mem::take(&mut self.sums)
            .into_iter()
            .filter(|(_, sum)| sum.seconds >= LEAST_SECONDS);
        let longest = sums.max_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds));
        if let Some((of, Sum { seconds, places })) = longest {
            let mean = |wait: Wait| Wait { percent: tenths(wait.percent / seconds), ..wait };
            self.waits = places.into_values().map(mean).collect();
            self.waits.retain(|wait| wait.percent >= LEAST_PERCENT);
            self.waits.sort_by(|a, b| b.percent.total_cmp(&a.percent));
            self.waits.truncate(MAX_GIVEN);
            (self.waits_of, self.waits_seconds) = (Some(of), seconds);
        }
        self.stacks_missing.take_if(|_| !self.waits.is_empty() || !self.stacks.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::{Reading, Verdict, VerdictKind};
    use crate::testing::frames;

    fn job(kind: VerdictKind, of: WaitsOf, places: &[(&str, f64)]) -> Job {
        let wait = |&(place, percent): &(&str, f64)| Wait {
            frame: frames(place).remove(0),
            percent,
            ..Wait::default()
        };
        Job {
            verdict: Reading::Value(Verdict::new(kind, "")),
            stacks: Some(Reading::Value(vec![StackGroup::default()])),
            waits: Some(Reading::Value(places.iter().map(wait).collect())),
            waits_of: Some(of),
            ..Job::default()
        }
    }

    #[test]
    fn places_are_weighed_by_time_and_a_hang_counts_only_if_it_is_the_end() {
        let (mut places, gaps) = (Places::default(), WaitsOf::Gaps);
        places.add(&job(VerdictKind::Stalled, gaps, &[("hang t.py", 100.0)]), 500.0);
        assert_eq!(places.stacks.len(), 1);
        places.add(&job(VerdictKind::Starved, gaps, &[("a t.py", 100.0)]), 10.0);
        places.add(&job(VerdictKind::Starved, gaps, &[("b t.py", 80.0), ("a t.py", 20.0)]), 30.0);
        places.add(&job(VerdictKind::Underused, WaitsOf::Time, &[("c t.py", 100.0)]), 20.0);
        places.finish();
        let shares =
            Vec::from_iter(places.waits.iter().map(|it| (&*it.frame.function, it.percent)));
        assert_eq!(shares, [("b", 60.0), ("a", 40.0)]);
        assert_eq!(
            (places.waits_of, places.waits_seconds, places.stacks.len()),
            (Some(gaps), 40.0, 0)
        );
    }
}
