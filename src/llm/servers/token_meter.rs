//! Works out tokens per second from a server's successive counts.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::snapshot::reading::tenths;
use crate::snapshot::{Attempt, Reason, Why};

/// The relative error of llama.cpp's counters, which it prints with six digits.
const ROUNDING: f64 = 1e-5;
/// Where possible, a rate covers enough time for the count to grow by this many rounding errors.
const ERRORS_IN_A_RATE: f64 = 20.0;
/// A count that has grown by fewer rounding errors than this gives no rate yet.
const LEAST_ERRORS: f64 = 5.0;
const LONGEST_WINDOW: Duration = Duration::from_secs(60);
/// How long a server's own rate is believed while it does not change. SGLang renews its rate every
/// 40 passes, and leaves it standing for 30 s after the last.
const RATE_LASTS: Duration = Duration::from_secs(5);
/// A rate above this, which is far above any server's, means that the counter has leapt.
const MAX_RATE: f64 = 1e7;

/// Why the counts give no rate.
#[derive(Clone, Copy, PartialEq)]
enum NoRate {
    FirstPoll,
    LostInRounding,
    Reset,
}

impl From<NoRate> for Why {
    fn from(cause: NoRate) -> Self {
        match cause {
            NoRate::FirstPoll => Self::NEEDS_TWO_SAMPLES,
            NoRate::LostInRounding => Self::new(
                Reason::WarmingUp,
                "its counters are rounded, and have not grown enough for a rate",
            ),
            NoRate::Reset => Self::new(Reason::WarmingUp, "the server's counter was reset"),
        }
    }
}

/// What a server reports about the tokens that it has made.
///
/// `finished` counts a request's tokens only when the request ends, so a rate from that count alone
/// would give zeros and then a spike.
#[derive(Clone, Copy)]
pub enum Tokens {
    /// A count that grows with each token.
    Count(f64),
    /// `count` sums the requests in each pass over all passes. A pass gives each request one token.
    Passes { count: f64, finished: f64 },
    /// `rate` is the rate that the server itself has worked out.
    Rate { rate: f64, finished: f64 },
}

impl Tokens {
    fn count(self) -> f64 {
        match self {
            Self::Count(count) | Self::Passes { count, .. } => count,
            Self::Rate { finished, .. } => finished,
        }
    }

    fn finished(self) -> f64 {
        match self {
            Self::Count(finished) | Self::Passes { finished, .. } | Self::Rate { finished, .. } => {
                finished
            }
        }
    }

    fn error(self) -> f64 {
        if let Self::Passes { count, .. } = self { count * ROUNDING } else { 0.0 }
    }
}

#[derive(Clone, Copy)]
pub struct Poll {
    pub time: Instant,
    pub tokens: Tokens,
    /// Whether no request was running.
    pub is_idle: bool,
}

#[derive(Default)]
pub struct TokenMeter {
    /// The recent polls, with the newest last.
    polls: VecDeque<Poll>,
    /// The server's own rate, and when it was first seen.
    own_rate: Option<(f64, Instant)>,
}

impl TokenMeter {
    pub fn forget(&mut self) {
        *self = Self::default();
    }

    pub fn last_poll(&self) -> Option<Instant> {
        self.polls.back().map(|poll| poll.time)
    }

    pub fn rate(&mut self, now: Poll) -> Attempt<f64> {
        let counted = self.counted_rate(now);
        // The idle time between requests must not count towards the next request's rate.
        let was_idle = self.polls.back().is_some_and(|last| last.is_idle);
        if counted == Err(NoRate::Reset) || (now.is_idle && was_idle) {
            self.polls.clear();
        }
        self.polls.retain(|poll| now.time - poll.time < LONGEST_WINDOW);
        self.polls.push_back(now);
        self.fresh_own_rate(now).map_or(counted, Ok).map(tenths).map_err(Why::from)
    }

