//! What the view asks and tells the user: menus, prompts and notices.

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

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub text: Text,
    pub is_problem: bool,
}

impl Notice {
    pub fn news(text: impl Into<Text>) -> Self {
        Self { text: text.into(), is_problem: false }
    }

    pub fn problem(text: impl Into<Text>) -> Self {
        Self { text: text.into(), is_problem: true }
    }
}
