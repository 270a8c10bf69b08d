//! Sends a terminal what has changed since the last frame, in few bytes.
//!
//! A true colour takes about 20 bytes to set, and neighbouring cells of a chart seldom share one.
//! Sending the changed cells style by style halves the traffic over ssh.

use std::io::{self, Write};

use crossterm::cursor::{MoveRight, MoveTo};
use crossterm::queue;
use ratatui::buffer::{Buffer, Cell, CellWidth};
use ratatui::layout::{Position, Rect};
use ratatui::style::{Color, Style};

type Change<'a> = (u16, u16, &'a Cell);

#[derive(Default)]
pub struct Screen {
    shown: Buffer,
    next: Buffer,
}

impl Screen {
    /// For a terminal that has just been cleared.
    pub fn blank(area: Rect) -> Self {
        Self { shown: Buffer::empty(area), next: Buffer::empty(area) }
    }

    pub fn area(&self) -> Rect {
        self.shown.area
    }

    pub fn draw(
        &mut self,
        out: &mut impl Write,
        render: impl FnOnce(&mut Buffer),
    ) -> io::Result<()> {
        self.next.reset();
        render(&mut self.next);
        write_changes(out, changes(&self.shown, &self.next))?;
        std::mem::swap(&mut self.shown, &mut self.next);
        Ok(())
    }
}

/// ratatui's comparison measures every cell, so it is used only if a change touches a wide character.
fn changes<'a>(shown: &Buffer, next: &'a Buffer) -> Vec<Change<'a>> {
    let is_wide = |index: usize| [shown, next].iter().any(|it| it.content[index].cell_width() > 1);
    let mut changes = Vec::new();
    for (index, (old, new)) in shown.content.iter().zip(&next.content).enumerate() {
        if look_alike(old, new) {
            continue;
        }
        if is_wide(index) || is_wide(index.saturating_sub(1)) {
            return shown.diff(next);
        }
        let (x, y) = next.pos_of(index);
        changes.push((x, y, new));
    }
    changes
}

fn look_alike(a: &Cell, b: &Cell) -> bool {
    // Most cells are empty, and those share one symbol.
    let has_same_symbol = std::ptr::eq(a.symbol(), b.symbol()) || a.symbol() == b.symbol();
    has_same_symbol && a.fg == b.fg && a.bg == b.bg && a.modifier == b.modifier
}

/// What has to be set for this cell after a reset.
fn style_of(cell: &Cell) -> Style {
    let own = |color| Some(color).filter(|&color| color != Color::Reset);
    Style { fg: own(cell.fg), bg: own(cell.bg), add_modifier: cell.modifier, ..Style::new() }
}

fn by_style(changes: Vec<Change<'_>>) -> Vec<(Style, Vec<Change<'_>>)> {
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

fn write_changes(out: &mut impl Write, changes: Vec<Change<'_>>) -> io::Result<()> {
    let mut cursor: Option<Position> = None;
    for (style, group) in by_style(changes) {
        // crossterm would write the sixteen colours in a form that only later terminals know.
        let style = anstyle::Style::from(style);
        style.write_to(out)?;
        for (x, y, cell) in group {
            let on_the_way = cursor.filter(|cursor| cursor.y == y && cursor.x <= x);
            match on_the_way.map(|cursor| x - cursor.x) {
                Some(0) => {}
                Some(distance) => queue!(out, MoveRight(distance))?,
                None => queue!(out, MoveTo(x, y))?,
            }
            out.write_all(cell.symbol().as_bytes())?;
            // Terminals differ on how far wide and joined characters move the cursor.
            let is_plain = cell.cell_width() == 1 && cell.symbol().chars().count() == 1;
            cursor = is_plain.then_some(Position { x: x + 1, y });
        }
        style.write_reset_to(out)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use ratatui::backend::{Backend, CrosstermBackend};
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
            let mut screen = Screen::blank(AREA);
            for next in frames.into_iter().map(frame) {
                screen.draw(&mut ours, |buffer| buffer.clone_from(&next))?;
                CrosstermBackend::new(&mut theirs).draw(last.diff(&next).into_iter())?;
                prop_assert_eq!(on_screen(&ours), on_screen(&theirs));
                last = next;
            }
        }
    }
}
