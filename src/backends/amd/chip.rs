//! Queries amdgpu for what a chip is made of: its compute units, memory and caches.
#![allow(unsafe_code)]

use crate::platform::linux::ioctl;
use crate::platform::linux::node::open_render_node;
use crate::platform::{Device, Root};
use crate::snapshot::units::KIB;
use crate::snapshot::{Attempt, Why};

// `AMDGPU_VRAM_TYPE_*` in the kernel's `amdgpu_drm.h`.
const GDDR5: u64 = 5;
const HBM: u64 = 6;
const DDR3: u64 = 7;
const DDR4: u64 = 8;
const GDDR6: u64 = 9;
const LPDDR4: u64 = 11;
const HBM3E: u64 = 13;

/// The parts of `struct drm_amdgpu_info_device` that the spec sheet needs.
pub struct Chip {
    pub integrated: bool,
    pub compute_units: u64,
    pub memory_bus_bits: u64,
    pub cache_bytes: u64,
    max_memory_khz: u64,
    memory_type: u64,
}

impl Chip {
    pub fn query(root: &Root, device: &Device) -> Attempt<Self> {
        const AMDGPU_INFO: ioctl::Command = ioctl::Command::Write(0x05);
        const DEV_INFO: u32 = 0x16;
        if !device.driver_is("amdgpu") {
            return Err(Why::NOT_REPORTED);
        }
        let node = open_render_node(root, device)?;
        // An older kernel fills less of the reply, and leaves the rest zero.
        let mut reply = [0; 440];
        let mut argument =
            [ioctl::address(&mut reply), ioctl::pair(reply.len() as u32, DEV_INFO), 0, 0];
        // SAFETY: `argument` is a `struct drm_amdgpu_info`, and it gives the true size of `reply`.
        unsafe { ioctl::call(&node, AMDGPU_INFO, &mut argument) }?;
        Ok(Self::parse(&reply))
    }

    fn parse(reply: &[u8]) -> Self {
        let at = |offset, size| ioctl::uint_at(reply, offset, size).unwrap_or(0);
        let (l2_bytes, infinity_cache_bytes) = (at(404, 4) * KIB, at(408, 8));
        Self {
            max_memory_khz: at(40, 8),
            compute_units: at(48, 4),
            integrated: at(136, 8) & 1 != 0,
            memory_type: at(176, 4),
            memory_bus_bits: at(180, 4),
            cache_bytes: l2_bytes.max(infinity_cache_bytes),
        }
    }

    /// Returns the memory's data rate. It is `None` for DDR5 and LPDDR5, where the sources disagree
    /// on what the clock counts.
    pub fn memory_megatransfers(&self, arch: Option<&str>) -> Option<u64> {
        let per_clock = match (self.memory_type, arch) {
            // HBM3 shares its type with HBM2, as HBM3E does in older kernels.
            (HBM | HBM3E, Some("gfx940" | "gfx941" | "gfx942")) | (GDDR5, _) => 4,
            (HBM, Some("gfx950")) => return None,
            (HBM | DDR3 | DDR4 | LPDDR4, _) => 2,
            (GDDR6, _) => 16,
            _ => return None,
        };
        Some(self.max_memory_khz / 1000 * per_clock).filter(|&rate| rate > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_7900_xtx_reply_gives_its_published_bandwidth() {
        let mut reply = [0; 440];
        for (offset, value) in
            [(40, 1_249_000u32), (48, 96), (176, 9), (180, 384), (404, 6 << 10), (408, 96 << 20)]
        {
            reply[offset..offset + 4].copy_from_slice(&value.to_le_bytes());
        }
        let chip = Chip::parse(&reply);
        assert_eq!(
            chip.memory_megatransfers(Some("gfx1100")).unwrap() * chip.memory_bus_bits / 8000,
            959
        );
        assert_eq!((chip.compute_units, chip.cache_bytes, chip.integrated), (96, 96 << 20, false));
    }

    #[test]
    fn an_instincts_memory_has_one_rate_under_both_of_its_type_numbers() {
        let rate = |memory_type| {
            let chip = Chip { memory_type, max_memory_khz: 1_500_000, ..Chip::parse(&[]) };
            chip.memory_megatransfers(Some("gfx942"))
        };
        assert_eq!([rate(6), rate(13)], [Some(6000); 2]);
    }

    #[test]
    fn a_chip_with_no_infinity_cache_has_its_l2_which_comes_in_kib() {
        let mut reply = [0; 440];
        reply[404..408].copy_from_slice(&2048u32.to_ne_bytes());
        assert_eq!(Chip::parse(&reply).cache_bytes, 2 << 20);
    }

    #[test]
    fn fuzz() {
        crate::testing::fuzz(&[&[9, 0, 0, 0].repeat(110)], |reply| {
            _ = Chip::parse(reply).memory_megatransfers(Some("gfx942"));
        });
    }
}
