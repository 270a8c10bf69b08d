//! What each verdict and mark means, and the keys by topic.

use std::cmp::Reverse;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use strum::IntoEnumIterator;

use crate::presentation::phrases::{CPU_BOUND, GPU_BOUND, LAGS};
use crate::presentation::text::wrap;
use crate::snapshot::VerdictKind;
use crate::snapshot::text::join;
use crate::ui::fleet::Cell;
use crate::ui::keys::{BINDINGS, Topic, key_name};
use crate::ui::status::Level;
use crate::ui::text::width_of;
use crate::ui::view::View;

/// The widths of a label and of a whole column in the list of keys.
const KEYS: (u16, u16) = (9, 38);
/// The widths of a label and of a whole column in the lists of verdicts and marks.
const MEANINGS: (u16, u16) = (11, 54);
/// The help is at most as wide as three columns of keys.
pub const WIDEST: u16 = 3 * KEYS.1;

type Section = Vec<Line<'static>>;

pub fn lines(view: &View<'_>, width: u16) -> Vec<Line<'static>> {
    let has_hosts = view.state.all_hosts().len() > 1;
    let applies = |topic: &Topic| match topic {
        Topic::Replay => view.state.playback.is_some(),
        Topic::Hosts => has_hosts,
        _ => true,
    };
    let keys = Topic::iter().filter(applies).map(|topic| keys(view, topic, width));
    // The verdicts come first. The marks stand beside them if there is room, or else after the
    // keys.
    let mut meanings = vec![verdicts(view, width), marks(view, width)];
    meanings.extend(has_hosts.then(|| cells(view, width)));
    let later = meanings.split_off(if width < 2 * MEANINGS.1 { 1 } else { 2 });
    let mut lines = in_columns(meanings, MEANINGS.1, width);
    lines.extend(in_columns(keys.collect(), KEYS.1, width));
    lines.extend(in_columns(later, MEANINGS.1, width));
    lines.pop();
    lines
}

fn keys(view: &View<'_>, topic: Topic, width: u16) -> Section {
    let entries = BINDINGS.iter().filter_map(|binding| {
        let (_, help) = binding.help.filter(|(of, _)| *of == topic)?;
        Some((join(binding.keys.iter().map(|&key| key_name(key)), " "), view.theme.accent, help))
    });
    section(view, &topic.to_string(), entries, KEYS.0, width)
}

fn verdicts(view: &View<'_>, width: u16) -> Section {
    let mut kinds: Vec<_> = VerdictKind::iter().collect();
    kinds.sort_by_key(|&kind| Reverse(Level::of_verdict(kind)));
    let entry = |kind: VerdictKind| {
        (kind.word().to_owned(), Level::of_verdict(kind).style(&view.theme), kind.meaning())
    };
    let others = [
        ("free", Level::Free, "no job has it, and its memory is unused"),
        (GPU_BOUND, Level::Working, "the GPU limits a game's frame rate"),
        (CPU_BOUND, Level::Warning, "the CPU limits a game's frame rate"),
    ];
    let others =
        others.map(|(word, level, meaning)| (word.to_owned(), level.style(&view.theme), meaning));
    section(view, "Verdicts", kinds.into_iter().map(entry).chain(others), MEANINGS.0, width)
}

fn marks(view: &View<'_>, width: u16) -> Section {
    let theme = view.theme;
    let marks = [
        ("reserved", theme.accent, "held by `gputop run` or `pick`, and unused"),
        ("kept", theme.accent, "unused, and kept for one who waits for more"),
        (LAGS, theme.warning, "it holds back the other GPUs of its job"),
        ("asleep", theme.muted, "left alone to save power, as is resting"),
        ("stale", theme.warning, "its driver has not answered in time"),
        ("(likely)", theme.strong, "inferred, as no counter measures it"),
        ("(leftover)", theme.strong, "a worker whose launcher has ended"),
        ("!", theme.warning, "needs attention: memory is or will be full"),
        ("-", theme.strong, "missing; d says why"),
        (view.units.lower_bound_mark(true), theme.strong, "a lower bound; d says why"),
        ("borrowed", theme.strong, "RAM that the GPU uses beside its own (GTT)"),
        ("memory bus", theme.strong, "the time spent reading or writing memory"),
        ("Host CPU", theme.strong, "all cores, and lighter the busiest one"),
        ("Busy", theme.strong, "strong up to the minimum, lighter up to"),
        ("", theme.strong, "the mean, and faint up to the peak"),
        ("mouse", theme.strong, "a click selects, and a second one opens"),
    ];
    let entries = marks.into_iter().map(|(mark, style, meaning)| (mark.into(), style, meaning));
    section(view, "Marks", entries, MEANINGS.0, width)
}

fn cells(view: &View<'_>, width: u16) -> Section {
    let entry = |cell: Cell| (cell.symbol().to_string(), cell.style(&view.theme), cell.meaning());
    section(view, "A host's GPUs", Cell::EXAMPLES.into_iter().map(entry), MEANINGS.0, width)
}

/// Makes a section from a title, a line for each label with its text, and a blank line.
fn section(
    view: &View<'_>,
    title: &str,
    entries: impl Iterator<Item = (String, Style, &'static str)>,
    label_width: u16,
    width: u16,
) -> Section {
    let mut lines = vec![Span::styled(title.to_owned(), view.theme.strong.underlined()).into()];
    for (mut label, style, text) in entries {
        for part in wrap(text, width.saturating_sub(label_width)) {
            let label = format!("{:1$}", std::mem::take(&mut label), label_width.into());
            lines.push(Line::from_iter([Span::styled(label, style), Span::raw(part)]));
        }
    }
    lines.push(Line::default());
    lines
}

/// Puts each section at the foot of the column that is shortest so far.
fn in_columns(sections: Vec<Section>, column_width: u16, width: u16) -> Vec<Line<'static>> {
    let mut columns = vec![Section::new(); (width / column_width).max(1).into()];
    for section in sections {
        if let Some(shortest) = columns.iter_mut().min_by_key(|column| column.len()) {
            shortest.extend(section);
        }
    }
    let mut lines = vec![Line::default(); columns.iter().map(Vec::len).max().unwrap_or(0)];
    for (number, column) in (0..).zip(columns) {
        for (line, part) in lines.iter_mut().zip(column) {
            line.push_span(
                " ".repeat((number * column_width).saturating_sub(width_of(line)).into()),
            );
            line.extend(part);
        }
    }
    lines
}
