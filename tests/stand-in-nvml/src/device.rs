//! A GPU's identity, gauges and settings.

use crate::code::*;
use crate::library::{Device, Outcome, on_gpu, put, put_text, require};
use crate::scenario::Gpu;

/// Exports calls that take a device, and then the arguments listed.
macro_rules! calls {
    ($($name:ident($($argument:ident: $type:ty),*) |$gpu:pat_param| $answer:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(device: Device, $($argument: $type),*) -> Code {
            on_gpu(stringify!($name), device, |$gpu| unsafe { $answer })
        }
    )*};
}
pub(crate) use calls;

#[repr(C)]
struct PciInfo {
    legacy_id: [u8; 16],
    domain: u32,
    bus: u32,
    device: u32,
    pci_id: u32,
    subsystem: u32,
    id: [u8; 32],
}

#[repr(C)]
struct MemoryV2 {
    version: u32,
    total: u64,
    reserved: u64,
    free: u64,
    used: u64,
}

#[repr(C)]
struct FanSpeed {
    version: u32,
    fan: u32,
    rpm: u32,
}

#[repr(C)]
struct Temperature {
    version: u32,
    sensor: u32,
    celsius: i32,
}

#[repr(C)]
struct Fabric {
    cluster: [u8; 16],
    status: Code,
    clique: u32,
    state: u8,
}

#[repr(C)]
struct FabricV2 {
    version: u32,
    fabric: Fabric,
    health_mask: u32,
}

/// `NVML_STRUCT_VERSION`.
fn check_version<T>(given: u32, version: u32) -> Outcome {
    require(given == size_of::<T>() as u32 | version << 24, ARGUMENT_VERSION_MISMATCH)
}

fn nth<T: Copy>(items: &[T], index: u32) -> Result<T, Code> {
    require(!items.is_empty(), NOT_SUPPORTED)?;
    items.get(index as usize).copied().ok_or(INVALID_ARGUMENT)
}

fn padded<const N: usize>(text: &str) -> [u8; N] {
    std::array::from_fn(|n| text.as_bytes().get(n).map_or(0, u8::to_ascii_uppercase))
}

impl Gpu {
    fn pci(&self) -> PciInfo {
        let hex = |part| u32::from_str_radix(part, 16).unwrap();
        let parts: Vec<u32> = self.address.split([':', '.']).map(hex).collect();
        PciInfo {
            legacy_id: padded(&self.address),
            domain: parts[0],
            bus: parts[1],
            device: parts[2],
            pci_id: self.pci_id,
            subsystem: 0,
            id: padded(&format!("{:0>16}", self.address)),
        }
    }

    fn fabric(&self) -> Result<Fabric, Code> {
        let (state, status) = self.fabric.ok_or(NOT_SUPPORTED)?;
        Ok(Fabric { cluster: [0; 16], status, clique: 0, state })
    }

    fn free(&self) -> u64 {
        self.memory.total.saturating_sub(self.memory.reserved + self.memory.used)
    }

    /// Load is not measured under MIG.
    pub(crate) fn whole(&self) -> Result<&Self, Code> {
        require(self.mig.is_empty(), NOT_SUPPORTED).map(|()| self)
    }
}

const CODEC_PERIOD_MICROSECONDS: u32 = 167_000;
/// The temperatures of shutdown and of slowdown.
const THRESHOLDS: [u32; 2] = [95, 92];

