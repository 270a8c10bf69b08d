//! Reads Apple Silicon GPUs.
//!
//! A [`Probe`] fetches a `raw` sample, either `live` from macOS or from a `capture`. The rest is
//! arithmetic that runs on any system: `channels` works out load, clock and power, `processes` adds
//! up the clients, and `collector` fills in the GPU.

mod capture;
mod channels;
mod collector;
#[cfg(target_os = "macos")]
mod live;
mod processes;
mod raw;

use self::collector::AppleCollector;
use self::raw::Probe;
use super::{Backend, Collector, Discovery, FoundGpu};
use crate::platform::{Device, Root};
use crate::snapshot::{Attempt, BackendStatus, Gpu, Vendor};

pub struct Apple {
    root: Root,
    open: fn(&Root) -> Attempt<Box<dyn Probe>>,
}

impl Apple {
    /// Returns the backend if `root` is a Mac or a capture of one.
    pub fn of(root: &Root) -> Option<Self> {
        #[cfg(target_os = "macos")]
        if root.is_system() {
            return Some(Self { root: root.clone(), open: |_| live::open() });
        }
        capture::is_in(root).then(|| Self { root: root.clone(), open: capture::open })
    }
}

impl Backend for Apple {
    fn vendor(&self) -> Vendor {
        Vendor::Apple
    }

    fn claims(&self, _: &Device) -> bool {
        false
    }

    fn discover(&self, _: &[Device], _: &[Device]) -> Discovery {
        match (self.open)(&self.root) {
            Ok(probe) => Discovery {
                status: BackendStatus {
                    driver_version: probe.chip().driver_version.clone(),
                    ..BackendStatus::available(Vendor::Apple)
                },
                gpus: vec![FoundGpu {
                    id: probe.chip().id(),
                    id_is_made_up: true,
                    number: None,
                    device: None,
                }],
            },
            Err(why) => Discovery {
                status: BackendStatus::unavailable(Vendor::Apple, why),
                gpus: Vec::new(),
            },
        }
    }

    fn describe(&self, _: &Device, _: &mut Gpu) {}

    fn open(&self, _: &FoundGpu) -> Attempt<Box<dyn Collector>> {
        Ok(Box::new(AppleCollector::new((self.open)(&self.root)?, &self.root)))
    }

    fn needs_clients(&self) -> bool {
        false
    }
}
