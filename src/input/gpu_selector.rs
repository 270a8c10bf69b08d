//! A GPU as a user names it: by index, address or UUID.

use std::fmt;
use std::str::FromStr;

use crate::snapshot::Gpu;
use crate::snapshot::gpu::pcie::pci_address;

#[derive(Clone, Debug, PartialEq)]
pub enum GpuSelector {
    Index(u32),
    Id(String),
    /// A UUID, or the start of one.
    Uuid(String),
}

impl GpuSelector {
    pub fn matches(&self, gpu: &Gpu) -> bool {
        match self {
            Self::Index(index) => gpu.index == *index,
            Self::Id(id) => gpu.id.eq_ignore_ascii_case(id),
            Self::Uuid(start) => {
                gpu.uuid.value().is_some_and(|uuid| uuid.to_lowercase().starts_with(start))
            }
        }
    }
}

impl fmt::Display for GpuSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(index) => index.fmt(f),
            Self::Id(text) | Self::Uuid(text) => text.fmt(f),
        }
    }
}

impl FromStr for GpuSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let platform_device =
            text.contains('.') && !text.contains(':') && text.contains(char::is_alphabetic);
        if let Ok(index) = text.parse() {
            Ok(Self::Index(index))
        } else if let Some(address) = pci_address(&text) {
            Ok(Self::Id(address))
        } else if text.starts_with("gpu-") {
            Ok(Self::Uuid(text))
        } else if platform_device || text.starts_with("nvidia-") || text.starts_with("apple-") {
            Ok(Self::Id(text))
        } else {
            Err("expected an index (0), a PCI address (0000:03:00.0) or a UUID (GPU-…)".into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        crate::testing::fuzz_text(&["00000000:3B:00.0", "GPU-0123", "57000000.gpu"], |text| {
            drop(text.parse::<GpuSelector>())
        });
    }
}
