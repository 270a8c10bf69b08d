//! The labels of a time axis, which are written over a line that is already drawn.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::Widget;

use crate::snapshot::units::span;

const COLUMNS_PER_LABEL: u32 = 14;
/// The seconds that may lie between two labels.
const STEPS: [u32; 9] = [5, 10, 15, 30, 60, 120, 300, 600, 1800];

pub struct TimeAxis {
    pub seconds: u32,
    pub style: Style,
}

impl Widget for TimeAxis {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let (seconds, columns) = (self.seconds.max(1), u32::from(area.width));
        let is_wide = |&step: &u32| step * columns >= COLUMNS_PER_LABEL * seconds;
        let step = STEPS.into_iter().find(is_wide).unwrap_or(seconds).min(seconds);
        for ago in (0..=seconds).step_by(step as usize) {
            let label = if ago == 0 { " now ".into() } else { format!(" -{} ", span(ago.into())) };
            let width = label.len() as u16;
            let middle = (columns * (seconds - ago) / seconds) as u16;
            let x = area.x + middle.saturating_sub(width / 2).min(area.width.saturating_sub(width));
            Span::styled(label, self.style)
                .render(Rect { x, width, ..area }.intersection(area), buffer);
        }
    }
}
