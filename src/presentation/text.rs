//! Fits text to a terminal's width and characters.

use std::borrow::Cow;

use unicode_truncate::UnicodeTruncateStr;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::snapshot::text::join;

/// The nearest ASCII to a character, for terminals that have nothing else.
pub fn to_ascii(c: char) -> char {
    match c {
        _ if c.is_ascii() => c,
        '°' => ' ',
        '▶' | '▸' => '>',
        '▾' => 'v',
        '●' => '*',
        '└' => '`',
        '…' => '~',
        '─' => '-',
        '·' => '.',
        '▊' => '+',
        '│' => '|',
        '╭' | '╮' | '╰' | '╯' => '+',
        '▲' | '↑' => '^',
        '▼' | '↓' => 'v',
        '←' => '<',
        '→' => '>',
        '▁' | '▂' => '_',
        '▃' | '▄' => '-',
        '▅' | '▆' | '═' => '=',
        '▇' | '█' | '■' | '━' => '#',
        _ => '?',
    }
}

/// A value from 0 to 1 as a block of that height.
pub fn spark(fraction: f64) -> char {
    const BLOCKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    BLOCKS[((fraction * 7.0).round() as usize).min(7)]
}

/// Cuts text to a display width, with a mark if anything was cut.
pub fn cut(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return text.into();
    }
    let Some(room) = width.checked_sub(1) else { return "".into() };
    format!("{}…", text.unicode_truncate(room).0).into()
}

/// Breaks between words, and within one only if it is longer than a line.
pub fn wrap(text: &str, width: u16) -> Vec<String> {
    let width = usize::from(width).max(2);
    if text.width() <= width {
        return vec![text.into()];
    }
    let (mut lines, mut used) = (vec![String::new()], 0);
    for word in text.split_inclusive(' ') {
        for (offset, c) in word.char_indices() {
            let more = c.width().unwrap_or(0);
            let needed = if offset == 0 { word.trim_end().width() } else { more };
            if c != ' ' && used > 0 && used + needed > width {
                lines.push(String::new());
                used = 0;
            }
            used += more;
            if let Some(line) = lines.last_mut().filter(|_| used <= width) {
                line.push(c);
            }
        }
    }
    lines
}

/// Rising numbers, with runs shortened: `0-3,6`.
pub fn ranges(numbers: &[u32]) -> String {
    let range = |run: &[u32]| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        short => join(short, ","),
    };
    join(numbers.chunk_by(|&one, &next| one.checked_add(1) == Some(next)).map(range), ",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cutting_counts_display_width() {
        assert_eq!(
            [7, 6, 5, 4, 1, 0].map(|width| cut("日本語", width).into_owned()),
            ["日本語", "日本語", "日本…", "日…", "…", ""]
        );
    }
}
