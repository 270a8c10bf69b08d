//! A device's sensors, in the units of the kernel's hwmon interface.

use super::sysfs::Dir;
use crate::platform::meter::Meter;
use crate::snapshot::gpu::Temperature;
use crate::snapshot::possible::{self, MAX_RPM, MAX_WATTS};
use crate::snapshot::reading::{or_else, tenths, within};
use crate::snapshot::{Attempt, Reason, Section, Text, Unit, Why};

const NO_SENSORS: Why = Why::new(Reason::Unsupported, "the driver offers no sensors for this GPU");
const NO_FAN: Why = Why::new(Reason::Unsupported, "the driver knows of no fan on this card");
const NO_TACHOMETER: Why =
    Why::new(Reason::Unsupported, "the driver gives only the fan's duty cycle");
const NO_LIMIT: Why = Why::new(Reason::Unsupported, "the driver knows of no power limit");
const NO_SENSOR: Why = Why::new(Reason::Unsupported, "this card lacks that sensor");

pub struct Hwmon {
    dir: Option<Dir>,
    files: Vec<String>,
    channels: Vec<Channel>,
}

struct Channel {
    /// The prefix of the channel's files, such as `temp2`.
    stem: String,
    label: Option<String>,
}

impl Hwmon {
    /// Finds the sensors of the whole device. It skips folders such as `i915_gt0`, which cover only
    /// one GT.
    pub fn of(device: &Dir) -> Self {
        let mut folders = device.join("hwmon").numbered("hwmon").into_iter().map(|(_, dir)| dir);
        let dir = folders.find(|dir| !dir.text("name").is_ok_and(|name| name.contains("_gt")));
        let files = dir.as_ref().map(Dir::names).unwrap_or_default();
        let mut stems: Vec<&str> =
            files.iter().filter_map(|file| Some(file.split_once('_')?.0)).collect();
        stems.sort_by_key(|stem| {
            (stem.trim_end_matches(|c: char| c.is_ascii_digit()), stem.len(), *stem)
        });
        stems.dedup();
        let label = |stem: &str| dir.as_ref()?.text(&format!("{stem}_label")).ok();
        let channels =
            stems.iter().map(|&stem| Channel { stem: stem.into(), label: label(stem) }).collect();
        Self { dir, files, channels }
    }

    pub fn exists(&self) -> bool {
        self.dir.is_some()
    }

    pub fn has(&self, file: &str) -> bool {
        self.files.iter().any(|name| name == file)
    }

    /// The channels of one kind: `temp`, `fan`, `power`, `energy`, `in` or `freq`.
    fn channels(&self, kind: &'static str) -> impl Iterator<Item = &Channel> {
        let of_kind = move |channel: &&Channel| {
            channel.stem.strip_prefix(kind).is_some_and(|number| number.parse::<u32>().is_ok())
        };
        self.channels.iter().filter(of_kind)
    }

    fn labelled(&self, kind: &'static str, label: &str) -> Option<&str> {
        let found = self.channels(kind).find(|channel| channel.label.as_deref() == Some(label));
        found.map(|channel| &*channel.stem)
    }

    pub fn raw<T: std::str::FromStr>(&self, file: &str) -> Attempt<T> {
        let dir = self.dir.as_ref().ok_or(NO_SENSORS)?;
        if self.has(file) { dir.number(file) } else { Err(NO_SENSOR) }
    }

    pub fn celsius(&self, file: &str) -> Attempt<f64> {
        match self.raw::<i64>(file)? {
            // Some cards have the file for a sensor that they lack.
            0 => Err(NO_SENSOR),
            millidegrees => possible::celsius(millidegrees as f64 / 1e3),
        }
    }

    /// Returns the first readable temperature with one of these labels. If no channel has such a
    /// label, the first channel is read.
    pub fn temperature(&self, labels: &[&str]) -> Attempt<f64> {
        let mut stems = labels.iter().filter_map(|label| self.labelled("temp", label));
        let read = |stem: &str| self.celsius(&format!("{stem}_input"));
        let first = read(stems.next().unwrap_or("temp1"));
        stems.fold(first, |so_far, stem| or_else(so_far, || read(stem)))
    }

    pub fn temperature_labelled(&self, label: &str) -> Attempt<f64> {
        self.celsius(&format!("{}_input", self.labelled("temp", label).ok_or(NO_SENSOR)?))
    }

