//! A chart that shows a value over time as a line of Braille dots.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::Widget;
use ratatui::widgets::canvas::{Canvas, Context, Line};

use super::Fill;
use crate::ui::series::Bucket;

/// The line joins the columns' means, and spans each column from its minimum to its peak, so that
/// no dip is lost. A gap in the data is blank.
pub struct LineChart<'a> {
    pub columns: &'a [Option<Bucket>],
    /// The values at the bottom and at the top.
    pub range: [f64; 2],
    pub fill: Fill,
}

impl LineChart<'_> {
    pub const COLUMNS_PER_CELL: u16 = 2;
}

impl Widget for LineChart<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let [bottom, top] = self.range;
        let height = |value: f32| f64::from(value).max(bottom).min(top);
        let paint = |context: &mut Context<'_>| {
            let mut before = None;
            for (x, column) in (0..).map(f64::from).zip(self.columns) {
                if let Some(Bucket { min, mean, max }) = *column {
                    let low = height(min.min(before.unwrap_or(mean)));
                    let high = height(max.max(before.unwrap_or(mean)));
                    context.draw(&Line::new(x, low, x, high, self.fill.solid));
                }
                before = column.map(|bucket| bucket.mean);
            }
        };
        let last = self.columns.len().saturating_sub(1) as f64;
        Canvas::default()
            .background_color(self.fill.wash())
            .x_bounds([0.0, last])
            .y_bounds(self.range)
            .paint(paint)
            .render(area, buffer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ui::widgets::lines;

    #[test]
    fn a_step_is_joined_a_dip_is_kept_and_a_gap_is_blank() {
        let [low, high] = [60.0, 70.0].map(Bucket::of);
        let dip = high.widened(&[60.0]);
        let columns = [low, low, high, high, high, dip].map(Some);
        let columns = &[&columns[..], &[None, None, Some(high), Some(high)]].concat();
        let chart = LineChart { columns, range: [60.0, 70.0], fill: Fill::default() };
        assert_eq!(lines(chart, 5, 1), ["⣀⡏⢹ ⠉"]);
    }
}
