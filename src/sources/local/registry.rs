//! Keeps the list of GPUs current, and numbers them.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::gpu_handle::GpuHandle;
use crate::backends::{Backend, Discovery, FoundGpu, Options};
use crate::platform::logging::timed;
use crate::platform::worker::Worker;
use crate::platform::{Device, DeviceList, Target};
use crate::snapshot::{BackendStatus, Reason, Text, Vendor, Why};
use crate::sources::periodic::StartUp;

/// How soon a GPU that appears or vanishes is noticed.
const REDISCOVERY_GAP: Duration = Duration::from_secs(5);
const NOT_STARTED: Why = Why::new(
    Reason::TimedOut,
    "the driver has not finished starting; a longer --timeout waits for it, and on NVIDIA \
     `nvidia-smi -pm 1` makes it quick",
);

pub struct GpuRegistry {
    options: Options,
    /// All backends. A backend that a filter leaves out is kept, as it still claims its devices.
    backends: Vec<Arc<dyn Backend>>,
    lister: Worker<(), Vec<Device>>,
    devices: Vec<Device>,
    probed: Vec<ProbedBackend>,
    last_discovery: Option<Instant>,
    /// The index of each GPU seen since start-up. An unplugged GPU keeps its index.
    indices: HashMap<Text, u32>,
}

/// A backend that the filters admit, and its GPUs.
struct ProbedBackend {
    backend: Arc<dyn Backend>,
    /// The worker that finds the backend's GPUs. Its question holds the devices that the backend
    /// has claimed, and then all other devices.
    discovery: Worker<(Vec<Device>, Vec<Device>), Discovery>,
    /// `None` until the backend has answered for the first time.
    status: Option<BackendStatus>,
    gpus: Vec<GpuHandle>,
}

impl GpuRegistry {
    pub fn new(backends: Vec<Arc<dyn Backend>>, options: &Options) -> Self {
        let root = options.root.clone();
        let lister = Worker::spawn("devices", move || {
            let mut list = DeviceList::new(&root);
            move |()| list.devices()
        });
        // A backend that belongs to no single vendor is always probed, as it may have a device of
        // any vendor.
        let is_probed = |vendor| vendor == Vendor::Other || admits(options, vendor);
        let probed = backends.iter().filter(|backend| is_probed(backend.vendor()));
        Self {
            options: options.clone(),
            probed: probed.map(ProbedBackend::new).collect(),
            backends,
            lister,
            devices: Vec::new(),
            last_discovery: None,
            indices: HashMap::new(),
        }
    }

    pub fn handles(&self) -> impl Iterator<Item = &GpuHandle> {
        self.probed.iter().flat_map(|probed| &probed.gpus)
    }

    pub fn handles_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut GpuHandle> {
        self.probed.iter_mut().flat_map(|probed| &mut probed.gpus)
    }

    /// Returns every device as a target for the scan of processes, even devices that a filter
    /// leaves out.
    pub fn targets(&self) -> Vec<Target> {
        let target = |device: &Device| Target {
            device: device.clone(),
            wanted: self.handles().any(|gpu| gpu.wants_scan() && gpu.found.id == device.id),
        };
        self.devices.iter().map(target).collect()
    }

    /// Looks for GPUs if that is due, and takes in any answer that came late.
    pub fn refresh(&mut self, now: Instant, timeout: Duration) {
        if self.last_discovery.is_none_or(|last| now - last >= REDISCOVERY_GAP) {
            self.last_discovery = Some(now);
            self.lister.ask(());
        }
        let mut changed = false;
        if let Some(Ok(devices)) = self.lister.answer(now + timeout) {
            self.take_devices(devices);
            changed = true;
        }
        for probed in &mut self.probed {
            match probed.discovery.answer(now + timeout) {
                Some(Ok(discovery)) => {
                    probed.set_status(discovery.status);
                    probed.set_gpus(discovery.gpus, &self.options);
                    changed = true;
                }
                Some(Err(why)) => {
                    probed.set_status(BackendStatus::unavailable(probed.backend.vendor(), why));
                }
                None => {}
            }
        }
        if changed {
            self.add_placeholders();
            self.number();
            if matches!(self.start_up(), StartUp::Done) {
                self.hold_indices();
            }
        }
    }

    fn take_devices(&mut self, devices: Vec<Device>) {
        for device in devices.iter().filter(|device| !self.devices.contains(device)) {
            let driver = device.driver.as_deref().unwrap_or("none");
            log::info!("found the device {}, with the driver {driver}", device.id);
        }
        self.devices = devices;
        for place in 0..self.probed.len() {
            let claimed_and_others = self.claimed_and_others(&self.probed[place].backend);
            self.probed[place].discovery.ask(claimed_and_others);
        }
    }

    fn owner(&self, device: &Device) -> Option<&Arc<dyn Backend>> {
        self.backends.iter().find(|backend| backend.claims(device))
    }

    fn claimed_and_others(&self, backend: &Arc<dyn Backend>) -> (Vec<Device>, Vec<Device>) {
        self.devices.iter().cloned().partition(|device| {
            self.owner(device).is_some_and(|owner| Arc::ptr_eq(owner, backend))
                && admits(&self.options, device.vendor())
        })
    }

