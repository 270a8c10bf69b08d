//! Reads each engine's load from the driver's PMU.

use super::Driver;
use super::gt::Gt;
use crate::platform::linux::pmu::{Group, Pmu};
use crate::platform::{Device, Root};
use crate::snapshot::reading::{computed_percent, tenths};
use crate::snapshot::{Attempt, Engine, EngineClass, Reason, Text, Why};

/// Each engine class's name in the PMU, in i915's fdinfo and in gputop, in the order of the
/// kernel's class numbers.
const CLASSES: [(&str, &str, &str, EngineClass); 5] = [
    ("rcs", "render", "render", EngineClass::Render),
    ("bcs", "copy", "copy", EngineClass::Copy),
    ("vcs", "video", "video", EngineClass::Video),
    ("vecs", "video-enhance", "enhance", EngineClass::Video),
    ("ccs", "compute", "compute", EngineClass::Compute),
];
const MAX_INSTANCES: u64 = 16;
const NO_ENGINES: Why = Why::new(Reason::Unsupported, "this kernel's PMU counts no engine time");

/// The name and class of an engine that either driver's fdinfo or PMU names.
pub fn name(key: &str) -> (Text, EngineClass) {
    let known = CLASSES.iter().find(|&&(short, long, ..)| key == short || key == long);
    known.map_or_else(
        || (Text::new(key), EngineClass::Other),
        |&(.., name, class)| (name.into(), class),
    )
}

pub fn open_pmu(root: &Root, device: &Device, integrated: bool) -> Attempt<Pmu> {
    let driver = device.driver.as_deref().unwrap_or_default();
    let addressed = format!("{driver}_{}", device.id.replace(':', "_"));
    // i915 leaves the address out of the PMU's name. Linux 6.12 does so for whatever is at
    // 0000:00:02.0, and 7.2 for integrated graphics at any address. The two rules differ in a
    // virtual machine.
    let may_be_plain = Driver::of(device) == Driver::I915
        && (device.id == "0000:00:02.0" || (integrated && !device.dir.has("physfn")));
    let plain = may_be_plain && !Pmu::exists(root, &addressed);
    Pmu::named(root, if plain { driver } else { &addressed })
}

struct Instance {
    kind: &'static str,
    label: String,
    busy: usize,
    /// The place of xe's counter of total ticks. i915 has none, as it counts in nanoseconds.
    total: Option<usize>,
}

pub struct EngineCounters {
    group: Group,
    instances: Vec<Instance>,
}

pub struct Loads {
    /// For each class, the mean of its instances, which is all that fdinfo can give.
    pub engines: Vec<Engine>,
    /// The load of the busiest instance.
    pub busiest: Attempt<f64>,
    pub instances: Vec<(String, Attempt<f64>)>,
}

impl EngineCounters {
    pub fn open(pmu: &Pmu, driver: Driver, gts: &[Gt]) -> Attempt<Self> {
        let mut counters = Self { group: Group::default(), instances: Vec::new() };
        match driver {
            Driver::I915 => counters.add_i915(pmu)?,
            Driver::Xe => gts.iter().try_for_each(|gt| counters.add_xe(pmu, gt))?,
        }
        if counters.instances.is_empty() { Err(NO_ENGINES) } else { Ok(counters) }
    }

    fn add_i915(&mut self, pmu: &Pmu) -> Attempt<()> {
        let events = pmu.dir.join("events").names();
        for (kind, _, name, _) in CLASSES {
            for event in &events {
                let Some(number) =
                    event.strip_prefix(kind).and_then(|rest| rest.strip_suffix("-busy"))
                else {
                    continue;
                };
                let busy = self.group.add(pmu, pmu.event(event, &[])?)?;
                self.instances.push(Instance {
                    kind,
                    label: format!("{name} {number}"),
                    busy,
                    total: None,
                });
            }
        }
        Ok(())
    }

