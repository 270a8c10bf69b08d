//! Adapts what is drawn to the characters that the terminal can show.

use ratatui::buffer::Cell;

use crate::presentation::text::to_ascii;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Glyphs {
    Unicode,
    /// The Linux console's font, which has lines and half blocks but no eighths of a block.
    Console,
    Ascii,
}

impl Glyphs {
    /// Replaces a symbol that the terminal lacks by the nearest that it has.
    pub fn fold(self, cell: &mut Cell) {
        if self == Self::Unicode || cell.symbol().is_ascii() {
            return;
        }
        let Some(c) = cell.symbol().chars().next() else { return };
        cell.set_char(match self {
            Self::Console => on_console(c),
            _ => to_ascii(c),
        });
    }
}

fn on_console(c: char) -> char {
    match c {
        '─' | '│' | '┤' | '└' | '═' | '°' | '·' | '■' | '█' | '≥' | '↑' | '↓' | '←' | '→' => {
            c
        }
        '╭' => '┌',
        '╮' => '┐',
        '╰' => '└',
        '╯' => '┘',
        '━' => '■',
        '▊' => '▌',
        '▃'..='▅' => '▄',
        '▆' | '▇' => '█',
        _ if c.is_alphabetic() => c,
        _ => to_ascii(c),
    }
}
