//! Our own widgets. Each takes plain data, and knows nothing of the state.

mod border;
mod chart;
mod gauge;
mod limit_strip;
mod sparkline;
mod time_axis;

use ratatui::buffer::Buffer;
use ratatui::layout::Position;
use ratatui::style::{Color, Modifier};

pub use self::border::Border;
pub use self::chart::Chart;
pub use self::gauge::Gauge;
pub use self::limit_strip::{Limit, LimitStrip};
pub use self::sparkline::Sparkline;
pub use self::time_axis::TimeAxis;

/// The colours that one value is drawn in.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fill {
    pub solid: Color,
    /// Only true colour has them.
    pub tints: Option<Tints>,
}

/// A colour mixed with more and more of the background. Large areas of it unmixed would glare.
#[derive(Clone, Copy, Debug)]
pub struct Tints {
    pub strong: Color,
    pub medium: Color,
    pub faint: Color,
}

/// By the eighths of a cell that they fill, from the bottom.
const RISING: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Leaves the cell's background, which may be that of a selected row, unless one is given.
fn put(buffer: &mut Buffer, at: Position, symbol: char, fg: Color, bg: Option<Color>) {
    if let Some(cell) = buffer.cell_mut(at) {
        cell.set_char(symbol);
        cell.fg = fg;
        cell.bg = bg.unwrap_or(cell.bg);
        cell.modifier = Modifier::empty();
    }
}

#[cfg(test)]
fn lines(widget: impl ratatui::widgets::Widget, columns: u16, rows: u16) -> Vec<String> {
    let mut buffer = Buffer::empty(ratatui::layout::Rect::new(0, 0, columns, rows));
    widget.render(buffer.area, &mut buffer);
    let rows = buffer.content.chunks(columns.into());
    rows.map(|row| row.iter().map(|cell| cell.symbol()).collect()).collect()
}
