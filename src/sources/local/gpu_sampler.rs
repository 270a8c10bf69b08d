//! The work of one GPU's thread: decides whether the card may be touched, reads it, and checks the
//! readings.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::plausibility::Plausibility;
use super::rest::Rest;
use crate::backends::{Backend, Collector, Demand, FoundGpu, Options, SampleContext};
use crate::platform::{ClientReader, Device, OpenFiles};
use crate::snapshot::gpu::AwakeCause;
use crate::snapshot::{
    Attempt, Fix, Gpu, GpuKind, GpuState, Process, Reading, Reason, Vendor, Why,
};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY: Duration = Duration::from_secs(30);
/// From this load upwards, work explains why a card is awake, so no other cause is looked up.
const NEARLY_IDLE_PERCENT: f64 = 20.0;
const RECHECK_AWAKE_CAUSE: Duration = Duration::from_secs(10);

const ASLEEP: Why =
    Why::with_fix(Reason::Asleep, "the card is suspended; --wake reads it anyway", Fix::Wake);
const RESTING: Why =
    Why::new(Reason::NotRequested, "idle, and left unread so that it can sleep; --wake reads it");
const AS_LAST_READ: Why =
    Why::new(Reason::NotRequested, "the processes that had the card open when its rest began");

/// What a GPU's worker is sent for one sample.
pub struct SampleRequest {
    pub demand: Demand,
    pub started: Instant,
    pub files: Attempt<OpenFiles>,
}

pub struct SampleResponse {
    /// The GPU is boxed, as each call that passed it by value would take kilobytes of stack.
    pub gpu: Box<Gpu>,
    /// Whether the next request should say who has the card open.
    pub watches_holders: bool,
    /// The `started` of the request that this response answers.
    pub started: Instant,
    pub took: Duration,
}

/// Returns a GPU with only what its device tells, before any driver is asked.
pub fn blank(vendor: Vendor, found: &FoundGpu) -> Gpu {
    let mut gpu = Gpu { id: found.id.clone(), vendor, ..Gpu::default() };
    if let Some(device) = &found.device {
        gpu.vendor = device.vendor();
        if device.is_npu() {
            gpu.set_kind(GpuKind::Npu);
        }
        gpu.driver = device.driver.clone().ok_or(Device::UNBOUND).into();
        gpu.hardware.pci_id = device.pci_id();
        gpu.hardware.virtual_function_of = device.physical_function();
        gpu.hardware.numa_node = device.numa_node();
    }
    gpu
}

pub fn named(mut gpu: Gpu) -> Gpu {
    if gpu.name.is_empty() {
        gpu.name = format!("{} GPU", gpu.vendor.brand()).into();
    }
    gpu
}

fn without_figures(process: &Process) -> Process {
    Process {
        busy_percent: Reading::Missing(RESTING),
        engines: Reading::Missing(RESTING),
        memory_bytes: Reading::Missing(RESTING),
        compute: process.compute,
        draws: process.draws,
        ..Process::new(process.pid)
    }
}

pub struct GpuSampler {
    backend: Arc<dyn Backend>,
    found: FoundGpu,
    options: Options,
    /// The GPU's identity and faults, which outlive its collector.
    known: Gpu,
    /// The GPU's processes at its last reading, if it was idle then.
    last_processes: Vec<Process>,
    open: Option<(Box<dyn Collector>, ClientReader)>,
    backoff: Option<Backoff>,
    rest: Rest,
    plausibility: Plausibility,
    /// When the reason for the card being awake was last looked up, and the result.
    awake_cause: Option<(Instant, Option<AwakeCause>)>,
}

struct Backoff {
    why: Why,
    retry_at: Instant,
    wait: Duration,
}

impl GpuSampler {
    pub fn new(backend: &Arc<dyn Backend>, found: &FoundGpu, options: &Options) -> Self {
        Self {
            backend: Arc::clone(backend),
            found: found.clone(),
            options: options.clone(),
            known: blank(backend.vendor(), found),
            last_processes: Vec::new(),
            open: None,
            backoff: None,
            rest: Rest::default(),
            plausibility: Plausibility::default(),
            awake_cause: None,
        }
    }

    pub fn sample(&mut self, request: &SampleRequest, now: Instant) -> SampleResponse {
        let outcome = match self.reason_to_leave_alone(request, now) {
            Some(dormant) => Err(dormant),
            None => self.read(request, now).map_err(|why| match why.reason {
                Reason::Lost => (GpuState::Lost, why),
                _ => (GpuState::Unavailable, why),
            }),
        };
        let mut gpu = outcome.unwrap_or_else(|(state, why)| {
            self.open = None;
            self.describe();
            let mut gpu = Box::new(self.known.unread(state, &why));
            if state == GpuState::Resting {
                self.recall_what_keeps_it_awake(&mut gpu);
            }
            gpu
        });
        if gpu.hardware.virtual_function_of.is_some() && !gpu.name.ends_with(" VF") {
            gpu.name = format!("{} VF", gpu.name).into();
        }
        let device = self
            .found
            .device
            .as_ref()
            .filter(|_| !self.options.wake.is_on_for(self.backend.vendor()));
        SampleResponse {
            gpu,
            watches_holders: device.is_some_and(|device| self.rest.watches_holders(device, now)),
            started: request.started,
            took: now.elapsed(),
        }
    }

