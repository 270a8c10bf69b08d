//! A ratatui backend that sends the changed cells of a frame style by style.
//!
//! Setting a true colour takes about 20 bytes, and neighbouring cells of a chart seldom share one.
//! Setting each style once per frame halves the traffic over ssh.

use std::io::{self, Write};

use crossterm::cursor::{MoveRight, MoveTo};
use crossterm::queue;
use ratatui::backend::{Backend, ClearType, WindowSize};
use ratatui::buffer::{Cell, CellWidth};
use ratatui::layout::{Position, Size};
use ratatui::style::{Color, Style};

const CLEAR: &str = "\x1b[m\x1b[H\x1b[J";

/// A cell that differs from the last frame, after its column and its row.
type Change<'a> = (u16, u16, &'a Cell);

/// Only writes to the terminal. Waiting for the answer to a query could freeze the view.
pub struct BatchingBackend<W> {
    out: W,
    /// The frame so far. A frame goes out in one write, so that it is never seen half drawn.
    pending: Vec<u8>,
    size: Size,
}

impl<W> BatchingBackend<W> {
    pub fn new(out: W, size: Size) -> Self {
        Self { out, pending: Vec::new(), size }
    }

    pub fn set_size(&mut self, size: Size) {
        self.size = size;
    }
}

impl<W: Write> Backend for BatchingBackend<W> {
    type Error = io::Error;

    fn draw<'a, I: Iterator<Item = Change<'a>>>(&mut self, changes: I) -> io::Result<()> {
        let mut cursor: Option<Position> = None;
        for (style, group) in group_by_style(changes) {
            // crossterm would write the sixteen colours in a form that older terminals do not know.
            let style = anstyle::Style::from(style);
            style.write_to(&mut self.pending)?;
            for (x, y, cell) in group {
                let on_the_way = cursor.filter(|cursor| cursor.y == y && cursor.x <= x);
                match on_the_way.map(|cursor| x - cursor.x) {
                    Some(0) => {}
                    Some(distance) => queue!(self.pending, MoveRight(distance))?,
                    None => self.set_cursor_position((x, y))?,
                }
                self.pending.extend(cell.symbol().as_bytes());
                // Terminals differ on how far wide and joined characters move the cursor.
                let is_plain = cell.cell_width() == 1 && cell.symbol().chars().count() == 1;
                cursor = is_plain.then_some(Position { x: x + 1, y });
            }
            style.write_reset_to(&mut self.pending)?;
        }
        Ok(())
    }

    /// Sends nothing, because the cursor is hidden once, when the view takes the terminal over.
    fn hide_cursor(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Sends nothing, because the cursor is shown again when the terminal is restored.
    fn show_cursor(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn get_cursor_position(&mut self) -> io::Result<Position> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn set_cursor_position<P: Into<Position>>(&mut self, position: P) -> io::Result<()> {
        let Position { x, y } = position.into();
        queue!(self.pending, MoveTo(x, y))
    }

    fn clear(&mut self) -> io::Result<()> {
        self.pending.write_all(CLEAR.as_bytes())
    }

    fn clear_region(&mut self, region: ClearType) -> io::Result<()> {
        match region {
            ClearType::All => self.clear(),
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    fn size(&self) -> io::Result<Size> {
        Ok(self.size)
    }

    fn window_size(&mut self) -> io::Result<WindowSize> {
        Ok(WindowSize { columns_rows: self.size, pixels: Size::ZERO })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(&std::mem::take(&mut self.pending))?;
        self.out.flush()
    }
}

/// Groups changes by their style. Each group keeps the order of the screen.
fn group_by_style<'a>(changes: impl Iterator<Item = Change<'a>>) -> Vec<(Style, Vec<Change<'a>>)> {
    let mut groups: Vec<(Style, Vec<_>)> = Vec::new();
    for change @ (_, _, cell) in changes {
        let style = style_of(cell);
        match groups.iter_mut().find(|(known, _)| *known == style) {
            Some((_, group)) => group.push(change),
            None => groups.push((style, vec![change])),
        }
    }
    groups
}

/// The colours and modifiers that must be set for a cell after the terminal's have been reset.
fn style_of(cell: &Cell) -> Style {
    let own = |color| Some(color).filter(|&color| color != Color::Reset);
    Style { fg: own(cell.fg), bg: own(cell.bg), add_modifier: cell.modifier, ..Style::new() }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use ratatui::Terminal;
    use ratatui::backend::CrosstermBackend;
    use ratatui::buffer::Buffer;
    use ratatui::layout::Rect;
    use ratatui::style::Modifier;

    use super::*;
    use crate::testing::seeded;

    const AREA: Rect = Rect::new(0, 0, 12, 2);
    const TEXT: &str = "([ab ▇日]|e\u{301}){1,6}";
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
            frames in vec(vec((0..12u16, 0..2u16, TEXT, 0..5usize), 0..5), 1..5),
        ) {
            crossterm::style::force_color_output(true);
            let (mut theirs, mut last) = (Vec::new(), Buffer::empty(AREA));
            let mut ours = Terminal::new(BatchingBackend::new(Vec::new(), AREA.as_size()))?;
            for next in frames.into_iter().map(frame) {
                ours.draw(|frame| frame.buffer_mut().clone_from(&next))?;
                CrosstermBackend::new(&mut theirs).draw(last.diff(&next).into_iter())?;
                prop_assert_eq!(on_screen(&ours.backend().out), on_screen(&theirs));
                last = next;
            }
        }
    }
}
