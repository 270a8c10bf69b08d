//! Writes the table of metrics in `docs/json.md`, and checks that it is current.

use std::{env, fs};

use super::prometheus::name_and_factor;
use crate::snapshot::gpu::metrics::{METRICS, Metric};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/json.md");
const REGENERATE: &str = "UPDATE_DOCS=1 cargo test --lib metrics_page";
const END: &str = "<!-- End of the generated table. -->";

fn row(metric: &Metric) -> String {
    let Metric { key, name, label, unit, help, .. } = metric;
    let (series, _) = name_and_factor(metric);
    format!("| `{key}` | `{name}` | {label} | {unit} | `{series}` | {help} |\n")
}

/// Returns the page with a new table between its two marks.
fn with_current_table(page: &str) -> String {
    let start = format!("<!-- Generated from src/snapshot/gpu/metrics.rs by `{REGENERATE}`. -->");
    let (before, rest) = page.split_once(&start).unwrap();
    let (_, after) = rest.split_once(END).unwrap();
    let rows: String = METRICS.iter().map(row).collect();
    format!(
        "{before}{start}

| Key and CSV column | Name | Label | Unit | Prometheus | Meaning |
|---|---|---|---|---|---|
{rows}
{END}{after}"
    )
}

#[test]
fn the_table_is_current() {
    let page = || fs::read_to_string(PATH).unwrap();
    let current = with_current_table(&page());
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PATH, &current).unwrap();
    }
    assert!(page() == current, "docs/json.md is out of date; run `{REGENERATE}`");
}
