//! Power, temperature and fans: a card's own, or for integrated graphics the processor's.

use crate::platform::linux::hwmon::{Hwmon, watts_from_energy};
use crate::platform::linux::pmu::{Group, Pmu};
use crate::platform::linux::sysfs::Dir;
use crate::platform::meter::Meter;
use crate::platform::{Device, Root};
use crate::snapshot::fix::Command;
use crate::snapshot::reading::{tenths, within};
use crate::snapshot::{Attempt, Gpu, Reason, Section, Throttle, Unit, Why};

const COUNTER_STOPPED: Why = Why::new(Reason::WarmingUp, "the energy counter has not moved");
const NO_RAPL: Why = Why::new(
    Reason::Unsupported,
    "the kernel offers no RAPL energy counter for the processor's graphics",
);

pub enum Sensors {
    Board(BoardSensors),
    Package(PackageSensors),
}

impl Sensors {
    pub fn new(root: &Root, device: &Device, integrated: bool) -> Self {
        if integrated {
            return Self::Package(PackageSensors::new(root));
        }
        let hwmon = Hwmon::of(&device.dir);
        Self::Board(BoardSensors { hwmon, energy: Meter::default(), fan_is_fresh: false })
    }

    pub fn read(&mut self, gpu: &mut Gpu) {
        match self {
            Self::Board(board) => board.read(gpu),
            Self::Package(package) => package.read(gpu),
        }
    }

    pub fn section(&self) -> Section {
        match self {
            Self::Board(board) => board.hwmon.section(),
            Self::Package(package) => {
                let mut section = Section::new("Sensors");
                section.number(
                    "CPU package (the GPU has no sensor)",
                    Unit::Celsius,
                    package.temperature(),
                );
                section
            }
        }
    }
}

pub struct BoardSensors {
    hwmon: Hwmon,
    energy: Meter,
    /// Whether gputop has read the fan before. The driver averages the speed since anyone's last
    /// read, which may have been days ago, so the first value is dropped.
    fan_is_fresh: bool,
}

impl BoardSensors {
    fn read(&mut self, gpu: &mut Gpu) {
        let hwmon = &self.hwmon;
        // Some kernels leave the whole card's counter at zero, and count only the package.
        let counting = |file: &str| {
            hwmon
                .raw::<u64>(file)
                .and_then(|count| if count > 0 { Ok(count) } else { Err(Why::NOT_REPORTED) })
        };
        // Only an unsupported counter is replaced. After a passing failure, the second counter
        // would be compared with the first one's baseline.
        let microjoules = match counting("energy1_input") {
            Err(why) if why.reason == Reason::Unsupported => counting("energy2_input"),
            board => board,
        };
        // A card that is awake always draws power, so zero means that the counter has stopped.
        gpu.power_watts = watts_from_energy(&mut self.energy, microjoules)
            .and_then(|watts| if watts > 0.0 { Ok(watts) } else { Err(COUNTER_STOPPED) })
            .into();
        gpu.power_limit_watts =
            hwmon.power_limit(&["power1_max", "power2_max", "power1_cap", "power2_cap"]).into();
        gpu.temperature_celsius = hwmon.temperature(&["pkg"]).into();
        gpu.memory_temperature_celsius = hwmon.temperature_labelled("vram").into();
        if gpu.throttle.items().contains(&Throttle::Thermal) {
            gpu.temperatures = hwmon.temperatures();
        }
        let fresh = std::mem::replace(&mut self.fan_is_fresh, true);
        gpu.fan_rpm = hwmon
            .fan_rpm()
            .and_then(|rpm| if fresh { Ok(rpm) } else { Err(Why::NEEDS_TWO_SAMPLES) })
            .into();
        gpu.fan_percent = hwmon.fan_percent().into();
    }
}

pub struct PackageSensors {
    coretemp: Hwmon,
    rapl: Attempt<Rapl>,
}

/// The graphics domain of the processor's energy counters.
enum Rapl {
    Perf { group: Group, joules_per_count: f64 },
    Powercap { domain: Dir, energy: Meter },
}

impl PackageSensors {
    fn new(root: &Root) -> Self {
        Self {
            coretemp: Hwmon::of(&root.dir("sys/devices/platform/coretemp.0")),
            rapl: Rapl::perf(root).or_else(|why| {
                Rapl::powercap(root).ok_or(if why.reason == Reason::Unsupported {
                    NO_RAPL
                } else {
                    why
                })
            }),
        }
    }

    fn temperature(&self) -> Attempt<f64> {
        let absent = Reason::Unsupported.fixed_by(Command::new(
            "integrated graphics have no sensor, and the CPU's has no driver",
            "sudo modprobe coretemp",
        ));
        if self.coretemp.exists() {
            self.coretemp.temperature(&["Package id 0"])
        } else {
            Err(absent)
        }
    }

    fn read(&mut self, gpu: &mut Gpu) {
        const SHARED: Why =
            Why::new(Reason::Unsupported, "integrated graphics share the processor's");
        gpu.temperature_celsius = self.temperature().into();
        gpu.power_watts =
            self.rapl.as_mut().map_err(|why| why.clone()).and_then(Rapl::watts).into();
        gpu.power_limit_watts = Err(SHARED).into();
        gpu.fan_percent = Err(SHARED).into();
        gpu.fan_rpm = Err(SHARED).into();
    }
}

impl Rapl {
    fn perf(root: &Root) -> Attempt<Self> {
        let (pmu, mut group) = (Pmu::named(root, "power")?, Group::default());
        group.add(&pmu, pmu.event("energy-gpu", &[])?)?;
        Ok(Self::Perf { group, joules_per_count: pmu.dir.number("events/energy-gpu.scale")? })
    }

    fn powercap(root: &Root) -> Option<Self> {
        let domains = root.dir("sys/class/powercap").numbered("intel-rapl:0:");
        let (_, domain) = domains.into_iter().find(|(_, domain)| domain.is("name", "uncore"))?;
        Some(Self::Powercap {
            energy: Meter::wrapping_at(domain.number("max_energy_range_uj").ok()),
            domain,
        })
    }

    fn watts(&mut self) -> Attempt<f64> {
        match self {
            Self::Perf { group, joules_per_count } => {
                let growth = group.read()?;
                within(
                    tenths(
                        growth.counts[0] as f64 * *joules_per_count * 1e9
                            / growth.nanoseconds as f64,
                    ),
                    0.0,
                    1000.0,
                )
            }
            Self::Powercap { domain, energy } => {
                watts_from_energy(energy, domain.number("energy_uj"))
            }
        }
    }
}
