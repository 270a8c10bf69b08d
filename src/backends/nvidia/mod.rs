//! Reads NVIDIA GPUs through NVML, which is loaded at run time.
//!
//! This file discovers and opens the GPUs. `session` keeps NVML loaded only while it is needed,
//! `raw` holds the handle of a GPU and the unsafe calls, and `errors` turns failures into reasons.
//!
//! In each sample, `collector` calls a reader for each subject: `health`, `gpm` counters, `load`,
//! `throttle`, `processes`, `mig`, `memory`, `detail` and the PCIe `link`. `lists` and `records`
//! fetch and decode NVML's process lists, `pool` reads its memory figures, and `board` fills gaps
//! on a system on a chip. `pace` says which readings may leave out the costly calls. `cupti` is
//! separate, and serves only `gputop counters --cupti`.

mod board;
mod collector;
#[cfg(feature = "cupti")]
pub mod cupti;
mod detail;
mod errors;
mod gpm;
mod health;
mod link;
mod lists;
mod load;
mod memory;
mod mig;
mod pace;
mod pool;
mod processes;
mod raw;
mod records;
mod session;
mod throttle;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use self::collector::NvidiaCollector;
use self::health::XidHistory;
use self::raw::Handle;
use self::session::{Loader, Session};
use super::{Backend, Collector, Discovery, FoundGpu, Options};
use crate::platform::Device;
use crate::platform::linux::names;
use crate::platform::worker::{Worker, lock};
use crate::snapshot::{Attempt, BackendStatus, Gpu, Reason, Text, Vendor, Why};

/// How long discovery waits for a GPU's address, so that a GPU that hangs cannot hide the others.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// How long to wait before starting NVML again after a failure. Each failed start runs
/// `nvidia-modprobe`, so it is not tried at every discovery.
const RETRY_START: Duration = Duration::from_secs(30);
const MAX_GPUS: u32 = 1024;

const NOT_BOUND: Why = Why::new(Reason::NoDriver, "NVML is then loaded only with --wake");
const JETSON: Why =
    Why::new(Reason::NoDriver, "this Jetson is read from sysfs, as NVML gives no values for it");
const NOT_LISTED: Why = Why::new(
    Reason::Permission,
    "NVML lists no GPU; a container needs `--gpus all`, a Slurm job `--gres=gpu`",
);

pub struct Nvidia {
    options: Options,
    loader: Loader,
    cache: Mutex<DiscoveryCache>,
    /// The Xids of each GPU that has ever been opened, by its id.
    xids: Mutex<HashMap<Text, XidHistory>>,
}

/// The results of the last discovery.
#[derive(Default)]
struct DiscoveryCache {
    devices: Vec<Device>,
    found: Option<Discovery>,
    retry_at: Option<Instant>,
    /// A probe for each of NVML's indices, which finds that GPU's address.
    probes: Vec<Probe>,
    /// The cards that NVML has ever listed.
    listed: HashSet<Text>,
}

#[derive(Default)]
struct Probe {
    address: Option<Text>,
    worker: Option<Worker<Arc<Session>, Attempt<Text>>>,
}

impl Backend for Nvidia {
    fn vendor(&self) -> Vendor {
        Vendor::Nvidia
    }

    fn claims(&self, device: &Device) -> bool {
        device.has_driver_of(Vendor::Nvidia)
    }

    fn device_files(&self) -> &'static [&'static str] {
        &["/dev/nvidia", "/dev/dxg", "/dev/nvgpu", "/dev/nvmap"]
    }

    fn needs_clients(&self) -> bool {
        false
    }

    fn discover(&self, devices: &[Device], others: &[Device]) -> Discovery {
        let mut cache = lock(&self.cache);
        let changed = cache.devices != devices;
        let same_gpus = cache
            .devices
            .iter()
            .map(|device| &device.id)
            .eq(devices.iter().map(|device| &device.id));
        if changed {
            cache.devices = devices.to_vec();
        }
        if !same_gpus {
            cache.probes.clear();
            // NVML lists its GPUs only as it starts, so it must restart. The old list stands until
            // the next discovery.
            if let Some(found) = cache.found.take_if(|_| self.loader.retire()) {
                return found;
            }
        }
        let all_asleep =
            !devices.is_empty() && devices.iter().all(|device| self.must_not_wake(device));
        let due = cache.retry_at.is_some_and(|time| time <= Instant::now());
        let session = match (self.loader.current(), &cache.found) {
            (Some(session), _) => Ok(session),
            // With every collector resting or asleep, loading NVML would wake the cards.
            (None, Some(found)) if !changed && !due => return found.clone(),
            (None, _) if all_asleep => {
                let asleep = Discovery {
                    status: BackendStatus::available(Vendor::Nvidia),
                    gpus: by_address(devices),
                };
                return cache.found.insert(asleep).clone();
            }
            (None, _) if devices.is_empty() && others.iter().any(Device::is_jetson) => Err(JETSON),
            (None, _) if devices.is_empty() && self.must_not_load_for(others) => Err(NOT_BOUND),
            (None, _) => self.loader.start_for_collectors(),
        };
        let found = session
            .and_then(|session| self.enumerate(&session, &mut cache))
            .unwrap_or_else(|why| {
                let known = cache.found.take().filter(|_| !changed).map(|found| found.gpus);
                let reason = match (devices, why.reason) {
                    ([], Reason::NoDriver) => why.after("no card uses the nvidia driver, and "),
                    _ => why,
                };
                let status = BackendStatus::unavailable(Vendor::Nvidia, reason);
                Discovery { status, gpus: known.unwrap_or_else(|| by_address(devices)) }
            });
        cache.retry_at = (!found.status.available).then(|| Instant::now() + RETRY_START);
        cache.found.insert(found).clone()
    }

    fn describe(&self, device: &Device, gpu: &mut Gpu) {
        gpu.name = names::of_device(&self.options.root, device);
    }

    fn open(&self, target: &FoundGpu) -> Attempt<Box<dyn Collector>> {
        let session = self.loader.acquire()?;
        // If NVML lists nothing and this GPU was never open, the GPU is withheld from us, not lost.
        let never_open = !lock(&self.xids).contains_key(&target.id);
        if never_open && session.nvml.device_count().is_ok_and(|count| count == 0) {
            return Err(NOT_LISTED);
        }
        let by_index = Handle::at_index(&session, target.number.unwrap_or(0));

        // Indices shift when a GPU drops out, so a GPU at the wrong address is looked up by
        // address.
        let handle = match by_index {
            Ok(handle)
                if target.id_is_made_up
                    || handle.address().ok().is_none_or(|address| address == target.id) =>
            {
                handle
            }
            Ok(_) => Handle::at_address(&session, &target.id)?,
            Err(why) if target.id_is_made_up => return Err(why),
            Err(why) => Handle::at_address(&session, &target.id).map_err(|_| why)?,
        };
        let xids = Arc::clone(lock(&self.xids).entry(target.id.clone()).or_default());
        Ok(Box::new(NvidiaCollector::new(handle, target.device.clone(), &self.options.root, xids)))
    }
}