    /// Gives each device a row while its backend is still starting.
    fn add_placeholders(&mut self) {
        for place in 0..self.probed.len() {
            let ProbedBackend { backend, status: None, .. } = &self.probed[place] else { continue };
            let (claimed, _) = self.claimed_and_others(backend);
            let row =
                |device| GpuHandle::placeholder(backend, FoundGpu::of_device(device), &NOT_STARTED);
            self.probed[place].gpus = claimed.iter().map(row).collect();
        }
    }

    /// Numbers the GPUs. NVIDIA's keep nvidia-smi's numbers, the rest follow by address, and NPUs
    /// come last. Devices of a vendor that is not probed still count, so that a filter never
    /// changes the numbers.
    fn number(&mut self) {
        let (nvidia, others): (Vec<&Device>, Vec<&Device>) =
            self.devices.iter().partition(|device| {
                self.owner(device).is_some_and(|backend| backend.vendor() == Vendor::Nvidia)
            });
        let numbered = self.handles().filter_map(|gpu| gpu.found.number).max();
        let first_other = numbered.map_or(nvidia.len(), |highest| highest as usize + 1);
        let rank = |devices: &[&Device], found: &FoundGpu| {
            let place = (found.device.as_ref().is_some_and(Device::is_npu), &found.id);
            devices.iter().filter(|device| (device.is_npu(), &device.id) < place).count()
        };
        for gpu in self.probed.iter_mut().flat_map(|probed| &mut probed.gpus) {
            let by_address = match gpu.backend.vendor() {
                Vendor::Nvidia => rank(&nvidia, &gpu.found),
                _ => first_other + rank(&others, &gpu.found),
            };
            gpu.index = gpu.found.number.unwrap_or(by_address as u32);
        }
    }

    /// Gives each known GPU the index that it had, and each new GPU an index that no other has had.
    fn hold_indices(&mut self) {
        // A GPU with no device yet is not given a lasting index, as it may come back with its
        // address as its id.
        let is_held = |gpu: &&mut GpuHandle| gpu.found.device.is_some();
        for gpu in self.probed.iter_mut().flat_map(|probed| &mut probed.gpus).filter(is_held) {
            let is_taken = self.indices.values().any(|&index| index == gpu.index);
            let unused = self.indices.values().max().map_or(0, |highest| highest + 1);
            let new = if is_taken { unused } else { gpu.index };
            gpu.index = *self.indices.entry(gpu.found.id.clone()).or_insert(new);
        }
    }

    pub fn statuses(&self) -> Vec<BackendStatus> {
        let status = |probed: &ProbedBackend| {
            let vendor = probed.backend.vendor();
            let starting = || BackendStatus::unavailable(vendor, NOT_STARTED);
            let is_listed = vendor != Vendor::Other || !probed.gpus.is_empty();
            is_listed.then(|| probed.status.clone().unwrap_or_else(starting))
        };
        self.probed.iter().filter_map(status).collect()
    }

    pub fn start_up(&self) -> StartUp {
        let mut starting = self.probed.iter().filter(|probed| probed.status.is_none()).peekable();
        if starting.peek().is_none() {
            StartUp::Done
        } else if self.lister.has_answer() || starting.any(|probed| probed.discovery.has_answer()) {
            StartUp::Progressed
        } else {
            StartUp::Waiting
        }
    }
}

fn admits(options: &Options, vendor: Vendor) -> bool {
    options.vendors.is_empty() || options.vendors.contains(&vendor)
}

impl ProbedBackend {
    fn new(backend: &Arc<dyn Backend>) -> Self {
        let name = backend.vendor();
        log::info!("starting the {name} backend");
        let shared = Arc::clone(backend);
        let discovery = Worker::spawn("discovery", move || {
            let backend = Arc::clone(&shared);
            move |(claimed, others): (Vec<Device>, Vec<Device>)| {
                timed(format_args!("{name} discovery"), || backend.discover(&claimed, &others))
            }
        });
        Self { backend: Arc::clone(backend), discovery, status: None, gpus: Vec::new() }
    }

    fn set_status(&mut self, status: BackendStatus) {
        if self.status.as_ref() != Some(&status) {
            match &status.reason {
                Some(why) => log::info!("the {} backend is unavailable: {why}", status.vendor),
                None => log::info!("the {} backend is available", status.vendor),
            }
        }
        self.status = Some(status);
    }

    /// Keeps the worker of each GPU that is unchanged, starts the new ones and drops the rest.
    fn set_gpus(&mut self, found: Vec<FoundGpu>, options: &Options) {
        let mut former = std::mem::take(&mut self.gpus);
        for gpu in found {
            let handle = match former.iter().position(|handle| handle.reads(&gpu)) {
                Some(place) => {
                    let mut handle = former.swap_remove(place);
                    // Numbers shift when another GPU drops out.
                    handle.found.number = gpu.number;
                    handle
                }
                None => {
                    log::info!("the {} backend has the GPU {}", self.backend.vendor(), gpu.id);
                    GpuHandle::spawn(&self.backend, gpu, options)
                }
            };
            self.gpus.push(handle);
        }
    }
}
