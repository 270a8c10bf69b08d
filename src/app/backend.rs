//! ratatui's crossterm backend, with frames sent in fewer bytes.
//!
//! A true colour takes about 20 bytes to set, and neighbouring cells of a chart seldom share one.
//! Sending the changed cells style by style halves the traffic over ssh.

use std::io::{self, Write};

use crossterm::cursor::{MoveRight, MoveTo};
use crossterm::queue;
use crossterm::style::Print;
use ratatui::backend::{Backend, ClearType, CrosstermBackend, WindowSize};
use ratatui::buffer::Cell;
use ratatui::layout::{Position, Size};
use ratatui::style::{Color, Style};
use unicode_width::UnicodeWidthStr;

pub struct CompactBackend<W: Write>(CrosstermBackend<W>);

impl<W: Write> CompactBackend<W> {
    pub fn new(writer: W) -> Self {
        Self(CrosstermBackend::new(writer))
    }
}

/// What has to be set for this cell after a reset.
fn style_of(cell: &Cell) -> Style {
    let own = |color| Some(color).filter(|&color| color != Color::Reset);
    Style { fg: own(cell.fg), bg: own(cell.bg), add_modifier: cell.modifier, ..Style::new() }
}

fn by_style<'a>(
    content: impl Iterator<Item = (u16, u16, &'a Cell)>,
) -> Vec<(Style, Vec<(Position, &'a str)>)> {
    let mut groups: Vec<(Style, Vec<_>)> = Vec::new();
    for (x, y, cell) in content {
        let (style, change) = (style_of(cell), (Position { x, y }, cell.symbol()));
        match groups.iter_mut().find(|(known, _)| *known == style) {
            Some((_, changes)) => changes.push(change),
            None => groups.push((style, vec![change])),
        }
    }
    groups
}

impl<W: Write> Backend for CompactBackend<W> {
    type Error = io::Error;

    fn draw<'a, I>(&mut self, content: I) -> io::Result<()>
    where
        I: Iterator<Item = (u16, u16, &'a Cell)>,
    {
        let mut cursor: Option<Position> = None;
        for (style, changes) in by_style(content) {
            // crossterm would write the sixteen colours in a form that only later terminals know.
            let style = anstyle::Style::from(style);
            style.write_to(&mut self.0)?;
            for (at, symbol) in changes {
                let on_the_way = cursor.filter(|cursor| cursor.y == at.y && cursor.x <= at.x);
                match on_the_way.map(|cursor| at.x - cursor.x) {
                    Some(0) => {}
                    Some(distance) => queue!(self.0, MoveRight(distance))?,
                    None => queue!(self.0, MoveTo(at.x, at.y))?,
                }
                queue!(self.0, Print(symbol))?;
                // Terminals differ on how far wide and joined characters move the cursor.
                let is_plain = symbol.width() == 1 && symbol.chars().count() == 1;
                cursor = is_plain.then_some(Position { x: at.x + 1, ..at });
            }
            style.write_reset_to(&mut self.0)?;
        }
        Ok(())
    }

    fn hide_cursor(&mut self) -> io::Result<()> {
        self.0.hide_cursor()
    }

    fn show_cursor(&mut self) -> io::Result<()> {
        self.0.show_cursor()
    }

    fn get_cursor_position(&mut self) -> io::Result<Position> {
        self.0.get_cursor_position()
    }

    fn set_cursor_position<P: Into<Position>>(&mut self, position: P) -> io::Result<()> {
        self.0.set_cursor_position(position)
    }

    fn append_lines(&mut self, count: u16) -> io::Result<()> {
        self.0.append_lines(count)
    }

    fn clear(&mut self) -> io::Result<()> {
        self.0.clear()
    }

    fn clear_region(&mut self, clear_type: ClearType) -> io::Result<()> {
        self.0.clear_region(clear_type)
    }

    fn size(&self) -> io::Result<Size> {
        self.0.size()
    }

    fn window_size(&mut self) -> io::Result<WindowSize> {
        self.0.window_size()
    }

    fn flush(&mut self) -> io::Result<()> {
        Backend::flush(&mut self.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use ratatui::buffer::Buffer;
    use ratatui::layout::Rect;
    use ratatui::style::Modifier;

    use super::*;
    use crate::testing::seeded;

    const AREA: Rect = Rect::new(0, 0, 12, 2);
    const STYLES: [Style; 5] = [
        Style::new(),
        Style::new().fg(Color::Blue).add_modifier(Modifier::BOLD),
        Style::new().fg(Color::Rgb(1, 2, 3)).bg(Color::Indexed(200)),
        Style::new().bg(Color::Red).add_modifier(Modifier::ITALIC),
        Style::new().add_modifier(Modifier::REVERSED.union(Modifier::UNDERLINED)),
    ];

    fn frame(writes: Vec<(u16, u16, String, usize)>) -> Buffer {
        let mut buffer = Buffer::empty(AREA);
        for (x, y, text, style) in writes {
            // No text starts in the middle of a wide character.
            if buffer[(x.saturating_sub(1), y)].symbol() != "日" {
                buffer.set_string(x, y, text, STYLES[style]);
            }
        }
        buffer
    }

    fn on_screen(bytes: &[u8]) -> Vec<vt100::Cell> {
        let mut terminal = vt100::Parser::new(2.try_into().unwrap(), 12.try_into().unwrap(), 0);
        terminal.process(bytes);
        let cells = AREA.positions().filter_map(|at| terminal.screen().cell(at.y, at.x));
        cells.filter(|cell| !cell.is_wide_continuation()).cloned().collect()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_terminal_shows_what_it_would_with_ratatuis_own_backend(
            frames in vec(vec((0..12u16, 0..2u16, "([ab ▇日]|e\u{301}){1,6}", 0..5usize), 0..5), 1..5),
        ) {
            crossterm::style::force_color_output(true);
            let (mut ours, mut theirs, mut last) = (Vec::new(), Vec::new(), Buffer::empty(AREA));
            for next in frames.into_iter().map(frame) {
                CompactBackend::new(&mut ours).draw(last.diff(&next).into_iter())?;
                CrosstermBackend::new(&mut theirs).draw(last.diff(&next).into_iter())?;
                prop_assert_eq!(on_screen(&ours), on_screen(&theirs));
                last = next;
            }
        }
    }
}
