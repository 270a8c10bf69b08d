//! Lays out plain text in columns, for the tables that commands print.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use super::text::{cut, wrap};

const GAP: &str = "  ";
/// The widest that a column gets. A longer cell shifts the rest of its own row, and no other row.
const MAX_COLUMN: usize = 120;
/// The width that the last column should keep in a narrow terminal, if its text is that long.
const MIN_LAST_COLUMN: usize = 20;
/// A narrower last column is cut, as wrapping would break most of its words.
const MIN_WRAPPED_COLUMN: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}

/// What to do with a row's last cell when it is too long.
#[derive(Clone, Copy)]
pub enum Overflow {
    Cut,
    Wrap,
}

pub struct Table {
    aligns: Vec<Align>,
    rows: Vec<Vec<String>>,
    limit: Option<(usize, Overflow)>,
}

impl Table {
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, Align)>) -> Self {
        let (headers, aligns) =
            columns.into_iter().map(|(header, align)| (header.to_owned(), align)).unzip();
        Self { aligns, rows: vec![headers], limit: None }
    }

    pub fn headless(aligns: impl IntoIterator<Item = Align>) -> Self {
        Self::new(aligns.into_iter().map(|align| ("", align)))
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }

    pub fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }

    /// Returns the header and then each row, as the cells of the columns that are not empty.
    pub fn cells(&self) -> impl Iterator<Item = Vec<(&str, Align)>> {
        let shown = Vec::from_iter(self.widths().into_iter().zip(&self.aligns).enumerate());
        self.rows.iter().map(move |row| {
            let shown = shown.iter().filter(|(_, (width, _))| width.is_some());
            shown
                .map(|&(column, (_, &align))| (row.get(column).map_or("", |it| &**it), align))
                .collect()
        })
    }

    /// Keeps the table within `width`. The columns with the headers in `spare` are dropped in that
    /// order until it fits.
    pub fn fit(mut self, width: Option<u16>, spare: &[&str], overflow: Overflow) -> Self {
        let Some(width) = width.map(usize::from) else { return self };
        for header in spare {
            let widths = self.widths();
            let last = widths.last().copied().flatten().unwrap_or(0);
            if start_of_last(&widths) + last.min(MIN_LAST_COLUMN) <= width {
                break;
            }
            if let Some(column) = self.rows[0].iter().position(|own| own == header) {
                self.rows.iter_mut().filter_map(|row| row.get_mut(column)).for_each(String::clear);
            }
        }
        let can_wrap = start_of_last(&self.widths()) + MIN_WRAPPED_COLUMN <= width;
        Self { limit: Some((width, if can_wrap { overflow } else { Overflow::Cut })), ..self }
    }

    /// Has `shorten` rewrite each last cell that is too long for a table that has been fitted. It is
    /// given the row's index, the cell and its room.
    pub fn shorten_last(mut self, shorten: impl Fn(usize, &str, usize) -> String) -> Self {
        let Some((width, _)) = self.limit else { return self };
        let room = width.saturating_sub(start_of_last(&self.widths()));
        let cells = self.rows.iter_mut().skip(1).filter_map(|row| row.last_mut()).enumerate();
        for (row, cell) in cells.filter(|(_, cell)| cell.width() > room) {
            *cell = shorten(row, cell, room);
        }
        self
    }

    /// The width of each column. A column whose cells are all empty has no width, and is left out.
    fn widths(&self) -> Vec<Option<usize>> {
        let width_of = |column: usize| {
            let widths =
                || self.rows.iter().map(move |row| row.get(column).map_or(0, |cell| cell.width()));
            let widest = widths().max().filter(|_| widths().skip(1).any(|width| width > 0))?;
            Some(widest.min(MAX_COLUMN))
        };
        (0..self.aligns.len()).map(width_of).collect()
    }

    fn line(&self, row: &[String], widths: &[Option<usize>]) -> String {
        let mut line = String::new();
        for ((cell, width), align) in row.iter().zip(widths).zip(&self.aligns) {
            let Some(width) = width else { continue };
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            line.extend(match align {
                Align::Left => [cell, &padding, GAP],
                Align::Right => [&padding, cell, GAP],
            });
        }
        line
    }
}

fn start_of_last(widths: &[Option<usize>]) -> usize {
    widths.iter().rev().skip(1).flatten().map(|width| width + GAP.len()).sum()
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths = self.widths();
        let mut write = |row: &[String]| match (self.line(row, &widths).trim_end(), self.limit) {
            ("", _) => Ok(()),
            (line, Some((width, _))) => writeln!(f, "{}", cut(line, width)),
            (line, None) => writeln!(f, "{line}"),
        };
        for row in &self.rows {
            let (Some((width, Overflow::Wrap)), [leading @ .., last]) = (self.limit, &row[..])
            else {
                write(row)?;
                continue;
            };
            let mut leading = leading.to_vec();
            for part in wrap(last, width.saturating_sub(start_of_last(&widths)) as u16) {
                write(&[&leading[..], &[part]].concat())?;
                leading.fill(String::new());
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(rows: &[[&str; 3]]) -> Table {
        let mut table = Table::new(["A", "B", "C"].map(|header| (header, Align::Left)));
        rows.iter().for_each(|row| table.row(row.map(String::from)));
        table
    }

    #[test]
    fn a_narrow_table_gives_up_spare_columns_and_then_cuts_or_wraps() {
        let fitted = |width, overflow| {
            table(&[["1", "2", "rather long words"]]).fit(Some(width), &["B"], overflow).to_string()
        };
        assert_eq!(fitted(23, Overflow::Cut), "A  B  C\n1  2  rather long words\n");
        assert_eq!(fitted(22, Overflow::Cut), "A  C\n1  rather long words\n");
        assert_eq!(fitted(15, Overflow::Cut), "A  C\n1  rather long…\n");
        assert_eq!(fitted(15, Overflow::Wrap), "A  C\n1  rather long\n   words\n");
        assert_eq!(fitted(9, Overflow::Wrap), "A  C\n1  rathe…\n");
    }

    #[test]
    fn one_long_cell_stays_whole_and_pads_no_other() {
        let long = "x".repeat(8000);
        let text = table(&[[&long, "2", "3"], ["1", "2", "3"]]).to_string();
        assert!(text.contains(&long) && text.len() < 9000);
    }
}
