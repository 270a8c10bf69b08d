//! The machine's own name, load and memory.

use super::procfs_files::{CpuTicks, HostTicks, cpu_ticks, meminfo_bytes};
use super::sysfs::{Dir, Root, field};
use crate::platform::native::own_name;
use crate::snapshot::gpu::SystemMemory;
use crate::snapshot::host::CpuLoad;
use crate::snapshot::reading::computed_percent;
use crate::snapshot::{Attempt, Host, Reason, Text, Why};

impl SystemMemory {
    pub fn read(root: &Root) -> Self {
        let meminfo = root.dir("proc").text("meminfo").unwrap_or_default();
        let size = |key: &str| {
            let absent = || Reason::Failed.because(format!("/proc/meminfo gives no {key}"));
            meminfo_bytes(&meminfo, key).ok_or_else(absent)
        };
        Self { total: size("MemTotal"), available: size("MemAvailable") }
    }
}

pub struct HostMeter {
    root: Root,
    proc: Dir,
    name: Text,
    previous_ticks: Option<HostTicks>,
}

impl HostMeter {
    pub fn new(root: &Root) -> Self {
        let proc = root.dir("proc");
        let name = proc.text("sys/kernel/hostname").map_or_else(|_| own_name(), Text::from);
        Self { root: root.clone(), proc, name, previous_ticks: None }
    }

    pub fn read(&mut self) -> Host {
        let memory = SystemMemory::read(&self.root);
        let host = Host::measured(self.name.clone(), self.cpu_load(), memory);
        Host { oom_kills: self.oom_kills(), ..host }
    }

    /// Linux has this count from 4.13 on. It includes the kills for a cgroup's limit.
    fn oom_kills(&self) -> Option<u64> {
        field(&self.proc.text("vmstat").ok()?, "oom_kill", ' ')?.parse().ok()
    }

    fn cpu_load(&mut self) -> Attempt<CpuLoad> {
        const UNREADABLE: Why = Why::new(Reason::Failed, "/proc/stat gives no CPU times");
        const NO_CORES: Why = Why::new(Reason::Unsupported, "/proc/stat gives no times for cores");
        let now = cpu_ticks(&self.proc).ok_or(UNREADABLE)?;
        let before = self.previous_ticks.take();
        let now = self.previous_ticks.insert(now);
        let before = before.ok_or(Why::NEEDS_TWO_SAMPLES)?;
        let core = |(number, &ticks)| percent_between(*before.cores.get(number)?, ticks);
        Ok(CpuLoad {
            mean: percent_between(before.all, now.all).ok_or(Why::NEEDS_TWO_SAMPLES)?,
            busiest_core: now.cores.iter().filter_map(core).reduce(f64::max).ok_or(NO_CORES),
        })
    }
}

/// The load between two readings, unless no tick has passed.
fn percent_between(before: CpuTicks, now: CpuTicks) -> Option<f64> {
    let total = now.total.checked_sub(before.total).filter(|&total| total > 0)?;
    Some(computed_percent(now.busy.saturating_sub(before.busy) as f64 / total as f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_busiest_core_is_found_by_its_number_while_another_goes_offline() {
        let folder = crate::testing::Folder::new();
        let mut meter = HostMeter::new(&Root::at(folder.dir().path()));
        folder
            .put("proc/stat", "cpu  900 0 0 900\ncpu0 0 0 0 600\ncpu1 600 0 0 0\ncpu2 300 0 0 300");
        assert_eq!(meter.read().busiest_core_percent.get(), None);
        folder.put("proc/stat", "cpu  1000 0 0 1000\ncpu0 10 0 0 690\ncpu2 390 0 0 310\nintr 5");
        let host = meter.read();
        assert_eq!(
            (host.cpu_percent.get(), host.busiest_core_percent.get()),
            (Some(50.0), Some(90.0))
        );
    }

    #[test]
    fn fuzz() {
        let files = [("proc/vmstat", "pgfault 9\noom_kill 3\n"), ("proc/stat", "cpu  1 0 1 8")];
        let read = |dir: &Dir| HostMeter::new(&Root::at(dir.path())).read().oom_kills;
        assert_eq!(crate::testing::fuzz_files(&files, read), Some(3));
    }
}
