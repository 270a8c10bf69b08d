//! What the judge remembers of one GPU from one snapshot to the next.

use jiff::Timestamp;

use super::group::Lag;
use super::growth::Growth;
use super::job::GpuSummary;
use super::owners::Owners;
use super::purpose::Subject;
use super::quiet::Quiet;
use super::sample::{LONG_WINDOW, Sample, mean, recent, seconds};
use super::window::{GpuWindow, IDLE_PERCENT};
use super::{advice, rules};
use crate::snapshot::units::rough_span;
use crate::snapshot::{Gpu, GpuState, Reading, Verdict, VerdictKind, Why};
use crate::specs::{Spec, SpecFile, Specs};

/// The most samples kept for a GPU: enough for the long window at the shortest interval.
const MAX_SAMPLES: usize = 1200;

#[derive(Default)]
pub struct Record {
    /// The samples of the long window, the newest last.
    samples: Vec<Sample>,
    /// When the newest of the driver's steps in `samples` ended.
    last_step_end: Option<Timestamp>,
    owners: Owners,
    subject: Subject,
    /// Since when the GPU has had a compute job and no work.
    pub quiet: Option<Quiet>,
    pub has_worked: bool,
    previous_verdict: Option<VerdictKind>,
    verdict_since: f64,
    growth: Growth,
    pub lag: Option<Lag>,
    /// The card's peak memory bandwidth. It is looked up once, and only for a GPU that has DRAM
    /// counters to compare with it.
    peak_bandwidth: Option<Option<f64>>,
}

impl Record {
    /// Forgets what says nothing of the present: samples from before a gap or a change of the
    /// clock, and those from before the GPU's present jobs.
    pub fn forget_if_outdated(&mut self, gpu: &Gpu, now: f64, longest_step: f64) {
        let follows = |last: &Sample| (0.0..=longest_step).contains(&(now - last.time));
        let running = matches!(gpu.state, GpuState::Active | GpuState::Stale);
        if !running || !self.samples.last().is_some_and(follows) {
            *self = Self::default();
        }
        if self.owners.have_changed(gpu, now) {
            *self = Self { owners: std::mem::take(&mut self.owners), ..Self::default() };
        }
    }

    pub fn observe(&mut self, gpu: &Gpu, subject: Subject, now: f64, spec_files: &[SpecFile]) {
        self.subject = subject;
        if self.peak_bandwidth.is_none()
            && gpu.counter("dram_utilization").or(gpu.counter("dram_read_throughput")).is_some()
        {
            self.peak_bandwidth =
                Some(Specs::of(gpu, spec_files).value(Spec::MemoryBytesPerSecond));
        }
        let Some(mut sample) = Sample::of(gpu, subject, now, self.peak_bandwidth.flatten()) else {
            return;
        };
        self.drop_known_steps(&mut sample, gpu);
        if self.samples.is_empty() {
            self.recall_past(gpu, now);
        }
        for earlier in self.samples.iter_mut().rev().take_while(|it| it.is_provisional) {
            earlier.settle(gpu, &sample);
        }
        self.has_worked |= sample.work >= IDLE_PERCENT;
        let quiet = sample.work_at_most < IDLE_PERCENT && gpu.has_compute_job();
        let started = subject.process(gpu).map(|process| &process.started);
        self.quiet =
            quiet.then(|| self.quiet.unwrap_or(Quiet::starting_at(now, self.has_worked, started)));
        self.samples.push(sample);
        let outdated = |oldest: &Sample| now - oldest.time > LONG_WINDOW;
        while self.samples.len() > MAX_SAMPLES || self.samples.first().is_some_and(outdated) {
            self.samples.remove(0);
        }
    }

    /// A reading that comes early covers a whole interval, and so repeats some of the driver's steps.
    /// A change in the load would then count as a swing each time.
    fn drop_known_steps(&mut self, sample: &mut Sample, gpu: &Gpu) {
        let known = gpu.busy_step_ends.partition_point(|&end| Some(end) <= self.last_step_end);
        sample.steps.drain(..known.min(sample.steps.len()));
        self.last_step_end = gpu.busy_step_ends.last().copied().or(self.last_step_end);
    }

