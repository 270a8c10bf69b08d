//! The machine's own name, load and memory.

use super::procfs_files::{CpuTicks, cpu_ticks, meminfo_bytes};
use super::sysfs::{Dir, Root, field};
use crate::platform::native::own_name;
use crate::snapshot::gpu::SystemMemory;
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
    previous_ticks: Option<CpuTicks>,
}

impl HostMeter {
    pub fn new(root: &Root) -> Self {
        let proc = root.dir("proc");
        let name = proc.text("sys/kernel/hostname").map_or_else(|_| own_name(), Text::from);
        Self { root: root.clone(), proc, name, previous_ticks: None }
    }

    pub fn read(&mut self) -> Host {
        let memory = SystemMemory::read(&self.root);
        let host = Host::measured(self.name.clone(), self.cpu_percent(), memory);
        Host { oom_kills: self.oom_kills(), ..host }
    }

    /// Linux has this count from 4.13 on. It includes the kills for a cgroup's limit.
    fn oom_kills(&self) -> Option<u64> {
        field(&self.proc.text("vmstat").ok()?, "oom_kill", ' ')?.parse().ok()
    }

    fn cpu_percent(&mut self) -> Attempt<f64> {
        const UNREADABLE: Why = Why::new(Reason::Failed, "/proc/stat gives no CPU times");
        let now = cpu_ticks(&self.proc).ok_or(UNREADABLE)?;
        let before = self.previous_ticks.replace(now).filter(|before| now.total > before.total);
        let before = before.ok_or(Why::NEEDS_TWO_SAMPLES)?;
        let busy = now.busy.saturating_sub(before.busy);
        Ok(computed_percent(busy as f64 / (now.total - before.total) as f64))
    }
}
