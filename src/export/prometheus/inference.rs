//! The series of inference servers.

use super::{Exposition, Family, or_empty};
use crate::snapshot::Snapshot;
use crate::snapshot::process::distinct_servers;
use crate::snapshot::reading::Numeric;

const TOKENS: Family =
    Family::gauge("gputop_inference_tokens_per_second", "Tokens that the server makes");
const CEILING: Family =
    Family::gauge("gputop_inference_ceiling_tokens_per_second", "The most that it could");
const REACHED: Family =
    Family::gauge("gputop_inference_ceiling_ratio", "Share of the ceiling that is reached");
const RUNNING: Family = Family::gauge("gputop_inference_requests_running", "Requests being served");
const WAITING: Family = Family::gauge("gputop_inference_requests_waiting", "Requests in the queue");
const CACHE: Family = Family::gauge("gputop_inference_cache_ratio", "Share of the KV cache in use");
const MODEL: Family = Family::gauge("gputop_inference_model_bytes", "The size of the model");
const SPILLED: Family =
    Family::gauge("gputop_inference_spilled_bytes", "The part of the model on the CPU");
const BOUNDED: Family =
    Family::gauge("gputop_inference_partial", "1 for a metric that is only a bound");

impl Exposition {
    /// A server has one series for each model, however many GPUs it uses.
    pub(super) fn servers(&mut self, snapshot: &Snapshot) {
        for (process, inference) in distinct_servers(snapshot.processes()) {
            let (engine, pid) = (inference.engine.to_string(), inference.server_pid.to_string());
            let server = [
                ("host", &*snapshot.host.name),
                ("engine", &engine),
                ("pid", &pid),
                ("user", or_empty(&process.user)),
            ];
            let own = [&server[..], &[("model", or_empty(&inference.model))]].concat();
            let values: [(Family, &dyn Numeric, f64); 8] = [
                (TOKENS, &inference.tokens_per_second, 1.0),
                (CEILING, &inference.ceiling_tokens_per_second, 1.0),
                (REACHED, &inference.ceiling_percent, 0.01),
                (RUNNING, &inference.requests_running, 1.0),
                (WAITING, &inference.requests_waiting, 1.0),
                (CACHE, &inference.cache_percent, 0.01),
                (MODEL, &inference.model_bytes, 1.0),
                (SPILLED, &inference.spilled_bytes, 1.0),
            ];
            for (family, reading, factor) in values {
                let Some(value) = reading.number() else { continue };
                self.set(family, &own, value * factor);
                if reading.partial().is_some() {
                    self.set(BOUNDED, &[&own[..], &[("metric", family.name)]].concat(), 1.0);
                }
            }
            for model in &inference.models {
                let own = [&server[..], &[("model", &*model.name)]].concat();
                self.set(MODEL, &own, model.size_bytes as f64);
                self.set(SPILLED, &own, model.spilled_bytes() as f64);
            }
        }
    }
}
