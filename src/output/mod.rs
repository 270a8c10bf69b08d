//! Snapshots as text, CSV, Prometheus metrics and recordings. JSON is `model::wire`.

pub mod brief;
pub mod counters;
pub mod csv;
pub mod health;
#[cfg(test)]
mod metrics_page;
pub mod notifier;
pub mod prometheus;
pub mod recording;
pub mod report;
pub mod specs;
pub mod table;
pub mod template;
pub mod text;

const DEMO_LABEL: &str = "DEMO: simulated data";