    fn fresh_own_rate(&mut self, now: Poll) -> Option<f64> {
        let Tokens::Rate { rate, .. } = now.tokens else { return None };
        let (_, since) =
            self.own_rate.filter(|&(known, _)| known == rate).unwrap_or((rate, now.time));
        self.own_rate = Some((rate, since));
        (!now.is_idle && now.time - since < RATE_LASTS && rate <= MAX_RATE).then_some(rate)
    }

    fn counted_rate(&self, now: Poll) -> Result<f64, NoRate> {
        let last = self.polls.back().ok_or(NoRate::FirstPoll)?;
        let growth = |since: &Poll| now.tokens.count() - since.tokens.count();
        let (error, finished) =
            (now.tokens.error(), now.tokens.finished() - last.tokens.finished());
        let is_same_kind =
            std::mem::discriminant(&last.tokens) == std::mem::discriminant(&now.tokens);
        if !is_same_kind || finished < 0.0 || growth(last) < -2.0 * error {
            return Err(NoRate::Reset);
        }
        // If no request was running at either poll, all the finished tokens were made between them.
        let is_settled = (last.is_idle && now.is_idle) || (growth(last) == 0.0 && error < 1.0);
        let (since, made) = if is_settled {
            (last, growth(last).max(finished))
        } else {
            let is_precise = |poll: &&Poll| growth(poll) >= error * ERRORS_IN_A_RATE;
            let since = self.polls.iter().rfind(is_precise).or(self.polls.front()).unwrap_or(last);
            let is_lost_in_rounding = error >= 1.0 && growth(since) < error * LEAST_ERRORS;
            if is_lost_in_rounding && now.time - since.time < LONGEST_WINDOW / 2 {
                return Err(NoRate::LostInRounding);
            }
            (since, growth(since).max(0.0))
        };
        let rate = made / (now.time - since.time).as_secs_f64();
        (rate <= MAX_RATE).then_some(rate).ok_or(NoRate::Reset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the rate after each poll, with the polls a second apart.
    fn rates(polls: impl IntoIterator<Item = (Tokens, bool)>) -> Vec<Option<f64>> {
        let (mut meter, start) = (TokenMeter::default(), Instant::now());
        let rate = |(second, (tokens, is_idle))| {
            meter.rate(Poll { time: start + Duration::from_secs(second), tokens, is_idle }).ok()
        };
        (0..).zip(polls).map(rate).collect()
    }

    #[test]
    fn a_reset_or_a_leap_gives_no_rate() {
        let counts = [100.0, 150.0, 20.0, 50.0, 1e12, 1e12 + 7.0];
        let expected = [None, Some(50.0), None, Some(30.0), None, Some(7.0)];
        assert_eq!(rates(counts.map(|count| (Tokens::Count(count), false))), expected);
    }

    #[test]
    fn a_long_request_is_counted_as_it_goes_and_not_again_at_its_end() {
        let polls =
            [(0, 0, true), (40, 0, false), (90, 0, false), (100, 100, true), (104, 112, true)];
        let polls = polls.map(|(count, finished, is_idle): (u32, u32, _)| {
            (Tokens::Passes { count: count.into(), finished: finished.into() }, is_idle)
        });
        assert_eq!(rates(polls), [None, Some(40.0), Some(50.0), Some(10.0), Some(12.0)]);
    }

    #[test]
    fn rounding_after_weeks_of_work_does_not_make_the_rate_jump() {
        let printed = |exact: f64| format!("{exact:.5e}").parse::<f64>().unwrap();
        let poll = |second: u32| {
            let count = printed(2e7 + 37.0 * f64::from(second)) * 1.25;
            (Tokens::Passes { count, finished: 2e7 }, false)
        };
        let rates = rates((0..200).map(poll));
        assert_eq!(rates[..10], [None; 10]);
        for rate in &rates[30..] {
            assert!((rate.unwrap() / (37.0 * 1.25) - 1.0).abs() < 0.1, "{rate:?}");
        }
    }

    #[test]
    fn a_servers_own_rate_is_dropped_once_it_stands_still() {
        let poll = (Tokens::Rate { rate: 80.0, finished: 500.0 }, false);
        assert_eq!(rates([poll; 7])[4..], [Some(80.0), Some(0.0), Some(0.0)]);
    }
}
