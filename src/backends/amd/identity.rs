//! What an AMD card is: its name, whether it is an APU, and what the chip is made of.
#![allow(unsafe_code)]

use crate::model::units::{GIB, KIB};
use crate::model::{Attempt, Text, Why};
use crate::platform::linux::devices::Device;
use crate::platform::linux::node::open_render_node;
use crate::platform::linux::sysfs::Root;
use crate::platform::linux::{ioctl, known_names, names};

const MARKETING_NAMES: [&str; 2] =
    ["usr/share/libdrm/amdgpu.ids", "opt/amdgpu/share/libdrm/amdgpu.ids"];
const UNHELPFUL_NAMES: [&str; 3] = ["Radeon Graphics", "Radeon(TM) Graphics", "Custom GPU"];
const MI300A: u16 = 0x74a0;

// `AMDGPU_VRAM_TYPE_*` in the kernel's `amdgpu_drm.h`.
const GDDR5: u64 = 5;
const HBM: u64 = 6;
const DDR3: u64 = 7;
const DDR4: u64 = 8;
const GDDR6: u64 = 9;
const LPDDR4: u64 = 11;
const HBM3E: u64 = 13;

/// Only the device and its revision together tell a 7900 XT from an XTX.
pub fn name(root: &Root, device: &Device) -> Text {
    let marketed = || {
        let key = format!("{:04X},\t{:02X},\t", device.pci?.device, device.dir.hex("revision")?);
        names::database(root, &MARKETING_NAMES)
            .find_map(|line| Some(Text::new(line.strip_prefix(&key)?.trim())))
    };
    let own = device.dir.text("product_name").ok().map(Text::from);
    let names_a_model = |name: &Text| !UNHELPFUL_NAMES.iter().any(|words| name.contains(words));
    let known = known_names::of_device(device);
    own.or_else(marketed)
        .filter(|name| known.is_none() || names_a_model(name))
        .unwrap_or_else(|| names::of_device(root, device))
}

/// Judges by which files exist, since reading sensors would wake the card.
pub fn looks_integrated(device: &Device) -> bool {
    let hwmons = device.dir.join("hwmon").numbered("hwmon");
    let has_sensor = |file: &str| hwmons.iter().any(|(_, hwmon)| hwmon.has(file));
    let size = |pool: &str| device.dir.number::<u64>(&format!("mem_info_{pool}_total"));
    let only_a_carve_out = || {
        let has_own_memory = has_sensor("freq2_input") || device.dir.has("mem_info_vram_vendor");
        !has_own_memory
            && matches!((size("vram"), size("gtt")), (Ok(vram), Ok(gtt)) if vram <= GIB && gtt > GIB)
    };
    // in1 is the northbridge's voltage.
    has_sensor("in1_input") || shares_all_memory(device) || only_a_carve_out()
}

/// Whether its VRAM is the host's RAM, and no carve-out beside that.
pub fn shares_all_memory(device: &Device) -> bool {
    device.pci.is_some_and(|id| id.device == MI300A)
}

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
        // An older kernel fills less, and leaves the rest zero.
        let mut reply = [0; 440];
        let mut argument =
            [ioctl::address(&mut reply), ioctl::pair(reply.len() as u32, DEV_INFO), 0, 0];
        // SAFETY: this is `struct drm_amdgpu_info`, and it gives the true size of `reply`.
        unsafe { ioctl::call(&node, AMDGPU_INFO, &mut argument) }?;
        Ok(Self::parse(&reply))
    }

    fn parse(reply: &[u8]) -> Self {
        let uint_at = |offset, size| ioctl::uint_at(reply, offset, size).unwrap_or(0);
        let (l2_bytes, infinity_cache_bytes) = (uint_at(404, 4) * KIB, uint_at(408, 8));
        Self {
            max_memory_khz: uint_at(40, 8),
            compute_units: uint_at(48, 4),
            integrated: uint_at(136, 8) & 1 != 0,
            memory_type: uint_at(176, 4),
            memory_bus_bits: uint_at(180, 4),
            cache_bytes: l2_bytes.max(infinity_cache_bytes),
        }
    }

    /// `None` for DDR5 and LPDDR5, where the sources disagree on what the clock counts.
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
