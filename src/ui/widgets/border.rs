//! A rounded border.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::Widget;

/// ratatui's `Block` also goes over every cell inside, which is most of the screen.
pub struct Border(pub Style);

impl Widget for Border {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let (left, top) = (area.left(), area.top());
        let (right, bottom) = (area.right().saturating_sub(1), area.bottom().saturating_sub(1));
        let mut put = |x, y, symbol| {
            if let Some(cell) = buffer.cell_mut((x, y)) {
                cell.set_symbol(symbol).set_style(self.0);
            }
        };
        for x in left..right {
            put(x, top, "─");
            put(x, bottom, "─");
        }
        for y in top..bottom {
            put(left, y, "│");
            put(right, y, "│");
        }
        put(right, bottom, "╯");
        put(right, top, "╮");
        put(left, bottom, "╰");
        put(left, top, "╭");
    }
}
