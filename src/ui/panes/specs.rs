//! The spec sheet, which says what one GPU can do at best.

use ratatui::layout::Rect;
use ratatui::style::Style;
use strum::IntoEnumIterator;

use super::bands::Band;
use super::charts;
use super::sheet::Sheet;
use crate::presentation::columns::DASH;
use crate::snapshot::Unit;
use crate::specs::{Spec, Specs};
use crate::ui::plot::Plot;
use crate::ui::state::GpuRef;
use crate::ui::view::View;

pub fn draw(view: &mut View<'_>, area: Rect, gpu_ref: GpuRef<'_>) {
    let specs = Specs::of(gpu_ref.gpu, &view.state.spec_files);
    let mut sheet = Sheet::new(view, area, 22, 1);
    sheet.heading(&format!("{} at best", gpu_ref.gpu.name));
    let listed = || Spec::iter().filter(|spec| spec.applies_to(gpu_ref.gpu.memory.kind));
    for spec in listed() {
        let (label, unit) = spec.label_and_unit();
        let Some(fact) = specs.get(spec) else {
            sheet.pair(label, DASH);
            continue;
        };
        sheet.pair(label, &view.units.format(unit, fact.value));
        if view.state.unfolded {
            sheet.note(&format!("{}: {}", fact.provenance, fact.source), view.theme.muted);
        }
    }
    if listed().any(|spec| specs.get(spec).is_none()) {
        sheet.text("A dash is unknown for this card; a --card file can give it.", Style::new());
    }
    sheet.text(
        "`gputop specs --model NAME` says if a model fits, and how to start it.",
        Style::new(),
    );
    sheet.bands_title = "How much of that is in use";
    sheet.bands = reached(view, gpu_ref);
    sheet.draw(view);
}

/// Charts the readings that the specs are the limits of, from counters where the GPU has them.
fn reached<'a>(view: &View<'_>, gpu_ref: GpuRef<'a>) -> Vec<Band<'a>> {
    let (fills, window) = (view.theme.fills, gpu_ref.window(view.state.settings.window_seconds));
    let metric = |name| charts::band(view, gpu_ref, name);
    let counter = |name: &str, label, fill| {
        let series = gpu_ref.series()?.counters.get(name).filter(|series| !series.is_empty())?;
        Some(Band::new(label, Plot::new(series, window, Unit::Percent, fill)))
    };
    let bands = [
        counter("tensor_activity", "Tensor cores", fills.load).or_else(|| metric("busy")),
        counter("dram_utilization", "Bandwidth", fills.memory).or_else(|| metric("memory_busy")),
    ];
    bands
        .into_iter()
        .chain(["memory_used", "power", "clock", "pcie_rx"].map(metric))
        .flatten()
        .collect()
}
