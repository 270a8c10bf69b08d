//! `gputop man` and `gputop completions`, both made from the command line's definition.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Arg, Command};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::command::{Exit, emit};
use crate::snapshot::text::join;

pub fn completions(mut cli: Command, shell: Shell) -> Result<Exit> {
    // Straight to stdout, clap_complete would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli, "gputop", &mut script);
    emit(&script)
}

/// Prints one page with every command in it, where clap_mangen would refer to a page for each.
pub fn man(cli: Command) -> Result<Exit> {
    let mut cli = cli.disable_help_subcommand(true);
    cli.build();
    let (whole, mut page) = (Man::new(cli.clone()).title("GPUTOP"), Vec::new());
    whole.render_title(&mut page)?;
    // No hyphenation, which would split the options' names, and a ragged right edge.
    page.extend(b".nh\n.ad l\n");
    append(&mut page, ".SH NAME", &whole, Man::render_name_section)?;
    page.extend(b".SH SYNOPSIS\n\\fBgputop\\fR [\\fIOPTIONS\\fR] [\\fICOMMAND\\fR]\n");
    append(&mut page, ".SH DESCRIPTION", &whole, Man::render_extra_section)?;
    page.extend(b".SH COMMANDS\n");
    for command in cli.get_subcommands() {
        let hide_if_shared =
            |arg: Arg| if is_shared(&cli, &arg) { arg.hide(true) } else { arg }.help_heading(None);
        let part = Man::new(command.clone().mut_args(hide_if_shared));
        let name = command.get_name();
        append(&mut page, &format!(".SS {name}"), &part, Man::render_synopsis_section)?;
        append(&mut page, ".PP", &part, Man::render_description_section)?;
        append(&mut page, ".RS", &part, Man::render_options_section)?;
        let shown =
            command.get_arguments().filter(|arg| !arg.is_hide_set() && is_shared(&cli, arg));
        let shared = shown.filter_map(Arg::get_long).filter(|&name| name != "help");
        let shared = join(shared.map(|name| format!("--{name}").replace('-', "\\-")), ", ");
        if !shared.is_empty() {
            writeln!(page, ".PP\nIt also takes {shared}.")?;
        }
        page.extend(b".RE\n");
    }
    whole.render_options_section(&mut page)?;
    emit(&page)
}

/// A flag that means the same to `gputop` alone is described once, at the end of the page.
fn is_shared(cli: &Command, arg: &Arg) -> bool {
    let is_same = |own: &Arg| own.get_id() == arg.get_id() && own.get_help() == arg.get_help();
    arg.get_id() == "help" || cli.get_arguments().any(is_same)
}

/// Adds a section, with `opening` in place of its own heading.
fn append(
    page: &mut Vec<u8>,
    opening: &str,
    man: &Man,
    render: fn(&Man, &mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut section = Vec::new();
    render(man, &mut section)?;
    writeln!(page, "{opening}")?;
    let section = String::from_utf8_lossy(&section);
    let mut body = section.lines().skip_while(|line| !line.starts_with(".SH")).skip(1);
    body.try_for_each(|line| writeln!(page, "{line}"))
}
