//! The maker of a GPU.

use serde::Deserialize;
use serde::Serialize;
use strum::Display;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Vendor {
    Nvidia,
    Amd,
    Intel,
    Apple,
    #[default]
    #[serde(other)]
    Other,
}

impl Vendor {
    pub fn of_pci_id(vendor: u16) -> Self {
        match vendor {
            0x10de => Self::Nvidia,
            0x1002 => Self::Amd,
            0x8086 => Self::Intel,
            _ => Self::Other,
        }
    }

    /// Whether `driver` is one of this vendor's own kernel drivers.
    pub fn has_driver(self, driver: &str) -> bool {
        let own: &[&str] = match self {
            Self::Nvidia => &["nvidia"],
            Self::Amd => &["amdgpu", "radeon"],
            Self::Intel => &["i915", "xe"],
            Self::Apple | Self::Other => &[],
        };
        own.contains(&driver)
    }

    pub fn brand(self) -> &'static str {
        match self {
            Self::Nvidia => "NVIDIA",
            Self::Amd => "AMD",
            Self::Intel => "Intel",
            Self::Apple => "Apple",
            Self::Other => "Other",
        }
    }
}
