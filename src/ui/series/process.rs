//! Keeps the series of one process or job.

use super::tiers::{Bucket, Series, Step};
use crate::snapshot::Process;
use crate::snapshot::inference::Inference;
use crate::snapshot::reading::Numeric;

/// How many seconds the series of a job or a process go back.
pub const PROCESS_SECONDS: u32 = 120;

#[derive(Clone, Default)]
pub struct ProcessSeries {
    pub busy: Series,
    pub memory: Series,
    pub inference: Option<Box<InferenceSeries>>,
    /// How the process last used the video engines, and when.
    video: Option<(&'static str, i64)>,
    start_ticks: Option<u64>,
    /// The time of the last snapshot with this job or process, in milliseconds since the epoch.
    pub(super) seen: i64,
}

impl ProcessSeries {
    /// How the process has lately used the video engines. A player pauses while its buffer is full.
    pub fn video_text(&self) -> Option<&'static str> {
        const HOLD_MILLISECONDS: i64 = 10_000;
        self.video.filter(|(_, time)| self.seen - time < HOLD_MILLISECONDS).map(|(text, _)| text)
    }

    pub(super) fn record_process(&mut self, step: Step, process: &Process) {
        if self.start_ticks != process.start_ticks {
            *self = ProcessSeries::default();
        }
        self.start_ticks = process.start_ticks;
        self.record(step, process.busy_percent.get(), process.memory_bytes.get());
        self.video = process.video_text().map(|text| (text, step.to)).or(self.video);
        if let Some(inference) = &process.inference {
            self.inference.get_or_insert_default().record(step, inference);
        }
    }

    pub(super) fn record(&mut self, step: Step, busy: Option<f64>, memory: Option<u64>) {
        self.seen = step.to;
        self.memory.push_with_limit(
            step,
            memory.map(|bytes| Bucket::of(bytes as f64)),
            PROCESS_SECONDS,
        );
        self.busy.push_with_limit(step, busy.map(Bucket::of), PROCESS_SECONDS);
    }
}

#[derive(Clone, Default)]
pub struct InferenceSeries {
    pub tokens: Series,
    pub share: Series,
    pub waiting: Series,
    pub cache: Series,
}

impl InferenceSeries {
    fn record(&mut self, step: Step, inference: &Inference) {
        for (series, value) in [
            (&mut self.tokens, inference.tokens_per_second.number()),
            (&mut self.share, inference.ceiling_percent.number()),
            (&mut self.waiting, inference.requests_waiting.number()),
            (&mut self.cache, inference.cache_percent.number()),
        ] {
            series.push_with_limit(step, value.map(Bucket::of), PROCESS_SECONDS);
        }
    }
}
