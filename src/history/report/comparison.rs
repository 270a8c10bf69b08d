//! The figures by which two runs are compared.

use std::collections::BTreeSet;

use serde::Serialize;

use super::accounts::Hours;
use super::verdicts::VerdictTimes;
use super::{GpuReport, Report, Statistics, millionths};
use crate::history::tally::{Mean, Usage};
use crate::snapshot::Text;
use crate::snapshot::ending::{Ending, Outcome};
use crate::snapshot::reading::tenths;

/// One run's figures, over the GPUs that the run held, or over all GPUs if it held none.
#[derive(Serialize)]
pub struct Figures {
    pub name: Text,
    /// The command of `gputop run`, or else that of the job with the most GPU-hours.
    pub command: Option<Text>,
    pub exit_status: Option<i32>,
    pub outcome: Option<Outcome>,
    /// What the machine showed at the end of the command, or else of that job.
    pub ending: Option<Ending>,
    pub demo: bool,
    pub gpus: usize,
    /// The longest time for which any of the GPUs was seen.
    pub seconds: f64,
    #[serde(flatten)]
    pub hours: Hours,
    pub mean_busy_percent: Option<f64>,
    /// The mean power per GPU.
    pub mean_power_watts: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
    pub peak_host_memory_bytes: Option<u64>,
    pub peak_temperature_celsius: Option<f64>,
    pub mean_tokens_per_second: Option<f64>,
    pub verdict_seconds: VerdictTimes,
}

impl Report {
    /// Returns the GPUs that someone held, or all GPUs if nobody held any.
    pub fn gpus_of_run(&self) -> Vec<&GpuReport> {
        let any_used = self.gpus.iter().any(|gpu| gpu.was_held);
        self.gpus.iter().filter(|gpu| gpu.was_held || !any_used).collect()
    }
}

impl Figures {
    /// The report's accounts must be by job.
    pub fn of(name: Text, report: &Report) -> Self {
        let gpus = report.gpus_of_run();
        let mean = |statistics: fn(&GpuReport) -> &Statistics| {
            Mean::from_iter(gpus.iter().map(|gpu| statistics(gpu).spread.mean)).get().map(tenths)
        };
        let peak = |statistics: fn(&GpuReport) -> &Statistics| {
            gpus.iter().filter_map(|gpu| statistics(gpu).spread.highest()).reduce(f64::max)
        };
        let mut held = Usage::default();
        gpus.iter().for_each(|gpu| held += gpu.usage);
        let energy = gpus.iter().filter_map(|gpu| gpu.energy_watt_hours).reduce(|a, b| a + b);
        let job = report.accounts.groups().into_iter().find_map(|group| group.job.as_ref());
        let outcome = report.outcome.as_ref();
        let ending = outcome.map(|it| it.ending).or(job.and_then(|job| job.ending));
        let of_job = job.and_then(|job| job.peak_host_memory_bytes);
        Self {
            name,
            command: outcome
                .map(|it| &it.command)
                .or(job.and_then(|it| it.command.as_ref()))
                .cloned(),
            exit_status: outcome.map(|outcome| outcome.exit_status),
            outcome: outcome.cloned(),
            ending,
            demo: report.demo,
            gpus: gpus.len(),
            seconds: gpus.iter().map(|gpu| gpu.seconds).fold(0.0, f64::max),
            hours: Hours { energy_watt_hours: energy.map(millionths), ..held.into() },
            mean_busy_percent: mean(|gpu| &gpu.busy_percent),
            mean_power_watts: mean(|gpu| &gpu.power_watts),
            peak_memory_bytes: peak(|gpu| &gpu.memory_used_bytes).map(|bytes| bytes as u64),
            peak_host_memory_bytes: of_job.max(ending.and_then(|it| it.peak_host_memory_bytes)),
            peak_temperature_celsius: peak(|gpu| &gpu.temperature_celsius),
            mean_tokens_per_second: tokens_per_second(&gpus),
            verdict_seconds: gpus.iter().map(|gpu| &gpu.verdict_seconds).collect(),
        }
    }

    /// Whether the run is known to have ended before its work was done.
    pub fn was_cut_short(&self) -> bool {
        self.exit_status.map_or(self.ending.is_some_and(|it| it.oom_killed), |status| status != 0)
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
    let means = once_each.map(|(_, server)| server.tokens_per_second.spread.mean);
    Mean::from_iter(means).get().map(tenths)
}
