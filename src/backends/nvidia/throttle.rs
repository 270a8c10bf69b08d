//! Why an NVIDIA GPU's clocks are held down, and the sensors that heat is judged by.

use std::time::{Duration, Instant};

use nvml_wrapper::enum_wrappers::device::TemperatureThreshold;
use nvml_wrapper_sys::bindings::{
    nvmlClocksEventReasonApplicationsClocksSetting as CLOCK_SETTING,
    nvmlClocksEventReasonSwPowerCap as POWER_CAP,
    nvmlClocksEventReasonSwThermalSlowdown as SOFTWARE_THERMAL,
    nvmlClocksThrottleReasonHwPowerBrakeSlowdown as POWER_BRAKE,
    nvmlClocksThrottleReasonHwSlowdown as SLOWDOWN,
    nvmlClocksThrottleReasonHwThermalSlowdown as HARDWARE_THERMAL,
};

use super::raw::Handle;
use crate::snapshot::gpu::{Temperature, is_cold};
use crate::snapshot::health::Count;
use crate::snapshot::possible::MAX_CELSIUS;
use crate::snapshot::{Attempt, Gpu, Throttle};

/// How long cached throttle reasons stay valid while clock, power and temperature are steady.
const MAX_AGE: Duration = Duration::from_secs(30);
/// The changes that count as steady: a share of the clock, a share of the power limit, and degrees.
/// A card that sits at a limit wavers by less.
const CLOCK_STEP: f64 = 0.05;
const POWER_STEP: f64 = 0.1;
const CELSIUS_STEP: f64 = 3.0;

#[derive(Default)]
pub struct ThrottleReader {
    was_slowed: bool,
    last: Option<(Conditions, u64)>,
}

/// The cheap readings in which a change in throttling would show.
struct Conditions {
    time: Instant,
    mhz: f64,
    celsius: f64,
    watts: f64,
    limit_watts: Option<f64>,
}

impl Conditions {
    fn of(gpu: &Gpu) -> Option<Self> {
        Some(Self {
            time: Instant::now(),
            mhz: gpu.clock_mhz.get()? as f64,
            celsius: gpu.temperature_celsius.get()?,
            watts: gpu.power_watts.get().unwrap_or(0.0),
            limit_watts: gpu.power_limit_watts.get(),
        })
    }

    fn are_like(&self, then: &Self) -> bool {
        self.time - then.time < MAX_AGE
            && (self.mhz - then.mhz).abs() <= then.mhz * CLOCK_STEP
            && (self.celsius - then.celsius).abs() < CELSIUS_STEP
            && (self.watts - then.watts).abs()
                <= then.limit_watts.unwrap_or(then.watts) * POWER_STEP
            && self.limit_watts == then.limit_watts
    }
}

impl ThrottleReader {
    /// Asking makes games stutter on RTX 20 and 30 (MangoHud's issues 792, 1420 and 1647). So
    /// unless each answer is stored, a GeForce is asked only when its conditions have changed.
    fn bits(&mut self, handle: &Handle, is_stored: bool, gpu: &Gpu) -> Attempt<u64> {
        let may_skip = !is_stored && !self.was_slowed && gpu.name.contains("GeForce");
        let now = Conditions::of(gpu).filter(|_| may_skip);
        if let (Some(now), Some((then, bits))) = (&now, &self.last)
            && now.are_like(then)
        {
            return Ok(*bits);
        }
        let bits = handle.clock_event_bits();
        self.last = now.zip(bits.clone().ok());
        bits
    }

    /// Returns the throttle causes. While the driver blames heat, it also sets the GPU's
    /// `temperatures`. `gpu` must already have its sensors' values.
    pub fn causes(
        &mut self,
        handle: &Handle,
        is_stored: bool,
        gpu: &mut Gpu,
    ) -> Attempt<Vec<Throttle>> {
        let bits = self.bits(handle, is_stored, gpu)?;
        gpu.health.iter_mut().for_each(|health| health.set(Count::ClockEventReasons, Ok(bits)));
        let any = |mask: u32| bits & u64::from(mask) != 0;
        let thermal = any(SOFTWARE_THERMAL | HARDWARE_THERMAL);
        if thermal {
            gpu.temperatures = temperatures(handle, gpu);
        }
        // The plain slowdown bit also blips at every clock change, so it counts only when it lasts.
        let slowed = any(SLOWDOWN) && (!any(HARDWARE_THERMAL) || is_cold(gpu));
        let lasting = std::mem::replace(&mut self.was_slowed, slowed) && slowed;
        let causes = [
            (any(POWER_CAP), Throttle::Power),
            (thermal, Throttle::Thermal),
            (any(CLOCK_SETTING), Throttle::Setting),
            (any(POWER_BRAKE) || lasting, Throttle::Hardware),
        ];
        Ok(causes.into_iter().filter_map(|(active, cause)| active.then_some(cause)).collect())
    }
}

fn temperatures(handle: &Handle, gpu: &Gpu) -> Vec<Temperature> {
    let possible = |celsius: &f64| (1.0..=MAX_CELSIUS).contains(celsius);
    let threshold =
        |which| handle.device().temperature_threshold(which).ok().map(f64::from).filter(possible);
    let core = gpu.temperature_celsius.get().map(|celsius| Temperature {
        name: "core".into(),
        celsius,
        limit_celsius: threshold(TemperatureThreshold::GpuMax)
            .or_else(|| threshold(TemperatureThreshold::Slowdown)),
    });
    let memory = gpu.memory_temperature_celsius.get().map(|celsius| Temperature {
        name: "memory".into(),
        celsius,
        limit_celsius: threshold(TemperatureThreshold::MemoryMax),
    });
    core.into_iter().chain(memory).collect()
}
