//! A GPU's temperature sensors.

use super::Gpu;
use crate::snapshot::Text;

const WARM_CELSIUS: f64 = 65.0;
/// At high power, memory with no sensor can overheat beside a chip that is only this warm.
const WARM_AT_HIGH_POWER_CELSIUS: f64 = 50.0;
const HIGH_POWER_WATTS: f64 = 100.0;

/// One of a GPU's temperature sensors.
#[derive(Clone, Debug, PartialEq)]
pub struct Temperature {
    pub name: Text,
    pub celsius: f64,
    /// The temperature at which the GPU slows down.
    pub limit_celsius: Option<f64>,
}

impl Temperature {
    /// Returns the degrees left below the sensor's limit, or below a usual limit if it has none.
    pub fn headroom(&self) -> f64 {
        const USUAL_LIMIT_CELSIUS: f64 = 100.0;
        self.limit_celsius.unwrap_or(USUAL_LIMIT_CELSIUS) - self.celsius
    }

    /// Whether the sensor is at or near its limit, as firmware starts to slow down some degrees
    /// early.
    pub fn is_at_limit(&self) -> bool {
        self.headroom() <= 10.0
    }
}

/// Whether a GPU's sensors rule out that heat slows it.
pub fn is_cold(gpu: &Gpu) -> bool {
    let sensors = gpu.temperatures.iter().map(|sensor| sensor.celsius);
    let Some(hottest) = sensors.chain(gpu.temperature_celsius.get()).reduce(f64::max) else {
        return false;
    };
    let high_power = gpu.power_watts.get() >= Some(HIGH_POWER_WATTS);
    let warm = if high_power { WARM_AT_HIGH_POWER_CELSIUS } else { WARM_CELSIUS };
    hottest < warm && !gpu.temperatures.iter().any(|sensor| sensor.is_at_limit())
}
