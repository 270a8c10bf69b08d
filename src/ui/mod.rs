//! Draws the live view. Nothing in this module does I/O.
//!
//! `app` keeps a [`State`], which holds each host's newest snapshot, the `series` of recent values,
//! and the user's choices. [`draw`] divides the screen among the `panes`. Each pane reads the
//! state, and renders ratatui's widgets and our own `widgets` through a `View`. What the panes
//! learn on the way, such as scroll positions and what lies under the mouse, returns to `app` as
//! `Drawn`.

pub mod fleet;
pub mod glyphs;
pub mod keys;
pub mod menus;
mod panes;
mod plot;
pub mod rows;
mod scale;
pub mod scroll;
pub mod series;
pub mod state;
mod status;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod theme;
mod trouble;
mod view;
mod widgets;

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};

use self::panes::{
    dialogs, footer, gpu_page, header, job_page, no_gpus, overview, process_page, strip,
};
use self::state::{Screen, State};
use self::view::View;

/// A screen up to this height is a strip: the header and the footer give their rows to the GPUs.
const TALLEST_STRIP: u16 = 7;

/// Draws a whole frame into an empty buffer, and leaves what it held in the state.
pub fn draw(buffer: &mut Buffer, state: &mut State) {
    let area = buffer.area;
    let is_strip = area.height <= TALLEST_STRIP;
    let (bar, message) = (u16::from(!is_strip), footer::message_rows(state, area));
    let heights =
        [Length(bar), Fill(1), Length(message), Length(bar.max(state.prompt.is_some().into()))];
    let [top, body, message, bottom] = area.layout(&Layout::vertical(heights));
    // A message must not switch the view, so its rows count as room.
    state.is_crowded = !is_strip && panes::fleet::is_needed(state, body.union(message));
    trouble::follow(state);
    let mut view = View::new(buffer, state);
    header::draw(&mut view, top);
    draw_screen(&mut view, body, is_strip);
    dialogs::draw(&mut view, body);
    footer::draw_message(&mut view, message);
    footer::draw(&mut view, bottom);
    state.drawn = view.finish();
}

fn draw_screen(view: &mut View<'_>, body: Rect, is_strip: bool) {
    let state = view.state;
    match (state.screen, state.selected_gpu()) {
        (_, None) if state.hosts().len() <= 1 => no_gpus::draw(view, body),
        (Screen::Gpu(pane), Some(gpu_ref)) => gpu_page::draw(view, body, gpu_ref, pane),
        (Screen::Process, _) => process_page::draw(view, body),
        (Screen::Job, _) => job_page::draw(view, body),
        _ if is_strip => strip::draw(view, body),
        _ if state.shows_fleet() => panes::fleet::draw(view, body),
        _ => overview::draw(view, body),
    }
}
