//! What an AMD card is: its name, and whether it is an APU.

use crate::platform::linux::{known_names, names};
use crate::platform::{Device, Root};
use crate::snapshot::Text;
use crate::snapshot::units::GIB;

const MARKETING_NAMES: [&str; 2] =
    ["usr/share/libdrm/amdgpu.ids", "opt/amdgpu/share/libdrm/amdgpu.ids"];
const UNHELPFUL_NAMES: [&str; 3] = ["Radeon Graphics", "Radeon(TM) Graphics", "Custom GPU"];
const MI300A: u16 = 0x74a0;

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
