//! Keeps the selection on the GPU that most needs attention, until the user chooses one.

use super::fleet::{Cell, Urgency};
use super::state::{GpuRef, Screen, State};
use crate::snapshot::GpuKind;

/// What makes a GPU worth a look, with the weightiest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Interest {
    urgency: Urgency,
    lags: bool,
    works: bool,
    has_job: bool,
    is_discrete: bool,
}

impl Interest {
    fn of(gpu_ref: GpuRef<'_>) -> Self {
        let (cell, gpu) = (Cell::of(gpu_ref), gpu_ref.gpu);
        let works = matches!(cell, Cell::Working(_));
        Self {
            urgency: cell.urgency(),
            lags: gpu.lags(),
            works,
            has_job: gpu.has_compute_job(),
            is_discrete: works && gpu.kind == GpuKind::Discrete,
        }
    }
}

/// Moves the suggestion only to a GPU of more interest, so that equals do not take turns. The
/// suggestion stays put while the user is working with the selection.
pub fn follow(state: &mut State) {
    let is_in_use = state.screen != Screen::Overview
        || state.menu.is_some()
        || state.row.is_some()
        || state.only_selected_gpu;
    if is_in_use || state.shows_fleet() || state.chosen_gpu().is_some() {
        return;
    }
    let candidates = state.selected_gpu().into_iter().chain(state.gpu_refs());
    let best = candidates.min_by_key(|&gpu_ref| std::cmp::Reverse(Interest::of(gpu_ref)));
    state.suggested_gpu = best.map(GpuRef::key);
}
