//! The pane that lists all that is known of a GPU, and says why the rest is missing.

use ratatui::layout::{Rect, Size};
use ratatui::style::Style;

use super::sheet::Sheet;
use crate::health::beyond_faults;
use crate::presentation::columns::{DASH, figure};
use crate::presentation::missing::MissingValues;
use crate::snapshot::detail::Value;
use crate::snapshot::finding::Level;
use crate::snapshot::gpu::metrics::{METRICS, Metric};
use crate::snapshot::lists::ranges;
use crate::snapshot::text::join;
use crate::snapshot::{Gpu, Reading, Reason, Text, Unit};
use crate::ui::plot::Plot;
use crate::ui::state::GpuRef;
use crate::ui::status::{Status, headline};
use crate::ui::view::View;

pub fn draw(view: &mut View<'_>, area: Rect, gpu_ref: GpuRef<'_>) {
    let (gpu, theme) = (gpu_ref.gpu, view.theme);
    let mut sheet = Sheet::new(view, area, 22, 3);
    let is_sensor = |metric: &Metric| {
        matches!(group(metric), Unit::Celsius | Unit::Watts | Unit::Mhz | Unit::Rpm)
    };
    readings(&mut sheet, view, gpu_ref, "Sensors", is_sensor);

    sheet.heading(&gpu.name);
    let lead = Status::of(gpu_ref).badge(&theme).into();
    for line in headline(lead, gpu, gpu.advice(), view.units, Size::new(sheet.width(), u16::MAX)) {
        sheet.line(line);
    }
    for fault in gpu.faults.items() {
        sheet.text(&fault.detail, if fault.serious { theme.alarm } else { theme.warning });
    }
    for finding in beyond_faults(gpu, &gpu_ref.host.snapshot.gpus) {
        sheet.text(
            &finding.text,
            if finding.level == Level::Fail { theme.alarm } else { theme.warning },
        );
    }
    identity(&mut sheet, gpu);
    let versions = join(gpu_ref.host.snapshot.versions(), ", ");
    if !versions.is_empty() {
        sheet.pair("host's versions", &versions);
    }
    topology(&mut sheet, gpu_ref);

    readings(&mut sheet, view, gpu_ref, "Load, memory and link", |metric| !is_sensor(metric));
    engines(&mut sheet, view, gpu_ref);
    let mut missing = MissingValues::of_gpu(gpu);
    vendor_sections(&mut sheet, view, gpu, &mut missing);
    explain(&mut sheet, view, missing);
    sheet.draw(view);
}

/// The unit under which a metric is listed. The fan's percentage goes with its speed.
fn group(metric: &Metric) -> Unit {
    if metric.name == "fan" { Unit::Rpm } else { metric.unit }
}

fn readings<'a>(
    sheet: &mut Sheet<'a>,
    view: &View<'_>,
    gpu_ref: GpuRef<'a>,
    title: &str,
    belongs: impl Fn(&Metric) -> bool,
) {
    let is_read =
        |metric: &&Metric| belongs(metric) && (metric.get)(gpu_ref.gpu).number().is_some();
    let mut metrics: Vec<&Metric> = METRICS.iter().filter(is_read).collect();
    metrics.sort_by_key(|metric| group(metric) as u8);
    if !metrics.is_empty() {
        sheet.heading(title);
    }
    for metric in metrics {
        let (seconds, fill) = (view.state.settings.window_seconds, view.theme.fill_of(metric));
        let plot = Plot::of_metric(gpu_ref, metric, seconds, fill).filter(|_| !metric.is_fixed());
        sheet.with_history(
            metric.label,
            figure((metric.get)(gpu_ref.gpu), metric.unit, view.units),
            plot,
        );
    }
}

fn identity(sheet: &mut Sheet<'_>, gpu: &Gpu) {
    let text = |reading: &Reading<Text>| reading.value().cloned().unwrap_or(DASH.into());
    if let Some(causes) = gpu.throttle.value() {
        sheet.pair(
            "throttled by",
            &if causes.is_empty() { "nothing".into() } else { join(causes, ", ") },
        );
    }
    if let Some(waiter) = &gpu.kept_for {
        let user = waiter.user.as_deref().unwrap_or("someone");
        sheet.pair("kept for", &format!("{user}, whose PID {} waits for more GPUs", waiter.pid));
    }
    if let Some(reservation) = &gpu.reservation {
        sheet.pair("reserved by", reservation.user.as_deref().unwrap_or(DASH));
    }
    sheet.pair("address", &format!("{}, {}, {}", gpu.id, gpu.kind, gpu.state));
    sheet.pair("driver, target", &format!("{}, {}", text(&gpu.driver), text(&gpu.arch)));
    if let Some(uuid) = gpu.uuid.value() {
        sheet.pair("UUID", uuid);
    }
}

