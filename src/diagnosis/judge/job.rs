//! Decides each job's verdict from the verdicts of its GPUs.

mod cause;
pub(super) mod ranks;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use self::cause::WaitHistory;
use self::ranks::Member;
use super::group::Lag;
use super::purpose::Purpose;
use super::quiet::Quiet;
use super::rules::held_without_work;
use super::sample::SHORT_WINDOW;
use super::{RecordedIdleness, advice, spill};
use crate::snapshot::{Gpu, Job, Reading, Snapshot, Text, Verdict, VerdictKind};

/// Below this load, a job takes no part in what a shared GPU does.
pub const QUIET_PERCENT: f64 = 1.0;

/// What the judge knows of a GPU beyond its verdict.
#[derive(Clone, Copy, Default)]
pub struct GpuSummary {
    /// How long the GPU has had its current verdict.
    pub seconds: f64,
    /// The GPU's mean load over the short window.
    pub busy: f64,
    pub has_small_kernels: bool,
    pub purpose: Purpose,
    pub lag: Option<Lag>,
}

#[derive(Default)]
pub struct JobJudge {
    records: HashMap<Text, Record>,
}

#[derive(Default)]
struct Record {
    /// Since when the job has had no load, on each GPU where it has none.
    quiet_since: HashMap<Text, Quiet>,
    first_seen: Option<f64>,
    has_worked: bool,
    waits: WaitHistory,
}

impl JobJudge {
    pub fn judge(
        &mut self,
        snapshot: &mut Snapshot,
        now: f64,
        past: RecordedIdleness<'_>,
        summary_of: &dyn Fn(&Gpu) -> GpuSummary,
    ) {
        let Snapshot { jobs, gpus, tree, .. } = snapshot;
        let mut earlier = std::mem::replace(&mut self.records, HashMap::with_capacity(jobs.len()));
        for job in jobs {
            let mut record = earlier.remove(&job.id).unwrap_or_default();
            let mut own = Vec::from_iter(gpus.iter_mut().filter(|gpu| job.gpus.contains(&gpu.id)));
            record.observe(job, &own, now);
            record.extend_idle_time(job, &own, past);
            record.waits.observe(job, tree, now);
            let spilling = spill::of_job(job, own.iter().map(|gpu| &**gpu));
            own.retain(|gpu| record.is_at_work(job, gpu, now));
            for gpu in &mut own {
                let summary = summary_of(gpu);
                record.waits.explain(gpu, summary);
            }
            job.verdict = record.decide(job, &own, now, summary_of);
            let kind = job.verdict.value().map(|verdict| verdict.kind);
            let is_graver = matches!(kind, Some(VerdictKind::Fault | VerdictKind::Thermal));
            if let Some(spilling) = spilling.filter(|_| !is_graver) {
                job.verdict = Reading::Value(spilling);
            }
            point_at_trouble(job, gpus, summary_of);
            self.records.insert(job.id.clone(), record);
        }
    }
}

/// Has the healthy GPUs of a job point at the rank that lags, or at the memory that runs out.
/// Advice on how to make those GPUs faster would not help the job.
fn point_at_trouble(job: &Job, gpus: &mut [Gpu], summary_of: &dyn Fn(&Gpu) -> GpuSummary) {
    if job.is_sweep || job.gpus.len() < 2 {
        return;
    }
    let is_its_own = |gpu: &Gpu| {
        gpu.main_process().is_some_and(|process| job.has(process))
            && !summary_of(gpu).purpose.keeps_gpus_apart()
    };
    let filling = gpus.iter().find(|gpu| gpu.memory.runs_out_soon() && is_its_own(gpu));
    let pointer: Text = match (job.verdict.value().filter(|verdict| verdict.lagging), filling) {
        (Some(verdict), _) => advice::held_back(verdict),
        (_, Some(gpu)) => format!("its job will run out of memory on GPU {}", gpu.index).into(),
        (None, None) => return,
    };
    for gpu in gpus.iter_mut().filter(|gpu| is_its_own(gpu) && !gpu.memory.runs_out_soon()) {
        let gives_way = |it: &&mut Verdict| !it.lagging && advice::gives_way(it.kind);
        if let Some(verdict) = gpu.verdict.value_mut().filter(gives_way) {
            verdict.advice = Some(pointer.clone());
        }
    }
}

impl Record {
    fn observe(&mut self, job: &Job, own: &[&mut Gpu], now: f64) {
        self.first_seen.get_or_insert(now);
        let is_quiet =
            |gpu: &&Gpu| matches!(job.busy_on(gpu), Reading::Value(load) if load < QUIET_PERCENT);
        let new = Quiet::starting_at(now, self.has_worked, Some(&job.started));
        let since = |gpu: &Gpu| (gpu.id.clone(), *self.quiet_since.get(&gpu.id).unwrap_or(&new));
        self.quiet_since = own.iter().map(|gpu| &**gpu).filter(is_quiet).map(since).collect();
    }

    fn extend_idle_time(&mut self, job: &Job, own: &[&mut Gpu], past: RecordedIdleness<'_>) {
        self.has_worked |= job.busy_percent.get().is_some_and(|load| load >= QUIET_PERCENT);
        if self.has_worked {
            return;
        }
        for gpu in own {
            let each = job.processes_on(gpu).map(|process| past.idleness.of_process(gpu, process));
            let latest = each.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max());
            past.extend(self.quiet_since.get_mut(&gpu.id), latest);
        }
    }

    /// Whether the verdict of one of the job's GPUs is about this job, and not only about others
    /// that share it.
    fn is_at_work(&self, job: &Job, gpu: &Gpu, now: f64) -> bool {
        let is_shared = || gpu.processes.items().iter().any(|process| !job.has(process));
        let is_lasting = |&Quiet { since, .. }: &Quiet| {
            now - since >= SHORT_WINDOW || Some(since) == self.first_seen
        };
        !(self.quiet_since.get(&gpu.id).is_some_and(is_lasting) && is_shared())
    }

    fn decide(
        &self,
        job: &Job,
        at_work: &[&mut Gpu],
        now: f64,
        summary_of: &dyn Fn(&Gpu) -> GpuSummary,
    ) -> Reading<Verdict> {
        let members: Vec<Member<'_>> =
            at_work.iter().filter_map(|gpu| Member::of(job, None, gpu, summary_of(gpu))).collect();
        match (ranks::rule(&members, job.is_sweep), at_work.first()) {
            (Some(ruling), _) => Reading::Value(ruling.verdict),
            (None, Some(unjudged)) => unjudged.verdict.clone(),
            (None, None) => {
                let latest = self.quiet_since.values().max_by(|a, b| a.since.total_cmp(&b.since));
                let held = job.memory_bytes.get().zip(latest);
                let holding = held.and_then(|(held, &quiet)| held_without_work(held, quiet, now));
                let idle = || Verdict::new(VerdictKind::Idle, "0% busy, on a GPU that it shares");
                Reading::Value(holding.unwrap_or_else(idle))
            }
        }
    }
}
