//! The page that lists all that is known of a process, above charts of its history.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;

use super::bands::Band;
use super::charts;
use super::details::explain;
use super::server;
use super::sheet::Sheet;
use crate::presentation::columns::{Column, DASH, figure};
use crate::presentation::missing::MissingValues;
use crate::snapshot::tree::ProcessTree;
use crate::snapshot::{Process, Reason, Unit};
use crate::ui::plot::Plot;
use crate::ui::rows::ProcessRef;
use crate::ui::series::{ProcessSeries, Window};
use crate::ui::state::{GpuRef, HostView};
use crate::ui::view::View;

const MAX_INDENT: usize = 12;

pub fn draw(view: &mut View<'_>, area: Rect) {
    let Some(process_ref) = view.state.selected_process() else {
        return view.line(" The process has left the GPU. Esc goes back.", area);
    };
    let ProcessRef { gpu_ref: GpuRef { host, gpu }, process } = process_ref;
    let cell = |column: Column| process_ref.cell(column, view.units);
    let mut sheet = Sheet::new(view, area, 14, 2);
    let rate = server::rate_plot(view, process_ref).map(|plot| Band::new("Tokens/s", plot));
    sheet.bands.extend(rate.into_iter().chain(history(view, process_ref.series(), host)));
    sheet.heading(&format!("Process {} on GPU {}, {}", process.pid, gpu.index, gpu.short_name()));
    sheet.pair("command", &process.label());
    sheet.pair("user, age", &format!("{}, {}", cell(Column::User), cell(Column::Age)));
    surroundings(&mut sheet, process);
    if let Some(workload) = &process.workload {
        sheet.pair(&workload.kind.to_string(), &workload.id);
    }
    sheet.pair("busy, memory", &format!("{}, {}", cell(Column::Busy), cell(Column::Memory)));
    sheet.pair("CPU, RAM", &format!("{}, {}", cell(Column::Cpu), cell(Column::HostMemory)));
    if process.system_memory_bytes.get().is_some() {
        sheet.pair("borrowed RAM", &cell(Column::SystemMemory));
    }
    if let Some(job) = host.snapshot.job_of(process)
        && let Some(verdict) = job.verdict.value()
    {
        sheet.pair("its job", &format!("{}: {}", verdict.word(), verdict.explanation(view.units)));
        verdict.advice.iter().for_each(|advice| sheet.pair("", &format!("→ {advice}")));
    }
    server::describe(&mut sheet, view, process_ref);
    family(&mut sheet, view, &host.snapshot.tree, process);
    if !process.engines.items().is_empty() {
        sheet.heading("Engines");
    }
    for engine in process.engines.items() {
        sheet.pair(&engine.name, &figure(&engine.busy_percent, Unit::Percent, view.units));
    }
    explain(&mut sheet, view, MissingValues::of_process(process));
    sheet.draw(view);
}

fn surroundings(sheet: &mut Sheet<'_>, process: &Process) {
    if let Some(rank) = process.rank {
        sheet.pair("rank", &rank.to_string());
    }
    match process.environment.attempt() {
        Ok(environment) => {
            sheet.pair("directory", environment.directory.as_deref().unwrap_or(DASH));
            for (name, value) in &environment.visible_devices {
                sheet.pair("sees", &format!("{name}={value}"));
            }
        }
        Err(why) if why.reason == Reason::Unsupported => {}
        Err(why) => sheet.pair("directory", &format!("{DASH} {why}")),
    }
}

/// Lists the process's ancestors from the top down, the process itself, and all its descendants.
fn family(sheet: &mut Sheet<'_>, view: &View<'_>, tree: &ProcessTree, process: &Process) {
    let mut ancestors: Vec<&Process> = tree.ancestors(process).collect();
    ancestors.reverse();
    let (above, below) = (ancestors.len(), tree.subtrees(&[process.pid]));
    if below.is_empty() {
        return process
            .parent_pid
            .get()
            .into_iter()
            .for_each(|pid| sheet.pair("parent", &pid.to_string()));
    }
    sheet.heading("Parents and children, with their CPU");
    let below = below.into_iter().map(|(depth, relative)| (above + depth, relative));
    for (depth, relative) in ancestors.into_iter().enumerate().chain(below) {
        let cpu = figure(&relative.cpu_percent, Unit::Percent, view.units);
        let style = if relative.pid == process.pid { view.theme.accent } else { Style::new() };
        let (indent, label) = (" ".repeat(depth.min(MAX_INDENT)), relative.short_label());
        sheet.line(Span::styled(format!("{:>7} {cpu:>5}  {indent}{label}", relative.pid), style));
    }
}

/// The charts of a process's or a job's load and memory, and of its host's CPU.
pub fn history<'a>(
    view: &View<'_>,
    series: Option<(&'a ProcessSeries, Window)>,
    host: &'a HostView,
) -> Vec<Band<'a>> {
    let Some((series, window)) = series else { return Vec::new() };
    let fills = view.theme.fills;
    let own = [
        ("Busy", Plot::new(&series.busy, window, Unit::Percent, fills.load)),
        ("Memory", Plot::new(&series.memory, window, Unit::Bytes, fills.memory)),
    ];
    let own = own.into_iter().map(|(label, plot)| Band::new(label, plot));
    own.chain(charts::cpu_band(view, host, window)).collect()
}