    /// Takes over the seconds that the driver remembers, back to the start of the process that the
    /// verdict is about. Work from before that was another job's.
    fn recall_past(&mut self, gpu: &Gpu, now: f64) {
        let Some(process) = self.subject.process(gpu) else { return };
        let started = process.started.value().map_or(f64::MIN, |moment| seconds(moment.0));
        let past = gpu.past.iter().map(|second| Sample::of_past(second, gpu, now));
        self.samples.extend(past.filter(|sample| sample.time - 1.0 >= started));
        self.has_worked = self.samples.iter().any(|sample| sample.work >= IDLE_PERCENT);
    }

    pub fn decide(&self, gpu: &Gpu, now: f64) -> Reading<Verdict> {
        if let Some(fault) = rules::reported_fault(gpu) {
            return Reading::Value(fault);
        }
        if let Err(why) = gpu.busy_percent.attempt() {
            return Reading::Missing(why.clone());
        }
        match self.window(gpu, now) {
            Some(window) => rules::decide(&window),
            None => Reading::Missing(Why::NEEDS_TWO_SAMPLES),
        }
    }

    pub fn forecast(&mut self, gpu: &mut Gpu, now: f64) {
        let work = mean(recent(&self.samples), |sample| Some(sample.work));
        self.growth.observe(gpu, now, work.unwrap_or(0.0));
        gpu.memory.full_in_seconds = self.growth.full_in_seconds(gpu);
        let runs_out_soon = gpu.memory.runs_out_soon();
        let Some(verdict) = gpu.verdict.value_mut() else { return };
        if self.growth.surges && verdict.kind == VerdictKind::ComputeBound {
            verdict.advice = Some("its memory grows fast: check that it does not run out".into());
        }
        let Some(seconds) = gpu.memory.full_in_seconds else { return };
        let forecast = format!("memory full in about {}", rough_span(seconds as f64));
        if !runs_out_soon {
            verdict.evidence = format!("{}; {forecast}", verdict.evidence).into();
            return;
        }
        // An urgent forecast goes first, as a narrow screen cuts off the end of the evidence.
        verdict.lead_with(&forecast);
        if advice::gives_way(verdict.kind) {
            verdict.advice = Some(self.subject.purpose.if_memory_runs_out().into());
        }
    }

    pub fn remember_verdict(&mut self, gpu: &Gpu, now: f64) {
        if let Some(kind) = gpu.verdict.value().map(|verdict| verdict.kind)
            && self.previous_verdict.replace(kind) != Some(kind)
        {
            self.verdict_since = now;
        }
    }

    /// What a job's verdict needs of this GPU.
    pub fn summary(&self, gpu: &Gpu, now: f64) -> GpuSummary {
        let window = self.window(gpu, now);
        GpuSummary {
            seconds: now - self.verdict_since,
            busy: window.as_ref().map_or(0.0, |window| window.busy),
            has_small_kernels: window.is_some_and(|window| window.has_small_kernels()),
            purpose: self.subject.purpose,
            lag: self.lag,
        }
    }

    pub fn window<'a>(&'a self, gpu: &'a Gpu, now: f64) -> Option<GpuWindow<'a>> {
        let lately = recent(&self.samples);
        let recent = &lately[lately.partition_point(|sample| sample.is_recalled)..];
        Some(GpuWindow {
            gpu,
            subject: self.subject,
            samples: &self.samples,
            recent,
            busy: mean(recent, |sample| Some(sample.busy))?,
            work: mean(recent, |sample| Some(sample.work))?,
            now,
            quiet: self.quiet,
            peak_bandwidth: self.peak_bandwidth.flatten(),
            previous_verdict: self.previous_verdict,
            verdict_seconds: now - self.verdict_since,
        })
    }
}
