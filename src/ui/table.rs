//! The table that lists GPUs and the one that lists processes, built on ratatui's `Table`.
//!
//! A pane names its columns with a type that implements [`TableColumn`], and lists what they
//! [`Claim`] of the width. The table keeps the columns that fit. The pane then hands it the rows
//! that its [`Scroll`](super::scroll::Scroll) has in view.

use ratatui::layout::Constraint::Length;
use ratatui::layout::{Alignment, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets;

use super::state::Target;
use super::text::{fit, width_of};
use super::view::View;

pub trait TableColumn: Copy + PartialEq {
    fn title(self, view: &View<'_>, width: u16) -> Line<'static>;

    fn alignment(self) -> Alignment;

    /// What a click on the column's title means.
    fn target(self) -> Option<Target> {
        None
    }
}

/// A request for width. A column's first claim puts it in the table, and later ones widen it.
pub struct Claim<C> {
    pub column: C,
    pub width: u16,
    pub priority: Priority,
}

#[derive(Clone, Copy)]
pub enum Priority {
    /// The claim is granted even if the table is too narrow for it.
    Always,
    /// The claim is granted if it fits and no earlier claim was refused.
    InTurn,
    /// The claim is granted if it fits, even after a wider one was refused.
    IfItFits,
}

pub struct Table<C> {
    /// The columns from left to right, with their widths.
    pub columns: Vec<(C, u16)>,
    pub has_header: bool,
    gap: u16,
}

pub struct Row {
    pub content: Content,
    /// What a click on the row means.
    pub target: Option<Target>,
    pub is_selected: bool,
}

pub enum Content {
    /// A line for each of the table's columns.
    Cells(Vec<Line<'static>>),
    /// A line across the whole table, such as a heading.
    Across(Line<'static>),
}

impl<C: TableColumn> Table<C> {
    /// Shares `room` among the claims, which come with the most important first. The column
    /// `flexible` then grows or shrinks until the table is exactly as wide as `room`.
    pub fn new(
        claims: impl IntoIterator<Item = Claim<C>>,
        flexible: C,
        room: u16,
        gap: u16,
    ) -> Self {
        let (mut columns, mut refused) = (Vec::<(C, u16)>::new(), Vec::new());
        let mut used = 0;
        for Claim { column, width, priority } in claims {
            let place = columns.iter().position(|&(known, _)| known == column);
            let needed = if place.is_none() && !columns.is_empty() { gap + width } else { width };
            let fits = used + needed <= room;
            let is_granted = match priority {
                Priority::Always => true,
                Priority::InTurn => fits && refused.is_empty(),
                Priority::IfItFits => fits && (place.is_some() || !refused.contains(&column)),
            };
            if !is_granted {
                refused.push(column);
                continue;
            }
            used += needed;
            match place {
                Some(place) => columns[place].1 += width,
                None => columns.push((column, width)),
            }
        }
        if let Some((_, width)) = columns.iter_mut().find(|(column, _)| *column == flexible) {
            *width = (*width + room).saturating_sub(used);
        }
        Self { columns, has_header: true, gap }
    }

    /// Arranges the columns from left to right by a key.
    pub fn ordered_by<K: Ord>(mut self, key: impl Fn(C) -> K) -> Self {
        self.columns.sort_by_key(|&(column, _)| key(column));
        self
    }

    pub fn has(&self, wanted: C) -> bool {
        self.width_of(wanted).is_some()
    }

    pub fn width_of(&self, wanted: C) -> Option<u16> {
        self.columns.iter().find(|&&(column, _)| column == wanted).map(|&(_, width)| width)
    }

    /// The width that the header leaves free after its last title.
    pub fn room_in_header(&self, view: &View<'_>) -> u16 {
        let last = self.columns.last().filter(|(column, _)| column.alignment() == Alignment::Left);
        last.map_or(0, |&(it, width)| width.saturating_sub(width_of(&it.title(view, width)) + 1))
    }

    /// Makes a row's cells by calling `cell` with each column and its width.
    pub fn cells(&self, mut cell: impl FnMut(C, u16) -> Line<'static>) -> Content {
        Content::Cells(self.columns.iter().map(|&(column, width)| cell(column, width)).collect())
    }

    /// Draws the header and the rows, and notes where each of them can be clicked.
    pub fn draw(&self, view: &mut View<'_>, area: Rect, rows: Vec<Row>) {
        let widths = || self.columns.iter().map(|&(_, width)| Length(width));
        let places = area.layout_vec(&Layout::horizontal(widths()).spacing(self.gap));
        let fitted = |cells: Vec<Line<'static>>| {
            let cells = cells.into_iter().zip(&self.columns).zip(&places);
            widgets::Row::new(cells.map(|((cell, (column, _)), place)| {
                fit(cell, place.width).alignment(column.alignment())
            }))
        };

        let mut table = widgets::Table::default().widths(widths()).column_spacing(self.gap);
        let mut lines = area.rows();
        if let Some(header) = self.has_header.then(|| lines.next()).flatten() {
            let titles = self.columns.iter().map(|&(column, width)| column.title(view, width));
            table = table.header(fitted(titles.collect()).style(view.theme.muted.bold()));
            for ((column, _), place) in self.columns.iter().zip(&places) {
                if let Some(target) = column.target() {
                    view.on_click(place.intersection(header), target);
                }
            }
        }

        let (mut body, mut lines_across) = (Vec::new(), Vec::new());
        for (row, line) in rows.into_iter().zip(lines) {
            let style = if row.is_selected { view.theme.selected } else { Style::new() };
            match row.content {
                Content::Cells(cells) => body.push(fitted(cells).style(style)),
                Content::Across(text) => {
                    body.push(fitted(Vec::new()).style(style));
                    lines_across.push((text, line));
                }
            }
            if let Some(target) = row.target {
                view.on_click(line, target);
            }
        }
        view.render(table.rows(body), area);
        // A cell that spans all columns may end short of the area's edge, so these are drawn on
        // top.
        for (text, line) in lines_across {
            view.line(text, line);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Priority::{Always, IfItFits, InTurn};
    use super::*;

    impl TableColumn for char {
        fn title(self, _: &View<'_>, _: u16) -> Line<'static> {
            self.to_string().into()
        }

        fn alignment(self) -> Alignment {
            Alignment::Left
        }
    }

    fn share(claims: &[(char, u16, Priority)], room: u16) -> Vec<(char, u16)> {
        let claim = |&(column, width, priority)| Claim { column, width, priority };
        Table::new(claims.iter().map(claim), 'a', room, 1).columns
    }

    #[test]
    fn claims_in_turn_stop_at_the_first_that_does_not_fit() {
        let claims = [('a', 5, Always), ('b', 6, InTurn), ('c', 2, InTurn)];
        assert_eq!(share(&claims, 16), [('a', 6), ('b', 6), ('c', 2)]);
        assert_eq!(share(&claims, 11), [('a', 11)]);
        assert_eq!(share(&claims, 3), [('a', 3)]);
    }

    #[test]
    fn a_later_claim_widens_a_column_but_never_brings_back_a_refused_one() {
        let claims = [('b', 6), ('c', 2), ('b', 1), ('c', 1)].map(|(c, w)| (c, w, IfItFits));
        assert_eq!(share(&claims, 11), [('b', 7), ('c', 3)]);
        assert_eq!(share(&claims, 5), [('c', 3)]);
    }
}
