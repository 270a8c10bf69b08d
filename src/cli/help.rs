//! Keeps each command's help to the flags that it heeds. It may take others, and ignore them.

use clap::{Arg, Command, CommandFactory};

use super::Cli;

/// Flags that `gputop` alone has too, and the commands that heed them. The rest are heeded by none.
const HEEDED: &[(&[&str], &str)] = &[
    (&["once", "count"], "counters record replay"),
    (&["json"], "doctor health specs counters replay report run"),
    (&["csv", "user", "pid"], "replay report"),
    (&["user", "pid"], "record serve"),
    (&["brief", "format", "no_plot"], "replay"),
    (&["interval", "delay"], "counters record run pick serve"),
    (&["on_event", "servers"], "record run serve"),
    (&["nvidia", "amd", "gpu"], "pick"),
    (
        &["nvidia", "amd", "intel", "gpu"],
        "doctor health specs counters record replay report run serve",
    ),
    (&["no_processes"], "record replay report run serve"),
    (
        &["demo", "root", "nvml_library", "timeout", "log"],
        "doctor health specs counters record run pick serve",
    ),
    (&["wake"], "doctor health specs counters record run serve"),
    (&["ssh", "ssh_copy"], "doctor specs counters record serve"),
    (&["card"], "specs record replay run serve"),
    (&["config"], "specs counters record replay report run serve"),
    (&["ascii"], "doctor health specs counters replay report run"),
    (&["color", "no_color"], "doctor replay"),
    (&["fahrenheit"], "replay report run"),
];

pub(super) fn heeds(command: &str, flag: &str) -> bool {
    let mut rows = HEEDED.iter().filter(|(flags, _)| flags.contains(&flag));
    rows.any(|(_, commands)| commands.split(' ').any(|name| name == command))
}

/// The command line, as its help shows it.
pub fn documented() -> Command {
    let mut cli = Cli::command();
    // This hands the shared flags down to the commands.
    cli.build();
    cli.mut_subcommands(|command| {
        let name = command.get_name().to_owned();
        let is_ignored = |arg: &Arg| arg.is_global_set() && !heeds(&name, arg.get_id().as_str());
        command.mut_args(|arg| match arg.get_id().as_str() {
            _ if is_ignored(&arg) => arg.hide(true),
            "json" if !heeds(&name, "once") => arg.help("Print JSON"),
            "csv" if !heeds(&name, "once") => arg.help("With --by, print CSV"),
            "gpu" if name == "run" => arg.help("Run on these GPUs, or with -n on some of them; by index (0-3,7), PCI address or UUID"),
            "once" => arg.help("End after one sample"),
            "brief" => arg.help("Print a line for each GPU, with its users"),
            _ => arg,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_names_only_commands_and_flags_that_exist() {
        let cli = Cli::command();
        for (flags, commands) in HEEDED {
            assert!(commands.split(' ').all(|name| cli.find_subcommand(name).is_some()));
            assert!(flags.iter().all(|flag| cli.get_arguments().any(|arg| arg.get_id() == flag)));
        }
    }
}
