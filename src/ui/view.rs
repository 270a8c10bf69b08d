//! What every pane draws with.

use ratatui::buffer::Buffer;
use ratatui::layout::{Alignment, Margin, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::glyphs::Glyphs;
use super::state::{Drawn, State, Target};
use super::text::{fit, width_of};
use super::theme::Theme;
use super::widgets::Border;
use crate::snapshot::units::Units;

pub struct View<'a> {
    buffer: &'a mut Buffer,
    pub state: &'a State,
    pub theme: Theme,
    pub units: Units,
    pub drawn: Drawn,
}

impl<'a> View<'a> {
    pub fn new(buffer: &'a mut Buffer, state: &'a State) -> Self {
        let theme = Theme::new(state.settings.theme, &state.look);
        Self { buffer, state, theme, units: state.settings.units, drawn: state.drawn.scrolls() }
    }

    pub fn render(&mut self, widget: impl Widget, area: Rect) {
        let area = area.intersection(self.buffer.area);
        if !area.is_empty() {
            widget.render(area, self.buffer);
        }
    }

    /// One line, cut with a mark if it is too long.
    pub fn line<'l>(&mut self, line: impl Into<Line<'l>>, area: Rect) {
        self.fitted_line(&fit(line.into(), area.width), area);
    }

    /// One on each row, for as many as fit.
    pub fn lines<'l>(&mut self, lines: impl IntoIterator<Item = Line<'l>>, area: Rect) {
        for (line, row) in lines.into_iter().zip(area.rows()) {
            self.fitted_line(&line, row);
        }
    }

    /// As a widget, a line would be measured twice more, and would restyle the blank cells too.
    pub fn fitted_line(&mut self, line: &Line<'_>, area: Rect) {
        let area = area.intersection(self.buffer.area);
        let indent = match line.alignment {
            Some(Alignment::Right) => area.width.saturating_sub(width_of(line)),
            Some(Alignment::Center) => area.width.saturating_sub(width_of(line)) / 2,
            _ => 0,
        };
        let mut rest = Rect { x: area.x + indent, width: area.width - indent, ..area };
        for span in line {
            if !rest.is_empty() {
                let used = self.text(&span.content, line.style.patch(span.style), rest);
                (rest.x, rest.width) = (rest.x + used, rest.width - used);
            }
        }
    }

    /// Returns the columns that it took.
    fn text(&mut self, text: &str, style: Style, area: Rect) -> u16 {
        if !text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
            return self.buffer.set_stringn(area.x, area.y, text, area.width.into(), style).0
                - area.x;
        }
        // Most text needs no search for graphemes and their widths.
        let start = self.buffer.index_of(area.x, area.y);
        let cells = &mut self.buffer.content[start..start + text.len().min(area.width.into())];
        for (cell, letter) in cells.iter_mut().zip(text.chars()) {
            cell.set_char(letter).set_style(style);
        }
        cells.len() as u16
    }

    pub fn style(&mut self, style: Style, area: Rect) {
        self.buffer.set_style(area, style);
    }

    /// Draws a border with these titles on it, and returns what lies inside its padding.
    pub fn frame<'l>(
        &mut self,
        area: Rect,
        style: Style,
        titles: impl IntoIterator<Item = Line<'l>>,
    ) -> Rect {
        self.render(Border(style), area);
        for title in titles {
            // It would otherwise take on the border's style.
            self.fitted_line(&title.style(Style::reset()), area.inner(Margin::new(1, 0)));
        }
        area.inner(Margin::new(2, 1))
    }

    pub fn on_click(&mut self, area: Rect, target: Target) {
        self.drawn.targets.push((area, target));
    }

    /// Gives every cell the theme's base colours, and a character that the terminal has.
    pub fn finish(&mut self) -> Drawn {
        let (base, blank) = (self.theme.base, Color::Reset);
        let is_as_drawn =
            self.state.look.glyphs == Glyphs::Unicode && base.fg.or(base.bg).is_none();
        let cells = if is_as_drawn { &mut [][..] } else { &mut self.buffer.content };
        for cell in cells {
            self.state.look.glyphs.fold(cell);
            cell.fg = base.fg.filter(|_| cell.fg == blank).unwrap_or(cell.fg);
            cell.bg = base.bg.filter(|_| cell.bg == blank).unwrap_or(cell.bg);
        }
        std::mem::take(&mut self.drawn)
    }
}

/// The line of a frame that lies below what is inside it.
pub fn border_below(inside: Rect) -> Rect {
    Rect { y: inside.bottom(), height: inside.height.min(1), ..inside }
}

/// The scroll position nearest to `previous` that shows row `wanted` of `total`.
pub fn scroll_to(previous: usize, wanted: Option<usize>, total: usize, visible: usize) -> usize {
    let showing =
        wanted.map_or(previous, |row| previous.min(row).max((row + 1).saturating_sub(visible)));
    showing.min(total.saturating_sub(visible))
}
