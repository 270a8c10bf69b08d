//! Identifies an AMD card: its name, and whether it is an APU.

use crate::platform::linux::{known_names, names};
use crate::platform::{Device, Root};
use crate::snapshot::Text;
use crate::snapshot::units::GIB;

const MARKETING_NAMES: [&str; 2] =
    ["usr/share/libdrm/amdgpu.ids", "opt/amdgpu/share/libdrm/amdgpu.ids"];
const UNHELPFUL_NAMES: [&str; 3] = ["Radeon Graphics", "Radeon(TM) Graphics", "Custom GPU"];
const MI300A: u16 = 0x74a0;

/// Returns the card's marketing name. The look-up needs the revision as well as the device id,
/// since a 7900 XT and an XTX share their id.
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

/// Guesses whether the GPU is an APU. It judges sensors only by whether their files exist, since
/// reading them would wake the card.
pub fn looks_integrated(device: &Device) -> bool {
    let hwmons = device.dir.join("hwmon").numbered("hwmon");
    let has_sensor = |file: &str| hwmons.iter().any(|(_, hwmon)| hwmon.has(file));
    let size = |pool: &str| device.dir.number::<u64>(&format!("mem_info_{pool}_total"));
    let only_a_carve_out = || {
        let has_own_memory = has_sensor("freq2_input") || device.dir.has("mem_info_vram_vendor");
        !has_own_memory
            && matches!((size("vram"), size("gtt")), (Ok(vram), Ok(gtt)) if vram <= GIB && gtt > GIB)
    };
    // `in1` is the northbridge's voltage, which only an APU has.
    has_sensor("in1_input") || shares_all_memory(device) || only_a_carve_out()
}

/// Whether the GPU's VRAM is the host's RAM itself, and not a carve-out beside it.
pub fn shares_all_memory(device: &Device) -> bool {
    device.pci.is_some_and(|id| id.device == MI300A)
}
