//! A strip under a GPU's charts that shows when heat or power held the GPU back.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::Widget;

#[derive(Clone, Copy, PartialEq)]
pub enum Limit {
    Heat,
    Power,
}

/// Draws each limit as its own kind of line, and writes its name at its longest stretch.
pub struct LimitStrip<'a> {
    pub columns: &'a [Option<Limit>],
    pub heat: Style,
    pub power: Style,
}

impl Widget for LimitStrip<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let mut stretches = Vec::new();
        let mut x = area.x;
        for run in self.columns.chunk_by(PartialEq::eq) {
            let stretch = Rect { x, width: run.len() as u16, ..area }.intersection(area);
            stretches.extend(run[0].map(|limit| (limit, stretch)));
            x = stretch.right();
        }
        let look = |limit| match limit {
            Limit::Heat => ("━", " heat ", self.heat),
            Limit::Power => ("═", " power ", self.power),
        };
        for &(limit, stretch) in &stretches {
            let (line, _, style) = look(limit);
            Span::styled(line.repeat(stretch.width.into()), style).render(stretch, buffer);
        }
        for limit in [Limit::Power, Limit::Heat] {
            let (_, name, style) = look(limit);
            let own = stretches.iter().filter(|(of, _)| *of == limit).map(|&(_, stretch)| stretch);
            let Some(longest) = own.max_by_key(|stretch| stretch.width) else { continue };
            let width = name.len() as u16;
            // The name goes inside the stretch if both ends stay in sight, and otherwise beside it.
            let x = match longest.width.checked_sub(width + 2) {
                Some(spare) => longest.x + 1 + spare / 2,
                None if longest.x >= area.x + width => longest.x - width,
                None => longest.right(),
            };
            Span::styled(name, style).render(Rect { x, width, ..area }.intersection(area), buffer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ui::widgets::lines;

    #[test]
    fn a_long_stretch_has_its_name_within_and_a_short_one_beside() {
        let runs = [(Some(Limit::Power), 11), (None, 8), (Some(Limit::Heat), 2)];
        let columns = runs.map(|(limit, count)| vec![limit; count]).concat();
        let strip = LimitStrip { columns: &columns, heat: Style::new(), power: Style::new() };
        assert_eq!(lines(strip, 21, 1), ["══ power ══   heat ━━"]);
    }
}
