//! Prometheus's text format, in base units. A missing value has no series.

mod dcgm;
mod health;
mod inference;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::LazyLock;

use strum::{Display, IntoEnumIterator};

use crate::snapshot::counters::Catalogue;
use crate::snapshot::gpu::metrics::{METRICS, Metric};
use crate::snapshot::reading::Explained;
use crate::snapshot::text::join;
use crate::snapshot::{
    Gpu, GpuState, Process, Reading, Snapshot, Text, Throttle, Unit, VerdictKind,
};

/// The metric's name, and what its values are multiplied by.
pub fn name_and_factor(metric: &Metric) -> (String, f64) {
    let (suffix, factor) = suffix_and_factor(metric.unit);
    (format!("gputop_gpu_{}{suffix}", metric.name), factor)
}

fn suffix_and_factor(unit: Unit) -> (String, f64) {
    match unit {
        Unit::Percent => ("_ratio".into(), 0.01),
        Unit::Mhz => ("_hertz".into(), 1e6),
        Unit::Count => (String::new(), 1.0),
        unit => (format!("_{unit}"), 1.0),
    }
}

/// What the series of one metric share: the `# HELP` and `# TYPE` lines above them.
#[derive(Clone, Copy)]
struct Family<'a> {
    name: &'a str,
    help: &'a str,
    kind: Kind,
}

#[derive(Clone, Copy, Display)]
#[strum(serialize_all = "lowercase")]
enum Kind {
    Counter,
    Gauge,
}

impl<'a> Family<'a> {
    const fn counter(name: &'a str, help: &'a str) -> Self {
        Self { name, help, kind: Kind::Counter }
    }

    const fn gauge(name: &'a str, help: &'a str) -> Self {
        Self { name, help, kind: Kind::Gauge }
    }
}

const BUILD: Family = Family::gauge("gputop_build_info", "The version of gputop");
const HOST_UP: Family = Family::gauge("gputop_host_up", "Whether the host gives data");
const DEMO: Family = Family::gauge("gputop_demo", "Whether the host's data is simulated");
const SAMPLED: Family =
    Family::gauge("gputop_sample_timestamp_seconds", "When the host was last read");
const BACKEND_UP: Family =
    Family::gauge("gputop_backend_up", "Whether the vendor's backend found GPUs");
const INFO: Family = Family::gauge("gputop_gpu_info", "What the GPU is");
const STATE: Family = Family::gauge("gputop_gpu_state", "1 for the GPU's state");
const VERDICT: Family = Family::gauge("gputop_gpu_verdict", "1 for what limits the GPU");
const LAGGING: Family =
    Family::gauge("gputop_gpu_lagging", "Whether it holds back the other GPUs of its job");
const THROTTLED: Family = Family::gauge("gputop_gpu_throttled", "Whether this cause slows the GPU");
const ENGINE: Family =
    Family::gauge("gputop_gpu_engine_busy_ratio", "Share of time the engine had work");
const PARTIAL: Family =
    Family::gauge("gputop_gpu_partial", "1 for a metric that is only a lower bound");
const PROCESSES: Family =
    Family::gauge("gputop_usage_processes", "Processes, by user and workload");
const HELD: Family =
    Family::gauge("gputop_usage_memory_bytes", "GPU memory held, by user and workload");
const LOAD: Family = Family::gauge("gputop_usage_busy_ratio", "Summed loads, by user and workload");

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| Catalogue::with(&Catalogue::default()));

type Labels<'a> = [(&'a str, &'a str)];

/// A page of metrics. Series are keyed by family name and then by labels, so none can come twice.
#[derive(Default)]
pub struct Exposition(BTreeMap<String, Section>);

/// The part of the page that belongs to one family.
struct Section {
    help: String,
    kind: Kind,
    /// Each series' value, keyed by its labels as they are printed.
    series: BTreeMap<String, f64>,
}

