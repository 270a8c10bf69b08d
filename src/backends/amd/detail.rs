//! Builds the detail view's sections for an AMD GPU: memory pools, sensors, clock ranges and state.

use super::gpu_metrics::Metrics;
use crate::platform::linux::hwmon::Hwmon;
use crate::platform::linux::sysfs::Dir;
use crate::snapshot::possible::MAX_MHZ;
use crate::snapshot::{Attempt, Section, Unit, Why};

/// Returns the lowest and highest level of a `pp_dpm_*` file, which are its first and last rows in
/// either order. A row between them may be the present clock, which can lie outside the range. Row
/// `S` is deep sleep, and is skipped.
pub fn clock_range(device: &Dir, clock: &str) -> Attempt<(u64, u64)> {
    let text = device.text(&format!("pp_dpm_{clock}"))?.to_lowercase();
    let level = |line: &str| {
        let (_, clock) = line.split_once(':').filter(|&(row, _)| row != "s")?;
        clock.split_once("mhz")?.0.trim().parse::<u64>().ok()
    };
    let levels = || text.lines().filter_map(level).filter(|mhz| (1..=MAX_MHZ).contains(mhz));
    let (first, last) = levels().next().zip(levels().next_back()).ok_or(Why::NOT_REPORTED)?;
    Ok((first.min(last), first.max(last)))
}

pub fn sections(device: &Dir, hwmon: &Hwmon, metrics: Option<&Metrics>) -> Vec<Section> {
    let mut pools = Section::new("Memory pools");
    for (pool, label) in
        [("vram", "VRAM"), ("vis_vram", "CPU-visible VRAM"), ("gtt", "Borrowed RAM")]
    {
        for part in ["used", "total"] {
            pools.number(
                format!("{label} {part}"),
                Unit::Bytes,
                device.number::<u64>(&format!("mem_info_{pool}_{part}")),
            );
        }
    }

    let mut sensors = hwmon.section();
    if let Some(metrics) = metrics.filter(|_| !hwmon.exists()) {
        for (label, degrees) in [
            ("edge", metrics.edge),
            ("junction", metrics.hotspot),
            ("mem", metrics.memory_temperature),
        ] {
            sensors.number(label, Unit::Celsius, degrees.ok_or(Why::NOT_REPORTED));
        }
    }

    let mut clocks = Section::new("Clock ranges");
    for (clock, label) in
        [("sclk", "core"), ("mclk", "memory"), ("fclk", "fabric"), ("socclk", "SoC")]
    {
        let range = clock_range(device, clock);
        clocks.number(
            format!("{label} lowest"),
            Unit::Mhz,
            range.clone().map(|(lowest, _)| lowest),
        );
        clocks.number(format!("{label} highest"), Unit::Mhz, range.map(|(_, highest)| highest));
    }

    let mut state = Section::new("State");
    for (file, label) in [
        ("power_dpm_force_performance_level", "performance level"),
        ("current_compute_partition", "compute partition"),
        ("current_memory_partition", "memory partition"),
        ("mem_info_vram_vendor", "memory maker"),
        ("vbios_version", "VBIOS"),
    ] {
        state.text(label, device.text(file));
    }

    let sections = [pools, sensors, clocks, state].map(Section::without_unsupported);
    sections.into_iter().filter(|section| !section.rows.is_empty()).collect()
}
