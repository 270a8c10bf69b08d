//! Parsing in which a flag means the same on either side of a command, and is refused by a command
//! where ignoring it would mislead.

use std::env;
use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, ValueEnum};

use super::{Cli, help};
use crate::sources::demo::Scene;

/// Commands, the flags that they do not take, and what to do instead.
const REFUSED: &[(&[&str], &[&str], &str)] = &[
    (&["doctor", "specs", "counters"], &["csv"], "it prints text, or JSON with --json"),
    (
        &["doctor", "specs", "counters", "record", "report", "run", "pick", "serve"],
        &["brief", "format"],
        "that is for `gputop` alone, and for `gputop replay`",
    ),
    (
        &["health"],
        &[
            "csv", "brief", "format", "count", "interval", "delay", "on_event", "servers", "user",
            "pid",
        ],
        "it looks once at the GPUs, and prints text, or JSON with --json",
    ),
    (&["doctor", "specs"], &["count"], "it looks once"),
    (
        &["run"],
        &["csv"],
        "a report is text or --json; `gputop replay --csv FILE` gives a recording as CSV",
    ),
    (&["report", "run"], &["once", "count"], "a report covers every sample"),
    (&["record"], &["csv"], "a recording is JSON; `gputop replay --csv FILE` converts it"),
    (
        &["replay", "report"],
        &["demo", "ssh", "root", "nvml_library", "wake", "servers", "interval", "delay"],
        "it only reads the file; give that flag to `gputop record`",
    ),
    (&["pick"], &["json", "csv", "once", "count"], "it prints one line, for a shell variable"),
    (
        &["health", "pick", "run"],
        &["ssh"],
        "it is for this machine; start gputop there, through `ssh HOST`",
    ),
    (
        &["doctor", "specs", "counters", "replay", "report", "pick"],
        &["on_event"],
        "that is for the live view, a stream, `record`, `serve` and `run`",
    ),
    (
        &["doctor", "specs", "counters", "pick"],
        &["servers"],
        "that is for the live view, a snapshot, a stream, `record`, `serve` and `run`",
    ),
    (&["serve"], &["json", "csv", "once", "count"], "it serves Prometheus's format until stopped"),
];

/// Exits with 2 on bad usage.
pub fn parse() -> Cli {
    let mut words: Vec<OsString> = env::args_os().collect();
    // Building every command's help is left to the call that fails, or asks for it.
    let matches = Cli::command().try_get_matches_from(&words);
    let matches = matches.unwrap_or_else(|error| {
        refuse_scene_as_command(&error, &words);
        help::documented().get_matches_from(&words)
    });
    let Some(command) = matches.subcommand_name() else {
        return Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    };
    if let Some(message) = refusal(command, &matches) {
        clap::Error::raw(ErrorKind::ArgumentConflict, message).exit();
    }
    // clap finds conflicts, and adds up lists, only among the flags on one side of a command.
    let is_command = |&place: &usize| words[place] == command && !ends_early(&words[..place]);
    if let Some(place) = (1..words.len()).find(is_command) {
        words[1..=place].rotate_right(1);
    }
    Cli::parse_from(words)
}

/// As in `--demo gaming`.
fn refuse_scene_as_command(error: &clap::Error, words: &[OsString]) {
    if let Some(word) = error.get(ContextKind::InvalidSubcommand).map(ToString::to_string)
        && Scene::from_str(&word, true).is_ok()
        && words.iter().any(|word| word == "--demo")
    {
        clap::Error::raw(ErrorKind::NoEquals, format!("write --demo={word}\n")).exit();
    }
}

/// Whether the next word would be a flag's value, as in `--user run`.
fn ends_early(words: &[OsString]) -> bool {
    Cli::command().try_get_matches_from(words).is_err()
}

fn refusal(command: &str, matches: &ArgMatches) -> Option<String> {
    let given = |flag: &&&str| matches.value_source(flag) == Some(ValueSource::CommandLine);
    let beside =
        (command != "run").then_some((&["record"][..], "run `gputop record FILE` beside it"));
    let rows = REFUSED.iter().filter(|(commands, ..)| commands.contains(&command));
    rows.map(|&(_, flags, advice)| (flags, advice)).chain(beside).find_map(|(flags, advice)| {
        let flag = flags.iter().find(given)?.replace('_', "-");
        Some(format!("`gputop {command}` does not take --{flag}: {advice}\n"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_names_only_commands_and_flags_that_exist() {
        let cli = Cli::command();
        for (commands, flags, _) in REFUSED {
            assert!(commands.iter().all(|name| cli.find_subcommand(name).is_some()));
            assert!(flags.iter().all(|flag| cli.get_arguments().any(|arg| arg.get_id() == flag)));
            assert!(!commands.iter().any(|name| flags.iter().any(|flag| help::heeds(name, flag))));
        }
    }
}
