//! What the fleet's judge keeps of one host's part of a job.

use crate::diagnosis::judge::QUIET_PERCENT;
use crate::diagnosis::judge::purpose::Subject;
use crate::diagnosis::judge::record::Record;
use crate::diagnosis::judge::sample::seconds;
use crate::snapshot::network::Traffic;
use crate::snapshot::{Gpu, Job, Snapshot, Text, Verdict};

/// How much later than its interval a host's snapshot may come. Within this time, a host of `--ssh`
/// or `--job` either answers or is said to be silent.
const LATENESS_SECONDS: f64 = 60.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Absence {
    /// The host, or its driver, has stopped giving data.
    Silent,
    /// The part's processes have left the GPUs, as when they crash.
    Left,
}

pub struct Part {
    pub host: Text,
    /// The job as its host judged it, without its stacks.
    pub job: Job,
    pub uid: Option<u32>,
    pub ranks: Vec<u32>,
    /// The GPUs whose verdicts are about this job, each with its record. Only the first has
    /// samples, by which hosts are compared: each host compares its own GPUs itself.
    pub gpus: Vec<(Gpu, Record)>,
    pub traffic: Option<Traffic>,
    /// The id that the job has had on all its hosts, once it has been seen on several.
    pub span_id: Option<Text>,
    /// Why all the above is out of date, if it is.
    pub absence: Option<Absence>,
    /// The time of the host's latest snapshot, in Unix seconds. For a part that has left, it is the
    /// last time that the part was there or was blamed.
    pub time: f64,
    longest_step: f64,
}

impl Part {
    /// `earlier` is the same job's part in the host's previous snapshot.
    pub fn of(job: &Job, snapshot: &Snapshot, earlier: Option<Self>) -> Self {
        let (time, longest_step) = (seconds(snapshot.time), snapshot.longest_step_seconds());
        let (mut records, span_id) = earlier.map(|it| (it.gpus, it.span_id)).unwrap_or_default();
        let is_at_work = |gpu: &&Gpu| {
            gpu.main_process().is_some_and(|process| job.has(process))
                || job.busy_on(gpu).get() >= Some(QUIET_PERCENT)
        };
        let observed = |(place, gpu): (usize, &Gpu)| {
            let known = records.iter().position(|(known, _)| known.id == gpu.id);
            let mut record = known.map(|place| records.swap_remove(place).1).unwrap_or_default();
            if place == 0 {
                record.forget_if_outdated(gpu, time, longest_step);
                record.observe(gpu, Subject::of(gpu, snapshot), time, &[]);
            }
            record.remember_verdict(gpu, time);
            (for_comparing(gpu), record)
        };
        let members = || snapshot.processes_of(job);
        Self {
            host: snapshot.host.name.clone(),
            job: Job { stacks: None, waits: None, threads: Vec::new(), ..job.clone() },
            uid: members().find_map(|process| process.uid),
            ranks: members().filter_map(|process| process.rank).collect(),
            gpus: snapshot.gpus_of(job).filter(is_at_work).enumerate().map(observed).collect(),
            traffic: snapshot.host.traffic().cloned(),
            span_id,
            absence: None,
            time,
            longest_step,
        }
    }

    pub fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        self.gpus.iter().filter_map(|(gpu, _)| gpu.verdict.value())
    }

    pub fn fall_silent(&mut self, time: f64) {
        if self.absence != Some(Absence::Left) {
            (self.absence, self.time) = (Some(Absence::Silent), time);
        }
    }

    /// Whether the part still counts. A part that has left does not for long, and nor does a host
    /// that a recording no longer has.
    pub fn counts_at(&self, now: f64) -> bool {
        (now - self.time).abs() <= self.longest_step + LATENESS_SECONDS
    }
}

/// Copies only what the comparison of a job's GPUs reads.
fn for_comparing(gpu: &Gpu) -> Gpu {
    Gpu {
        id: gpu.id.clone(),
        index: gpu.index,
        name: gpu.name.clone(),
        memory: gpu.memory.clone(),
        power_limit_watts: gpu.power_limit_watts.clone(),
        processes: gpu.processes.clone(),
        verdict: gpu.verdict.clone(),
        ..Gpu::default()
    }
}
