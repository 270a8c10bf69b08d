//! Builds the detail view's sections for an NVIDIA GPU: state, limits, memory, NVLink and MIG.

use std::collections::BTreeSet;

use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureThreshold};
use nvml_wrapper_sys::bindings::field_id::NVML_FI_DEV_NVLINK_LINK_COUNT;

use super::errors::{Explain, watts};
use super::mig::Instance;
use super::raw::Handle;
use crate::platform::meter::Meter;
use crate::snapshot::gpu::pcie::pci_address;
use crate::snapshot::health::{Count, Health};
use crate::snapshot::reading::within;
use crate::snapshot::units::KIB;
use crate::snapshot::{Attempt, Gpu, Section, Text, Unit, Why, possible};

#[derive(Default)]
pub struct Detail {
    nvlink_in: Meter,
    nvlink_out: Meter,
}

impl Detail {
    pub fn sections(
        &mut self,
        handle: &Handle,
        instances: &[Instance],
        reserve: Attempt<u64>,
        gpu: &Gpu,
    ) -> Vec<Section> {
        let mut memory = Section::new("Memory");
        memory.number("reserved by the driver", Unit::Bytes, reserve);
        let mut sections = vec![state(handle, gpu), memory];
        sections.extend(gpu.health.as_ref().and_then(|health| self.nvlink(health)));
        sections.extend(instances.iter().map(Instance::section));
        sections
    }

    fn nvlink(&mut self, health: &Health) -> Option<Section> {
        let (up, links) = health.get(Count::LinksUp).zip(health.get(Count::Links))?;
        let mut section = Section::new("NVLink");
        section.text("links active", Ok(format!("{up} of {links}")));
        for (label, meter, count) in [
            ("in", &mut self.nvlink_in, Count::LinkRxKib),
            ("out", &mut self.nvlink_out, Count::LinkTxKib),
        ] {
            let rate = meter.per_second(health.get(count).ok_or(Why::NOT_REPORTED));
            section.number(label, Unit::BytesPerSecond, rate.map(|kib| (kib * KIB as f64) as u64));
        }
        Some(section)
    }
}

fn state(handle: &Handle, gpu: &Gpu) -> Section {
    let device = handle.device();
    let celsius = |value: Attempt<u64>| within(value?, 1, 200);
    let threshold = |which| celsius(device.temperature_threshold(which).explained().map(u64::from));
    let memory_celsius = gpu.memory_temperature_celsius.attempt().copied().map_err(Why::clone);
    let switch = |on: bool| if on { "on" } else { "off" };
    let mut section = Section::new("State");
    // P0 is the fastest of sixteen states. Any higher code means that the state is unknown.
    let level =
        device.performance_state().explained().and_then(|state| within(state.as_c(), 0, 15));
    section.text("performance state", level.map(|level| format!("P{level}")));
    #[cfg(target_os = "linux")]
    section.text("persistence mode", device.is_in_persistent_mode().explained().map(switch));
    section
        .text("ECC", device.is_ecc_enabled().explained().map(|ecc| switch(ecc.currently_enabled)));
    section.text("MIG", device.mig_mode().explained().map(|mode| switch(mode.current == 1)));
    section.number(
        "memory temperature",
        Unit::Celsius,
        memory_celsius.map(|celsius| celsius as u64),
    );
    section.number("slows down at", Unit::Celsius, threshold(TemperatureThreshold::Slowdown));
    section.number("shuts down at", Unit::Celsius, threshold(TemperatureThreshold::Shutdown));
    section.number(
        "default power limit",
        Unit::Watts,
        watts(device.power_management_limit_default()),
    );
    section.number(
        "video clock",
        Unit::Mhz,
        device.clock_info(Clock::Video).explained().and_then(|mhz| possible::megahertz(mhz.into())),
    );
    section.without_unsupported()
}

/// Returns the addresses of the GPUs and switches at the far ends of the GPU's active NVLinks.
pub fn nvlink_peers(handle: &Handle) -> Vec<Text> {
    let ([links], device) =
        (handle.fields([NVML_FI_DEV_NVLINK_LINK_COUNT], false), handle.device());
    let peer = |number| {
        let link = device.link_wrapper_for(number);
        link.is_active().ok().filter(|&active| active)?;
        Some(pci_address(&link.remote_pci_info().ok()?.bus_id)?.into())
    };
    let peers: BTreeSet<Text> = (0..links.unwrap_or(0).min(64) as u32).filter_map(peer).collect();
    peers.into_iter().collect()
}
