//! Device-wide perf counters, opened the way that GPU and RAPL PMUs insist on.

use std::io;

use perf_event::events::Raw;
use perf_event::{Builder, Counter, ReadFormat};
use rustix::io::Errno;

use super::sysfs::{Dir, Root};
use crate::snapshot::{Attempt, Fix, Reason, Why};

const FOLDER: &str = "sys/bus/event_source/devices";
pub const DENIED: Why =
    Why::with_fix(Reason::Permission, "perf counters need root or CAP_PERFMON", Fix::PerfCounters);

pub struct Pmu {
    pub dir: Dir,
    kind: u32,
    cpu: usize,
}

/// The values of `config`, `config1` and `config2`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Event([u64; 3]);

impl Pmu {
    pub fn exists(root: &Root, name: &str) -> bool {
        root.dir(FOLDER).has(name)
    }

    pub fn named(root: &Root, name: &str) -> Attempt<Self> {
        let dir = root.dir(FOLDER).join(name);
        let absent = |_| Reason::Unsupported.because(format!("this kernel has no {name} PMU"));
        let kind = dir.number("type").map_err(absent)?;
        if !root.is_live() {
            return Err(Reason::Unsupported.because("perf counters are not opened under --root"));
        }
        let cpus = dir.text("cpumask").unwrap_or_default();
        let cpu = cpus.split([',', '-']).next().and_then(|first| first.parse().ok()).unwrap_or(0);
        Ok(Self { dir, kind, cpu })
    }

    /// Builds the event that `events/` defines under `name`, and sets further `fields` in it, whose
    /// bits `format/` describes.
    pub fn event(&self, name: &str, fields: &[(&str, u64)]) -> Attempt<Event> {
        let unknown = || Reason::Unsupported.because(format!("this kernel has no {name} counter"));
        let definition = self.dir.join("events").text(name).map_err(|_| unknown())?;
        let mut event = Event::default();
        for term in definition.split(',') {
            let (field, value) = term.split_once("=0x").ok_or_else(unknown)?;
            let value = u64::from_str_radix(value, 16).map_err(|_| unknown())?;
            event = self.with_field(event, field, value).ok_or_else(unknown)?;
        }
        for &(field, value) in fields {
            event = self.with_field(event, field, value).ok_or_else(unknown)?;
        }
        Ok(event)
    }

    fn with_field(&self, mut event: Event, field: &str, value: u64) -> Option<Event> {
        // i915 writes whole `config` values, which `format/` does not describe.
        let format = match field {
            "config" => "config:0".into(),
            _ => self.dir.join("format").text(field).ok()?,
        };
        let (word, bits) = format.split_once(':')?;
        let word = ["config", "config1", "config2"].iter().position(|name| *name == word)?;
        event.0[word] |= value.checked_shl(bits.split('-').next()?.parse().ok()?)?;
        Some(event)
    }

    /// Prepares a counter for all processes and for the kernel too, since these PMUs refuse any
    /// other.
    fn builder(&self, Event([config, config1, config2]): Event) -> Builder<'static> {
        let mut builder = Builder::new(Raw::new(config).config1(config1).config2(config2));
        builder.attrs_mut().type_ = self.kind;
        builder.any_pid().one_cpu(self.cpu).include_kernel().include_hv();
        builder
    }
}

/// Counters that are read together, at one instant.
#[derive(Default)]
pub struct Group {
    /// The open counters. The first is the group's leader.
    counters: Vec<Counter>,
    last: Option<Growth>,
}

/// How far each counter moved, in the order in which they were added, and over how much time.
pub struct Growth {
    pub counts: Vec<u64>,
    pub nanoseconds: u64,
}

impl Group {
    /// Opens an event, and returns its place in [`Growth::counts`].
    pub fn add(&mut self, pmu: &Pmu, event: Event) -> Attempt<usize> {
        let mut builder = pmu.builder(event);
        let opened = match self.counters.first_mut() {
            Some(leader) => builder.enabled(true).build_with_group(leader),
            None => builder.read_format(ReadFormat::GROUP | ReadFormat::TOTAL_TIME_ENABLED).build(),
        };
        self.counters.push(opened.map_err(|error| explain(&error))?);
        Ok(self.counters.len() - 1)
    }

    /// The growth since the last call. The first call starts the counters.
    pub fn read(&mut self) -> Attempt<Growth> {
        let leader = self.counters.first_mut().ok_or(Why::NOT_REPORTED)?;
        if self.last.is_none() {
            leader.enable_group().map_err(|error| explain(&error))?;
        }
        let data = leader.read_group().map_err(|error| explain(&error))?;
        let value = |counter| data.get(counter).map(|entry| entry.value()).ok_or(Why::NOT_REPORTED);
        let counts = self.counters.iter().map(value).collect::<Attempt<Vec<u64>>>()?;
        let nanoseconds = data.time_enabled().unwrap_or_default().as_nanos() as u64;
        let before = self.last.replace(Growth { counts: counts.clone(), nanoseconds });
        let before = before
            .filter(|before| nanoseconds > before.nanoseconds)
            .ok_or(Why::NEEDS_TWO_SAMPLES)?;
        Ok(Growth {
            counts: counts
                .iter()
                .zip(&before.counts)
                .map(|(now, then)| now.saturating_sub(*then))
                .collect(),
            nanoseconds: nanoseconds - before.nanoseconds,
        })
    }
}

fn explain(error: &io::Error) -> Why {
    match Errno::from_io_error(error) {
        Some(Errno::ACCESS | Errno::PERM) => DENIED,
        Some(Errno::NOENT | Errno::NODEV | Errno::NOSYS) => {
            Reason::Unsupported.because("the PMU lacks this counter")
        }
        _ => Reason::Failed.because(format!("a perf counter failed: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        let files = [
            ("events/busy", "event=0x02,gt=0x1"),
            ("format/event", "config:0-11"),
            ("format/gt", "config:60-63"),
        ];
        let read = |dir: &Dir| Pmu { dir: dir.clone(), kind: 0, cpu: 0 }.event("busy", &[]);
        assert_eq!(crate::testing::fuzz_files(&files, read), Ok(Event([1 << 60 | 2, 0, 0])));
    }
}
