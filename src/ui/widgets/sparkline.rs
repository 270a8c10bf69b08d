//! One value over time, in one row.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::Widget;

use super::{Fill, RISING, put};
use crate::ui::history::Bucket;

/// A column is as high as its mean, and lighter if it dipped below half of that.
pub struct Sparkline<'a> {
    pub columns: &'a [Option<Bucket>],
    /// The value at the top of the scale.
    pub top: f64,
    pub fill: Fill,
}

impl Widget for Sparkline<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        for (at, column) in area.positions().take(area.width.into()).zip(self.columns) {
            let Some(Bucket { min, mean, .. }) = *column else { continue };
            // The lowest block is zero, and the highest leaves a gap to the row above.
            let eighths = 1 + ((f64::from(mean) / self.top).min(1.0) * 6.0).round() as usize;
            let color = match self.fill.tints {
                Some(tints) if mean == 0.0 => tints.faint,
                Some(tints) if min < mean / 2.0 => tints.medium,
                Some(tints) => tints.strong,
                None => self.fill.solid,
            };
            put(buffer, at, RISING[eighths.min(7)], color, None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ui::widgets::lines;

    #[test]
    fn it_shows_means_and_not_peaks() {
        let column = |mean| Some(Bucket { min: 0.0, mean, max: 100.0 });
        let columns = [column(0.0), column(45.0), None, column(100.0), column(250.0)];
        let sparkline = Sparkline { columns: &columns, top: 100.0, fill: Fill::default() };
        assert_eq!(lines(sparkline, 5, 1), ["▁▄ ▇▇"]);
    }
}
