//! Lays out the figures of two runs side by side.

use std::collections::BTreeSet;

use super::{accounts, amount};
use crate::history::report::Figures;
use crate::llm::tokens;
use crate::presentation::DEMO_LABEL;
use crate::presentation::columns::DASH;
use crate::presentation::table::Align::{Left, Right};
use crate::presentation::table::Table;
use crate::snapshot::Unit;
use crate::snapshot::units::{Units, span};

pub fn text(runs: &[Figures; 2], units: Units) -> String {
    let [a, b] = runs;
    let mut table = Table::new([("", Left), (&a.name, Right), (&b.name, Right), ("CHANGE", Right)]);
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
    row("time", &|run| Some(run.seconds), &span, ratio);
    row("GPUs", &|run| Some(run.gpus as f64), &unit(Unit::Count), ratio);
    row("GPU-hours", &|run| Some(run.gpu_hours), &amount, ratio);
    row("idle GPU-hours", &|run| Some(run.idle_gpu_hours), &amount, ratio);
    row("energy", &|run| run.energy_watt_hours, &|it| accounts::energy(Some(it)), ratio);
    row("mean busy", &|run| run.mean_busy_percent, &unit(Unit::Percent), points);
    row("mean power of a GPU", &|run| run.mean_power_watts, &unit(Unit::Watts), ratio);
    row(
        "peak memory of a GPU",
        &|run| Some(run.peak_memory_bytes? as f64),
        &unit(Unit::Bytes),
        ratio,
    );
    row("peak temperature", &|run| run.peak_temperature_celsius, &unit(Unit::Celsius), degrees);
    row("mean tokens/s", &|run| run.mean_tokens_per_second, &tokens, ratio);
    for kind in runs.iter().flat_map(|run| run.verdict_seconds.keys()).collect::<BTreeSet<_>>() {
        let share = |run: &Figures| {
            let all: f64 = run.verdict_seconds.values().sum();
            (all > 0.0).then(|| run.verdict_seconds.get(kind).unwrap_or(&0.0) / all * 100.0)
        };
        row(&format!("verdict {}", kind.word()), &share, &unit(Unit::Percent), points);
    }
    let label = if a.demo || b.demo { format!("{DEMO_LABEL}\n") } else { String::new() };
    format!("{label}{table}")
}

type Show<'a> = &'a dyn Fn(f64) -> String;
type Change = fn(f64, f64, Units) -> String;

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