    /// Every labelled temperature, with the limit at which the GPU slows down.
    pub fn temperatures(&self) -> Vec<Temperature> {
        let read = |channel: &Channel| {
            let name = match channel.label.as_deref()? {
                "junction" => "hotspot",
                "mem" | "vram" => "memory",
                "pkg" => "package",
                label => label,
            };
            Some(Temperature {
                name: Text::new(name),
                celsius: self.celsius(&format!("{}_input", channel.stem)).ok()?,
                limit_celsius: self.celsius(&format!("{}_crit", channel.stem)).ok(),
            })
        };
        self.channels("temp").filter_map(read).collect()
    }

    fn watts(&self, file: &str) -> Attempt<f64> {
        within(self.raw::<u64>(file)? as f64 / 1e6, 0.0, MAX_WATTS)
    }

    /// Returns the average power where the driver keeps one, and else the present power.
    pub fn power(&self, stem: &str) -> Attempt<f64> {
        or_else(self.watts(&format!("{stem}_average")), || self.watts(&format!("{stem}_input")))
    }

    /// Returns the limit in the first of these files that has one. A file that holds zero has none.
    pub fn power_limit(&self, files: &[&str]) -> Attempt<f64> {
        let read = |file: &str| {
            self.watts(file).and_then(|watts| if watts > 0.0 { Ok(watts) } else { Err(NO_LIMIT) })
        };
        let mut limit = Err(NO_LIMIT);
        for file in files {
            limit = or_else(limit, || read(file));
        }
        limit
    }

    pub fn megahertz(&self, file: &str) -> Attempt<u64> {
        possible::megahertz((self.raw::<u64>(file)? as f64 / 1e6).round() as u64)
    }

    /// Returns the speed of the fastest fan, because a channel with no fan attached reads zero.
    pub fn fan_rpm(&self) -> Attempt<u64> {
        let speeds = self.channels("fan").map(|fan| self.rpm(&fan.stem));
        let faster = |a: Attempt<u64>, b: Attempt<u64>| match (a, b) {
            (Ok(a), Ok(b)) => Ok(a.max(b)),
            (a, b) => a.or(b),
        };
        speeds.reduce(faster).unwrap_or(Err(if self.has("pwm1") { NO_TACHOMETER } else { NO_FAN }))
    }

    fn rpm(&self, stem: &str) -> Attempt<u64> {
        within(self.raw(&format!("{stem}_input"))?, 0, MAX_RPM)
    }

    pub fn fan_percent(&self) -> Attempt<f64> {
        self.fan_percent_of(255)
    }

    /// Returns the fan's duty cycle, for a driver whose `pwm1` runs from 0 to `full_duty`.
    pub fn fan_percent_of(&self, full_duty: u32) -> Attempt<f64> {
        if !self.has("pwm1") {
            return Err(if self.has("fan1_input") { Why::NOT_REPORTED } else { NO_FAN });
        }
        let duty = within(self.raw("pwm1")?, 0, full_duty)?;
        Ok(tenths(f64::from(duty) * 100.0 / f64::from(full_duty)))
    }

    /// Every temperature, power and voltage sensor, with its limits.
    pub fn section(&self) -> Section {
        let mut section = Section::new("Sensors");
        let name =
            |channel: &Channel| channel.label.clone().unwrap_or_else(|| channel.stem.clone());
        for channel in self.channels("temp") {
            let read = |suffix: &str| self.celsius(&format!("{}_{suffix}", channel.stem));
            section.number(name(channel), Unit::Celsius, read("input"));
            section.number(format!("{} critical", name(channel)), Unit::Celsius, read("crit"));
        }
        for channel in self.channels("power") {
            section.number(name(channel), Unit::Watts, self.power(&channel.stem));
            for (suffix, label) in [("cap_default", "default limit"), ("cap_max", "highest limit")]
            {
                let limit = self.power_limit(&[&format!("{}_{suffix}", channel.stem)]);
                section.number(format!("{} {label}", name(channel)), Unit::Watts, limit);
            }
        }
        for channel in self.channels("in") {
            let millivolts = self.raw::<u32>(&format!("{}_input", channel.stem));
            // A rail that is gated off reads as a few millivolts of noise.
            let gated = Reason::Asleep.because("this rail is switched off while the GPU idles");
            let volts = millivolts.and_then(|mv| {
                if mv < 100 { Err(gated) } else { within(f64::from(mv) / 1e3, 0.1, 60.0) }
            });
            section.number(
                channel.label.clone().unwrap_or_else(|| "voltage".into()),
                Unit::Volts,
                volts,
            );
        }
        section.without_unsupported()
    }
}

/// Returns the power in watts, from the growth of a counter of microjoules.
pub fn watts_from_energy(meter: &mut Meter, microjoules: Attempt<u64>) -> Attempt<f64> {
    within(tenths(meter.per_second(microjoules)? / 1e6), 0.0, MAX_WATTS)
}
