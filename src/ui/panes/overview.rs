//! The main screen, with all GPUs above their processes.

mod layout;

use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use self::layout::{Needs, Plan};
use super::card::{self, CardRow};
use super::{bands, charts, gpu_table, process_table, quiet, sidebar};
use crate::config::settings::CPU_CHART;
use crate::ui::state::{GpuRef, State};
use crate::ui::status::{Status, headline};
use crate::ui::view::View;

pub fn draw(view: &mut View<'_>, body: Rect) {
    let state = view.state;
    let (with_cards, quiet) = quiet::divide(state);
    let quiet_lines = quiet::lines(state, &quiet);
    let cpu = state.selected_gpu().filter(|_| state.charts().contains(&CPU_CHART));
    let cpu = cpu.and_then(|gpu_ref| charts::band(view, gpu_ref, CPU_CHART));
    let rows = state.look.processes.then(|| state.unfiltered_rows());
    let cut_commands = || rows.as_ref().map_or(0, |it| process_table::cut_commands(view, it, body));
    let needs = Needs {
        cards: with_cards.len(),
        quiet: quiet.len(),
        quiet_lines: quiet_lines.len(),
        other_rows: gpu_table::entries(state).len() - with_cards.len() - quiet.len(),
        processes: rows.as_ref().map(|rows| process_table::wanted_rows(state, rows)),
        charts: !state.charts().is_empty(),
        cpu: cpu.is_some(),
    };
    let (plan, below) = layout::plan(body, needs, cut_commands);
    match plan {
        Plan::Cards { grid, host, quiet } => {
            draw_cards(view, &grid, &with_cards);
            if !host.is_empty() {
                bands::draw_framed(view, host, "", cpu.as_slice());
                view.drawn.charts.insert(CPU_CHART);
            }
            quiet::draw(view, quiet, &quiet_lines);
        }
        Plan::Sidebar { area, rows_each } => sidebar::draw(view, area, rows_each, &quiet),
        Plan::RowsAndCard { rows, card } => {
            gpu_table::draw(view, rows, &[]);
            state.selected_gpu().into_iter().for_each(|it| card::draw_alone(view, card, it));
        }
        Plan::RowsAndHeadline { rows, quiet: lines, headline, chart } => {
            gpu_table::draw(view, rows, if lines.is_empty() { &[] } else { &quiet });
            quiet::draw(view, lines, &quiet_lines);
            selected_headline(view, headline);
            let chart = chart.inner(Margin::new(1, 0));
            state.selected_gpu().into_iter().for_each(|it| charts::draw_unframed(view, chart, it));
        }
    }
    if state.look.processes {
        process_table::draw(view, below);
    }
}

fn draw_cards(view: &mut View<'_>, grid: &[Vec<Rect>], gpu_refs: &[GpuRef<'_>]) {
    let columns = grid.first().map_or(1, Vec::len);
    for (areas, in_row) in grid.iter().zip(gpu_refs.chunks(columns)) {
        let mut row = CardRow::of(view, in_row);
        if gpu_refs.len() > 1 {
            row.charts = row.charts.without_cpu();
        }
        for (&area, &gpu_ref) in areas.iter().zip(in_row) {
            let advice = advice_once(view.state, gpu_refs, gpu_ref);
            card::draw(view, area, gpu_ref, &row, advice.as_deref());
        }
    }
}

/// Advice that several cards have stands on the selected one, or else on the first. The others
/// point there if they need attention.
fn advice_once(state: &State, all: &[GpuRef<'_>], gpu_ref: GpuRef<'_>) -> Option<String> {
    let advice = gpu_ref.gpu.advice()?;
    let mut candidates = state.selected_gpu().into_iter().chain(all.iter().copied());
    let is_on_card = |it: &GpuRef<'_>| all.iter().any(|card| card.is_same(*it));
    let holder = candidates.find(|it| it.gpu.advice() == Some(advice) && is_on_card(it))?;
    match holder.is_same(gpu_ref) {
        true => Some(advice.into()),
        false => Status::of(gpu_ref)
            .needs_attention()
            .then(|| format!("as for {}", state.title_of(holder))),
    }
}

/// Draws the evidence and the advice for the selected GPU. The verdict's word is in the GPU's row.
pub fn selected_headline(view: &mut View<'_>, area: Rect) {
    let state = view.state;
    state.selected_gpu().into_iter().for_each(|gpu_ref| draw_headline(view, area, gpu_ref));
}

pub fn draw_headline(view: &mut View<'_>, area: Rect, gpu_ref: GpuRef<'_>) {
    let (state, theme) = (view.state, view.theme);
    let area = area.inner(Margin::new(1, 0));
    let style = Status::of(gpu_ref).level.style(&theme).reversed();
    let title = state.has_several_gpus().then(|| format!(" {} ", state.title_of(gpu_ref)));
    let lead = Line::from_iter(title.map(|title| Span::styled(title, style)));
    let lines = headline(lead, gpu_ref.gpu, gpu_ref.gpu.advice(), view.units, area.as_size());
    view.render(Paragraph::new(lines), area);
}
