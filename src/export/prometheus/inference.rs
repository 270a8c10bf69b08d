//! The series of inference servers.

use super::{Exposition, Family, Labels, or_empty, suffix_and_factor};
use crate::snapshot::Snapshot;
use crate::snapshot::inference::{FIGURES, Inference};
use crate::snapshot::process::distinct_servers;

const PARTIAL: Family =
    Family::gauge("gputop_inference_partial", "1 for a metric that is only a bound");

impl Exposition {
    /// Adds one set of series for each model of each server, however many GPUs the server uses.
    pub(super) fn servers(&mut self, snapshot: &Snapshot) {
        for (process, inference) in distinct_servers(snapshot.processes()) {
            let (engine, pid) = (inference.engine.to_string(), inference.server_pid.to_string());
            let server = [
                ("host", &*snapshot.host.name),
                ("engine", &engine),
                ("pid", &pid),
                ("user", or_empty(&process.user)),
            ];
            self.figures(&server, inference);
            // ollama also lists models that could not be tied to a process.
            for model in &inference.models {
                let mut listed = Inference::default();
                listed.set_model(model);
                self.figures(&server, &listed);
            }
        }
    }

    fn figures(&mut self, server: &Labels, inference: &Inference) {
        let labels = [server, &[("model", or_empty(&inference.model))]].concat();
        for figure in FIGURES {
            let reading = (figure.get)(inference);
            let Some(value) = reading.number() else { continue };
            let (suffix, factor) = suffix_and_factor(figure.unit);
            let name = format!("gputop_inference_{}{suffix}", figure.name);
            self.set(Family::gauge(&name, figure.help), &labels, value * factor);
            if reading.partial().is_some() {
                self.set(PARTIAL, &[&labels[..], &[("metric", &name)]].concat(), 1.0);
            }
        }
    }
}