impl Exposition {
    pub fn of<'a>(snapshots: impl Iterator<Item = &'a Snapshot>, with_dcgm_names: bool) -> Self {
        let mut all = Self::default();
        all.add(BUILD, &[("version", env!("CARGO_PKG_VERSION"))], 1.0);
        for snapshot in snapshots {
            let host = ("host", &*snapshot.host.name);
            all.add(HOST_UP, &[host], snapshot.host.unreachable.is_none().into());
            if snapshot.host.unreachable.is_some() {
                continue;
            }
            all.add(DEMO, &[host], snapshot.demo.into());
            all.add(SAMPLED, &[host], snapshot.time.as_millisecond() as f64 / 1e3);
            for backend in &snapshot.backends {
                let vendor = backend.vendor.to_string();
                all.add(BACKEND_UP, &[host, ("vendor", &vendor)], backend.available.into());
            }
            for gpu in &snapshot.gpus {
                let own = [host, ("gpu", &gpu.index.to_string()), ("id", &gpu.id)];
                let mut add = |family: Family, more: &Labels, value| {
                    all.add(family, &[&own, more].concat(), value);
                };
                identity(gpu, &mut add);
                gauges(gpu, &mut add);
                condition(gpu, &mut add);
                counters(gpu, &mut add);
                gpu.health.iter().for_each(|it| health::add(it, gpu.vendor, &mut add));
                partial(gpu, &mut add);
                gpu.processes.items().iter().for_each(|process| usage(process, &mut add));
            }
            all.servers(snapshot);
            if with_dcgm_names {
                all.dcgm(snapshot);
            }
        }
        all
    }

    /// Adds to the series if it exists, which is how usage is summed.
    fn add(&mut self, family: Family, labels: &Labels, value: f64) {
        *self.series(family, labels) += value;
    }

    fn set(&mut self, family: Family, labels: &Labels, value: f64) {
        *self.series(family, labels) = value;
    }

    fn series(&mut self, Family { name, help, kind }: Family, labels: &Labels) -> &mut f64 {
        // `Text` has no line breaks, so these are all the escapes that a label needs.
        let pair = |(key, text): &(&str, &str)| {
            format!("{key}=\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
        };
        let empty = || Section { help: help.into(), kind, series: BTreeMap::new() };
        let section = self.0.entry(name.into()).or_insert_with(empty);
        section.series.entry(join(labels.iter().map(pair), ",")).or_default()
    }
}

/// Adds a series of one GPU.
type Add<'a> = &'a mut dyn FnMut(Family, &Labels, f64);

fn or_empty(text: &Reading<Text>) -> &str {
    text.value().map_or("", |text| text)
}

fn identity(gpu: &Gpu, add: Add) {
    let labels = [
        ("name", &*gpu.name),
        ("uuid", or_empty(&gpu.uuid)),
        ("vendor", &gpu.vendor.to_string()),
        ("driver", or_empty(&gpu.driver)),
        ("arch", or_empty(&gpu.arch)),
    ];
    add(INFO, &labels, 1.0);
}

fn gauges(gpu: &Gpu, add: Add) {
    for metric in METRICS {
        if let Some(value) = (metric.get)(gpu).number() {
            let (name, factor) = name_and_factor(metric);
            add(Family::gauge(&name, metric.help), &[], value * factor);
        }
    }
    for engine in gpu.engines.items() {
        if let Some(busy) = engine.busy_percent.get() {
            add(ENGINE, &[("engine", &engine.name)], busy / 100.0);
        }
    }
}

fn counters(gpu: &Gpu, add: Add) {
    for (name, reading) in gpu.counters.value().into_iter().flatten() {
        if let Some((counter, value)) = CATALOGUE.metrics.get(name).zip(reading.get()) {
            let (suffix, factor) = suffix_and_factor(counter.format);
            let name = format!("gputop_gpu_profiling_{name}{suffix}");
            add(Family::gauge(&name, &counter.help), &[], value * factor);
        }
    }
}

