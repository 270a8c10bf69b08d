//! Fits styled text into the room that it has.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

use crate::presentation::text::{cut, wrap};
use crate::snapshot::Unit;
use crate::snapshot::units::{GIB, MIB, Units, with_prefix};

pub fn width_of(text: &(impl UnicodeWidthStr + ?Sized)) -> u16 {
    text.width().try_into().unwrap_or(u16::MAX)
}

/// Cuts a line to a width, with a mark if anything was cut.
pub fn fit(mut line: Line<'_>, width: u16) -> Line<'_> {
    if width_of(&line) <= width {
        return line;
    }
    let mut room = usize::from(width.saturating_sub(1));
    let mut spans = Vec::new();
    for span in std::mem::take(&mut line.spans) {
        if span.width() > room {
            spans.push(Span::styled(
                format!("{}…", span.content.unicode_truncate(room).0),
                span.style,
            ));
            break;
        }
        room -= span.width();
        spans.push(span);
    }
    line.spans(spans)
}

/// Wraps text over at most `most` lines, and ends with a mark if any text is left over.
pub fn wrap_within(text: &str, width: u16, most: usize) -> Vec<String> {
    let mut lines = wrap(text, width);
    if lines.len() > most {
        lines.truncate(most);
        if let Some(last) = lines.last_mut() {
            *last = cut(&format!("{last}…"), width.into()).into();
        }
    }
    lines
}

/// Puts a label, which may be empty, before a value.
pub fn labelled(label: &str, muted: Style, value: Span<'static>) -> Line<'static> {
    let label = (!label.is_empty()).then(|| Span::styled(format!("{label} "), muted));
    label.into_iter().chain([value]).collect()
}

/// Puts each item on the first line that has room for it. An item that fits nowhere is left out.
pub fn flow<'a>(lines: &mut [Line<'a>], items: impl IntoIterator<Item = Line<'a>>, width: u16) {
    let gap = |line: &Line<'_>| if line.spans.is_empty() { "" } else { "  " };
    for item in items {
        let fits =
            |line: &&mut Line<'_>| line.width() + gap(line).len() + item.width() <= width.into();
        if let Some(line) = lines.iter_mut().find(fits) {
            line.push_span(gap(line));
            line.extend(item);
        }
    }
}

/// Formats a value in about five columns, for places that make plain which metric it is.
pub fn compact(unit: Unit, value: f64, units: Units) -> String {
    let (mib, gib) = (value / MIB as f64, value / GIB as f64);
    match unit {
        Unit::Bytes if units.mebibytes || mib < 999.5 => format!("{mib:.0}M"),
        Unit::Bytes if gib < 99.95 => format!("{gib:.1}G"),
        Unit::Bytes => format!("{gib:.0}G"),
        Unit::BytesPerSecond => with_prefix(value, "").replace(' ', ""),
        Unit::Mhz | Unit::Rpm => units.format(Unit::Count, value),
        _ => units.format(unit, value).replace(' ', ""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_cut_between_letters_and_never_between_a_letter_and_its_mark() {
        let line = || Line::from_iter(["cafe\u{301} ", "日本"]);
        let fitted = [9, 8, 7, 5, 4].map(|width| fit(line(), width).to_string());
        assert_eq!(
            fitted,
            ["cafe\u{301} 日本", "cafe\u{301} 日…", "cafe\u{301} …", "cafe\u{301}…", "caf…"]
        );
    }
}
