//! Fits text to a terminal's width and characters.

use std::borrow::Cow;
use std::iter;

use textwrap::core::Word;
use textwrap::{Options, WordSeparator, WordSplitter};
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
    let options = options.word_separator(WordSeparator::Custom(unbreakable_parts));
    let options = options.initial_indent(first).subsequent_indent(others);
    textwrap::wrap(text, options).into_iter().map(Cow::into_owned).collect()
}

/// Splits a line at its spaces, except between two words that [`belong_together`].
fn unbreakable_parts(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let mut words = WordSeparator::AsciiSpace.find_words(line).peekable();
    let mut rest = line;
    let length = |word: Word<'_>| word.len() + word.whitespace.len();
    Box::new(iter::from_fn(move || {
        let word = words.next()?;
        let partner = words.next_if(|next| word.whitespace == " " && belong_together(&word, next));
        let (part, after) = rest.split_at_checked(length(word) + partner.map_or(0, length))?;
        rest = after;
        Some(Word::from(part))
    }))
}

/// Whether two words are a number and its unit, as in `700 W`, or a key and its action, as in
/// `(y: why)`. A short word with a capital letter counts as a unit.
fn belong_together(first: &str, second: &str) -> bool {
    const LONGEST_UNIT: usize = "TFLOP/s,".len();
    let is_number =
        first.ends_with(|c: char| c.is_ascii_digit()) && !first.contains(char::is_alphabetic);
    let is_unit = second.len() <= LONGEST_UNIT && second.contains(char::is_uppercase);
    let is_hint = first.starts_with('(') && first.ends_with(':') && second.ends_with(')');
    (is_number && is_unit) || is_hint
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

    #[test]
    fn wrapping_keeps_a_number_with_its_unit_and_a_key_with_its_action() {
        assert_eq!(wrap("455 of 700 W", 11), ["455 of", "700 W"]);
        assert_eq!(wrap("DRAM at 3.35 TB/s, hot", 13), ["DRAM at", "3.35 TB/s,", "hot"]);
        assert_eq!(wrap("it is starved (y: why)", 18), ["it is starved", "(y: why)"]);
        assert_eq!(wrap("10 11 12 13 14", 7), ["10 11", "12 13", "14"]);
        assert_eq!(wrap("rank 2 is hot", 7), ["rank 2", "is hot"]);
        assert_eq!(wrap("8 Finetune.py", 11), ["8", "Finetune.py"]);
        assert_eq!(wrap("  日本 7 W  é", 20), ["  日本 7 W  é"]);
    }
}