fn condition(gpu: &Gpu, add: Add) {
    for state in GpuState::iter() {
        add(STATE, &[("state", state.into())], (gpu.state == state).into());
    }
    if let Some(verdict) = gpu.verdict.value() {
        for kind in VerdictKind::iter() {
            add(VERDICT, &[("verdict", &kind.to_string())], (verdict.kind == kind).into());
        }
        add(LAGGING, &[], verdict.lagging.into());
    }
    if let Some(causes) = gpu.throttle.value() {
        for cause in Throttle::iter() {
            add(THROTTLED, &[("cause", &cause.to_string())], causes.contains(&cause).into());
        }
    }
}

/// Names each family in which the GPU has a series that rests on less than the whole.
fn partial(gpu: &Gpu, add: Add) {
    let engines = gpu.engines.items().iter().map(|engine| (ENGINE, engine.busy_percent.partial()));
    let usage = gpu.processes.items().iter().flat_map(|process| {
        [(HELD, process.memory_bytes.partial()), (LOAD, process.busy_percent.partial())]
    });
    let wholes = [
        (ENGINE, gpu.engines.partial()),
        (VERDICT, gpu.verdict.partial()),
        (THROTTLED, gpu.throttle.partial()),
    ];
    let sums = [PROCESSES, HELD, LOAD].map(|family| (family, gpu.processes.partial()));
    let families = engines.chain(usage).chain(wholes).chain(sums);
    let metrics = METRICS.iter().filter(|metric| (metric.get)(gpu).partial().is_some());
    let names: BTreeSet<String> = families
        .filter_map(|(family, why)| why.map(|_| family.name.into()))
        .chain(metrics.map(|metric| name_and_factor(metric).0))
        .collect();
    names.iter().for_each(|name| add(PARTIAL, &[("metric", name)], 1.0));
}

fn usage(process: &Process, add: Add) {
    let (kind, id) = match &process.workload {
        Some(workload) => (workload.kind.to_string(), &*workload.id),
        None => Default::default(),
    };
    let mut owner =
        vec![("user", or_empty(&process.user)), ("workload_kind", &kind), ("workload", id)];
    if let Some(pod) = process.workload.as_ref().and_then(|workload| workload.pod.as_ref()) {
        owner.extend([("namespace", &*pod.namespace), ("pod", &*pod.name)]);
    }
    add(PROCESSES, &owner, 1.0);
    if let Some(bytes) = process.memory_bytes.get() {
        add(HELD, &owner, bytes as f64);
    }
    if let Some(busy) = process.busy_percent.get() {
        add(LOAD, &owner, busy / 100.0);
    }
}

impl fmt::Display for Exposition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, Section { help, kind, series }) in &self.0 {
            writeln!(f, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
            for (labels, value) in series.iter().filter(|(_, value)| value.is_finite()) {
                // Scaling leaves binary noise in the last digits.
                let value = if value.abs() < 1e6 { (value * 1e6).round() / 1e6 } else { *value };
                writeln!(f, "{name}{{{labels}}} {value}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Why;
    use crate::testing::demo_snapshot;

    #[test]
    fn each_lower_bound_is_named_once() {
        let mut snapshot = demo_snapshot(0);
        let gpu = &mut snapshot.gpus[7];
        gpu.busy_percent.set_partial(Why::NOT_SHOWN);
        gpu.engines.set_partial(Why::NOT_SHOWN);
        gpu.engines.items_mut()[0].busy_percent.set_partial(Why::NOT_SHOWN);
        let own = format!(r#"gputop_gpu_partial{{host="demo",gpu="7",id="{}","#, gpu.id);
        let text = Exposition::of([&snapshot].into_iter(), false).to_string();
        let marks = text.lines().filter(|line| line.starts_with(PARTIAL.name));
        let expected = ["gputop_gpu_busy_ratio", "gputop_gpu_engine_busy_ratio"];
        let expected = expected.map(|name| format!(r#"{own}metric="{name}"}} 1"#));
        assert_eq!(marks.collect::<Vec<_>>(), expected);
    }
}
