//! The statistics of one inference server in a report.

use serde::Serialize;

use super::Statistics;
use crate::snapshot::inference::{Inference, ServerKind};
use crate::snapshot::moment::Moment;
use crate::snapshot::reading::Explained;
use crate::snapshot::{Reading, Text};

#[derive(Default, Serialize)]
pub struct InferenceReport {
    pub engine: ServerKind,
    pub server_pid: u32,
    pub model: Option<Text>,
    pub tokens_per_second: Statistics,
    pub ceiling_tokens_per_second: Statistics,
    /// The rate as a share of its ceiling, over the time in which the server made tokens.
    pub ceiling_percent: Statistics,
    pub requests_running: Statistics,
    pub requests_waiting: Statistics,
    pub cache_percent: Statistics,
    #[serde(serialize_with = "Statistics::in_whole_numbers")]
    pub spilled_bytes: Statistics,
}

impl InferenceReport {
    pub(super) fn add(&mut self, inference: &Inference, time: Moment, seconds: f64) {
        (self.engine, self.server_pid) = (inference.engine, inference.server_pid);
        self.model = inference.model.value().cloned().or(self.model.take());
        self.tokens_per_second.add(&inference.tokens_per_second, time, seconds);
        self.ceiling_tokens_per_second.add(&inference.ceiling_tokens_per_second, time, seconds);
        // Skip a partial `ceiling_percent`: a report shows partial figures as lower bounds, which
        // this figure is not.
        let exact = inference.ceiling_percent.partial().is_none();
        let share = if exact { &inference.ceiling_percent } else { &Reading::default() };
        self.ceiling_percent.add(share, time, seconds);
        self.requests_running.add(&inference.requests_running, time, seconds);
        self.requests_waiting.add(&inference.requests_waiting, time, seconds);
        self.cache_percent.add(&inference.cache_percent, time, seconds);
        self.spilled_bytes.add(&inference.spilled_bytes, time, seconds);
    }
}
