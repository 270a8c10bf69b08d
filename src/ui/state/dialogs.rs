//! What the view asks and tells the user: menus, prompts and notices.

use std::time::Duration;

use strum::{Display, EnumIter};

use crate::snapshot::Text;

#[derive(Clone, Debug, PartialEq)]
pub struct Menu {
    pub kind: MenuKind,
    pub cursor: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MenuKind {
    Help,
    Setup,
    Sort,
    Signal(Vec<Recipient>),
    Confirm(Vec<Recipient>, Signal),
}

/// A process that a signal is for. Recipients are fixed when the menu opens.
#[derive(Clone, Debug, PartialEq)]
pub struct Recipient {
    pub pid: u32,
    pub start_ticks: u64,
    pub user: Text,
    pub command: Text,
    /// The GPUs that the process uses, and the memory that it holds on them.
    pub holding: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, EnumIter)]
#[strum(serialize_all = "UPPERCASE", prefix = "SIG")]
pub enum Signal {
    Term,
    Kill,
    Int,
    Hup,
    Quit,
    Stop,
    Cont,
    Usr1,
    Usr2,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Prompt {
    /// The user is typing [`State::filter`](super::State::filter), which applies at once.
    Filter,
    Jump(String),
}

/// A message above the footer. It goes at the next key, or when there has been time to read it.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub text: Text,
    pub is_problem: bool,
    pub time_left: Duration,
}

impl Notice {
    pub fn news(text: impl Into<Text>) -> Self {
        Self { text: text.into(), is_problem: false, time_left: Duration::from_secs(5) }
    }

    pub fn problem(text: impl Into<Text>) -> Self {
        Self { text: text.into(), is_problem: true, time_left: Duration::from_secs(20) }
    }

    /// A notice that samples or events are being lost. It waits for a key, as the user may be away.
    pub fn loss(text: impl Into<Text>) -> Self {
        Self { time_left: Duration::MAX, ..Self::problem(text) }
    }

    /// Counts time in which the notice was shown, and returns whether its time is up.
    pub fn ends_after(&mut self, shown: Duration) -> bool {
        self.time_left = self.time_left.saturating_sub(shown);
        self.time_left.is_zero()
    }
}