fn topology(sheet: &mut Sheet<'_>, GpuRef { host, gpu }: GpuRef<'_>) {
    if let Some(node) = gpu.hardware.numa_node {
        sheet.pair("NUMA node", &node.to_string());
    }
    let hardware = &gpu.hardware;
    for (label, peers) in
        [("NVLink peers", &hardware.nvlink_peers), ("XGMI peers", &hardware.xgmi_peers)]
    {
        let gpus = &host.snapshot.gpus;
        // Two GPUs reach each other if they share a peer that is no GPU, which is a switch.
        let is_peer = |other: &&Gpu| {
            let shares_switch = || {
                other
                    .hardware
                    .nvlink_peers
                    .iter()
                    .any(|it| peers.contains(it) && gpus.iter().all(|gpu| gpu.id != *it))
            };
            other.id != gpu.id && (peers.contains(&other.id) || shares_switch())
        };
        let indices: Vec<u32> = gpus.iter().filter(is_peer).map(|other| other.index).collect();
        match indices[..] {
            _ if peers.is_empty() => {}
            [] => sheet.pair(label, &join(peers, ", ")),
            _ => sheet.pair(label, &format!("GPU {}", ranges(&indices))),
        }
    }
}

fn engines<'a>(sheet: &mut Sheet<'a>, view: &View<'_>, gpu_ref: GpuRef<'a>) {
    let window = gpu_ref.window(view.state.settings.window_seconds);
    if !gpu_ref.gpu.engines.items().is_empty() {
        sheet.heading("Engines");
    }
    for engine in gpu_ref.gpu.engines.items() {
        let series = gpu_ref.series().and_then(|all| all.engines.get(&engine.name));
        let plot =
            series.map(|series| Plot::new(series, window, Unit::Percent, view.theme.fills.load));
        sheet.with_history(
            &engine.name,
            figure(&engine.busy_percent, Unit::Percent, view.units),
            plot,
        );
    }
}

/// Lists the vendor's own sections, and adds their rows without a value to `missing`.
fn vendor_sections(sheet: &mut Sheet<'_>, view: &View<'_>, gpu: &Gpu, missing: &mut MissingValues) {
    for section in &gpu.detail {
        if section.rows.iter().any(|row| row.value.is_some()) {
            sheet.heading(if section.title == "Sensors" { "More sensors" } else { &section.title });
        }
        for row in &section.rows {
            let number = |value: f64| view.units.format(row.unit.unwrap_or(Unit::Count), value);
            match &row.value {
                Some(Value::Whole(value)) => sheet.pair(&row.label, &number(*value as f64)),
                Some(Value::Real(value)) => sheet.pair(&row.label, &number(*value)),
                Some(Value::Text(text)) => sheet.pair(&row.label, text),
                None => {}
            }
            if let Some(why) = &row.missing {
                missing.add(why, format!("{} ({})", row.label, section.title));
            }
        }
    }
}

/// Lists missing values with their reasons. Values that the card does not offer at all are folded
/// into one list until the user unfolds them.
pub fn explain(sheet: &mut Sheet<'_>, view: &View<'_>, MissingValues(missing): MissingValues) {
    if !missing.is_empty() {
        sheet.heading("Missing, and why");
    }
    let is_folded = |reason| reason == Reason::Unsupported && !view.state.unfolded;
    let (folded, open): (Vec<_>, Vec<_>) =
        missing.into_iter().partition(|(why, _)| is_folded(why.reason));
    for (why, names) in open {
        sheet.text(&names.join(", "), view.theme.muted);
        sheet.note(&why.detail, Style::new());
    }
    if !folded.is_empty() {
        let names = join(folded.iter().flat_map(|(_, names)| names), ", ");
        sheet.text(&format!("Not offered here: {names}. Enter says why."), view.theme.muted);
    }
}
