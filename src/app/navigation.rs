//! Moving between screens and menus, and within them.

use strum::IntoEnumIterator;
use unicode_segmentation::UnicodeSegmentation;

use super::{fleet, selection, setup};
use crate::ui::menus;
use crate::ui::rows::Row;
use crate::ui::scroll::Scroll;
use crate::ui::state::{GpuKey, Menu, MenuKind, Pane, RowKey, Screen, State};

/// How many characters the commands scroll sideways at each key press.
const COMMAND_SCROLL_STEP: isize = 12;

pub fn select_gpu(state: &mut State, key: GpuKey) {
    state.gpu = Some(key);
    state.row = None;
    match state.screen {
        Screen::Job if let Some(job) = state.selected_job() => state.job = Some(job),
        Screen::Job | Screen::Process => show(state, Screen::Overview),
        Screen::Overview | Screen::Gpu(_) => {}
    }
}

pub fn show(state: &mut State, screen: Screen) {
    if let (Screen::Gpu(_), Some(RowKey::Process(process))) = (screen, &state.row) {
        state.gpu = Some(process.gpu.clone());
    }
    state.screen = screen;
    state.drawn.sheet_scroll = Scroll::TOP;
}

pub fn toggle_menu(state: &mut State, kind: MenuKind, cursor: usize) {
    let was_open = state.menu.as_ref().is_some_and(|menu| menu.kind == kind);
    state.menu = (!was_open).then_some(Menu { kind, cursor });
    state.drawn.dialog_scroll = Scroll::TOP;
}

/// Takes one step back: closes the menu, or else leaves the page, or else clears the filters, or
/// else clears the selection, or else returns from a host to the fleet, or else lets the
/// selection of the GPU follow trouble again.
pub fn go_back(state: &mut State) {
    if state.menu.is_some() {
        state.menu = None;
    } else if state.screen != Screen::Overview {
        show(state, Screen::Overview);
    } else if !state.filter.is_empty() || state.only_selected_gpu {
        state.filter.clear();
        state.only_selected_gpu = false;
    } else if state.row.is_some() || !state.marked.is_empty() {
        state.marked.clear();
        state.row = None;
    } else if state.open_host.take().is_none() {
        state.gpu = None;
    }
}

pub fn move_vertically(state: &mut State, distance: isize) {
    let items = state.menu.as_ref().map(|menu| menus::items(state, &menu.kind).len());
    let is_fleet = state.shows_fleet();
    match (&mut state.menu, items) {
        (Some(menu), Some(count @ 1..)) => {
            menu.cursor = menu.cursor.saturating_add_signed(distance).min(count - 1)
        }
        (Some(_), _) => state.drawn.dialog_scroll.move_by(distance),
        (None, _) if is_fleet => _ = fleet::step(state, distance),
        (None, _) if matches!(state.screen, Screen::Overview | Screen::Gpu(Pane::Charts)) => {
            selection::step(state, distance)
        }
        _ => state.drawn.sheet_scroll.move_by(distance),
    }
}

pub fn move_sideways(state: &mut State, direction: isize) {
    match (&state.menu, state.screen) {
        (Some(Menu { kind: kind @ MenuKind::Setup, cursor }), _) => {
            if let Some(item) = menus::items(state, kind).into_iter().nth(*cursor) {
                setup::change(&mut state.settings, item, direction);
            }
        }
        (None, Screen::Gpu(pane)) => {
            show(state, Screen::Gpu(setup::cycle(Pane::iter(), pane, direction)))
        }
        (None, Screen::Overview) if !state.shows_fleet() => {
            let longest = state
                .rows()
                .iter()
                .filter_map(Row::process_ref)
                .map(|process_ref| process_ref.process.short_label().graphemes(true).count())
                .max();
            let furthest = longest.unwrap_or(0).saturating_sub(COMMAND_SCROLL_STEP.unsigned_abs());
            state.command_scroll = state
                .command_scroll
                .saturating_add_signed(direction * COMMAND_SCROLL_STEP)
                .min(furthest);
        }
        _ => {}
    }
}
