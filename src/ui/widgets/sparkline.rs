//! A sparkline, which shows a value over time in a single row.

use ratatui::text::{Line, Span};

use super::{Fill, RISING, ink};
use crate::ui::series::Bucket;

/// Draws each column as high as its mean on a scale up to `top`, and lighter if the value dipped
/// below half of the mean. A gap in the data is blank.
pub fn sparkline(columns: &[Option<Bucket>], top: f64, fill: Fill) -> Line<'static> {
    let block = |Bucket { min, mean, .. }| {
        // The lowest block is zero, and the highest leaves a gap to the row above.
        let eighths = 1 + ((f64::from(mean) / top).min(1.0) * 6.0).round() as usize;
        let color = match fill.tints {
            Some(tints) if mean == 0.0 => tints.faint,
            Some(tints) if min < mean / 2.0 => tints.medium,
            Some(tints) => tints.strong,
            None => fill.solid,
        };
        Span::styled(RISING[eighths], ink(color))
    };
    columns.iter().map(|column| column.map_or(Span::raw(" "), block)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_shows_means_and_not_peaks() {
        let column = |mean| Some(Bucket { min: 0.0, mean, max: 100.0 });
        let columns = [column(0.0), column(45.0), None, column(100.0), column(250.0)];
        assert_eq!(sparkline(&columns, 100.0, Fill::default()).to_string(), "▁▄ ▇▇");
    }
}
