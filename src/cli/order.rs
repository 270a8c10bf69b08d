//! Makes a flag mean the same before a command as after it.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{Command, ValueEnum};

use crate::sources::demo::Scene;

/// Moves the command's name to the front, so that the command parses every flag. `flags` are those
/// that may stand before it, and tell clap which words are their values, as in `--user run`.
pub fn command_first(
    mut words: Vec<OsString>,
    flags: Command,
    is_command: fn(&str) -> bool,
) -> Vec<OsString> {
    let finder =
        flags.allow_external_subcommands(true).args_override_self(true).ignore_errors(true);
    let found = finder.try_get_matches_from(&words).unwrap_or_default();
    let Some((name, after)) = found.subcommand() else { return words };
    let end = words.len() - after.get_raw("").map_or(0, |rest| rest.len());
    if is_command(name) && !words[..end].iter().any(|word| word == "--") {
        words[1..end].rotate_right(1);
    } else if Scene::from_str(name, true).is_ok() && words.iter().any(|word| word == "--demo") {
        clap::Error::raw(ErrorKind::NoEquals, format!("write --demo={name}\n")).exit();
    }
    words
}
