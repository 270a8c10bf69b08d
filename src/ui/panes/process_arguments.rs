//! The lines below a process on which its arguments go, if they do not fit its row.

use ratatui::text::{Line, Span};

use super::process_columns;
use crate::presentation::columns::Column;
use crate::presentation::text::wrap;
use crate::ui::rows::Row;
use crate::ui::table::Table;
use crate::ui::text::width_of;
use crate::ui::view::View;

const MOST_LINES: usize = 3;
const LEAST_INDENT: u16 = 4;

/// The arguments of a row whose command is cut. A job's processes repeat the job's, so have none.
pub fn cut_off(view: &View<'_>, table: &Table<Column>, row: &Row<'_>) -> Option<String> {
    let width = table.width_of(Column::Command)?;
    let row_of_run = Some(row).filter(|row| !matches!(row, Row::Member(_)));
    let process = row_of_run.filter(|_| view.state.command_scroll == 0)?.process_ref()?.process;
    let mut command = process_columns::command(view, row, process);
    let is_cut = width_of(&command) > width;
    command.spans.pop();
    let text = match width_of(&command) > width {
        true => process.short_label(),
        false => process.program_and_arguments().1.into(),
    };
    is_cut.then_some(text)
}

/// Shares `spare` lines among the rows whose command is cut, and returns each row's lines. They
/// start below the command, or further left if they are long.
pub fn lines(
    view: &View<'_>,
    table: &Table<Column>,
    rows: &[Row<'_>],
    mut spare: usize,
    width: u16,
) -> Vec<Vec<Line<'static>>> {
    let texts =
        Vec::from_iter(rows.iter().map(|row| (spare > 0).then(|| cut_off(view, table, row))?));
    let each = (spare / texts.iter().flatten().count().max(1)).clamp(1, MOST_LINES);
    let command_width = table.width_of(Column::Command).unwrap_or(0);
    let mut wrapped = |text: String| {
        let parts = wrap(&text, width.saturating_sub(LEAST_INDENT));
        // Arguments that would be cut here too stay in their row, which shows those that differ.
        if parts.len() > each.min(spare) {
            return Vec::new();
        }
        spare -= parts.len();
        let widest = parts.iter().map(|part| width_of(&**part)).fold(command_width, u16::max);
        let indent = " ".repeat(width.saturating_sub(widest).into());
        let line = |part| Span::styled(format!("{indent}{part}"), view.theme.muted).into();
        parts.into_iter().map(line).collect()
    };
    texts.into_iter().map(|text| text.map(&mut wrapped).unwrap_or_default()).collect()
}
