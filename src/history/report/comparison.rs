//! The figures by which two runs are compared.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::statistics::Mean;
use super::{GpuReport, Report, Statistics, Usage, extend, millionths};
use crate::snapshot::reading::tenths;
use crate::snapshot::{Text, VerdictKind};

/// One run's figures, over the GPUs that the run held, or over all GPUs if it held none.
#[derive(Serialize)]
pub struct Figures {
    pub name: Text,
    pub demo: bool,
    pub gpus: usize,
    /// The longest time for which any of the GPUs was seen.
    pub seconds: f64,
    pub gpu_hours: f64,
    pub idle_gpu_hours: f64,
    pub energy_watt_hours: Option<f64>,
    pub mean_busy_percent: Option<f64>,
    /// The mean power per GPU.
    pub mean_power_watts: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
    pub peak_temperature_celsius: Option<f64>,
    pub mean_tokens_per_second: Option<f64>,
    pub verdict_seconds: BTreeMap<VerdictKind, f64>,
}

impl Figures {
    pub fn of(name: Text, report: &Report) -> Self {
        let any_used = report.gpus.iter().any(|gpu| gpu.was_held);
        let gpus: Vec<&GpuReport> =
            report.gpus.iter().filter(|gpu| gpu.was_held || !any_used).collect();
        let mean = |statistics: fn(&GpuReport) -> &Statistics| {
            gpus.iter()
                .map(|gpu| statistics(gpu).mean)
                .fold(Mean::default(), |a, b| a + b)
                .get()
                .map(tenths)
        };
        let peak = |statistics: fn(&GpuReport) -> &Statistics| {
            gpus.iter().filter_map(|gpu| statistics(gpu).peak).reduce(f64::max)
        };
        let mut held = Usage::default();
        gpus.iter().for_each(|gpu| held.add(gpu.usage));
        let mut verdict_seconds = BTreeMap::new();
        for (&kind, &seconds) in gpus.iter().flat_map(|gpu| &gpu.verdict_seconds) {
            extend(verdict_seconds.entry(kind).or_default(), seconds);
        }
        let energy = gpus.iter().filter_map(|gpu| gpu.energy_watt_hours).reduce(|a, b| a + b);
        Self {
            name,
            demo: report.demo,
            gpus: gpus.len(),
            seconds: gpus.iter().map(|gpu| gpu.seconds).fold(0.0, f64::max),
            gpu_hours: millionths(held.gpu_hours),
            idle_gpu_hours: millionths(held.idle_gpu_hours),
            energy_watt_hours: energy.map(millionths),
            mean_busy_percent: mean(|gpu| &gpu.busy_percent),
            mean_power_watts: mean(|gpu| &gpu.power_watts),
            peak_memory_bytes: peak(|gpu| &gpu.memory_used_bytes).map(|bytes| bytes as u64),
            peak_temperature_celsius: peak(|gpu| &gpu.temperature_celsius),
            mean_tokens_per_second: tokens_per_second(&gpus),
            verdict_seconds,
        }
    }
}

/// Returns the mean rate of the inference servers. A server counts once, however many GPUs it used.
fn tokens_per_second(gpus: &[&GpuReport]) -> Option<f64> {
    let mut seen = BTreeSet::new();
    let servers = gpus.iter().flat_map(|gpu| {
        gpu.processes
            .iter()
            .filter_map(|process| Some((&gpu.host.name, process.inference.as_ref()?)))
    });
    let once_each = servers.filter(|(host, server)| seen.insert((*host, server.server_pid)));
    let means = once_each.map(|(_, server)| server.tokens_per_second.mean);
    means.fold(Mean::default(), |a, b| a + b).get().map(tenths)
}
