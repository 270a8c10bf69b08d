//! Finds and reads GPUs, with one [`Backend`] for each vendor: `nvidia`, `amd`, `intel` and
//! `apple`. `drm` takes every other device.
//!
//! The local source offers each device to the backends of [`all`]. A backend lists its GPUs in a
//! [`Discovery`], and opens each one that is awake as a [`Collector`]. In every sample, the
//! collector fills in a [`Gpu`] with the values that the [`Demand`] asks for.
//!
//! Every method that touches a driver may block, as each is called on a worker thread.

#[cfg(feature = "amd")]
mod amd;
mod apple;
mod drm;
#[cfg(all(feature = "intel", target_os = "linux"))]
mod intel;
#[cfg(feature = "nvidia")]
pub mod nvidia;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::platform::worker::lock;
use crate::platform::{Clients, Device, Root};
use crate::snapshot::{Attempt, BackendStatus, Gpu, Reason, Text, Vendor};

/// Returns the backends in order of precedence: a device goes to the first backend that claims it.
pub fn all(options: &Options) -> Vec<Arc<dyn Backend>> {
    if let Some(apple) = apple::Apple::of(&options.root) {
        return vec![Arc::new(apple)];
    }
    vec![
        #[cfg(feature = "nvidia")]
        Arc::new(nvidia::Nvidia::new(options)),
        #[cfg(feature = "amd")]
        Arc::new(amd::Amd::new(options)),
        #[cfg(all(feature = "intel", target_os = "linux"))]
        Arc::new(intel::Intel::new(options)),
        Arc::new(drm::Generic),
    ]
}

pub trait Backend: Send + Sync {
    fn vendor(&self) -> Vendor;

    fn claims(&self, device: &Device) -> bool;

    /// Lists the GPUs, given the devices that this backend has `claimed` and all `others`. It is
    /// called again every few seconds.
    fn discover(&self, claimed: &[Device], others: &[Device]) -> Discovery;

    /// Fills in the name and kind from what can be read without waking the device.
    fn describe(&self, device: &Device, gpu: &mut Gpu);

    /// Opens a GPU that is awake. Dropping the collector releases everything that keeps the GPU
    /// awake.
    fn open(&self, target: &FoundGpu) -> Attempt<Box<dyn Collector>>;

    /// Returns the paths of the driver's device files. A process that uses one of this backend's
    /// GPUs has a file open whose path starts with one of them.
    fn device_files(&self) -> &'static [&'static str] {
        &["/dev/dri/"]
    }

    /// Whether the collectors want [`SampleContext::clients`], which takes a scan of all processes.
    fn needs_clients(&self) -> bool {
        true
    }
}

/// Reads one open GPU.
pub trait Collector {
    /// Fills in `gpu`. Each value fails alone; an error means that the whole GPU is unreadable.
    fn sample(&mut self, context: &SampleContext, gpu: &mut Gpu) -> Attempt<()>;

    /// Whether closing this collector could let the GPU sleep.
    fn may_rest(&self) -> bool {
        true
    }
}

#[derive(Clone, Default)]
pub struct Options {
    pub root: Root,
    /// The vendors to probe. An empty list means all of them.
    pub vendors: Vec<Vendor>,
    pub nvml_library: Option<PathBuf>,
    pub wake: Wake,
    /// The longest that a sample waits for a slow driver.
    pub timeout: Duration,
}

/// Says which vendors' sleeping GPUs are read too, and never left to rest while they are idle.
#[derive(Clone, Default)]
pub struct Wake {
    all: bool,
    /// The vendor among whose GPUs a caller is choosing now. Every clone shares this value.
    choosing: Arc<Mutex<Option<Vendor>>>,
}

impl Wake {
    pub fn new(all: bool) -> Self {
        Self { all, ..Self::default() }
    }

    pub fn is_on_for(&self, vendor: Vendor) -> bool {
        self.all || *lock(&self.choosing) == Some(vendor)
    }

