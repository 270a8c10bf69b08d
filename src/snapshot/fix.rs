//! Fixes that would bring a missing value back. `gputop doctor` turns them into commands.

use std::sync::Arc;

use super::Text;

/// A fix for a missing value. A fix is never stored or sent, so no file and no other host can make
/// gputop offer a command.
#[derive(Clone, Debug, PartialEq)]
pub enum Fix {
    RunAsRoot,
    /// Running as root, or in a container, having the right to look at other users' processes.
    SeeOtherUsers,
    /// Granting `CAP_PERFMON`, for a driver query that requires it.
    Perfmon,
    /// Granting `CAP_PERFMON`, and changing the kernel setting that restricts perf counters.
    PerfCounters,
    Wake,
    /// Loading the kernel driver for the device.
    BindDriver,
    ResetGpu,
    Run(Arc<Command>),
}

#[derive(Debug, PartialEq)]
pub struct Command {
    /// What is wrong, without the words that name the command.
    pub cause: Text,
    /// The command line, for a shell. Words from outside go through [`shell_word`].
    pub line: Text,
    /// A further step after the command, such as `log in again`.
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
