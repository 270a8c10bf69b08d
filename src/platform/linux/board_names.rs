//! Names for the GPUs and NPUs of systems on a chip, from the device tree.

use super::devices::Device;

const DEVICE_TREE: &str = "sys/firmware/devicetree/base";
/// The Mali model in each of these chips, for which the device tree gives only the family.
const MALI_OF_CHIP: [(&str, &str); 4] =
    [("rk3588", "G610"), ("rk3576", "G52"), ("rk3568", "G52"), ("rk3566", "G52")];

pub fn of_device(device: &Device) -> Option<String> {
    if device.is_jetson() {
        return Some(jetson(device));
    }
    let chip = chip(device);
    let on_chip = |name: String| match &chip {
        Some(chip) => format!("{name} ({})", chip.to_uppercase()),
        None => name,
    };
    if device.is_npu() {
        return Some(on_chip("Rockchip NPU".into()));
    }
    let known = MALI_OF_CHIP.iter().find(|(known, _)| chip.as_deref() == Some(known));
    device.compatible.iter().find_map(|name| match name.split_once(',')? {
        ("brcm", "2711-v3d") => Some("Broadcom VideoCore VI".into()),
        ("brcm", "2712-v3d") => Some("Broadcom VideoCore VII".into()),
        ("qcom", model) => adreno(model.strip_prefix("adreno-")?),
        (_, model) if known.is_some() && model.contains("mali") => {
            known.map(|(_, mali)| on_chip(format!("Arm Mali-{mali}")))
        }
        ("arm", model) => Some(on_chip(mali(model.strip_prefix("mali-")?))),
        _ => None,
    })
}

/// Returns the chip's name, from the GPU's own name such as `rockchip,rk3588-mali`, or else from
/// the last of the board's names.
fn chip(device: &Device) -> Option<String> {
    let own = device.compatible.iter().find_map(|name| name.strip_suffix("-mali"));
    let board = || device.root.dir(DEVICE_TREE).strings("compatible").pop();
    let name = own.map(str::to_owned).or_else(board)?;
    Some(name.split_once(',')?.1.to_owned())
}

/// Names a Mali from the device tree's word, which is a model (`t860`, `450`) or a family
/// (`valhall-csf`).
fn mali(model: &str) -> String {
    match model.split('-').next() {
        Some("bifrost") => "Arm Mali Bifrost".into(),
        Some("valhall") => "Arm Mali Valhall".into(),
        Some("midgard") => "Arm Mali Midgard".into(),
        _ => format!("Arm Mali-{}", model.to_uppercase()),
    }
}

/// Names an Adreno from the device tree's word. `690.0` is a model and its patch level, while
/// recent Adrenos give a chip id.
fn adreno(model: &str) -> Option<String> {
    let model = match model.split_once('.') {
        Some((number, _)) => number,
        None if model == "43050c01" => "X1-85",
        None => model,
    };
    (!model.is_empty()).then(|| format!("Qualcomm Adreno {model}"))
}

/// Names a Jetson after the board's model, such as `NVIDIA Jetson AGX Orin Developer Kit`.
fn jetson(device: &Device) -> String {
    let model = device.root.dir(DEVICE_TREE).text("model").unwrap_or_default();
    let is_filler =
        |word: &&str| matches!(*word, "NVIDIA" | "Engineering" | "Reference" | "Developer" | "Kit");
    let words: Vec<&str> = model.split_whitespace().filter(|word| !is_filler(word)).collect();
    if !words.is_empty() {
        return format!("NVIDIA {}", words.join(" "));
    }
    let family =
        device.compatible.iter().find_map(|name| match name.rsplit([',', '-']).next()? {
            "ga10b" => Some(" Orin"),
            "gv11b" => Some(" Xavier"),
            "gp10b" => Some(" TX2"),
            _ => None,
        });
    format!("NVIDIA Jetson{}", family.unwrap_or_default())
}
