//! Lays out where the command of `gputop run` was in its code.

use std::fmt;

use crate::history::report::places::Places;
use crate::presentation::code::{self, Detail, Line};
use crate::snapshot::units::span;

/// A report often goes to a file, so it has a width of its own.
const WIDTH: u16 = 118;

pub fn write(f: &mut fmt::Formatter<'_>, places: &Places) -> fmt::Result {
    if let Some(why) = &places.stacks_missing {
        writeln!(f, "  no stacks    {why}")?;
    }
    let mut section = |title: &str, lines: Vec<Line>| {
        writeln!(f, "\n{title}")?;
        lines.iter().flat_map(|line| line.rows(WIDTH)).try_for_each(|row| writeln!(f, "  {row}"))
    };
    if let Some(of) = places.waits_of.filter(|_| !places.waits.is_empty()) {
        let title =
            format!("Its code, in the {} that it held the GPU up", span(places.waits_seconds));
        section(&title, code::of_waits(&places.waits, of, Detail::Brief))?;
    }
    if !places.stacks.is_empty() {
        section("Where it stood still at the end", code::of_groups(&places.stacks, Detail::Brief))?;
    }
    Ok(())
}
