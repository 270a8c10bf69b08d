//! The graphics that ratatui lacks. Each takes plain data, and knows nothing of the state. Gauges
//! and sparklines are `Line`s, so that they can be cells of a table.

mod area_chart;
mod gauge;
mod limit_strip;
mod line_chart;
mod sparkline;
mod time_axis;

use ratatui::style::{Color, Modifier, Style};

pub use self::area_chart::AreaChart;
pub use self::gauge::gauge;
pub use self::limit_strip::{Limit, LimitStrip};
pub use self::line_chart::LineChart;
pub use self::sparkline::sparkline;
pub use self::time_axis::TimeAxis;

/// The colours that one value is drawn in.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fill {
    pub solid: Color,
    /// Lighter shades of the colour, which only themes in true colour have.
    pub tints: Option<Tints>,
}

impl Fill {
    fn wash(self) -> Color {
        self.tints.map_or(Color::Reset, |tints| tints.wash)
    }
}

/// A colour mixed with more and more of the background. Large areas of the pure colour would glare.
#[derive(Clone, Copy, Debug)]
pub struct Tints {
    pub strong: Color,
    pub medium: Color,
    pub faint: Color,
    /// The background of a chart, which sets it apart from the charts above and below.
    pub wash: Color,
}

/// Block characters, indexed by how many eighths of a cell they fill from the bottom.
const RISING: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

/// The style of a graphic in one colour. In a selected row the graphic keeps the row's background,
/// but turns neither bold nor reversed.
fn ink(color: Color) -> Style {
    Style::new().fg(color).remove_modifier(Modifier::all())
}

#[cfg(test)]
fn lines(widget: impl ratatui::widgets::Widget, columns: u16, rows: u16) -> Vec<String> {
    let mut buffer =
        ratatui::buffer::Buffer::empty(ratatui::layout::Rect::new(0, 0, columns, rows));
    widget.render(buffer.area, &mut buffer);
    let rows = buffer.content.chunks(columns.into());
    rows.map(|row| row.iter().map(|cell| cell.symbol()).collect()).collect()
}