    /// Returns the vendor that was being chosen among until now.
    pub fn set_choosing(&self, vendor: Option<Vendor>) -> Option<Vendor> {
        std::mem::replace(&mut lock(&self.choosing), vendor)
    }
}

/// The inputs that a collector is given for one sample.
pub struct SampleContext {
    pub demand: Demand,
    /// When the sample began. All GPUs of a sample get the same time, so that they can share work.
    pub started: Instant,
    /// The processes that have the GPU open, if the backend needs them.
    pub clients: Attempt<Clients>,
}

/// How often to sample, and which costly values something is showing or storing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    pub interval: Duration,
    pub detail: bool,
    /// Whether to read the counts of errors, links and energy. `detail` implies this.
    pub health: bool,
    /// Whether to read PCIe traffic, which most drivers measure by blocking.
    pub link_rates: bool,
    /// Whether a reading may be [provisional](Gpu::is_provisional). That suits the verdicts and the
    /// charts, which a later reading can correct, and not figures that are printed or stored.
    pub provisional: bool,
    /// Whether to read the parents and children of every process, and not only of compute jobs.
    pub relatives: bool,
    /// Whether to read which GPUs are joined by NVLink. This matters only in a GPU's first sample.
    pub peers: bool,
    /// Whether the user lets inference servers be asked.
    pub servers: bool,
    /// The vendor among whose GPUs the caller is choosing. Its sleeping GPUs are read too, and the
    /// samples taken meanwhile count towards no later verdict.
    pub choosing: Option<Vendor>,
    pub stacks: Option<StacksOf>,
}

/// The jobs whose stacks are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StacksOf {
    /// The jobs that the filters name. What is found covers up to this much time.
    Filtered(Duration),
    /// The same, and the jobs that may be parts of one that the filters name on another host.
    FilteredOrSpanning(Duration),
    /// The job that has the process with this PID.
    JobOf(u32),
    /// The jobs that descend from gputop, while their code holds their GPUs up.
    OwnInTrouble,
}

impl Demand {
    pub fn gauges(interval: Duration) -> Self {
        Self {
            interval,
            detail: false,
            health: false,
            link_rates: false,
            provisional: false,
            relatives: false,
            peers: false,
            servers: false,
            choosing: None,
            stacks: None,
        }
    }

    pub fn wants_health(self) -> bool {
        self.health || self.detail
    }

    /// Demands every value that a recording stores.
    pub fn everything(interval: Duration) -> Self {
        Self { detail: true, link_rates: true, ..Self::gauges(interval) }
    }
}

#[derive(Clone)]
pub struct Discovery {
    pub status: BackendStatus,
    pub gpus: Vec<FoundGpu>,
}

impl Discovery {
    /// Builds the discovery of a backend whose GPUs are exactly the devices that it has claimed.
    /// `if_none` is the reason to give if there are no devices.
    pub fn of_devices(vendor: Vendor, devices: &[Device], if_none: &'static str) -> Self {
        let status = match devices {
            [] => BackendStatus::unavailable(vendor, Reason::NoDriver.because(if_none)),
            _ => BackendStatus::available(vendor),
        };
        Self { status, gpus: devices.iter().map(FoundGpu::of_device).collect() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct FoundGpu {
    pub id: Text,
    /// Whether the backend made `id` up, because the GPU has no known address.
    pub id_is_made_up: bool,
    /// The GPU's number in the vendor's own tool, if that is what users know it by.
    pub number: Option<u32>,
    /// The device in sysfs, or `None` where the system hides it, as WSL2 does.
    pub device: Option<Device>,
}

impl FoundGpu {
    pub fn of_device(device: &Device) -> Self {
        Self {
            id: device.id.clone(),
            id_is_made_up: false,
            number: None,
            device: Some(device.clone()),
        }
    }

    pub fn device(&self) -> Attempt<&Device> {
        self.device.as_ref().ok_or(Device::VANISHED)
    }
}
