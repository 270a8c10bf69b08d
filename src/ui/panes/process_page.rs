//! Everything that is known of one process, above its history.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};

use super::charts::{self, Band};
use super::details::explain;
use super::sheet::Sheet;
use crate::model::Unit;
use crate::presentation::columns::{Column, figure};
use crate::presentation::gaps::Gaps;
use crate::ui::plot::Plot;
use crate::ui::rows::ProcessRef;
use crate::ui::view::{View, border_below};

const SHORTEST_CHARTS: u16 = 5;

pub fn draw(view: &mut View<'_>, area: Rect) {
    let Some(process_ref) = view.state.selected_process() else {
        return view.line(" The process has left the GPU. Esc goes back.", area);
    };
    let chart_rows = (area.height * 2 / 5).max(area.height.saturating_sub(18));
    let chart_rows = if chart_rows >= SHORTEST_CHARTS { chart_rows } else { 0 };
    let [facts, history] = area.layout(&Layout::vertical([Fill(1), Length(chart_rows)]));
    draw_facts(view, facts, process_ref);
    draw_history(view, history, process_ref);
}

fn draw_facts(view: &mut View<'_>, area: Rect, ProcessRef { gpu_ref, process }: ProcessRef<'_>) {
    let gpu = gpu_ref.gpu;
    let cell = |column: Column| column.cell(gpu, process, view.units);
    let mut sheet = Sheet::new(view, area, 14, 2);
    sheet.heading(&format!("Process {} on GPU {}, {}", process.pid, gpu.index, gpu.short_name()));
    sheet.pair("command", &process.label());
    sheet.pair("user", &cell(Column::User));
    if let Some(workload) = &process.workload {
        sheet.pair(&workload.kind.to_string(), &workload.id);
    }
    sheet.pair("busy, memory", &format!("{}, {}", cell(Column::Busy), cell(Column::Memory)));
    sheet.pair("CPU, RAM", &format!("{}, {}", cell(Column::Cpu), cell(Column::HostMemory)));
    if process.system_memory_bytes.get().is_some() {
        sheet.pair("GTT", &cell(Column::SystemMemory));
    }
    if !process.engines.items().is_empty() {
        sheet.heading("Engines");
    }
    for engine in process.engines.items() {
        sheet.pair(&engine.name, &figure(&engine.busy_percent, Unit::Percent, view.units));
    }
    explain(&mut sheet, view, Gaps::of_process(process));
    sheet.draw(view);
}

fn draw_history(view: &mut View<'_>, area: Rect, process_ref: ProcessRef<'_>) {
    let Some((history, window)) = process_ref.history() else { return };
    let fills = view.theme.fills;
    let bands = [
        Band { label: "Busy", plot: Plot::new(&history.busy, window, Unit::Percent, fills.load) },
        Band {
            label: "Memory",
            plot: Plot::new(&history.memory, window, Unit::Bytes, fills.memory),
        },
    ];
    let frame = view.frame();
    let inside = frame.inner(area);
    view.render(frame, area);
    charts::draw_bands(view, inside, border_below(inside), &bands);
}
