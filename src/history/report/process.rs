//! The part of a report that is about one process on one GPU.

use serde::Serialize;

use super::Statistics;
use crate::history::tally::{InferenceSums, ProcessSums};
use crate::snapshot::inference::ServerKind;
use crate::snapshot::moment::Moment;
use crate::snapshot::sweep::Launch;
use crate::snapshot::{Process, Text, Workload};

#[derive(Serialize)]
pub struct ProcessReport {
    pub pid: u32,
    pub user: Option<Text>,
    pub command: Option<Text>,
    /// The arguments in which the process differs from other runs of its program.
    pub arguments: Option<Text>,
    pub workload: Option<Workload>,
    pub first_seen: Moment,
    pub last_seen: Moment,
    /// The time from `first_seen` to `last_seen`, without the gaps.
    pub seconds: f64,
    pub busy_percent: Statistics,
    #[serde(serialize_with = "Statistics::in_whole_numbers")]
    pub memory_bytes: Statistics,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inference: Option<Box<InferenceReport>>,
    #[serde(skip)]
    pub launch: Option<Launch>,
}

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

impl ProcessReport {
    pub fn new(pid: u32, time: Moment) -> Self {
        Self {
            pid,
            user: None,
            command: None,
            arguments: None,
            workload: None,
            first_seen: time,
            last_seen: time,
            seconds: 0.0,
            busy_percent: Statistics::default(),
            memory_bytes: Statistics::default(),
            inference: None,
            launch: None,
        }
    }

    /// Takes in the sums of the samples from `start` to `end`.
    pub fn add(&mut self, process: &Process, sums: &ProcessSums, [start, end]: [Moment; 2]) {
        self.last_seen = end;
        // Keep the known names, as the last sample may find the process already gone and nameless.
        if let Some(command) =
            process.command.value().filter(|&it| self.command.as_ref() != Some(it))
        {
            (self.command, self.launch) = (Some(command.clone()), Launch::of_process(process));
        }
        self.user = process.user.value().cloned().or(self.user.take());
        self.workload = process.workload.clone().or(self.workload.take());
        self.busy_percent.add(sums.busy, start);
        self.memory_bytes.add(sums.memory, start);
        if let Some(inference) = &sums.inference {
            self.inference.get_or_insert_default().add(inference, start);
        }
    }

    pub fn statistics(&mut self) -> impl Iterator<Item = &mut Statistics> {
        let of_server = self.inference.iter_mut().flat_map(|inference| inference.statistics());
        [&mut self.busy_percent, &mut self.memory_bytes].into_iter().chain(of_server)
    }
}

impl InferenceReport {
    fn add(&mut self, sums: &InferenceSums, start: Moment) {
        (self.engine, self.server_pid) = (sums.engine, sums.server_pid);
        self.model = sums.model.clone().or(self.model.take());
        self.statistics().into_iter().zip(sums.figures).for_each(|(own, it)| own.add(it, start));
    }

    /// Returns the statistics in the order of [`InferenceSums::figures`].
    fn statistics(&mut self) -> [&mut Statistics; 7] {
        [
            &mut self.tokens_per_second,
            &mut self.ceiling_tokens_per_second,
            &mut self.ceiling_percent,
            &mut self.requests_running,
            &mut self.requests_waiting,
            &mut self.cache_percent,
            &mut self.spilled_bytes,
        ]
    }
}
