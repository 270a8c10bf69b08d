//! The table of a GPU's numbers. CSV, Prometheus, charts and the manual all iterate it.

use super::Gpu;
use crate::snapshot::Unit;
use crate::snapshot::reading::Numeric;

pub struct Metric {
    /// The dotted path in JSON, and the column in CSV.
    pub key: &'static str,
    /// The metric's name in the config file, and the stem of its name in Prometheus.
    pub name: &'static str,
    pub label: &'static str,
    pub help: &'static str,
    pub unit: Unit,
    pub get: fn(&Gpu) -> &dyn Numeric,
    pub get_mut: fn(&mut Gpu) -> &mut dyn Numeric,
    /// The value at the top of a chart, where the GPU has a natural one.
    pub ceiling: Option<fn(&Gpu) -> &dyn Numeric>,
}

impl Metric {
    /// Whether the metric is a limit, a total or a trait of the link, whose past is not worth a
    /// chart.
    pub fn is_fixed(&self) -> bool {
        self.unit == Unit::Count
            || matches!(self.name, "max_clock" | "power_limit" | "memory_total")
    }

    /// Returns the label for use within a sentence. An abbreviation keeps its capitals.
    pub fn plain_name(&self) -> String {
        match self.label.chars().nth(1) {
            Some(second) if second.is_uppercase() => self.label.into(),
            _ => self.label.replacen(&self.label[..1], &self.label[..1].to_lowercase(), 1),
        }
    }
}

