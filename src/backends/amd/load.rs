//! An AMD GPU's load, from the firmware where that can be trusted, and else from its clients.

use std::collections::VecDeque;

use crate::platform::Device;
use crate::snapshot::reading::{Explained, tenths};
use crate::snapshot::{Attempt, Engine, Gpu, Reading, Reason};

/// How many instantaneous readings are averaged to make a usable load.
const INSTANTS_KEPT: usize = 10;
/// If the visible clients have less load than this, they do not explain what the firmware sees.
const EXPLAINED_PERCENT: f64 = 5.0;
/// If the firmware's load exceeds the visible clients' by this many points, the rest is taken for
/// the work of hidden clients or of ROCm.
const HIDDEN_POINTS: f64 = 60.0;

/// How far a chip's `gpu_busy_percent` can be trusted. On most chips it is a true mean.
pub enum LoadReader {
    Mean,
    /// The figure describes only an instant, so several readings are averaged.
    Instant(Instants),
    /// Some firmware for this chip gives 100 for ever, and no other figure has been seen so far.
    MaybeStuck,
    Absent,
}

impl LoadReader {
    pub fn of(device: &Device) -> Self {
        match device.pci.map_or(0, |id| id.device) {
            // Bonaire to Polaris: the chips of the kernel's `smu7_hwmgr.c`.
            0x6640..=0x665f | 0x67a0..=0x67ff | 0x6900..=0x699f | 0x6fdf | 0x7300..=0x730f => {
                Self::Instant(Instants::default())
            }
            // Picasso and Raven.
            0x15d8 | 0x15dd => Self::MaybeStuck,
            // The BC-250.
            0x13fe => Self::Absent,
            _ => Self::Mean,
        }
    }

    /// Chooses between the firmware's load and the clients'. `gpu` must already have its engines
    /// and processes.
    pub fn busy_percent(&mut self, firmware: Attempt<f64>, gpu: &Gpu) -> Reading<f64> {
        let of_clients = of_clients(gpu);
        match (&mut *self, firmware) {
            (Self::Absent | Self::MaybeStuck, Err(_)) => of_clients,
            // On other chips, the clients' load is used only once a client has shown that the
            // driver counts engine time.
            (_, Err(why)) if why.reason == Reason::Unsupported && has_timed_client(gpu) => {
                of_clients
            }
            (Self::MaybeStuck, Ok(100.0)) => of_clients,
            (Self::MaybeStuck, Ok(percent)) => {
                *self = Self::Mean;
                Reading::Value(percent)
            }
            (Self::Instant(instants), Ok(percent)) => instants.load(percent, of_clients),
            // The firmware averages over less time than the interval, which the clients' times
            // span.
            (_, firmware) => firmware.map(|percent| percent.max(busiest_client(gpu))).into(),
        }
    }
}

#[derive(Default)]
pub struct Instants {
    /// The latest readings, the newest first.
    latest: VecDeque<f64>,
    had_work_in_view: bool,
}

impl Instants {
    fn load(&mut self, percent: f64, of_clients: Reading<f64>) -> Reading<f64> {
        let seen = of_clients.get().filter(|&seen| seen >= EXPLAINED_PERCENT);
        // The readings of a load that has ended must not linger in the mean.
        if std::mem::replace(&mut self.had_work_in_view, seen.is_some()) && seen.is_none() {
            self.latest.clear();
        }
        self.latest.push_front(percent);
        self.latest.truncate(INSTANTS_KEPT);
        let mean = tenths(self.latest.iter().sum::<f64>() / self.latest.len() as f64);
        match seen {
            Some(seen) if of_clients.partial().is_none() || mean - seen < HIDDEN_POINTS => {
                of_clients
            }
            _ => Reading::Value(mean),
        }
    }
}

/// The highest load that any one client puts on the cores. The GPU's load is at least that.
fn busiest_client(gpu: &Gpu) -> f64 {
    let engines = gpu.processes.items().iter().flat_map(|process| process.engines.items());
    let on_cores = engines.filter(|engine| engine.class.uses_cores());
    on_cores.filter_map(|engine| engine.busy_percent.get()).fold(0.0, f64::max)
}

fn has_timed_client(gpu: &Gpu) -> bool {
    gpu.processes.items().iter().any(|process| process.busy_percent.get().is_some())
}

/// Returns the load of the busiest engine. Video engines are left out, as in the firmware's figure.
fn of_clients(gpu: &Gpu) -> Reading<f64> {
    let on_cores = gpu.engines.items().iter().filter(|engine| engine.class.uses_cores());
    let cores: Vec<Engine> = on_cores.cloned().collect();
    let mut load = gpu.engines.and_then(|_| Engine::busiest(&cores));
    if let Some(why) = cores.iter().find_map(|engine| engine.busy_percent.missing()) {
        load.set_partial(why.clone());
    }
    load
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::{EngineClass, Process};

    #[test]
    fn the_load_is_at_least_that_of_one_client_on_the_cores() {
        let client = |class, percent| Process {
            engines: Reading::Value(vec![Engine::new("engine", class, Ok(percent))]),
            ..Process::new(1)
        };
        let clients = vec![client(EngineClass::Render, 60.0), client(EngineClass::Video, 90.0)];
        let gpu = Gpu { processes: Reading::Value(clients), ..Gpu::default() };
        let load = |firmware| LoadReader::Mean.busy_percent(Ok(firmware), &gpu).get();
        assert_eq!([28.0, 75.0].map(load), [Some(60.0), Some(75.0)]);
    }
}
