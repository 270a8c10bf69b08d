//! A Mac's own load and memory.

use sysinfo::{Cpu, System};

use crate::platform::native::own_name;
use crate::snapshot::gpu::SystemMemory;
use crate::snapshot::host::CpuLoad;
use crate::snapshot::reading::computed_percent;
use crate::snapshot::{Attempt, Host, Why};

pub struct HostMeter {
    system: Attempt<System>,
    has_read: bool,
}

impl HostMeter {
    pub fn new() -> Self {
        Self { system: super::open_system(), has_read: false }
    }

    pub fn read(&mut self) -> Host {
        Host::measured(own_name(), self.cpu_load(), self.memory())
    }

    pub fn memory(&mut self) -> SystemMemory {
        self.system.iter_mut().for_each(System::refresh_memory);
        let system = self.system.as_ref().map_err(Why::clone);
        SystemMemory {
            total: system.clone().map(System::total_memory),
            available: system.map(System::available_memory),
        }
    }

    fn cpu_load(&mut self) -> Attempt<CpuLoad> {
        let system = self.system.as_mut().map_err(|why| why.clone())?;
        system.refresh_cpu_usage();
        let percent = |usage: f32| computed_percent(f64::from(usage) / 100.0);
        let busiest = system.cpus().iter().map(Cpu::usage).reduce(f32::max);
        let load = CpuLoad {
            mean: percent(system.global_cpu_usage()),
            busiest_core: busiest.map(percent).ok_or(Why::NOT_REPORTED),
        };
        std::mem::replace(&mut self.has_read, true).then_some(load).ok_or(Why::NEEDS_TWO_SAMPLES)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::platform::{Root, linux};
    use crate::snapshot::Reading;

    #[test]
    fn it_agrees_with_proc_and_has_a_load_from_its_second_reading() {
        let expected = linux::host::HostMeter::new(&Root::default()).read();
        let mut meter = HostMeter::new();
        let first = meter.read();
        assert_eq!(first.memory_total_bytes, expected.memory_total_bytes);
        assert_eq!(first.cpu_percent, Reading::Missing(Why::NEEDS_TWO_SAMPLES));
        assert!(meter.read().cpu_percent.get().is_some());
    }
}