/// New rows go last, so that CSV columns keep their places.
pub static METRICS: &[Metric] = &[
    Metric {
        key: "busy_percent",
        name: "busy",
        label: "Busy",
        help: "Share of time that the GPU had work",
        unit: Unit::Percent,
        get: |gpu| &gpu.busy_percent,
        get_mut: |gpu| &mut gpu.busy_percent,
        ceiling: None,
    },
    Metric {
        key: "memory.used_bytes",
        name: "memory_used",
        label: "Memory",
        help: "GPU memory in use",
        unit: Unit::Bytes,
        get: |gpu| &gpu.memory.used_bytes,
        get_mut: |gpu| &mut gpu.memory.used_bytes,
        ceiling: Some(|gpu| &gpu.memory.total_bytes),
    },
    Metric {
        key: "memory.free_bytes",
        name: "memory_free",
        label: "Free memory",
        help: "GPU memory that can still be allocated",
        unit: Unit::Bytes,
        get: |gpu| &gpu.memory.free_bytes,
        get_mut: |gpu| &mut gpu.memory.free_bytes,
        ceiling: Some(|gpu| &gpu.memory.total_bytes),
    },
    Metric {
        key: "memory.total_bytes",
        name: "memory_total",
        label: "Total memory",
        help: "VRAM, or the most that a unified GPU can draw on",
        unit: Unit::Bytes,
        get: |gpu| &gpu.memory.total_bytes,
        get_mut: |gpu| &mut gpu.memory.total_bytes,
        ceiling: None,
    },
    Metric {
        key: "memory_busy_percent",
        name: "memory_busy",
        label: "Memory bus",
        help: "Share of time that memory was read or written; not bandwidth",
        unit: Unit::Percent,
        get: |gpu| &gpu.memory_busy_percent,
        get_mut: |gpu| &mut gpu.memory_busy_percent,
        ceiling: None,
    },
    Metric {
        key: "temperature_celsius",
        name: "temperature",
        label: "Temperature",
        help: "The main sensor: NVIDIA's GPU, AMD's edge, Intel's package",
        unit: Unit::Celsius,
        get: |gpu| &gpu.temperature_celsius,
        get_mut: |gpu| &mut gpu.temperature_celsius,
        ceiling: None,
    },
    Metric {
        key: "power_watts",
        name: "power",
        label: "Power",
        help: "Power drawn, averaged where the driver offers that",
        unit: Unit::Watts,
        get: |gpu| &gpu.power_watts,
        get_mut: |gpu| &mut gpu.power_watts,
        ceiling: Some(|gpu| &gpu.power_limit_watts),
    },
    Metric {
        key: "power_limit_watts",
        name: "power_limit",
        label: "Power limit",
        help: "The power limit in force",
        unit: Unit::Watts,
        get: |gpu| &gpu.power_limit_watts,
        get_mut: |gpu| &mut gpu.power_limit_watts,
        ceiling: None,
    },
    Metric {
        key: "fan_percent",
        name: "fan",
        label: "Fan",
        help: "Fan drive, as a share of its maximum",
        unit: Unit::Percent,
        get: |gpu| &gpu.fan_percent,
        get_mut: |gpu| &mut gpu.fan_percent,
        ceiling: None,
    },
    Metric {
        key: "fan_rpm",
        name: "fan_speed",
        label: "Fan speed",
        help: "Measured speed of the fastest fan",
        unit: Unit::Rpm,
        get: |gpu| &gpu.fan_rpm,
        get_mut: |gpu| &mut gpu.fan_rpm,
        ceiling: None,
    },
    Metric {
        key: "clock_mhz",
        name: "clock",
        label: "Clock",
        help: "The actual core clock",
        unit: Unit::Mhz,
        get: |gpu| &gpu.clock_mhz,
        get_mut: |gpu| &mut gpu.clock_mhz,
        ceiling: Some(|gpu| &gpu.max_clock_mhz),
    },
    Metric {
        key: "max_clock_mhz",
        name: "max_clock",
        label: "Max clock",
        help: "The highest core clock",
        unit: Unit::Mhz,
        get: |gpu| &gpu.max_clock_mhz,
        get_mut: |gpu| &mut gpu.max_clock_mhz,
        ceiling: None,
    },
    Metric {
        key: "memory_clock_mhz",
        name: "memory_clock",
        label: "Memory clock",
        help: "The memory clock, as the driver counts it",
        unit: Unit::Mhz,
        get: |gpu| &gpu.memory_clock_mhz,
        get_mut: |gpu| &mut gpu.memory_clock_mhz,
        ceiling: None,
    },
    Metric {
        key: "pcie.generation",
        name: "pcie_generation",
        label: "PCIe generation",
        help: "The link's present generation; idle cards lower it",
        unit: Unit::Count,
        get: |gpu| &gpu.pcie.generation,
        get_mut: |gpu| &mut gpu.pcie.generation,
        ceiling: Some(|gpu| &gpu.pcie.max_generation),
    },
    Metric {
        key: "pcie.width",
        name: "pcie_width",
        label: "PCIe width",
        help: "The link's present number of lanes",
        unit: Unit::Count,
        get: |gpu| &gpu.pcie.width,
        get_mut: |gpu| &mut gpu.pcie.width,
        ceiling: Some(|gpu| &gpu.pcie.max_width),
    },
    Metric {
        key: "pcie.max_generation",
        name: "pcie_max_generation",
        label: "PCIe max generation",
        help: "The highest generation of this card in this slot",
        unit: Unit::Count,
        get: |gpu| &gpu.pcie.max_generation,
        get_mut: |gpu| &mut gpu.pcie.max_generation,
        ceiling: None,
    },
    Metric {
        key: "pcie.max_width",
        name: "pcie_max_width",
        label: "PCIe max width",
        help: "The most lanes that the link can have",
        unit: Unit::Count,
        get: |gpu| &gpu.pcie.max_width,
        get_mut: |gpu| &mut gpu.pcie.max_width,
        ceiling: None,
    },
    Metric {
        key: "pcie.rx_bytes_per_second",
        name: "pcie_rx",
        label: "PCIe in",
        help: "Traffic into the GPU",
        unit: Unit::BytesPerSecond,
        get: |gpu| &gpu.pcie.rx_bytes_per_second,
        get_mut: |gpu| &mut gpu.pcie.rx_bytes_per_second,
        ceiling: None,
    },
    Metric {
        key: "pcie.tx_bytes_per_second",
        name: "pcie_tx",
        label: "PCIe out",
        help: "Traffic out of the GPU",
        unit: Unit::BytesPerSecond,
        get: |gpu| &gpu.pcie.tx_bytes_per_second,
        get_mut: |gpu| &mut gpu.pcie.tx_bytes_per_second,
        ceiling: None,
    },
    Metric {
        key: "hotspot_celsius",
        name: "hotspot",
        label: "Hotspot",
        help: "The hottest point of the chip: AMD's junction",
        unit: Unit::Celsius,
        get: |gpu| &gpu.hotspot_celsius,
        get_mut: |gpu| &mut gpu.hotspot_celsius,
        ceiling: None,
    },
    Metric {
        key: "memory_temperature_celsius",
        name: "memory_temperature",
        label: "Memory temperature",
        help: "The temperature of the GPU's memory",
        unit: Unit::Celsius,
        get: |gpu| &gpu.memory_temperature_celsius,
        get_mut: |gpu| &mut gpu.memory_temperature_celsius,
        ceiling: None,
    },
    Metric {
        key: "memory.gtt_used_bytes",
        name: "gtt_used",
        label: "Borrowed RAM",
        help: "System memory that a discrete AMD GPU has mapped",
        unit: Unit::Bytes,
        get: |gpu| &gpu.memory.gtt_used_bytes,
        get_mut: |gpu| &mut gpu.memory.gtt_used_bytes,
        ceiling: None,
    },
];

pub fn by_name(name: &str) -> Option<&'static Metric> {
    METRICS.iter().find(|metric| metric.name.eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::{Reason, Why};

    #[test]
    fn key_and_both_accessors_name_one_field() {
        for metric in METRICS {
            let mut json = serde_json::to_value(Gpu::default()).unwrap();
            *json.pointer_mut(&format!("/{}", metric.key.replace('.', "/"))).unwrap() = 7.into();
            let mut gpu: Gpu = serde_json::from_value(json).unwrap();
            assert_eq!((metric.get)(&gpu).number(), Some(7.0), "{}", metric.key);
            (metric.get_mut)(&mut gpu).set_missing(Why::new(Reason::Lost, ""));
            assert_eq!((metric.get)(&gpu).number(), None, "{}", metric.key);
        }
    }
}
