//! dcgm-exporter's series, with its labels, units and types, for the values that gputop has.

use super::{Exposition, Family, Kind, or_empty};
use crate::snapshot::health::Count;
use crate::snapshot::reading::Numeric;
use crate::snapshot::units::MIB;
use crate::snapshot::{Gpu, Snapshot, Vendor, xid};

/// One of dcgm-exporter's fields: its name, its help, and how to get its value from a GPU.
type Field = (&'static str, &'static str, fn(&Gpu) -> Option<f64>);

#[rustfmt::skip]
const GAUGES: &[Field] = &[
    ("DCGM_FI_DEV_SM_CLOCK", "SM clock in MHz", |gpu| gpu.clock_mhz.number()),
    ("DCGM_FI_DEV_MEM_CLOCK", "Memory clock in MHz", |gpu| gpu.memory_clock_mhz.number()),
    ("DCGM_FI_DEV_GPU_TEMP", "GPU temperature in C", |gpu| gpu.temperature_celsius.get()),
    ("DCGM_FI_DEV_MEMORY_TEMP", "Memory temperature in C", |gpu| gpu.memory_temperature_celsius.get()),
    ("DCGM_FI_DEV_POWER_USAGE", "Power in W", |gpu| gpu.power_watts.get()),
    ("DCGM_FI_DEV_ENFORCED_POWER_LIMIT", "Power limit in W", |gpu| gpu.power_limit_watts.get()),
    ("DCGM_FI_DEV_FAN_SPEED", "Fan speed in percent", |gpu| gpu.fan_percent.get()),
    ("DCGM_FI_DEV_GPU_UTIL", "Load in percent", |gpu| gpu.busy_percent.get()),
    ("DCGM_FI_DEV_MEM_COPY_UTIL", "Memory load in percent", |gpu| gpu.memory_busy_percent.get()),
    ("DCGM_FI_DEV_ENC_UTIL", "Encoder load in percent", |gpu| engine(gpu, "encode")),
    ("DCGM_FI_DEV_DEC_UTIL", "Decoder load in percent", |gpu| engine(gpu, "decode")),
    ("DCGM_FI_DEV_FB_TOTAL", "Memory in MiB", |gpu| mib(gpu.memory.total_bytes.get())),
    ("DCGM_FI_DEV_FB_USED", "Used memory in MiB", |gpu| mib(gpu.memory.used_bytes.get())),
    ("DCGM_FI_DEV_FB_FREE", "Free memory in MiB", |gpu| mib(gpu.memory.free_bytes.get())),
    ("DCGM_FI_DEV_FB_RESERVED", "Reserved memory in MiB", |gpu| mib(reserved_bytes(gpu))),
    ("DCGM_FI_DEV_PCIE_LINK_GEN", "PCIe generation", |gpu| gpu.pcie.generation.number()),
    ("DCGM_FI_DEV_PCIE_LINK_WIDTH", "PCIe lanes", |gpu| gpu.pcie.width.number()),
    ("DCGM_FI_PROF_GR_ENGINE_ACTIVE", "Share of time with work", |gpu| ratio(gpu, "graphics_activity")),
    ("DCGM_FI_PROF_SM_ACTIVE", "Share of the SMs that are busy", |gpu| ratio(gpu, "sm_activity")),
    ("DCGM_FI_PROF_SM_OCCUPANCY", "Share of warps that are resident", |gpu| ratio(gpu, "sm_occupancy")),
    ("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "Share of time in tensor operations", |gpu| ratio(gpu, "tensor_activity")),
    ("DCGM_FI_PROF_PIPE_FP16_ACTIVE", "Share of time in FP16", |gpu| ratio(gpu, "fp16_activity")),
    ("DCGM_FI_PROF_PIPE_FP32_ACTIVE", "Share of time in FP32", |gpu| ratio(gpu, "fp32_activity")),
    ("DCGM_FI_PROF_PIPE_FP64_ACTIVE", "Share of time in FP64", |gpu| ratio(gpu, "fp64_activity")),
    ("DCGM_FI_PROF_DRAM_ACTIVE", "Share of the memory bandwidth in use", |gpu| ratio(gpu, "dram_utilization")),
    ("DCGM_FI_PROF_PCIE_RX_BYTES", "PCIe traffic in, in bytes/s", |gpu| gpu.pcie.rx_bytes_per_second.number()),
    ("DCGM_FI_PROF_PCIE_TX_BYTES", "PCIe traffic out, in bytes/s", |gpu| gpu.pcie.tx_bytes_per_second.number()),
    ("DCGM_FI_PROF_NVLINK_RX_BYTES", "NVLink traffic in, in bytes/s", |gpu| gpu.counter("nvlink_rx")),
    ("DCGM_FI_PROF_NVLINK_TX_BYTES", "NVLink traffic out, in bytes/s", |gpu| gpu.counter("nvlink_tx")),
    ("DCGM_FI_DEV_ROW_REMAP_FAILURE", "Whether remapping has failed", |gpu| count(gpu, Count::RemapFailed)),
    ("DCGM_FI_DEV_ROW_REMAP_PENDING", "Whether remapping is pending", |gpu| count(gpu, Count::RemapPending)),
    ("DCGM_FI_DEV_CLOCKS_EVENT_REASONS", "NVML's mask of what slows the clocks", |gpu| count(gpu, Count::ClockEventReasons)),
    ("DCGM_FI_DEV_CLOCK_THROTTLE_REASONS", "The same, by its older name", |gpu| count(gpu, Count::ClockEventReasons)),
];

#[rustfmt::skip]
const COUNTERS: &[Field] = &[
    ("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "Energy in mJ", |gpu| count(gpu, Count::EnergyMillijoules)),
    ("DCGM_FI_DEV_PCIE_REPLAY_COUNTER", "PCIe replays", |gpu| count(gpu, Count::PcieReplays)),
    ("DCGM_FI_DEV_ECC_SBE_VOL_TOTAL", "Corrected ECC errors", |gpu| count(gpu, Count::EccCorrected)),
    ("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", "Uncorrected ECC errors", |gpu| count(gpu, Count::EccUncorrected)),
    ("DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", "Rows remapped after correctable errors", |gpu| count(gpu, Count::RowsRemappedCorrectable)),
    ("DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", "Rows remapped after uncorrectable errors", |gpu| count(gpu, Count::RowsRemappedUncorrectable)),
    ("DCGM_FI_DEV_RETIRED_PENDING", "Pages that await retirement", |gpu| count(gpu, Count::RetirementPending)),
    // dcgm-exporter declares this field as a counter, although its value is a rate.
    ("DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", "NVLink traffic both ways, in 1000 KiB/s", nvlink_traffic),
];

const LAST_XID: Family = Family::gauge("DCGM_FI_DEV_XID_ERRORS", "The last Xid");

impl Exposition {
    pub(super) fn dcgm(&mut self, snapshot: &Snapshot) {
        for gpu in &snapshot.gpus {
            let owned = labels(gpu, snapshot);
            let labels: Vec<(&str, &str)> =
                owned.iter().map(|(key, value)| (*key, &**value)).collect();
            for (kind, fields) in [(Kind::Gauge, GAUGES), (Kind::Counter, COUNTERS)] {
                for &(name, help, get) in fields {
                    let Some(value) = get(gpu) else { continue };
                    self.set(Family { name, help, kind }, &labels, value);
                }
            }
            if let Some(xids) = gpu.health.as_ref().and_then(|health| health.xids.as_ref()) {
                let code = xids.last().map_or(0, |xid| xid.code);
                let message = if code == 0 {
                    "No Error"
                } else {
                    xid::explain(code, xid::Severity::Unstated).meaning
                };
                let error = [("err_code", &*code.to_string()), ("err_msg", message)];
                self.set(LAST_XID, &[&labels[..], &error].concat(), code as f64);
            }
        }
    }
}

fn labels(gpu: &Gpu, snapshot: &Snapshot) -> Vec<(&'static str, String)> {
    let backend = snapshot.backends.iter().find(|backend| backend.vendor == gpu.vendor);
    let driver = backend.and_then(|backend| backend.driver_version.as_deref());
    let minor = gpu.hardware.minor_number.unwrap_or(gpu.index);
    let device =
        if gpu.vendor == Vendor::Nvidia { format!("nvidia{minor}") } else { String::new() };
    // NVML writes the PCI domain with eight digits.
    let bus_id = gpu.id.split_once(':').map(|(domain, rest)| format!("{domain:0>8}:{rest}"));
    let mut labels = vec![
        ("gpu", gpu.index.to_string()),
        ("UUID", or_empty(&gpu.uuid).into()),
        ("pci_bus_id", bus_id.unwrap_or_default().to_uppercase()),
        ("device", device),
        ("modelName", gpu.name.to_string()),
        // Later versions of dcgm-exporter and its dashboard spell this label in lower case.
        ("Hostname", snapshot.host.name.to_string()),
        ("hostname", snapshot.host.name.to_string()),
        ("DCGM_FI_DRIVER_VERSION", driver.unwrap_or_default().into()),
    ];
    let workload = gpu.main_process().and_then(|process| process.workload.as_ref());
    if let Some(pod) = workload.and_then(|workload| workload.pod.as_ref()) {
        labels.push(("container", pod.container.as_deref().unwrap_or_default().into()));
        labels.extend([("namespace", pod.namespace.to_string()), ("pod", pod.name.to_string())]);
    }
    labels
}

fn engine(gpu: &Gpu, name: &str) -> Option<f64> {
    gpu.engines.items().iter().find(|engine| engine.name == name)?.busy_percent.get()
}

fn mib(bytes: Option<u64>) -> Option<f64> {
    Some((bytes? / MIB) as f64)
}

fn reserved_bytes(gpu: &Gpu) -> Option<u64> {
    let memory = &gpu.memory;
    let rest = memory.total_bytes.get()?.checked_sub(memory.used_bytes.get()?)?;
    rest.checked_sub(memory.free_bytes.get()?).filter(|_| gpu.vendor == Vendor::Nvidia)
}

fn ratio(gpu: &Gpu, counter: &str) -> Option<f64> {
    Some(gpu.counter(counter)? / 100.0)
}

fn count(gpu: &Gpu, count: Count) -> Option<f64> {
    Some(gpu.health.as_ref()?.get(count)? as f64)
}

fn nvlink_traffic(gpu: &Gpu) -> Option<f64> {
    Some(((gpu.counter("nvlink_rx")? + gpu.counter("nvlink_tx")?) / 1024e3).round())
}