    /// Gives a resting GPU the cause and the processes of its last reading, without their figures.
    fn recall_what_keeps_it_awake(&self, gpu: &mut Gpu) {
        gpu.awake_cause = self.awake_cause.as_ref().and_then(|(_, cause)| cause.clone());
        if !self.last_processes.is_empty() {
            gpu.processes = Reading::Partial(self.last_processes.clone(), AS_LAST_READ.into());
        }
    }

    fn reason_to_leave_alone(
        &mut self,
        request: &SampleRequest,
        now: Instant,
    ) -> Option<(GpuState, Why)> {
        let device = self
            .found
            .device
            .as_ref()
            .filter(|_| !self.options.wake.is_on_for(self.backend.vendor()))?;
        if device.is_suspended() {
            self.rest = Rest::default();
            return Some((GpuState::Asleep, ASLEEP));
        }
        let holders =
            request.files.as_ref().ok().map(|files| files.own.iter().map(|f| f.pid).collect());
        self.rest.continues(device, holders, now).then_some((GpuState::Resting, RESTING))
    }

    fn read(&mut self, request: &SampleRequest, now: Instant) -> Attempt<Box<Gpu>> {
        if let Some(backoff) = self.backoff.as_ref().filter(|backoff| now < backoff.retry_at) {
            return Err(backoff.why.clone());
        }
        let outcome = self.open_and_read(request, now).inspect_err(|_| self.rest.interrupt());
        let longer = |last: &Backoff| (last.wait * 2).min(MAX_RETRY);
        let wait = self.backoff.as_ref().map_or(FIRST_RETRY, longer);
        self.backoff = outcome.as_ref().err().map(|why| Backoff {
            why: why.clone(),
            retry_at: now + wait,
            wait,
        });
        outcome
    }

    fn open_and_read(&mut self, request: &SampleRequest, now: Instant) -> Attempt<Box<Gpu>> {
        let (collector, reader) = match &mut self.open {
            Some(open) => open,
            closed => closed.insert((
                self.backend.open(&self.found)?,
                ClientReader::new(&self.options.root, &self.found.id),
            )),
        };
        let clients = match &request.files {
            Ok(files) if self.backend.needs_clients() => Ok(reader.read(files)),
            Ok(_) => Err(Why::NOT_REPORTED),
            Err(why) => Err(why.clone()),
        };
        let context = SampleContext { demand: request.demand, started: request.started, clients };
        let mut gpu = Box::new(self.known.identity());
        if let Err(why) = collector.sample(&context, &mut gpu) {
            // Keep the last faults, such as the Xid for falling off the bus, as they explain why
            // the GPU is lost.
            if !gpu.faults.items().is_empty() {
                (self.known.faults, self.known.health) = (gpu.faults, gpu.health);
            }
            return Err(why);
        }
        if request.demand.wants_health() {
            let health = gpu.health.get_or_insert_default();
            self.found.device.iter().for_each(|device| device.count_bus_errors(health));
        }
        self.plausibility.check(&mut gpu);
        self.rest.observe(&gpu, collector.may_rest(), now);
        if gpu.kind == GpuKind::Discrete && gpu.work_percent() < Some(NEARLY_IDLE_PERCENT) {
            gpu.awake_cause = self.awake_cause(now);
        }
        self.known = gpu.remembered();
        let may_rest_on = gpu.processes.items().iter().filter(|_| self.rest.is_idle());
        self.last_processes = may_rest_on.map(without_figures).collect();
        self.describe();
        gpu.name = self.known.name.clone();
        Ok(gpu)
    }

    fn awake_cause(&mut self, now: Instant) -> Option<AwakeCause> {
        if let Some((checked, cause)) = &self.awake_cause
            && now - *checked < RECHECK_AWAKE_CAUSE
        {
            return cause.clone();
        }
        let cause = match self.found.device.as_ref()?.awake_cause() {
            Some(AwakeCause::Clients) if self.options.wake.is_on_for(self.backend.vendor()) => {
                Some(AwakeCause::WakeFlag)
            }
            cause => cause,
        };
        self.awake_cause = Some((now, cause.clone()));
        cause
    }

    /// Names the GPU from what the system knows, unless its driver has named it.
    fn describe(&mut self) {
        if self.known.name.is_empty() {
            if let Some(device) = &self.found.device {
                self.backend.describe(device, &mut self.known);
            }
            self.known = named(std::mem::take(&mut self.known));
        }
    }
}
