//! What the samples of one process on one GPU add up to.

use serde::{Deserialize, Serialize};

use super::shares::Share;
use super::spread::Spread;
use crate::snapshot::inference::{Inference, ServerKind};
use crate::snapshot::moment::Moment;
use crate::snapshot::reading::{Explained, Numeric};
use crate::snapshot::{Process, Reading, Text};

#[derive(Serialize, Deserialize)]
pub struct ProcessSums {
    pub busy: Spread,
    pub memory: Spread,
    /// The process's share of the GPU where its user is the holder, and where its job is. A job can
    /// be idle while its user is not.
    pub for_user: Share,
    pub for_job: Share,
    pub inference: Option<Box<InferenceSums>>,
}

#[derive(Serialize, Deserialize)]
pub struct InferenceSums {
    pub engine: ServerKind,
    pub server_pid: u32,
    pub model: Option<Text>,
    /// Tokens per second, their ceiling, the share of that, the requests that run and that wait,
    /// the cache's fill, and the bytes on the CPU.
    pub figures: [Spread; 7],
}

impl ProcessSums {
    pub(super) fn of(process: &Process, shares: (Share, Share), time: Moment, step: i64) -> Self {
        Self {
            busy: Spread::of(&process.busy_percent, time, step),
            memory: Spread::of(&process.memory_bytes, time, step),
            for_user: shares.0,
            for_job: shares.1,
            inference: process
                .inference
                .as_ref()
                .map(|it| InferenceSums::of(it, time, step).into()),
        }
    }

    pub(super) fn extend(&mut self, next: Self) {
        self.busy += next.busy;
        self.memory += next.memory;
        self.for_user += next.for_user;
        self.for_job += next.for_job;
        match (&mut self.inference, next.inference) {
            (Some(own), Some(next)) => own.extend(*next),
            (own, next) => *own = own.take().or(next),
        }
    }
}

impl InferenceSums {
    fn of(inference: &Inference, time: Moment, step: i64) -> Self {
        // Skip a partial `ceiling_percent`: a report shows partial figures as lower bounds, which
        // this figure is not.
        let is_exact = inference.ceiling_percent.partial().is_none();
        let readings: [&dyn Numeric; 7] = [
            &inference.tokens_per_second,
            &inference.ceiling_tokens_per_second,
            if is_exact { &inference.ceiling_percent } else { &Reading::<f64>::default() },
            &inference.requests_running,
            &inference.requests_waiting,
            &inference.cache_percent,
            &inference.spilled_bytes,
        ];
        Self {
            engine: inference.engine,
            server_pid: inference.server_pid,
            model: inference.model.value().cloned(),
            figures: readings.map(|reading| Spread::of(reading, time, step)),
        }
    }

    fn extend(&mut self, next: Self) {
        (self.engine, self.server_pid) = (next.engine, next.server_pid);
        self.model = next.model.or(self.model.take());
        self.figures.iter_mut().zip(next.figures).for_each(|(own, next)| *own += next);
    }
}
