//! The PCIe link between a card and the host.

use super::devices::Device;
use super::sysfs::Dir;
use crate::snapshot::reading::within;
use crate::snapshot::{Attempt, Pcie, Reading, Reason, Vendor, Why};

/// The gigatransfers per second of each PCIe generation, from generation 1 up.
const SPEEDS: [f64; 7] = [2.5, 5.0, 8.0, 16.0, 32.0, 64.0, 128.0];
const RDNA_4: [u16; 3] = [0x7550, 0x7551, 0x7590];
const UNKNOWN: Why = Why::new(Reason::Unsupported, "the kernel does not know this link");
const INNER_ONLY: Why = Why::new(
    Reason::Unsupported,
    "only a link inside the card is visible, as in a virtual machine",
);

pub struct Link {
    /// The card's upstream port and every bridge above it.
    path: Vec<Dir>,
    best: Attempt<Lanes>,
    /// Whether enough bridges are visible that the card's own switch, if it has one, is among them.
    shows_switch: bool,
    /// Whether the firmware reports 2.5 GT/s for a Gen 5 link too, as RDNA 4's does.
    hides_gen_5: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Lanes {
    generation: u64,
    width: u64,
}

impl Link {
    /// Finds the path from a card to the host. Reading link files wakes a card, so call this only
    /// for a card that is awake.
    pub fn of(device: &Device) -> Self {
        let is_bridge = |dir: &Dir| dir.has("vendor") || dir.has("current_link_speed");
        let mut path: Vec<Dir> =
            std::iter::successors(Some(device.dir.clone()), |dir| dir.parent().filter(is_bridge))
                .collect();
        // Recent cards sit behind a switch of their own: two bridges from the card's vendor.
        let vendor = device.pci.map(|id| u32::from(id.vendor));
        let own_bridges =
            path.iter().skip(1).take(2).take_while(|dir| dir.hex("vendor") == vendor).count();
        let inner = match (device.vendor(), own_bridges) {
            (Vendor::Amd, count) | (Vendor::Intel, count @ 2) => count,
            _ => 0,
        };
        let shows_switch = inner > 0 || path.len() > 2;
        let hides_gen_5 = device.vendor() == Vendor::Amd
            && device.pci.is_some_and(|id| RDNA_4.contains(&id.device));
        path.drain(..inner);
        // A tunnel has a port at each end, and a switch in the enclosure.
        if path.len() > 2 {
            let external = device.dir.is("removable", "removable");
            let bridges = path.split_off(1);
            path.extend(bridges.into_iter().filter(|bridge| !is_tunnel_port(bridge, external)));
        }
        let placeholder = Ok(Lanes { generation: 1, width: 1 });
        if device.vendor() == Vendor::Intel
            && inner == 0
            && Lanes::read(&device.dir, "current") == placeholder
        {
            return Self { path: Vec::new(), best: Err(INNER_ONLY), shows_switch, hides_gen_5 };
        }
        let maxima = path.iter().filter_map(|dir| Lanes::read(dir, "max").ok());
        let best = maxima.reduce(|a, b| Lanes {
            generation: a.generation.min(b.generation),
            width: a.width.min(b.width),
        });
        Self { path, best: best.ok_or(UNKNOWN), shows_switch, hides_gen_5 }
    }

    /// Reads the narrowest link on the way to the host. The vendor's backend fills in the traffic.
    pub fn read(&self) -> Pcie {
        pcie(self.narrowest(), self.best.clone())
    }

    /// Like [`Self::read`], but prefers the speed and width that the firmware `reported` in a
    /// virtual machine. A guest sees only the link inside the card, while the firmware knows the
    /// real one.
    pub fn read_with_firmware(&self, reported: Option<(f64, u64)>) -> Pcie {
        match reported.map(|(speed, width)| Lanes::new(speed, width)) {
            Some(Ok(Lanes { generation: 1, width })) if !self.shows_switch && self.hides_gen_5 => {
                Pcie { width: Reading::Value(width), ..pcie(Err(INNER_ONLY), Err(INNER_ONLY)) }
            }
            Some(Ok(lanes)) if !self.shows_switch => pcie(Ok(lanes), Err(INNER_ONLY)),
            _ => self.read(),
        }
    }

    fn narrowest(&self) -> Attempt<Lanes> {
        let (port, above) = self.path.split_first().ok_or(INNER_ONLY)?;
        let own = Lanes::read(port, "current")?;
        let others = above.iter().filter_map(|dir| Lanes::read(dir, "current").ok());
        let rate = |lanes: Lanes| lanes.width << lanes.generation;
        Ok(others
            .fold(own, |slowest, next| if rate(next) < rate(slowest) { next } else { slowest }))
    }
}

/// Whether a bridge is a port of a USB4 or Thunderbolt tunnel. Such ports claim 2.5 GT/s, whatever
/// they carry. Only some firmware marks the devices behind them as `external`.
fn is_tunnel_port(bridge: &Dir, external: bool) -> bool {
    let is_nominal = |which| Lanes::read(bridge, which).is_ok_and(|lanes| lanes.generation == 1);
    is_nominal("max") || (external && is_nominal("current"))
}

fn pcie(now: Attempt<Lanes>, best: Attempt<Lanes>) -> Pcie {
    Pcie {
        generation: now.clone().map(|lanes| lanes.generation).into(),
        width: now.map(|lanes| lanes.width).into(),
        max_generation: best.clone().map(|lanes| lanes.generation).into(),
        max_width: best.map(|lanes| lanes.width).into(),
        ..Pcie::default()
    }
}

impl Lanes {
    fn new(speed: f64, width: u64) -> Attempt<Self> {
        let position = SPEEDS.iter().position(|&known| known == speed).ok_or(UNKNOWN)?;
        let width = within(width, 1, 32).map_err(|_| UNKNOWN)?;
        Ok(Self { generation: position as u64 + 1, width })
    }

    fn read(dir: &Dir, which: &str) -> Attempt<Self> {
        let speed = dir.text(&format!("{which}_link_speed"))?;
        let speed = speed.split(' ').next().and_then(|number| number.parse::<f64>().ok());
        Self::new(speed.ok_or(UNKNOWN)?, dir.number(&format!("{which}_link_width"))?)
    }
}
