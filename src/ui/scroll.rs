//! The scroll position of a table, a menu or a page of text.

use std::ops::Range;

/// Remembers from one frame to the next which row of a list is the first in view.
#[derive(Clone, Copy, Default)]
pub struct Scroll {
    first: usize,
}

impl Scroll {
    pub const TOP: Self = Self { first: 0 };
    pub const BOTTOM: Self = Self { first: usize::MAX };

    pub fn move_by(&mut self, rows: isize) {
        self.first = self.first.saturating_add_signed(rows);
    }

    /// Scrolls as little as it takes to bring `row` into a view that is `room` rows high.
    pub fn reveal(&mut self, row: usize, room: usize) {
        self.first = self.first.min(row).max((row + 1).saturating_sub(room));
    }

    /// Returns the rows in view, after scrolling back if the list would end above the bottom.
    pub fn visible(&mut self, total: usize, room: usize) -> Range<usize> {
        self.first = self.first.min(total.saturating_sub(room));
        self.first..total.min(self.first + room)
    }
}
