//! The handle through which one GPU's worker is asked for samples. The handle never blocks past a
//! deadline, and never passes an earlier sample's values off as the present ones.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::failure_log::FailureLog;
use super::gpu_sampler::{GpuSampler, SampleRequest, SampleResponse, blank, named};
use crate::backends::{Backend, FoundGpu, Options};
use crate::platform::ReportedPid;
use crate::platform::worker::Worker;
use crate::snapshot::{Gpu, GpuState, Reason, Why};

/// How long the first answer may take before the GPU counts as stale. That answer is slower than
/// the rest, as the GPU must be opened for it.
const FIRST_ANSWER_DUE: Duration = Duration::from_secs(2);

const SILENT: Why = Why::new(
    Reason::TimedOut,
    "the driver has not answered in time; see `dmesg`, or if it is only slow, raise --timeout",
);
const UNREAD: Why = Why::new(Reason::WarmingUp, "waiting for the driver's first answer");

pub struct GpuHandle {
    pub backend: Arc<dyn Backend>,
    pub found: FoundGpu,
    pub index: u32,
    /// `None` while the backend is still starting.
    worker: Option<Worker<SampleRequest, SampleResponse>>,
    latest: Gpu,
    has_answered: bool,
    watches_holders: bool,
    /// When the current sample began. An answer with another start belongs to an earlier sample.
    started: Option<Instant>,
    /// How long the last full reading took, or a provisional one since, if that took longer.
    took: Duration,
    timeout: Duration,
    log: FailureLog,
}

impl GpuHandle {
    pub fn spawn(backend: &Arc<dyn Backend>, found: FoundGpu, options: &Options) -> Self {
        let worker = Worker::spawn("gpu", {
            let (backend, found, options) = (Arc::clone(backend), found.clone(), options.clone());
            move || {
                let mut sampler = GpuSampler::new(&backend, &found, &options);
                move |request: SampleRequest| sampler.sample(&request, Instant::now())
            }
        });
        Self {
            worker: Some(worker),
            timeout: options.timeout,
            ..Self::unread(backend, found, GpuState::Active, &UNREAD)
        }
    }

    /// Creates a handle with no worker, so that a GPU that cannot be read yet still gets a row.
    pub fn placeholder(backend: &Arc<dyn Backend>, found: FoundGpu, why: &Why) -> Self {
        Self::unread(backend, found, GpuState::Unavailable, why)
    }

    fn unread(backend: &Arc<dyn Backend>, found: FoundGpu, state: GpuState, why: &Why) -> Self {
        Self {
            latest: named(blank(backend.vendor(), &found)).unread(state, why),
            backend: Arc::clone(backend),
            found,
            index: 0,
            worker: None,
            has_answered: false,
            watches_holders: false,
            started: None,
            took: Duration::ZERO,
            timeout: Duration::ZERO,
            log: FailureLog::default(),
        }
    }

    /// Whether this handle's worker reads `gpu`. The GPU's number is ignored, as it can change.
    pub fn reads(&self, gpu: &FoundGpu) -> bool {
        self.worker.is_some() && self.found.id == gpu.id && self.found.device == gpu.device
    }

    /// Whether the next request should say who has the GPU open.
    pub fn wants_scan(&self) -> bool {
        let is_read = matches!(self.latest.state, GpuState::Active | GpuState::Stale);
        self.watches_holders || (self.backend.needs_clients() && is_read)
    }

    /// Returns the processes that `gpus` lists for this handle's GPU.
    pub fn reported_pids(&self, gpus: &[Gpu]) -> impl Iterator<Item = ReportedPid> {
        let device_files = self.backend.device_files();
        let own = gpus.iter().find(|gpu| gpu.id == self.found.id);
        let processes = own.into_iter().flat_map(|gpu| gpu.processes.items());
        processes.map(move |it| ReportedPid { pid: it.pid, compute: it.compute, device_files })
    }

    pub fn ask(&mut self, request: SampleRequest) {
        self.started = Some(request.started);
        // Take in an answer that came too late, as its duration tells how long to wait for the
        // next.
        if self.worker.as_ref().is_some_and(Worker::has_answer) {
            self.receive(Instant::now());
        }
        if let Some(worker) = &mut self.worker {
            worker.ask(request);
        }
    }

    /// Waits for the answer to the request sent at `asked`, and returns the GPU. A driver that has
    /// proved slow is given longer than `usual_wait`.
    pub fn answer(&mut self, asked: Instant, usual_wait: Duration) -> Gpu {
        let slow = if self.took <= self.timeout { self.took * 2 } else { Duration::ZERO };
        self.receive(asked + usual_wait.max(slow.min(self.timeout)));
        self.log.observe(&mut self.latest);
        // Once the worker has answered, the readings are dropped after use, so that the next sample
        // cannot show them again.
        let kept = match self.has_answered {
            true => Gpu { state: self.latest.state, ..self.latest.remembered() },
            false => self.latest.clone(),
        };
        let gpu = std::mem::replace(&mut self.latest, kept);
        Gpu { index: self.index, nvml_index: self.found.number, ..gpu }
    }

    fn receive(&mut self, deadline: Instant) {
        let Some(worker) = &mut self.worker else { return };
        let answer = worker.answer(deadline);
        self.has_answered |= answer.is_some();
        match answer {
            Some(Ok(response)) => {
                let least = if response.gpu.is_provisional { self.took } else { Duration::ZERO };
                self.took = response.took.max(least);
                self.watches_holders = response.watches_holders;
                self.latest = match self.started == Some(response.started) {
                    true => *response.gpu,
                    false => response.gpu.unread(GpuState::Stale, &SILENT),
                };
            }
            Some(Err(panic)) => self.latest = self.latest.unread(GpuState::Unavailable, &panic),
            None if !self.has_answered && worker.pending_for() < FIRST_ANSWER_DUE => {}
            None => self.latest = self.latest.unread(GpuState::Stale, &SILENT),
        }
    }
}
