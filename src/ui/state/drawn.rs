//! What drawing a frame leaves behind for the next frame, and for keys and clicks.

use std::collections::BTreeSet;

use ratatui::layout::Rect;

use super::action::Action;
use super::identity::{GpuKey, RowKey};
use crate::presentation::columns::Column;
use crate::ui::scroll::Scroll;

/// What the last frame turned out to hold: scroll positions, and what lies under the mouse.
#[derive(Clone, Default)]
pub struct Drawn {
    pub targets: Vec<(Rect, Target)>,
    pub gpu_scroll: Scroll,
    pub process_scroll: Scroll,
    /// The selected row's place among those that can be selected, kept after it has ended.
    pub process_row: usize,
    pub sheet_scroll: Scroll,
    pub menu_scroll: Scroll,
    pub dialog_scroll: Scroll,
    pub page: usize,
    /// The metrics that had a chart, and the columns of the process table.
    pub charts: BTreeSet<&'static str>,
    pub columns: Vec<Column>,
}

impl Drawn {
    /// What the next frame starts from.
    pub fn scrolls(&self) -> Self {
        Self { targets: Vec::new(), charts: BTreeSet::new(), columns: Vec::new(), ..*self }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Gpu(GpuKey),
    Row(RowKey),
    Column(Column),
    MenuItem(usize),
    Action(Action),
}
