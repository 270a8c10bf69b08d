//! Finds the GPUs and NPUs in sysfs, reading nothing that wakes one.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::devices::Device;
use super::sysfs::{Dir, Root};
use crate::snapshot::{Text, Vendor};

const DISPLAY_CLASS: u32 = 0x03;
const ACCELERATOR_CLASS: u32 = 0x12;
/// DRM devices with a render node and no GPU of their own.
const VIRTUAL_DEVICES: [&str; 2] = ["amdgpu_xcp", "vgem"];
/// The drivers of display controllers that have a render node although they are no GPU. `drm` is
/// the name of Tegra's.
const DISPLAY_DRIVERS: [&str; 7] =
    ["drm", "exynos-drm", "loongson", "nv_platform", "omapdrm", "rockchip-drm", "tegra"];
/// The device tree's names for a GPU. NVIDIA's and Arm's own drivers give theirs no DRM node.
const GPU_NODE_NAMES: [&str; 5] = ["gpu", "gp10b", "gv11b", "ga10b", "mali"];

pub struct DeviceList {
    root: Root,
    /// The PCI addresses that hold no GPU. A server has hundreds, so each is read only once.
    non_gpus: HashSet<String>,
    /// The last listing, and the devices read from it. They are read again when the listing
    /// changes.
    known: (Listing, Vec<Device>),
}

#[derive(Default, PartialEq)]
struct Listing {
    /// Each display device on PCI, and the driver that it is bound to.
    displays: Vec<(Dir, Option<PathBuf>)>,
    drm_nodes: Vec<String>,
    accel_nodes: Vec<(u32, Dir)>,
    /// The names of all devices whose clock the kernel scales.
    devfreq: Vec<String>,
}

impl DeviceList {
    pub fn new(root: &Root) -> Self {
        Self { root: root.clone(), non_gpus: HashSet::new(), known: Default::default() }
    }

    /// Returns every GPU and NPU, sorted by address.
    pub fn devices(&mut self) -> Vec<Device> {
        let drm = self.root.dir("sys/class/drm");
        let displays =
            self.pci_displays().into_iter().map(|dir| (dir.clone(), dir.link_target("driver")));
        let listing = Listing {
            displays: displays.collect(),
            drm_nodes: drm.names(),
            accel_nodes: self.root.dir("sys/class/accel").numbered("accel"),
            devfreq: self.root.dir("sys/class/devfreq").names(),
        };
        if listing != self.known.0 {
            let devices = listing.read(&self.root, &drm);
            self.known = (listing, devices);
        }
        self.known.1.clone()
    }

    fn pci_displays(&mut self) -> Vec<Dir> {
        let devices = self.root.dir("sys/bus/pci/devices");
        let (mut displays, mut non_gpus) = (Vec::new(), HashSet::new());
        for name in devices.names() {
            if self.non_gpus.contains(&name) {
                non_gpus.insert(name);
                continue;
            }
            let dir = devices.join(&name);
            match dir.hex("class").map(|class| class >> 16) {
                Some(DISPLAY_CLASS) => displays.push(dir),
                // Recent AMD Instincts have this class. NPUs are found by their accel nodes.
                Some(ACCELERATOR_CLASS) if dir.is("vendor", "0x1002") => displays.push(dir),
                Some(_) => drop(non_gpus.insert(name)),
                None => {}
            }
        }
        self.non_gpus = non_gpus;
        displays
    }
}

impl Listing {
    fn read(&self, root: &Root, drm: &Dir) -> Vec<Device> {
        let mut devices: Vec<Device> =
            self.displays.iter().filter_map(|(dir, _)| Device::read(root, dir)).collect();
        for name in &self.drm_nodes {
            let minor = |prefix: &str| name.strip_prefix(prefix)?.parse::<u32>().ok();
            let (primary, render) = (minor("card"), minor("renderD"));
            let node = drm.join(name);
            let Some(device) = primary.or(render).and_then(|_| owner(root, &node, &mut devices))
            else {
                continue;
            };
            device.render_minor = device.render_minor.or(render);
            device.primary = device.primary.take().or(primary.map(|minor| (minor, node)));
        }
        for (minor, node) in &self.accel_nodes {
            if let Some(device) = owner(root, node, &mut devices) {
                device.accel_minor = Some(*minor);
            }
        }
        let mut by_address: BTreeMap<Text, Device> = BTreeMap::new();
        let with_nodes = devices.into_iter().filter(is_listed).filter_map(gpu_behind_display);
        let scaled = self.devfreq.iter().filter_map(|name| scaled_device(root, name));
        for device in with_nodes.chain(scaled) {
            by_address.entry(device.id.clone()).or_insert(device);
        }
        by_address.into_values().collect()
    }
}

/// Replaces a Snapdragon's display controller, which owns the DRM nodes, with the GPU behind it.
/// Any other device is returned as it is.
fn gpu_behind_display(device: Device) -> Option<Device> {
    if !device.driver.as_ref().is_some_and(|driver| driver.starts_with("msm")) {
        return Some(device);
    }
    let bound = device.root.dir("sys/bus/platform/drivers/adreno");
    let name = bound.names().into_iter().find(|name| name.contains('.'))?;
    let gpu = Device::read(&device.root, &bound.join(name))?;
    Some(Device { primary: device.primary, render_minor: device.render_minor, ..gpu })
}

/// The device behind a devfreq entry, if it is a board's GPU or NPU.
fn scaled_device(root: &Root, name: &str) -> Option<Device> {
    let device = Device::read(root, &root.dir("sys/class/devfreq").join(name).join("device"))?;
    let node_name = device.dir.text("of_node/name").unwrap_or_default();
    let is_gpu = GPU_NODE_NAMES.contains(&&*node_name);
    (device.pci.is_none() && (is_gpu || device.is_npu())).then_some(device)
}

/// Returns the device that a node belongs to, after adding it to `devices` if it is new.
fn owner<'a>(root: &Root, node: &Dir, devices: &'a mut Vec<Device>) -> Option<&'a mut Device> {
    let device = Device::read(root, &node.join("device"))?;
    let position = devices.iter().position(|known| known.id == device.id).unwrap_or_else(|| {
        devices.push(device);
        devices.len() - 1
    });
    devices.get_mut(position)
}

/// Leaves out display-only chips, such as a server's BMC, and virtual functions meant for guests.
fn is_listed(device: &Device) -> bool {
    let is_virtual = VIRTUAL_DEVICES.iter().any(|name| device.id.starts_with(name));
    let is_display = DISPLAY_DRIVERS.iter().any(|driver| device.driver_is(driver));
    if is_virtual || is_display {
        return false;
    }
    if device.accel_minor.is_some() {
        return device.is_npu();
    }
    let is_known_card = device.pci.is_some() && device.vendor() != Vendor::Other;
    device.render_minor.is_some() || (is_known_card && !device.dir.has("physfn"))
}
