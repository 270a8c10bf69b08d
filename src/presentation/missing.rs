//! Gathers the names of missing and partial values under their reasons.

use crate::snapshot::gpu::metrics::METRICS;
use crate::snapshot::reading::Explained;
use crate::snapshot::{Gpu, Process, Reading, Why};

#[derive(Default)]
pub struct MissingValues(pub Vec<(Why, Vec<String>)>);

impl MissingValues {
    pub fn of_gpu(gpu: &Gpu) -> Self {
        let mut missing = Self::default();
        // The lowest load only refines the load, so nobody looks for it by itself.
        let mut gpu = Gpu { busy_min_percent: Reading::Value(0.0), ..gpu.clone() };
        gpu.visit_readings(&mut |path, reading| missing.note(path, reading));
        missing
    }

    pub fn of_process(process: &Process) -> Self {
        let mut missing = Self::default();
        process.clone().visit_readings(&mut |path, reading| missing.note(path, reading));
        missing
    }

    fn note(&mut self, path: &str, reading: &dyn Explained) {
        let Some(why) = reading.missing().or(reading.partial()) else { return };
        let label =
            METRICS.iter().find(|metric| metric.key == path).map(|metric| metric.plain_name());
        let plain = || {
            path.trim_end_matches("_percent").trim_end_matches("_bytes").replace(['.', '_'], " ")
        };
        let label =
            label.or_else(|| (path == "system_memory_bytes").then(|| "borrowed RAM".into()));
        let name = label.unwrap_or_else(plain)
            + if reading.partial().is_some() { " (partial)" } else { "" };
        // When the list of engines is partial for this reason, single engines are not named too.
        let mut alike =
            self.0.iter().filter(|(known, _)| known == why).flat_map(|(_, names)| names);
        if !(path.starts_with("engines.") && alike.any(|name| name == "engines (partial)")) {
            self.add(why, name);
        }
    }

    pub fn add(&mut self, why: &Why, name: String) {
        match self.0.iter_mut().find(|(known, _)| known == why) {
            Some((_, names)) => names.push(name),
            None => self.0.push((why.clone(), vec![name])),
        }
    }
}
