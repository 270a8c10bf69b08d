//! A share of a whole, as a bar.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::Widget;

use super::{Fill, put};

/// Of squares, so that rows of gauges stay apart, and none is taken for a chart.
pub struct Gauge {
    pub fraction: f64,
    pub fill: Fill,
}

impl Widget for Gauge {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let filled = (self.fraction * f64::from(area.width)).round() as usize;
        for (column, at) in area.positions().take(area.width.into()).enumerate() {
            let (symbol, color) = match self.fill.tints {
                _ if column < filled => ('■', self.fill.solid),
                Some(tints) => ('■', tints.faint),
                None => ('·', self.fill.solid),
            };
            put(buffer, at, symbol, color, None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ui::widgets::lines;

    #[test]
    fn it_fills_its_share_and_never_more_than_its_room() {
        let bar = |fraction| lines(Gauge { fraction, fill: Fill::default() }, 4, 1).remove(0);
        assert_eq!([0.0, 0.5, 1.2, -1.0].map(bar), ["····", "■■··", "■■■■", "····"]);
    }
}
