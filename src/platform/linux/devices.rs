//! A GPU or an NPU as sysfs shows it.

use std::fmt;

use super::sysfs::{Dir, Root, field};
use crate::snapshot::health::{Count, Health};
use crate::snapshot::{Attempt, Fix, Reason, Text, Vendor, Why};

const NPU_DRIVERS: [&str; 4] = ["intel_vpu", "amdxdna", "rocket", "RKNPU"];
/// The PCI vendor id of AMD's CPUs. AMD's NPUs carry this id, not the one of its GPUs.
const AMD_CPU_VENDOR: u16 = 0x1022;

#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    /// The PCI address, or the device's name if it is not on PCI.
    pub id: Text,
    pub root: Root,
    pub dir: Dir,
    pub driver: Option<Text>,
    pub pci: Option<PciId>,
    /// The minor number and the sysfs folder of the device's `cardN` node.
    pub primary: Option<(u32, Dir)>,
    pub render_minor: Option<u32>,
    /// The N of `/dev/accel/accelN`.
    pub accel_minor: Option<u32>,
    /// The device's names in the device tree, the most exact first. A PCI device has none.
    pub compatible: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PciId {
    pub vendor: u16,
    pub device: u16,
}

impl fmt::Display for PciId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}:{:04x}", self.vendor, self.device)
    }
}

impl Device {
    pub const VANISHED: Why = Why::new(Reason::Lost, "the card has left the bus; see `dmesg`");
    pub const UNBOUND: Why = Why::with_fix(
        Reason::NoDriver,
        "no kernel driver is bound to it; install or load one",
        Fix::BindDriver,
    );

    pub(super) fn read(root: &Root, dir: &Dir) -> Option<Self> {
        let dir = dir.resolved()?;
        let uevent = dir.text("uevent").unwrap_or_default();
        let linked = || Some(dir.link_target("driver")?.file_name()?.to_str()?.to_owned());
        let driver = linked().or_else(|| field(&uevent, "DRIVER", '=').map(str::to_owned));
        let announced = field(&uevent, "PCI_ID", '=').and_then(|id| {
            let (vendor, device) = id.split_once(':')?;
            Some((u32::from_str_radix(vendor, 16).ok()?, u32::from_str_radix(device, 16).ok()?))
        });
        let ids = announced.or_else(|| Some((dir.hex("vendor")?, dir.hex("device").unwrap_or(0))));
        Some(Self {
            id: Text::new(field(&uevent, "PCI_SLOT_NAME", '=').unwrap_or(dir.name())),
            driver: driver.map(Text::from),
            pci: ids.map(|(vendor, device)| PciId { vendor: vendor as u16, device: device as u16 }),
            primary: None,
            render_minor: None,
            accel_minor: None,
            compatible: if ids.is_some() { Vec::new() } else { dir.strings("of_node/compatible") },
            root: root.clone(),
            dir,
        })
    }

    pub fn vendor(&self) -> Vendor {
        match self.pci {
            Some(id) if id.vendor == AMD_CPU_VENDOR => Vendor::Amd,
            Some(id) => Vendor::of_pci_id(id.vendor),
            None if self.is_jetson() => Vendor::Nvidia,
            None => Vendor::Other,
        }
    }

    pub fn is_npu(&self) -> bool {
        NPU_DRIVERS.iter().any(|driver| self.driver_is(driver))
    }

    /// Whether this is a Jetson up to Orin. Later Jetsons are on PCI, under NVIDIA's usual driver.
    pub fn is_jetson(&self) -> bool {
        let is_nvidias = self.compatible.iter().any(|name| name.starts_with("nvidia,"));
        self.pci.is_none() && (is_nvidias || self.driver_is("gk20a") || self.driver_is("nvgpu"))
    }

    /// Returns the vendor and device ids, as in `10de:2330`.
    pub fn pci_id(&self) -> Option<Text> {
        self.pci.map(|id| id.to_string().into())
    }

    /// Whether the device is bound to one of the vendor's own kernel drivers.
    pub fn has_driver_of(&self, vendor: Vendor) -> bool {
        self.driver.as_ref().is_some_and(|driver| vendor.has_driver(driver))
    }

    pub fn driver_is(&self, name: &str) -> bool {
        self.driver.as_deref() == Some(name)
    }

    pub fn has_minor(&self, minor: u32) -> bool {
        self.render_minor == Some(minor)
            || self.primary.as_ref().is_some_and(|(own, _)| *own == minor)
    }

    pub fn ensure_present(&self) -> Attempt<()> {
        if self.dir.path().exists() { Ok(()) } else { Err(Self::VANISHED) }
    }

    /// For an SR-IOV virtual function, returns the address of the GPU that it is a share of.
    pub fn physical_function(&self) -> Option<Text> {
        Some(Text::new(self.dir.link_target("physfn")?.file_name()?.to_str()?))
    }

    /// Adds the counts of PCIe's advanced error reporting, which can be read without touching the
    /// card.
    pub fn count_bus_errors(&self, health: &mut Health) {
        for (count, file, total) in [
            (Count::PcieCorrectable, "aer_dev_correctable", "TOTAL_ERR_COR"),
            (Count::PcieNonfatal, "aer_dev_nonfatal", "TOTAL_ERR_NONFATAL"),
            (Count::PcieFatal, "aer_dev_fatal", "TOTAL_ERR_FATAL"),
        ] {
            let number = |text: String| field(&text, total, ' ')?.parse().ok();
            health
                .set(count, self.dir.text(file).and_then(|it| number(it).ok_or(Why::NOT_REPORTED)));
        }
    }

    /// Returns the device's NUMA node, or `None` where the kernel gives -1.
    pub fn numa_node(&self) -> Option<u32> {
        self.dir.number("numa_node").ok()
    }
}
