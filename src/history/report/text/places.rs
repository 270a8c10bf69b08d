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
    for (title, rows) in sections(places) {
        writeln!(f, "\n{title}")?;
        rows.iter().try_for_each(|row| writeln!(f, "  {row}"))?;
    }
    Ok(())
}

/// Returns the title and the rows of each list of places that is not empty.
pub fn sections(places: &Places) -> Vec<(String, Vec<String>)> {
    let rows = |lines: Vec<Line>| lines.iter().flat_map(|line| line.rows(WIDTH)).collect();
    let waits = places.waits_of.filter(|_| !places.waits.is_empty()).map(|of| {
        let title =
            format!("Its code, in the {} that it held the GPU up", span(places.waits_seconds));
        (title, rows(code::of_waits(&places.waits, of, Detail::Brief)))
    });
    let stacks = (!places.stacks.is_empty()).then(|| {
        let title = "Where it stood still at the end".into();
        (title, rows(code::of_groups(&places.stacks, Detail::Brief)))
    });
    waits.into_iter().chain(stacks).collect()
}
