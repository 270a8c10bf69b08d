//! The `View`, through which every pane reads the state and draws.

use ratatui::buffer::Buffer;
use ratatui::layout::{Rect, Size};
use ratatui::style::{Color, Style};
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Padding, Widget};

use super::state::{Drawn, State, Target};
use super::text::fit;
use super::theme::Theme;
use crate::snapshot::units::Units;

/// The columns and rows that the border and the padding of [`View::frame`] take.
pub const FRAME: Size = Size::new(4, 2);

/// The buffer of the frame that is being drawn, with all that a pane needs to draw into it.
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

    /// Draws a line on the first row of `area`, and cuts it with a mark if it is too long.
    pub fn line<'l>(&mut self, line: impl Into<Line<'l>>, area: Rect) {
        self.render(fit(line.into(), area.width), area);
    }

    /// Draws a rounded border with titles on it, and returns the area inside its padding.
    pub fn frame<'l>(
        &mut self,
        area: Rect,
        style: Style,
        titles: impl IntoIterator<Item = Line<'l>>,
    ) -> Rect {
        let block = Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(style)
            // Without the reset, titles would inherit the border's style.
            .title_style(Style::reset())
            .padding(Padding::horizontal(1));
        let inside = block.inner(area);
        self.render(titles.into_iter().fold(block, Block::title), area);
        inside
    }

    /// Notes that a click within `area` means `target`. Later targets cover earlier ones.
    pub fn on_click(&mut self, area: Rect, target: Target) {
        self.drawn.targets.push((area, target));
    }

    /// Ends the frame. Cells without colours get the theme's base colours, and characters that the
    /// terminal lacks are replaced.
    pub fn finish(self) -> Drawn {
        let base = self.theme.base;
        for cell in &mut self.buffer.content {
            self.state.look.glyphs.fold(cell);
            if cell.fg == Color::Reset {
                cell.fg = base.fg.unwrap_or_default();
            }
            if cell.bg == Color::Reset {
                cell.bg = base.bg.unwrap_or_default();
            }
        }
        self.drawn
    }
}

/// The part of a frame's bottom border that lies below the area `inside` the frame.
pub fn border_below(inside: Rect) -> Rect {
    Rect { y: inside.bottom(), height: inside.height.min(1), ..inside }
}
