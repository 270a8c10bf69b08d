//! The machine's own name, load and memory.

use super::procfs_files;
use super::sysfs::{Dir, Root};
use crate::platform::native::own_name;
use crate::snapshot::gpu::SystemMemory;
use crate::snapshot::reading::computed_percent;
use crate::snapshot::{Attempt, Host, Reason, Text, Why};

impl SystemMemory {
    pub fn read(root: &Root) -> Self {
        let meminfo = procfs_files::meminfo(&root.dir("proc"));
        let absent = |key: &str| Reason::Failed.because(format!("/proc/meminfo gives no {key}"));
        Self {
            total: meminfo.as_ref().map(|info| info.mem_total).ok_or_else(|| absent("MemTotal")),
            available: meminfo
                .and_then(|info| info.mem_available)
                .ok_or_else(|| absent("MemAvailable")),
        }
    }
}

pub struct HostMeter {
    root: Root,
    proc: Dir,
    name: Text,
    /// Clock ticks of all CPUs: busy, and in all.
    ticks: Option<(u64, u64)>,
}

impl HostMeter {
    pub fn new(root: &Root) -> Self {
        let proc = root.dir("proc");
        let name = proc.text("sys/kernel/hostname").map_or_else(|_| own_name(), Text::from);
        Self { root: root.clone(), proc, name, ticks: None }
    }

    pub fn read(&mut self) -> Host {
        Host::measured(self.name.clone(), self.cpu_percent(), SystemMemory::read(&self.root))
    }

    fn cpu_percent(&mut self) -> Attempt<f64> {
        const UNREADABLE: Why = Why::new(Reason::Failed, "/proc/stat gives no CPU times");
        let time = procfs_files::cpu_time(&self.proc).ok_or(UNREADABLE)?;
        // Guest times are left out, as the first two include them.
        let working = [time.user, time.nice, time.system].into_iter();
        let interrupted = [time.irq, time.softirq, time.steal].into_iter().flatten();
        let busy = working.chain(interrupted).fold(0, u64::saturating_add);
        let all = busy.saturating_add(time.idle).saturating_add(time.iowait.unwrap_or(0));
        let earlier = self.ticks.replace((busy, all)).filter(|&(_, before)| all > before);
        let (busy_before, all_before) = earlier.ok_or(Why::NEEDS_TWO_SAMPLES)?;
        Ok(computed_percent(busy.saturating_sub(busy_before) as f64 / (all - all_before) as f64))
    }
}
