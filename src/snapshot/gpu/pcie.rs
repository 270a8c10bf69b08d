//! A GPU's link to its host.

use serde::Deserialize;
use serde::Serialize;

use crate::snapshot::{Reading, Reason};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pcie {
    pub generation: Reading<u64>,
    pub width: Reading<u64>,
    pub max_generation: Reading<u64>,
    pub max_width: Reading<u64>,
    pub rx_bytes_per_second: Reading<u64>,
    pub tx_bytes_per_second: Reading<u64>,
}

impl Pcie {
    /// Returns what the link can carry each way, at its current generation and width.
    pub fn bytes_per_second(&self) -> Option<f64> {
        link_bytes_per_second(self.generation.get()?, self.width.get()?)
    }

    /// Returns the traffic in the busier direction, as a share of [`Self::bytes_per_second`].
    pub fn traffic_percent(&self) -> Option<f64> {
        let traffic = self.rx_bytes_per_second.get().max(self.tx_bytes_per_second.get())?;
        Some((traffic as f64 / self.bytes_per_second()? * 100.0).min(100.0))
    }

    pub fn of_integrated_gpu() -> Self {
        let none = Reading::Missing(Reason::Unsupported.because("an integrated GPU has no link"));
        Self {
            generation: none.clone(),
            width: none.clone(),
            max_generation: none.clone(),
            max_width: none.clone(),
            rx_bytes_per_second: none.clone(),
            tx_bytes_per_second: none,
        }
    }
}

/// Returns a link's rate in one direction, after line coding. That is 8b/10b up to generation 2,
/// 128b/130b up to generation 5, and then 242 useful bytes in a flit of 256.
pub fn link_bytes_per_second(generation: u64, width: u64) -> Option<f64> {
    let (gigatransfers, useful) = match generation {
        1 | 2 => (2.5 * generation as f64, 0.8),
        3..=5 => (f64::from(1 << generation), 128.0 / 130.0),
        6 | 7 => (f64::from(1 << generation), 242.0 / 256.0),
        _ => return None,
    };
    Some(gigatransfers * 1e9 * useful / 8.0 * width as f64)
}

/// Normalizes a PCI address from the spelling of sysfs, lspci or nvidia-smi to that of sysfs.
pub fn pci_address(text: &str) -> Option<String> {
    let (rest, function) = text.rsplit_once('.')?;
    let hex = |part: &str| u32::from_str_radix(part, 16).ok();
    let (domain, bus, device) = match *rest.split(':').collect::<Vec<_>>() {
        [bus, device] => (0, hex(bus)?, hex(device)?),
        [domain, bus, device] => (hex(domain)?, hex(bus)?, hex(device)?),
        _ => return None,
    };
    Some(format!("{domain:04x}:{bus:02x}:{device:02x}.{:x}", hex(function)?))
}
