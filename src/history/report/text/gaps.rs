//! The lines of a report that say which time its figures leave out.

use std::collections::BTreeMap;

use crate::history::report::{GpuReport, Report};
use crate::snapshot::GpuState;
use crate::snapshot::text::join;
use crate::snapshot::units::span;

/// A shortfall is reported only if it exceeds this many seconds and [`NOTABLE_SHARE`] of the whole.
/// Small ones are normal, as hosts begin and end at slightly different moments, and so do samples
/// and `--since`.
const NOTABLE_SECONDS: f64 = 60.0;
const NOTABLE_SHARE: f64 = 0.02;
const MAX_NAMED: usize = 8;

pub fn lines(report: &Report) -> impl Iterator<Item = String> {
    let told = [of_runs(report), within(report), around(report), of_hosts(report), unread(report)];
    told.into_iter().flatten()
}

fn of_runs(report: &Report) -> Option<String> {
    let runs = Some(report.runs).filter(|&runs| runs > 1 && report.outcome.is_some())?;
    Some(format!(
        "the figures are those of {runs} runs together, and the outcome is the last one's"
    ))
}

fn whole_seconds(report: &Report) -> Option<f64> {
    Some(report.end?.seconds_since(report.start?))
}

fn is_notable(seconds: f64, whole: f64) -> bool {
    seconds > NOTABLE_SECONDS.max(whole * NOTABLE_SHARE)
}

fn within(report: &Report) -> Option<String> {
    let percent = report.recorded.percent().filter(|&percent| percent < 100.0)?;
    let missing = span(whole_seconds(report)? - report.recorded.seconds());
    Some(format!(
        "{percent}% of the time was recorded: the figures leave out {missing} with no samples"
    ))
}

fn around(report: &Report) -> Option<String> {
    let (whole, (since, until)) = (whole_seconds(report)?, report.asked_for);
    let before =
        since.zip(report.start).map(|(since, start)| ("first", start.seconds_since(since)));
    let after = until.zip(report.end).map(|(until, end)| ("last", until.seconds_since(end)));
    let ends = before.into_iter().chain(after).filter(|&(_, seconds)| is_notable(seconds, whole));
    let ends = join(ends.map(|(which, seconds)| format!("the {which} {}", span(seconds))), " and ");
    (!ends.is_empty())
        .then(|| format!("of the time that was asked for, there are no samples in {ends}"))
}

/// Names the hosts that have gaps, as another host's samples hide those gaps in the overall share.
fn of_hosts(report: &Report) -> Option<String> {
    let (whole, mut seconds_by_host) = (whole_seconds(report)?, BTreeMap::<&str, f64>::new());
    for gpu in &report.gpus {
        let seconds = seconds_by_host.entry(&gpu.host.name).or_default();
        *seconds = seconds.max(gpu.seconds);
    }
    seconds_by_host.retain(|_, seconds| is_notable(report.recorded.seconds() - *seconds, whole));
    let share = |(host, seconds): (&str, f64)| format!("{host} {:.0}%", seconds / whole * 100.0);
    let hosts = some_of(seconds_by_host.into_iter().map(share).collect())?;
    Some(format!("recorded for less of the time: {hosts}"))
}

/// Says for how long GPUs could not be read. A sleeping GPU is known to be idle, and counts as
/// read.
fn unread(report: &Report) -> Option<String> {
    let of_gpu = |gpu: &GpuReport| {
        let states = [GpuState::Stale, GpuState::Lost, GpuState::Unavailable];
        let seconds = states.iter().filter_map(|state| gpu.state_seconds.get(<&str>::from(state)));
        let seconds = span(seconds.copied().reduce(|a, b| a + b)?);
        Some(format!("{} GPU {} for {seconds}", gpu.host.name, gpu.index))
    };
    let gpus = some_of(report.gpus.iter().filter_map(of_gpu).collect())?;
    Some(format!("left out, as it could not be read: {gpus}"))
}

/// Lists the first few items and says how many more there are. Returns `None` for an empty list.
fn some_of(mut items: Vec<String>) -> Option<String> {
    let more = items.len().saturating_sub(MAX_NAMED);
    items.truncate(MAX_NAMED);
    items.extend((more > 0).then(|| format!("and {more} more")));
    (!items.is_empty()).then(|| items.join(", "))
}
