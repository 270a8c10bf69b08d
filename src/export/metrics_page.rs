//! Writes `docs/metrics.md` from the table of metrics, and checks that it is current.

use std::{env, fs};

use super::prometheus::name_and_factor;
use crate::snapshot::gpu::metrics::{METRICS, Metric};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/metrics.md");
const REGENERATE: &str = "UPDATE_DOCS=1 cargo test --lib metrics_page";

fn row(metric: &Metric) -> String {
    let Metric { key, name, label, unit, help, .. } = metric;
    let (series, _) = name_and_factor(metric);
    format!("| `{key}` | `{name}` | {label} | {unit} | `{series}` | {help} |\n")
}

fn page() -> String {
    let rows: String = METRICS.iter().map(row).collect();
    format!(
        "# Metrics

<!-- Generated from src/snapshot/gpu/metrics.rs by `{REGENERATE}`. -->

These are the numbers that gputop reads of each GPU. The key is the dotted path in JSON and the
column in CSV, the name is what `charts` takes in the config file, and the label is shown on screen.

JSON and CSV are in the unit given. Prometheus has base units: a ratio from 0 to 1 for percent, and
hertz for MHz. A value that a GPU does not give is `null` with a reason in JSON, an empty cell in
CSV, and no series in Prometheus. [Hardware counters](counters.md) have a page of their own.

| Key and CSV column | Name | Label | Unit | Prometheus | Meaning |
|---|---|---|---|---|---|
{rows}"
    )
}

#[test]
fn the_page_is_current() {
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PATH, page()).unwrap();
    }
    let current = fs::read_to_string(PATH).is_ok_and(|text| text == page());
    assert!(current, "docs/metrics.md is out of date; run `{REGENERATE}`");
}
