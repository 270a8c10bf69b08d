//! A gauge, which shows a share of a whole as a bar.

use ratatui::text::{Line, Span};

use super::{Fill, ink};

/// Draws a bar from squares, so that rows of gauges stay apart and none is mistaken for a chart.
pub fn gauge(fraction: f64, fill: Fill, width: u16) -> Line<'static> {
    let filled = ((fraction * f64::from(width)).round() as u16).min(width);
    let (empty, empty_color) = match fill.tints {
        Some(tints) => ("■", tints.faint),
        None => ("·", fill.solid),
    };
    Line::from_iter([
        Span::styled("■".repeat(filled.into()), ink(fill.solid)),
        Span::styled(empty.repeat((width - filled).into()), ink(empty_color)),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_fills_its_share_and_never_more_than_its_room() {
        let bar = |fraction| gauge(fraction, Fill::default(), 4).to_string();
        assert_eq!([0.0, 0.5, 1.2, -1.0].map(bar), ["····", "■■··", "■■■■", "····"]);
    }
}
