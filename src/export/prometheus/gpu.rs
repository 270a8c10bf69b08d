//! The series of one GPU: its identity, metrics, condition and users.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use strum::IntoEnumIterator;

use super::{Add, Family, health, name_and_factor, or_empty, suffix_and_factor};
use crate::snapshot::counters::Catalogue;
use crate::snapshot::gpu::metrics::METRICS;
use crate::snapshot::reading::Explained;
use crate::snapshot::{Gpu, GpuState, Process, Throttle, VerdictKind};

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

pub fn add(gpu: &Gpu, add: Add) {
    identity(gpu, add);
    gauges(gpu, add);
    condition(gpu, add);
    counters(gpu, add);
    gpu.health.iter().for_each(|it| health::add(it, gpu.vendor, add));
    partial(gpu, add);
    gpu.processes.items().iter().for_each(|process| usage(process, add));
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

/// Marks each family in which the GPU has a lower bound, or a value based on incomplete data.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::export::prometheus::Exposition;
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
