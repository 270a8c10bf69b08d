//! Fits text to a terminal's width and characters.

use std::borrow::Cow;

use textwrap::{Options, WordSplitter};
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

/// The ASCII character that looks most like `c`, for terminals that have only ASCII.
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
        '┤' => '+',
        // These bits of a Braille pattern's code are its top and its bottom row of dots.
        '\u{2801}'..='\u{28ff}' => match (c as u8 & 0b0000_1001, c as u8 & 0b1100_0000) {
            (0, 0) => '-',
            (0, _) => '_',
            (_, 0) => '"',
            _ => '|',
        },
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

/// The block character whose height shows a value from 0 to 1.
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

/// Breaks text into lines at spaces, and within a word only if the word is longer than a line.
pub fn wrap(text: &str, width: u16) -> Vec<String> {
    wrap_indented(text, width, "", "")
}

/// Wraps as [`wrap`] does, with `first` before the first line and `others` before the rest.
pub fn wrap_indented(text: &str, width: u16, first: &str, others: &str) -> Vec<String> {
    // Breaking at hyphens would split flags such as `--read-only`.
    let options = Options::new(width.max(2).into()).word_splitter(WordSplitter::NoHyphenation);
    let options = options.initial_indent(first).subsequent_indent(others);
    textwrap::wrap(text, options).into_iter().map(Cow::into_owned).collect()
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

    #[test]
    fn wrapping_keeps_a_flag_whole_and_breaks_only_a_word_longer_than_a_line() {
        assert_eq!(wrap("start with --read-only", 18), ["start with", "--read-only"]);
        assert_eq!(wrap("a 日本語", 4), ["a", "日本", "語"]);
        assert_eq!(wrap("", 4), [""]);
    }
}