calls! {
    nvmlDeviceGetName(out: *mut u8, room: u32) |gpu| put_text(out, room, &gpu.name);
    nvmlDeviceGetUUID(out: *mut u8, room: u32) |gpu| put_text(out, room, gpu.uuid.as_bytes());
    nvmlDeviceGetPciInfo_v3(out: *mut PciInfo) |gpu| put(out, gpu.pci());
    nvmlDeviceGetCudaComputeCapability(major: *mut u32, minor: *mut u32) |gpu|
        put(major, gpu.capability[0]).and(put(minor, gpu.capability[1]));
    nvmlDeviceGetNumGpuCores(out: *mut u32) |gpu| put(out, gpu.whole()?.cores);
    nvmlDeviceGetMemoryBusWidth(out: *mut u32) |gpu| put(out, gpu.bus_bits);

    nvmlDeviceGetUtilizationRates(out: *mut [u32; 2]) |gpu|
        put(out, [gpu.whole()?.busy, gpu.memory_busy]);
    nvmlDeviceGetEncoderUtilization(out: *mut u32, period: *mut u32) |gpu|
        put(out, gpu.whole()?.encoder).and(put(period, CODEC_PERIOD_MICROSECONDS));
    nvmlDeviceGetDecoderUtilization(out: *mut u32, period: *mut u32) |gpu|
        put(out, gpu.whole()?.decoder).and(put(period, CODEC_PERIOD_MICROSECONDS));

    nvmlDeviceGetMemoryInfo(out: *mut [u64; 3]) |gpu|
        put(out, [gpu.memory.total, gpu.free(), gpu.memory.reserved + gpu.memory.used]);
    nvmlDeviceGetMemoryInfo_v2(out: *mut MemoryV2) |gpu| {
        let (version, crate::Memory { total, reserved, used }) = ((*out).version, gpu.memory);
        check_version::<MemoryV2>(version, 2)?;
        put(out, MemoryV2 { version, total, reserved, free: gpu.free(), used })
    };

    nvmlDeviceGetTemperature(sensor: u32, out: *mut u32) |gpu|
        put(out, nth(&[gpu.celsius], sensor)?);
    nvmlDeviceGetTemperatureV(out: *mut Temperature) |gpu| {
        check_version::<Temperature>((*out).version, 1)?;
        put(&raw mut (*out).celsius, nth(&[gpu.celsius as i32], (*out).sensor)?)
    };
    nvmlDeviceGetTemperatureThreshold(which: u32, out: *mut u32) |_|
        put(out, nth(&THRESHOLDS, which)?);
    nvmlDeviceGetPowerUsage(out: *mut u32) |gpu| put(out, gpu.milliwatts);
    nvmlDeviceGetEnforcedPowerLimit(out: *mut u32) |gpu| put(out, gpu.limit_milliwatts);
    nvmlDeviceGetPowerManagementDefaultLimit(out: *mut u32) |gpu|
        put(out, gpu.stock_milliwatts.unwrap_or(gpu.limit_milliwatts));
    nvmlDeviceGetNumFans(out: *mut u32) |gpu| put(out, gpu.fans.len() as u32);
    nvmlDeviceGetFanSpeed_v2(fan: u32, out: *mut u32) |gpu| put(out, nth(&gpu.fans, fan)?[0]);
    nvmlDeviceGetFanSpeedRPM(out: *mut FanSpeed) |gpu| {
        check_version::<FanSpeed>((*out).version, 1)?;
        put(&raw mut (*out).rpm, nth(&gpu.fans, (*out).fan)?[1])
    };

    nvmlDeviceGetClockInfo(clock: u32, out: *mut u32) |gpu| put(out, nth(&gpu.mhz, clock)?);
    nvmlDeviceGetMaxClockInfo(clock: u32, out: *mut u32) |gpu| put(out, nth(&gpu.max_mhz, clock)?);
    nvmlDeviceGetPerformanceState(out: *mut u32) |gpu| put(out, gpu.performance_state);
    nvmlDeviceGetCurrentClocksThrottleReasons(out: *mut u64) |gpu| put(out, gpu.throttle_bits);
    nvmlDeviceGetCurrentClocksEventReasons(out: *mut u64) |gpu| put(out, gpu.throttle_bits);

    nvmlDeviceGetCurrPcieLinkGeneration(out: *mut u32) |gpu| put(out, gpu.link[0]);
    nvmlDeviceGetCurrPcieLinkWidth(out: *mut u32) |gpu| put(out, gpu.link[1]);
    nvmlDeviceGetMaxPcieLinkGeneration(out: *mut u32) |gpu| put(out, gpu.max_link[0]);
    nvmlDeviceGetMaxPcieLinkWidth(out: *mut u32) |gpu| put(out, gpu.max_link[1]);
    nvmlDeviceGetPcieThroughput(direction: u32, out: *mut u32) |gpu|
        put(out, nth(&gpu.pcie_kib_per_second, direction)?);
    nvmlDeviceGetTotalEnergyConsumption(out: *mut u64) |gpu|
        put(out, gpu.millijoules.ok_or(NOT_SUPPORTED)?);
    nvmlDeviceGetPcieReplayCounter(out: *mut u32) |gpu| put(out, gpu.pcie_replays);
    nvmlDeviceGetMinorNumber(out: *mut u32) |gpu| put(out, gpu.minor_number.ok_or(NOT_SUPPORTED)?);
    nvmlDeviceGetNvLinkState(link: u32, out: *mut u32) |gpu|
        put(out, nth(&gpu.nvlinks, link)?.into());
    nvmlDeviceGetNvLinkRemotePciInfo_v2(link: u32, out: *mut PciInfo) |gpu| {
        let address = gpu.nvlink_peer.clone().filter(|_| nth(&gpu.nvlinks, link) == Ok(true));
        put(out, Gpu { address: address.ok_or(NOT_SUPPORTED)?, ..gpu.clone() }.pci())
    };

    nvmlDeviceGetGpuFabricInfo(out: *mut Fabric) |gpu| put(out, gpu.fabric()?);
    nvmlDeviceGetGpuFabricInfoV(out: *mut FabricV2) |gpu| {
        check_version::<FabricV2>((*out).version, 2)?;
        put(&raw mut (*out).fabric, gpu.fabric()?)
    };

    nvmlDeviceGetPersistenceMode(out: *mut u32) |_| put(out, 1);
    nvmlDeviceGetEccMode(current: *mut u32, pending: *mut u32) |gpu|
        require(gpu.ecc, NOT_SUPPORTED).and_then(|()| put(current, 1).and(put(pending, 1)));
    nvmlDeviceGetMigMode(current: *mut u32, pending: *mut u32) |gpu| {
        let on = (!gpu.mig.is_empty()).into();
        require(matches!(gpu.capability, [8..=10, 0]), NOT_SUPPORTED)?;
        put(current, on).and(put(pending, on))
    };
    nvmlDeviceGetGpuInstanceId(out: *mut u32) |gpu|
        put(out, gpu.gpu_instance.ok_or(NOT_SUPPORTED)?);
    nvmlDeviceGetMaxMigDeviceCount(out: *mut u32) |gpu| put(out, gpu.mig.len() as u32);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetMigDeviceHandleByIndex(
    device: Device,
    slot: u32,
    out: *mut Device,
) -> Code {
    on_gpu("nvmlDeviceGetMigDeviceHandleByIndex", device, |gpu| {
        gpu.mig.get(slot as usize).ok_or(INVALID_ARGUMENT)?.as_ref().ok_or(NOT_FOUND)?;
        unsafe { put(out, device.instance(slot)) }
    })
}
