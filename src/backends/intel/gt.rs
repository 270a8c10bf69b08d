//! Reads a GT, which is a part of an Intel GPU that has its own clock, for rendering or for media.

use super::Driver;
use crate::platform::Device;
use crate::platform::linux::sysfs::Dir;
use crate::platform::meter::Meter;
use crate::snapshot::reading::computed_percent;
use crate::snapshot::{Attempt, Section, Throttle, Unit, Why, possible};

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Xe,
    I915,
    /// The layout of i915 from before it had a folder for each GT.
    I915Card,
}

pub struct Gt {
    pub number: u32,
    pub is_media: bool,
    dir: Dir,
    layout: Layout,
    idle: Meter,
}

impl Gt {
    fn new(number: u32, dir: Dir, layout: Layout) -> Self {
        let is_media = match dir.text("gtidle/name") {
            Ok(name) => name.ends_with("-mc"),
            // Under i915 only Meteor Lake and its kin have a second GT, and it is for media.
            Err(_) => number > 0,
        };
        Self { number, is_media, dir, layout, idle: Meter::default() }
    }

    /// Lists the device's GTs, with the render GT first.
    pub fn all(device: &Device) -> Vec<Self> {
        let new = |layout| move |(number, dir)| Self::new(number, dir, layout);
        if Driver::of(device) == Driver::Xe {
            let tiles = device.dir.numbered("tile");
            return tiles
                .iter()
                .flat_map(|(_, tile)| tile.numbered("gt"))
                .map(new(Layout::Xe))
                .collect();
        }
        let Some((_, node)) = &device.primary else { return Vec::new() };
        let gts: Vec<Self> =
            node.join("gt").numbered("gt").into_iter().map(new(Layout::I915)).collect();
        let has_clocks = gts.first().is_some_and(|gt| gt.dir.has("rps_act_freq_mhz"));
        if has_clocks { gts } else { vec![new(Layout::I915Card)((0, node.clone()))] }
    }

    pub fn has_engines(&self, class: &str) -> bool {
        self.dir.has(&format!("engines/{class}"))
    }

    /// Reads one of the GT's clocks. `which` is `act`, `cur`, `min`, `max`, or `RP0` for the
    /// hardware's maximum.
    pub fn megahertz(&self, which: &str) -> Attempt<u64> {
        let file = match self.layout {
            Layout::Xe => format!("freq0/{}_freq", which.to_lowercase()),
            Layout::I915 => format!("rps_{which}_freq_mhz"),
            Layout::I915Card => format!("gt_{which}_freq_mhz"),
        };
        possible::megahertz(self.dir.number(&file)?)
    }

    /// The share of time asleep since the last call.
    pub fn idle_percent(&mut self) -> Attempt<f64> {
        let milliseconds = self.dir.number(match self.layout {
            Layout::Xe => "gtidle/idle_residency_ms",
            Layout::I915 => "rc6_residency_ms",
            Layout::I915Card => "power/rc6_residency_ms",
        });
        Ok(computed_percent(self.idle.per_second(milliseconds)? / 1e3))
    }

    /// Whether the GT runs at its highest allowed clock, and that is set below the hardware's
    /// maximum.
    fn is_held_by_setting(&self) -> Attempt<bool> {
        let allowed = self.megahertz("max")?;
        Ok(allowed < self.megahertz("RP0")? && self.megahertz("act")? >= allowed)
    }

    fn throttle(&self) -> Attempt<Vec<Throttle>> {
        let (dir, status, prefix) = match self.layout {
            Layout::Xe => (self.dir.join("freq0/throttle"), "status", "reason_"),
            _ => (self.dir.clone(), "throttle_reason_status", "throttle_reason_"),
        };
        if dir.number::<u64>(status)? == 0 {
            return Ok(Vec::new());
        }
        let files = dir.names();
        let active = files
            .iter()
            .filter(|file| *file != status && file.starts_with(prefix) && dir.is(file, "1"));
        Ok(active.map(|file| cause(&file[prefix.len()..])).collect())
    }

    pub fn section(&self, idle_percent: Attempt<f64>) -> Section {
        let role = match self.dir.text("gtidle/name").as_deref() {
            Ok(name) if name.ends_with("-mc") => " (media)",
            Ok(name) if name.ends_with("-rc") => " (render)",
            _ => "",
        };
        let mut section = Section::new(format!("GT {}{role}", self.number));
        for (which, label) in [
            ("act", "actual clock"),
            ("cur", "requested clock"),
            ("min", "lowest allowed"),
            ("max", "highest allowed"),
        ] {
            section.number(label, Unit::Mhz, self.megahertz(which));
        }
        section.number("idle residency", Unit::Percent, idle_percent);
        section
    }
}

/// Returns the throttle causes of all GTs. It fails only if the render GT's cannot be read.
pub fn throttle_of_all(gts: &[Gt]) -> Attempt<Vec<Throttle>> {
    let (render, others) = gts.split_first().ok_or(Why::NOT_REPORTED)?;
    let mut causes = render.throttle()?;
    causes.extend(others.iter().flat_map(|gt| gt.throttle().unwrap_or_default()));
    causes.extend((render.is_held_by_setting() == Ok(true)).then_some(Throttle::Setting));
    Ok(causes)
}

/// Classifies a throttle reason by the words in its name, since newer chips keep adding reasons.
fn cause(reason: &str) -> Throttle {
    let has = |words: &[&str]| words.iter().any(|word| reason.contains(word));
    if has(&["therm", "hot", "ratl"]) {
        Throttle::Thermal
    } else if has(&["pl1", "pl2", "pl4", "psys"]) {
        Throttle::Power
    } else if has(&["tdc", "icc"]) {
        Throttle::Current
    } else {
        Throttle::Hardware
    }
}
