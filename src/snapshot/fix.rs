//! What would bring a missing value back. `gputop doctor` turns it into commands.

use std::sync::Arc;

use super::Text;

/// It is never stored or sent, so no file and no other host can make gputop offer a command.
#[derive(Clone, Debug, PartialEq)]
pub enum Fix {
    RunAsRoot,
    /// Root, or in a container the right to look at other users' processes.
    SeeOtherUsers,
    /// `CAP_PERFMON`, for a query that it guards.
    Perfmon,
    /// `CAP_PERFMON`, and a kernel setting that lets it open perf counters.
    PerfCounters,
    Wake,
    /// Loading the kernel driver for the device.
    BindDriver,
    ResetGpu,
    Run(Arc<Command>),
}

#[derive(Debug, PartialEq)]
pub struct Command {
    /// The reason, without the words that name the command.
    pub cause: Text,
    /// For a shell. Words from outside go through [`shell_word`].
    pub line: Text,
    /// What else it takes, as in `log in again`.
    pub then: Option<&'static str>,
}

impl Command {
    pub fn new(cause: impl Into<Text>, line: impl Into<Text>) -> Self {
        Self { cause: cause.into(), line: line.into(), then: None }
    }
}

/// Quotes text, if it needs that, so that a shell takes it as one word.
pub fn shell_word(text: &str) -> String {
    let plain = text.chars().all(|c| c.is_alphanumeric() || "/._-+:".contains(c));
    if plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
