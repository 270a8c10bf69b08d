//! Moving through the table of jobs and processes, opening jobs, and marking rows.

use super::setup::toggle;
use crate::ui::fleet::Cell;
use crate::ui::rows::Row;
use crate::ui::state::{RowKey, State};

/// Moves the selection by `distance` rows. With no selection, the first step goes to the first row
/// that uses the selected GPU, if the user chose that GPU or it needs attention.
pub fn step(state: &mut State, distance: isize) {
    let mut rows = state.rows();
    rows.retain(|row| !row.members().is_empty());
    let is_troubled = |gpu_ref| Cell::of(gpu_ref).needs_attention();
    let starts_at_gpu = state.gpu.is_some() || state.selected_gpu().is_some_and(is_troubled);
    let place = match (&state.row, state.selected_gpu()) {
        // After the selected row has gone, go on from where it was.
        (Some(_), _) => rows
            .iter()
            .position(|row| row.key() == state.row)
            .map_or(state.drawn.process_row, |place| place.saturating_add_signed(distance)),
        (None, gpu) => {
            let uses_gpu = |row: &Row<'_>| {
                gpu.is_some_and(|gpu| row.members().iter().any(|it| it.gpu_ref.is_same(gpu)))
            };
            let first = rows.iter().position(uses_gpu).filter(|_| starts_at_gpu).unwrap_or(0);
            first.saturating_add_signed(distance.saturating_sub(distance.signum()))
        }
    };
    let key = rows.get(place).or(rows.last()).and_then(Row::key);
    drop(rows);
    state.row = key;
}

pub fn open_or_close(state: &mut State) {
    let present: Vec<RowKey> = state.rows().iter().filter_map(Row::key).collect();
    state.opened.retain(|key| present.contains(key));
    if let Some(key) = state.row.clone() {
        toggle(&mut state.opened, key, RowKey::eq);
    }
}

/// Marks or unmarks the selected row, and selects the next row.
pub fn mark(state: &mut State) {
    if state.row.is_none() {
        step(state, 1);
    }
    if let Some(key) = state.row.clone() {
        toggle(&mut state.marked, key, RowKey::eq);
    }
    step(state, 1);
}