impl Nvidia {
    pub fn new(options: &Options) -> Self {
        Self {
            options: options.clone(),
            loader: Loader::new(options),
            cache: Mutex::default(),
            xids: Mutex::default(),
        }
    }

    fn must_not_wake(&self, device: &Device) -> bool {
        !self.options.wake.is_on_for(Vendor::Nvidia) && device.is_suspended()
    }

    /// Whether NVML must stay unloaded because the NVIDIA cards are bound to another driver or to
    /// none. NVML cannot use such a card, and its start runs `nvidia-modprobe`, which can wake one.
    /// With no card at all NVML is still tried, as the system may be WSL2.
    fn must_not_load_for(&self, others: &[Device]) -> bool {
        let asked =
            self.options.wake.is_on_for(Vendor::Nvidia) || self.options.nvml_library.is_some();
        !asked && others.iter().any(|device| device.vendor() == Vendor::Nvidia)
    }

    fn enumerate(&self, session: &Arc<Session>, cache: &mut DiscoveryCache) -> Attempt<Discovery> {
        let count = session.nvml.device_count().map_err(errors::explain)?.min(MAX_GPUS) as usize;
        if count == 0 {
            return Err(NOT_LISTED);
        }
        let DiscoveryCache { devices, probes, listed, .. } = cache;
        if probes.len() != count {
            *probes = std::iter::repeat_with(Probe::default).take(count).collect();
        }
        // NVML numbers GPUs in address order, which gives the address of a GPU that cannot be
        // asked.
        let presumed = |index: usize| devices.get(index).filter(|_| devices.len() == count);
        for (index, probe) in probes.iter_mut().enumerate() {
            if probe.address.is_none()
                && !presumed(index).is_some_and(|device| self.must_not_wake(device))
            {
                probe.ask(session, index as u32);
            }
        }
        let deadline = Instant::now() + PROBE_TIMEOUT;
        let addresses: Vec<Option<Text>> =
            probes.iter_mut().map(|probe| probe.address(deadline)).collect();
        let target = |(index, address): (usize, &Option<Text>)| {
            let unclaimed = presumed(index)
                .map(|device| device.id.clone())
                .filter(|id| !addresses.iter().flatten().any(|a| a == id));
            let address = address.clone().or(unclaimed);
            let id_is_made_up = address.is_none();
            let id = address.unwrap_or_else(|| format!("nvidia-{index}").into());
            FoundGpu {
                device: devices.iter().find(|device| device.id == id).cloned(),
                number: Some(index as u32),
                id,
                id_is_made_up,
            }
        };
        let mut gpus: Vec<FoundGpu> = addresses.iter().enumerate().map(target).collect();
        listed.extend(gpus.iter().filter_map(|target| Some(target.device.as_ref()?.id.clone())));
        // A GPU that is still on the bus but that NVML has stopped listing is lost. It goes to the
        // end, and the others take its number, as in nvidia-smi.
        for device in devices.iter().filter(|device| listed.contains(&device.id)) {
            if gpus.iter().all(|target| target.id != device.id) {
                gpus.push(FoundGpu {
                    number: Some(gpus.len() as u32),
                    ..FoundGpu::of_device(device)
                });
            }
        }
        Ok(Discovery { status: session.status(), gpus })
    }
}

impl Probe {
    fn ask(&mut self, session: &Arc<Session>, index: u32) {
        let probe = move |session: Arc<Session>| Handle::at_index(&session, index)?.address();
        self.worker
            .get_or_insert_with(|| Worker::spawn("probe", move || probe))
            .ask(Arc::clone(session));
    }

    fn address(&mut self, deadline: Instant) -> Option<Text> {
        if let Some(Ok(Ok(address))) =
            self.worker.as_mut().and_then(|worker| worker.answer(deadline))
        {
            *self = Self { address: Some(address), worker: None };
        }
        self.address.clone()
    }
}

fn by_address(devices: &[Device]) -> Vec<FoundGpu> {
    (0..)
        .zip(devices)
        .map(|(index, device)| FoundGpu { number: Some(index), ..FoundGpu::of_device(device) })
        .collect()
}
