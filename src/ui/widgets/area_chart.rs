//! A chart that shows a value over time as a filled area.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::Span;
use ratatui::widgets::Widget;

use super::{Fill, RISING, Tints, ink};
use crate::ui::series::Bucket;

/// A column is strong up to its minimum, lighter up to its mean, and faint up to its peak. Without
/// tints, the column gets narrower instead of lighter. Zero is a line along the bottom, and a gap
/// in the data is blank.
pub struct AreaChart<'a> {
    pub columns: &'a [Option<Bucket>],
    /// The value at the top of the scale.
    pub top: f64,
    pub fill: Fill,
}

/// How many eighths of a cell lie under each of a column's three levels.
#[derive(Clone, Copy)]
struct Eighths {
    min: usize,
    mean: usize,
    max: usize,
}

impl AreaChart<'_> {
    /// Samples for a legend, of how a column looks up to its mean and up to its minimum.
    pub fn swatches(fill: Fill) -> [Span<'static>; 2] {
        match fill.tints {
            Some(tints) => [tints.medium, tints.strong].map(|color| Span::styled("■", ink(color))),
            None => ["▊", "█"].map(|symbol| Span::styled(symbol, ink(fill.solid))),
        }
    }
}

impl Widget for AreaChart<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        buffer.set_style(area, Style::new().bg(self.fill.wash()));
        // The last eighth stays empty, to keep a full chart apart from the one above it.
        let full = f64::from(area.height) * 8.0 - 1.0;
        let level = |value: f32| ((f64::from(value) / self.top).min(1.0) * full).round() as usize;
        for (x, column) in (area.x..area.right()).zip(self.columns) {
            let Some(bucket) = column else { continue };
            let [min, mean, max] = [bucket.min, bucket.mean, bucket.max].map(level);
            let rows = (area.y..area.bottom()).rev().enumerate();
            for (row, y) in rows.take(max.div_ceil(8).max(1)) {
                let part = |level: usize| level.saturating_sub(row * 8).min(8);
                let cell = Eighths { min: part(min), mean: part(mean), max: part(max).max(1) };
                let (symbol, fg, bg) = match self.fill.tints {
                    Some(tints) => cell.tinted(tints),
                    None => (cell.by_width(row == 0), self.fill.solid, None),
                };
                buffer[(x, y)].set_symbol(symbol).set_style(Style { bg, ..ink(fg) });
            }
        }
    }
}

impl Eighths {
    /// The symbol, foreground and background of a cell. A cell has only two colours, so where all
    /// three levels fall into it, only the mean is drawn exactly.
    fn tinted(
        self,
        Tints { strong, medium, faint, .. }: Tints,
    ) -> (&'static str, Color, Option<Color>) {
        match self {
            Self { min: 8, .. } => ("█", strong, None),
            Self { min: 0, mean: 8, .. } => ("█", medium, None),
            Self { min, mean: 8, .. } => (RISING[min], strong, Some(medium)),
            Self { mean: 0, max, .. } => (RISING[max], faint, None),
            Self { min, mean, max } => {
                let under_mean = if min * 2 >= mean { strong } else { medium };
                (RISING[mean], under_mean, (max == 8).then_some(faint))
            }
        }
    }

    fn by_width(self, is_bottom: bool) -> &'static str {
        match self {
            Self { min: 0..4, mean: 8, .. } => "▊",
            Self { mean: 0, max: 4.., .. } => "│",
            Self { mean: 0, .. } if is_bottom => RISING[1],
            Self { mean, .. } => RISING[mean],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ui::widgets::lines;

    const COLUMNS: [Option<Bucket>; 5] = [
        Some(Bucket { min: 100.0, mean: 100.0, max: 100.0 }),
        // The second column is a GPU that works 45% of the time, and the third is a brief stutter.
        Some(Bucket { min: 0.0, mean: 45.0, max: 100.0 }),
        Some(Bucket { min: 25.0, mean: 95.0, max: 100.0 }),
        None,
        Some(Bucket { min: 0.0, mean: 0.0, max: 0.0 }),
    ];

    #[test]
    fn bursts_stutters_gaps_and_zero_all_differ_from_full_load_without_colour() {
        let chart = AreaChart { columns: &COLUMNS, top: 100.0, fill: Fill::default() };
        assert_eq!(lines(chart, 5, 4), ["▇│▅  ", "█│▊  ", "█▆▊  ", "█▊█ ▁"]);
    }

    #[test]
    fn with_tints_the_three_levels_are_solid_blocks_in_three_colours() {
        let (strong, medium, faint) = (Color::Red, Color::Green, Color::Blue);
        let fill = Fill {
            solid: Color::Reset,
            tints: Some(Tints { strong, medium, faint, wash: Color::Reset }),
        };
        let mut buffer = Buffer::empty(Rect::new(0, 0, 5, 4));
        AreaChart { columns: &COLUMNS, top: 100.0, fill }.render(buffer.area, &mut buffer);
        let column = |x| [3, 2, 1, 0].map(|y| (buffer[(x, y)].symbol(), buffer[(x, y)].fg));
        assert_eq!(column(1), [("█", medium), ("▆", medium), ("█", faint), ("▇", faint)]);
        assert_eq!(column(2), [("█", strong), ("█", medium), ("█", medium), ("▅", medium)]);
    }
}