    /// Opens the counters of one GT's engines. sysfs lists only the classes, so instances are tried
    /// in turn until the PMU refuses one.
    fn add_xe(&mut self, pmu: &Pmu, gt: &Gt) -> Attempt<()> {
        for (class, (kind, _, name, _)) in
            (0..).zip(CLASSES).filter(|(_, (kind, ..))| gt.has_engines(kind))
        {
            for number in 0..MAX_INSTANCES {
                let fields = [
                    ("gt", gt.number.into()),
                    ("engine_class", class),
                    ("engine_instance", number),
                ];
                let busy = match self.group.add(pmu, pmu.event("engine-active-ticks", &fields)?) {
                    Err(why) if why.reason == Reason::Unsupported => break,
                    opened => opened?,
                };
                let total = Some(self.group.add(pmu, pmu.event("engine-total-ticks", &fields)?)?);
                self.instances.push(Instance {
                    kind,
                    label: format!("{name} {number}, GT {}", gt.number),
                    busy,
                    total,
                });
            }
        }
        Ok(())
    }

    pub fn read(&mut self) -> Loads {
        let growth = self.group.read();
        let load = |instance: &Instance| {
            let growth = growth.as_ref().map_err(Why::clone)?;
            match instance.total.map_or(growth.nanoseconds, |total| growth.counts[total]) {
                0 => Err(Why::NEEDS_TWO_SAMPLES),
                whole => Ok(computed_percent(growth.counts[instance.busy] as f64 / whole as f64)),
            }
        };
        let mean = |&(kind, _, name, class): &(&str, &str, &'static str, EngineClass)| {
            let of_class = self.instances.iter().filter(|instance| instance.kind == kind);
            let loads: Vec<Attempt<f64>> = of_class.map(load).collect();
            let count = loads.len() as f64;
            let sum = loads.into_iter().reduce(|a, b| Ok(a? + b?))?;
            Some(Engine::new(name, class, sum.map(|sum| tenths(sum / count))))
        };
        let mut engines: Vec<Engine> = CLASSES.iter().filter_map(mean).collect();
        engines.sort_by_key(|engine| engine.class);
        let higher = |a: Attempt<f64>, b: Attempt<f64>| {
            if b.as_ref().ok() > a.as_ref().ok() { b } else { a }
        };
        Loads {
            engines,
            busiest: self.instances.iter().map(load).reduce(higher).unwrap_or(Err(NO_ENGINES)),
            instances: self
                .instances
                .iter()
                .map(|instance| (instance.label.clone(), load(instance)))
                .collect(),
        }
    }
}

/// i915's counters of waits and of the average clock. The driver samples them on a timer, so they
/// are open only while they are shown.
pub struct SampledCounters {
    group: Group,
    /// Each open counter's name, and the factor that turns its growth per nanosecond into its unit.
    opened: Vec<(&'static str, f64)>,
}

impl SampledCounters {
    pub fn open(pmu: &Pmu) -> Self {
        let mut counters = Self { group: Group::default(), opened: Vec::new() };
        for (name, events, factor) in [
            ("render_wait", &["rcs0-wait"][..], 100.0),
            ("render_semaphore", &["rcs0-sema"], 100.0),
            ("average_clock", &["actual-frequency", "actual-frequency-gt0"], 1e9),
        ] {
            let event = events.iter().find_map(|event| pmu.event(event, &[]).ok());
            if event.is_some_and(|event| counters.group.add(pmu, event).is_ok()) {
                counters.opened.push((name, factor));
            }
        }
        counters
    }

    pub fn read(&mut self) -> Vec<(&'static str, Attempt<f64>)> {
        let growth = self.group.read();
        let rate = |(place, &(name, factor)): (usize, &(&'static str, f64))| {
            let per_nanosecond = growth
                .as_ref()
                .map(|growth| growth.counts[place] as f64 / growth.nanoseconds as f64);
            (name, per_nanosecond.map(|rate| tenths(rate * factor)).map_err(Why::clone))
        };
        self.opened.iter().enumerate().map(rate).collect()
    }
}
