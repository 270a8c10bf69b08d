//! Lays out the figures of two runs side by side.

use std::collections::BTreeMap;

use super::{accounts, amount};
use crate::history::report::Figures;
use crate::llm::tokens;
use crate::presentation::DEMO_LABEL;
use crate::presentation::columns::DASH;
use crate::presentation::table::Align::{Left, Right};
use crate::presentation::table::Table;
use crate::presentation::text::cut;
use crate::snapshot::Unit;
use crate::snapshot::units::{Units, span};

const MAX_COMMAND: usize = 400;

pub fn text(runs: &[Figures; 2], units: Units) -> String {
    let mut lines = Vec::from_iter(runs.iter().flat_map(|run| warning(run, units)));
    lines.extend(runs.iter().any(Figures::was_cut_short).then(|| format!("{NOT_COMPARED}\n")));
    lines.extend(runs.iter().any(|run| run.demo).then(|| DEMO_LABEL.into()));
    let mut commands = Table::headless([Left, Left]);
    for run in runs {
        let command = run.command.as_deref().map_or(DASH.into(), |it| cut(it, MAX_COMMAND));
        commands.row([run.name.to_string(), command.into()]);
    }
    lines.extend([commands, table(runs, units)].map(|table| table.to_string()));
    lines.join("\n")
}

pub const NOT_COMPARED: &str =
    "A run that was cut short did less work, so the totals are not compared.";

/// Returns what a reader must know of a run's end before trusting its figures.
pub fn warning(run: &Figures, units: Units) -> Option<String> {
    match run.outcome.as_ref().filter(|outcome| outcome.exit_status != 0) {
        Some(outcome) => {
            let note = outcome.note.as_deref().filter(|_| outcome.has_failed()).unwrap_or_default();
            Some(format!("{} {}. {note}", run.name, outcome.predicate()).trim_end().into())
        }
        None => Some(format!("{} ended {}.", run.name, run.ending?.clause(units)?)),
    }
}

pub fn table(runs: &[Figures; 2], units: Units) -> Table {
    let [a, b] = runs;
    let mut table = Table::new([("", Left), (&a.name, Right), (&b.name, Right), ("CHANGE", Right)]);
    let of_totals: Change = if runs.iter().any(Figures::was_cut_short) { none } else { ratio };
    let mut row =
        |label: &str, get: &dyn Fn(&Figures) -> Option<f64>, show: Show<'_>, change: Change| {
            let values = runs.each_ref().map(get);
            let cells = values.map(|value| value.map_or(DASH.into(), show));
            let change = values[0].zip(values[1]).map(|(a, b)| change(a, b, units));
            if values != [None; 2] {
                table.row([label.into()].into_iter().chain(cells).chain(change));
            }
        };
    let unit = |unit| move |value| units.format(unit, value);
    row("time", &|run| Some(run.seconds), &span, of_totals);
    row("GPUs", &|run| Some(run.gpus as f64), &unit(Unit::Count), ratio);
    row("GPU-hours", &|run| Some(run.hours.gpu_hours), &amount, of_totals);
    row("idle GPU-hours", &|run| Some(run.hours.idle_gpu_hours), &amount, of_totals);
    row("stalled GPU-hours", &|run| Some(run.hours.stalled_gpu_hours), &amount, of_totals);
    row("energy", &|run| run.hours.energy_watt_hours, &|it| accounts::energy(Some(it)), of_totals);
    row("mean busy", &|run| run.mean_busy_percent, &unit(Unit::Percent), points);
    row("mean power of a GPU", &|run| run.mean_power_watts, &unit(Unit::Watts), ratio);
    row(
        "peak memory of a GPU",
        &|run| Some(run.peak_memory_bytes? as f64),
        &unit(Unit::Bytes),
        ratio,
    );
    row(
        "peak host memory",
        &|run| Some(run.peak_host_memory_bytes? as f64),
        &unit(Unit::Bytes),
        ratio,
    );
    row("peak temperature", &|run| run.peak_temperature_celsius, &unit(Unit::Celsius), degrees);
    row("mean tokens/s", &|run| run.mean_tokens_per_second, &tokens, ratio);
    let kinds =
        runs.iter().flat_map(|run| run.verdict_seconds.shares()).map(|it| (it.kind, it.word));
    for (kind, word) in BTreeMap::from_iter(kinds) {
        let share = |run: &Figures| {
            let shares = Some(run.verdict_seconds.shares()).filter(|all| !all.is_empty())?;
            Some(shares.iter().find(|it| it.kind == kind).map_or(0.0, |it| it.percent))
        };
        row(&format!("verdict {word}"), &share, &unit(Unit::Percent), points);
    }
    table
}

type Show<'a> = &'a dyn Fn(f64) -> String;
type Change = fn(f64, f64, Units) -> String;

fn none(_: f64, _: f64, _: Units) -> String {
    String::new()
}

fn ratio(a: f64, b: f64, _: Units) -> String {
    if a > 0.0 { format!("{:+}%", ((b / a - 1.0) * 100.0).round() as i64) } else { String::new() }
}

fn points(a: f64, b: f64, _: Units) -> String {
    format!("{:+} points", (b - a).round() as i64)
}

fn degrees(a: f64, b: f64, units: Units) -> String {
    let [a, b] = [a, b].map(|celsius| units.convert(Unit::Celsius, celsius));
    format!("{:+} degrees", (b - a).round() as i64)
}
