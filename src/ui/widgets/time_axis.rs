//! The labels of a time axis, which are written over a line that is already drawn.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::Widget;

use crate::snapshot::units::span;

const COLUMNS_PER_LABEL: u16 = 14;

pub struct TimeAxis {
    pub seconds: u32,
    pub style: Style,
}

impl Widget for TimeAxis {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let is_round = |step: u32| step.is_multiple_of(60) || 60u32.is_multiple_of(step);
        let fits = |&parts: &u16| {
            parts * COLUMNS_PER_LABEL <= area.width
                && self.seconds.is_multiple_of(parts.into())
                && is_round(self.seconds / u32::from(parts))
        };
        let parts = [5, 4, 3, 2].into_iter().find(fits).unwrap_or(1);
        for part in 0..=parts {
            let ago = self.seconds * u32::from(parts - part) / u32::from(parts);
            let label = if ago == 0 { " now ".into() } else { format!(" -{} ", span(ago.into())) };
            let width = label.len() as u16;
            let x = area.x + area.width.saturating_sub(width) * part / parts;
            Span::styled(label, self.style)
                .render(Rect { x, width, ..area }.intersection(area), buffer);
        }
    }
}
