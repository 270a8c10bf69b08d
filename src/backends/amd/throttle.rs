//! Throttle causes from `gpu_metrics`. The bits are the `SMU_THROTTLER_*_BIT` of `amdgpu_smu.h`.

use super::gpu_metrics::Metrics;
use crate::platform::linux::hwmon::Hwmon;
use crate::platform::linux::sysfs::Dir;
use crate::snapshot::gpu::Temperature;
use crate::snapshot::{Attempt, Reason, Throttle, Why};

const HOTSPOT: u64 = 1 << 36;
const CAUSES: [(u64, Throttle); 3] = [
    // Bits 0 to 7 are power limits, and bit 56 is the platform's power limit.
    (0xff | 1 << 56, Throttle::Power),
    // Bits 16 to 23 are current limits. Bit 21 is left out, as it belongs to the CPU.
    (0xdf << 16, Throttle::Current),
    // Bits 32 to 47 are thermal limits. Bits 33 and 46 are left out, as they belong to the CPU.
    (0xbffd << 32, Throttle::Thermal),
];
const NEAR_CRITICAL: f64 = 10.0;
const USUAL_CRITICAL: f64 = 100.0;

#[derive(Default)]
pub struct ThrottleReader {
    residencies: Vec<(Throttle, u64)>,
}

impl ThrottleReader {
    pub fn causes(
        &mut self,
        metrics: &Metrics,
        hotspot_critical: Option<f64>,
    ) -> Attempt<Vec<Throttle>> {
        if let Some(mut bits) = metrics.throttle_bits {
            // RDNA 3 and 4 set the hotspot bit even when cool and idle, so it counts only near the
            // limit.
            let threshold = hotspot_critical.unwrap_or(USUAL_CRITICAL) - NEAR_CRITICAL;
            if metrics.hotspot.is_none_or(|degrees| degrees < threshold) {
                bits &= !HOTSPOT;
            }
            return Ok(CAUSES
                .iter()
                .filter(|(mask, _)| bits & mask != 0)
                .map(|&(_, cause)| cause)
                .collect());
        }
        if metrics.residencies.is_empty() {
            return Err(
                Reason::Unsupported.because("this chip's gpu_metrics names no throttle causes")
            );
        }
        let before = std::mem::replace(&mut self.residencies, metrics.residencies.clone());
        if before.len() != self.residencies.len() {
            return Err(Why::NEEDS_TWO_SAMPLES);
        }
        let grown = self.residencies.iter().zip(before).filter(|((_, now), (_, then))| now > then);
        Ok(grown.map(|(&(cause, _), _)| cause).collect())
    }
}

/// Returns the temperatures from hwmon, which has their limits too, and any others that only the
/// firmware gives.
pub fn temperatures(hwmon: &Hwmon, metrics: &Metrics) -> Vec<Temperature> {
    let labelled = hwmon.temperatures();
    let of_firmware = [
        ("edge", metrics.edge),
        ("hotspot", metrics.hotspot),
        ("memory", metrics.memory_temperature),
    ];
    let further = of_firmware.into_iter().filter_map(|(name, celsius)| {
        let is_new = labelled.iter().all(|sensor| sensor.name != name);
        let celsius = celsius.filter(|_| is_new)?;
        Some(Temperature { name: name.into(), celsius, limit_celsius: None })
    });
    further.chain(labelled.iter().cloned()).collect()
}

/// Whether the performance level keeps the core clock below its highest.
pub fn is_clock_fixed(device: &Dir) -> bool {
    let level = device.text("power_dpm_force_performance_level").unwrap_or_default();
    ["low", "profile_min_sclk", "profile_standard", "perf_determinism"].contains(&&*level)
}
