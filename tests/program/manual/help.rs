//! What `--help` lists, and the man page, the completions and the manual against that.

use super::page::manual;
use crate::support::{Run, gputop};

/// The commands that `--help` lists.
fn commands() -> Vec<String> {
    let help = gputop().arg("--help").text();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let names = names.filter_map(|line| line.split_whitespace().next());
    let names: Vec<String> = names.filter(|name| *name != "help").map(Into::into).collect();
    assert!(names.contains(&"specs".into()), "{help}");
    names
}

/// The long options in a help text, without their dashes.
fn options(command: &[&str]) -> Vec<String> {
    let help = gputop().args(command).arg("-h").text();
    let defining =
        help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
    let named =
        defining.filter_map(|line| line.split(' ').find_map(|word| word.strip_prefix("--")));
    named.filter_map(|word| word.split('[').next()).map(Into::into).collect()
}

#[test]
fn the_man_page_describes_every_command_and_each_option_where_it_belongs() {
    let page = gputop().arg("man").text().replace("\\-", "-");
    let describes = |text: &str, option: &str| {
        text.contains(&format!("\n\\fB--{option}\\fR"))
            || text.contains(&format!(", \\fB--{option}\\fR"))
    };
    let shared = options(&[]);
    assert!(shared.len() > 20, "{shared:?}");
    for option in &shared {
        assert!(describes(&page, option), "--{option}");
    }
    for command in commands() {
        let section = page.split("\n.S").find(|part| part.starts_with(&format!("S {command}\n")));
        let section = section.unwrap_or_else(|| panic!("no section on {command}"));
        for option in options(&[&command]).iter().filter(|option| !shared.contains(option)) {
            assert!(describes(section, option), "{command} --{option}");
        }
    }
    let commands = &page[page.find(".SH COMMANDS").unwrap()..page.rfind("\n.SS ").unwrap()];
    assert_eq!(commands.matches(".SH ").count(), 1);
    assert!(!page.contains("cupti-child") && !page.contains("gputop-specs"));
}

#[test]
fn a_commands_help_has_only_the_flags_that_it_heeds() {
    assert_eq!(options(&["man"]), ["help"]);
    let (report, serve) = (options(&["report"]), options(&["serve"]));
    let has = |options: &[String], name: &str| options.iter().any(|option| option == name);
    assert!(has(&report, "csv") && has(&report, "by") && !has(&report, "ssh"));
    assert!(has(&serve, "ssh") && !has(&serve, "json") && !has(&serve, "read-only"));
    assert_eq!(
        gputop().args(["help", "report"]).text(),
        gputop().args(["report", "--help"]).text()
    );
}

#[test]
fn every_shells_script_knows_the_commands_and_their_options() {
    let commands = commands();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = gputop().args(["completions", shell]).text();
        for word in commands.iter().map(|name| &**name).chain(["interval", "kv-cache"]) {
            assert!(script.contains(word), "{shell} lacks {word}");
        }
    }
    let (status, _, message) = gputop().args(["completions", "csh"]).outcome();
    assert!(status == 2 && message.contains("bash"), "{message}");
}

#[test]
fn every_command_takes_the_flags_of_an_alias() {
    let alias = ["--read-only", "-pfC", "--ascii", "--config", "/dev/null"];
    for command in commands() {
        let help = gputop().args(alias).args([&command, "--help"]).text();
        assert!(help.contains(&format!("Usage: gputop {command}")), "{help}");
    }
}

#[test]
fn a_commands_help_lists_its_own_flags_first() {
    let shared = options(&[]);
    for command in commands() {
        let help = gputop().args([&command, "-h"]).text();
        let (first, later) = help.split_once("Print help\n").unwrap();
        let is_own = |option: &String| !shared.contains(option);
        let listed = options(&[&command]);
        let help_place = listed.iter().position(|option| option == "help").unwrap();
        let last_own = listed.iter().rposition(is_own).map_or(0, |place| place + 1);
        assert!(listed[..last_own].iter().all(is_own) && last_own <= help_place, "{help}");
        assert!(first.contains("\nOptions:\n") && !later.contains("\n  <"), "{help}");
    }
}

#[test]
fn the_manual_names_every_flag() {
    let mut code = String::new();
    for page in manual() {
        code.extend(page.code_spans().map(|span| span + " "));
        code.extend(page.blocks.into_iter().map(|block| block.text));
    }
    let words = Vec::from_iter(code.split(|it: char| !it.is_alphanumeric() && it != '-'));
    let of_commands = commands().into_iter().flat_map(|command| options(&[&command]));
    for flag in of_commands.chain(options(&[])).map(|option| format!("--{option}")) {
        assert!(words.contains(&&*flag), "{flag}");
    }
}
