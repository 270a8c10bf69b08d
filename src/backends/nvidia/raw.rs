//! The NVML calls that the nvml-wrapper crate lacks, or makes in a way that fails on some drivers.
#![allow(unsafe_code)]

mod gpm_sample;
mod xid_watch;

use std::cell::Cell;
use std::ffi::c_char;
use std::mem::zeroed;
use std::sync::Arc;

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::{Sampling, TemperatureSensor};
use nvml_wrapper::error::{NvmlError, nvml_try};
use nvml_wrapper_sys::bindings::{
    NvmlLib, nvmlDevice_t, nvmlFieldValue_t, nvmlGpuFabricInfo_t, nvmlGpuFabricInfo_v2_t,
    nvmlGpuFabricInfoV_t, nvmlMemory_t, nvmlProcessUtilizationSample_t, nvmlReturn_t, nvmlSample_t,
    nvmlTemperature_t, nvmlValue_t, nvmlValueType_t,
};

pub use self::gpm_sample::GpmSample;
pub use self::xid_watch::XidWatch;
use super::errors::{Explain, TOO_OLD, explain, is_too_old};
use super::session::Session;
use crate::snapshot::gpu::pcie::pci_address;
use crate::snapshot::reading::or_else;
use crate::snapshot::{Attempt, Reason, Text, Why};

/// The size in bytes of the widest process record that any driver has written.
pub const MAX_RECORD: usize = 32;
const FIRST_ROOM: u32 = 128;
const MAX_ROOM: u32 = 1 << 20;

fn symbol<F: Copy, E>(loaded: &Result<F, E>) -> Attempt<F> {
    loaded.as_ref().copied().map_err(|_| TOO_OLD)
}

fn check(code: nvmlReturn_t) -> Attempt<()> {
    nvml_try(code).explained()
}

/// A device handle, together with the session that keeps it valid.
#[derive(Clone)]
pub struct Handle {
    pub session: Arc<Session>,
    raw: nvmlDevice_t,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ProcessList {
    Compute,
    Graphics,
    Mps,
}

/// Process records as the driver wrote them.
pub struct Records {
    pub bytes: Vec<u8>,
    pub count: usize,
    /// The version of the call that answered: 1, 2 or 3.
    pub version: u8,
}

impl Handle {
    fn of(session: &Arc<Session>, device: Result<Device<'_>, NvmlError>) -> Attempt<Self> {
        let device = device.map_err(|error| match error {
            // nvidia-smi shows these errors as "Unable to determine the device handle".
            NvmlError::Unknown | NvmlError::NotFound | NvmlError::InvalidArg => {
                explain(NvmlError::GpuLost)
            }
            other => explain(other),
        })?;
        // SAFETY: the handle is only used while `session` is alive.
        Ok(Self { session: Arc::clone(session), raw: unsafe { device.handle() } })
    }

    pub fn at_index(session: &Arc<Session>, index: u32) -> Attempt<Self> {
        Self::of(session, session.nvml.device_by_index(index))
    }

    pub fn at_address(session: &Arc<Session>, address: &str) -> Attempt<Self> {
        Self::of(session, session.nvml.device_by_pci_bus_id(address))
    }

    /// Returns the MIG instances with their slots. Most slots are empty, and are left out.
    pub fn instances(&self) -> Vec<(u32, Self)> {
        let slots = 0..self.device().mig_device_count().unwrap_or(0).min(64);
        let instance = |slot| Self::of(&self.session, self.device().mig_device_by_index(slot)).ok();
        slots.filter_map(|slot| Some((slot, instance(slot)?))).collect()
    }

    pub fn device(&self) -> Device<'_> {
        // SAFETY: `raw` came from this session.
        unsafe { Device::new(self.raw, &self.session.nvml) }
    }

    fn lib(&self) -> &NvmlLib {
        self.session.nvml.lib()
    }

    pub fn name(&self) -> Attempt<Text> {
        self.text(symbol(&self.lib().nvmlDeviceGetName)?)
    }

    pub fn uuid(&self) -> Attempt<Text> {
        self.text(symbol(&self.lib().nvmlDeviceGetUUID)?)
    }

    /// Makes a call that writes a string, and checks that the string ends. The wrapper trusts the
    /// driver on that, but WSL2's driver has written garbage with no end.
    fn text(
        &self,
        get: unsafe extern "C" fn(nvmlDevice_t, *mut c_char, u32) -> nvmlReturn_t,
    ) -> Attempt<Text> {
        let mut buffer = [0u8; 96];
        // SAFETY: the buffer is as long as the call is told.
        check(unsafe { get(self.raw, buffer.as_mut_ptr().cast(), buffer.len() as u32) })?;
        terminated(&buffer)
            .map(Text::new)
            .ok_or(Reason::Failed.because("the driver gave garbled text"))
    }

    pub fn address(&self) -> Attempt<Text> {
        let info = self.device().pci_info().explained()?;
        let of_numbers = || format!("{:04x}:{:02x}:{:02x}.0", info.domain, info.bus, info.device);
        Ok(pci_address(&info.bus_id).unwrap_or_else(of_numbers).into())
    }

    pub fn pci_id(&self) -> Attempt<Text> {
        let id = self.device().pci_info().explained()?.pci_device_id;
        Ok(format!("{:04x}:{:04x}", id & 0xffff, id >> 16).into())
    }

    /// Reads the temperature. The call that every driver has is deprecated, so its successor is the
    /// fallback.
    pub fn celsius(&self) -> Attempt<f64> {
        let sensor = TemperatureSensor::Gpu;
        or_else(self.device().temperature(sensor).explained().map(f64::from), || {
            let get = symbol(&self.lib().nvmlDeviceGetTemperatureV)?;
            let version = size_of::<nvmlTemperature_t>() as u32 | 1 << 24;
            let mut reading =
                nvmlTemperature_t { version, sensorType: sensor.as_c(), temperature: 0 };
            // SAFETY: the structure is of the type that the call fills.
            check(unsafe { get(self.raw, &raw mut reading) }).map(|()| reading.temperature.into())
        })
    }

    /// Reads the mask of reasons why the clocks are held down. R535 renamed the call, and the
    /// wrapper has only the old name.
    pub fn clock_event_bits(&self) -> Attempt<u64> {
        let lib = self.lib();
        let get = symbol(&lib.nvmlDeviceGetCurrentClocksEventReasons)
            .or_else(|_| symbol(&lib.nvmlDeviceGetCurrentClocksThrottleReasons))?;
        let mut bits = 0;
        // SAFETY: the call writes one number.
        check(unsafe { get(self.raw, &raw mut bits) }).map(|()| bits)
    }

    /// Reads the state and the status of the GPU's registration with its NVLink fabric. Older
    /// drivers have only the deprecated call without a version, so that is the fallback.
    pub fn fabric(&self) -> Attempt<(u64, u64)> {
        let lib = self.lib();
        if let Ok(get) = symbol(&lib.nvmlDeviceGetGpuFabricInfoV) {
            // Version 3 only adds a field at the end, and more drivers know version 2.
            let version = size_of::<nvmlGpuFabricInfo_v2_t>() as u32 | 2 << 24;
            // SAFETY: the structure is plain data.
            let mut info = nvmlGpuFabricInfoV_t { version, ..unsafe { zeroed() } };
            // SAFETY: the structure is at least as large as its version says.
            let outcome = nvml_try(unsafe { get(self.raw, &raw mut info) });
            if !outcome.as_ref().is_err_and(is_too_old) {
                return outcome.explained().map(|()| (info.state.into(), info.status.into()));
            }
        }
        let get = symbol(&lib.nvmlDeviceGetGpuFabricInfo)?;
        // SAFETY: the structure is plain data.
        let mut info: nvmlGpuFabricInfo_t = unsafe { zeroed() };
        // SAFETY: the structure is of the type that the call fills.
        check(unsafe { get(self.raw, &raw mut info) })
            .map(|()| (info.state.into(), info.status.into()))
    }

    /// Reads memory with the call of drivers before R510, whose `used` includes the driver's
    /// reserve.
    pub fn memory_info_v1(&self) -> Attempt<nvmlMemory_t> {
        let get = symbol(&self.lib().nvmlDeviceGetMemoryInfo)?;
        let mut memory = nvmlMemory_t { total: 0, free: 0, used: 0 };
        // SAFETY: the structure is of the type that the call fills.
        check(unsafe { get(self.raw, &raw mut memory) }).map(|()| memory)
    }

    /// Reads field values, in the order of `ids`. With `of_all_links`, a field that exists for each
    /// NVLink is summed over all links, which the wrapper cannot ask for.
    pub fn fields<const N: usize>(&self, ids: [u32; N], of_all_links: bool) -> [Attempt<u64>; N] {
        // SAFETY: the structure is plain data.
        let blank: nvmlFieldValue_t = unsafe { zeroed() };
        let scope = if of_all_links { u32::MAX } else { 0 };
        let mut fields = ids.map(|id| nvmlFieldValue_t { fieldId: id, scopeId: scope, ..blank });
        let outcome = symbol(&self.lib().nvmlDeviceGetFieldValues)
            // SAFETY: there are N fields.
            .and_then(|get| check(unsafe { get(self.raw, N as i32, fields.as_mut_ptr()) }));
        fields.map(|field| {
            outcome.clone().and(check(field.nvmlReturn))?;
            whole_number(field.valueType, field.value).ok_or(Why::NOT_REPORTED)
        })
    }

    /// Returns the driver's samples as pairs of a time and a value. The times and `since` are in
    /// microseconds since the epoch. The wrapper would make two calls for this.
    pub fn load_samples(&self, kind: Sampling, since: u64) -> Attempt<Vec<(u64, u64)>> {
        let get = symbol(&self.lib().nvmlDeviceGetSamples)?;
        let value_type = Cell::new(0);
        // SAFETY: a sample is plain data, there are `count` of them, and the type is one number.
        let filled = unsafe {
            fill(zeroed(), |samples, count| {
                get(self.raw, kind.as_c(), since, value_type.as_ptr(), count, samples)
            })
        };
        let timed = |sample: &nvmlSample_t| {
            Some((sample.timeStamp, whole_number(value_type.get(), sample.sampleValue)?))
        };
        Ok(filled.explained()?.iter().filter_map(timed).collect())
    }

    /// Returns the GPU instance that a MIG device belongs to. Its compute slices share this id.
    pub fn gpu_instance_id(&self) -> Attempt<u32> {
        let get = symbol(&self.lib().nvmlDeviceGetGpuInstanceId)?;
        let mut id = 0;
        // SAFETY: the call writes one number.
        check(unsafe { get(self.raw, &raw mut id) }).map(|()| id)
    }

    /// Uses the newest version of the call that the driver has, with room for the widest records.
    pub fn process_records(&self, list: ProcessList) -> Attempt<Records> {
        let lib = self.lib();
        let (third, second, first) = match list {
            ProcessList::Compute => (
                &lib.nvmlDeviceGetComputeRunningProcesses_v3,
                &lib.nvmlDeviceGetComputeRunningProcesses_v2,
                &lib.nvmlDeviceGetComputeRunningProcesses,
            ),
            ProcessList::Graphics => (
                &lib.nvmlDeviceGetGraphicsRunningProcesses_v3,
                &lib.nvmlDeviceGetGraphicsRunningProcesses_v2,
                &lib.nvmlDeviceGetGraphicsRunningProcesses,
            ),
            ProcessList::Mps => (
                &lib.nvmlDeviceGetMPSComputeRunningProcesses_v3,
                &lib.nvmlDeviceGetMPSComputeRunningProcesses_v2,
                &lib.nvmlDeviceGetMPSComputeRunningProcesses,
            ),
        };
        let (version, slots) = match (third, second, first) {
            (Ok(get), ..) => (3, self.record_slots(*get)?),
            (_, Ok(get), _) => (2, self.record_slots(*get)?),
            _ => (1, self.record_slots(symbol(first)?)?),
        };
        let bytes = slots.as_flattened().iter().flat_map(|word| word.to_ne_bytes()).collect();
        Ok(Records { bytes, count: slots.len(), version })
    }

    fn record_slots<R>(
        &self,
        get: unsafe extern "C" fn(nvmlDevice_t, *mut u32, *mut R) -> nvmlReturn_t,
    ) -> Attempt<Vec<[u64; MAX_RECORD / 8]>> {
        // SAFETY: there are `count` slots, each aligned and wide enough for any version's record.
        fill([0; MAX_RECORD / 8], |slots, count| unsafe { get(self.raw, count, slots.cast()) })
            .explained()
    }

    /// Returns the processes' load samples after `since`, in microseconds since the epoch. NVML's
    /// `NotFound` means that there are none. The wrapper would make two calls, and fail if a sample
    /// came between them.
    pub fn process_samples(&self, since: u64) -> Attempt<Vec<nvmlProcessUtilizationSample_t>> {
        let get = symbol(&self.lib().nvmlDeviceGetProcessUtilization)?;
        // SAFETY: a sample is plain data, and there are `count` of them.
        let filled =
            unsafe { fill(zeroed(), |samples, count| get(self.raw, samples, count, since)) };
        match filled {
            Err(NvmlError::NotFound) => Ok(Vec::new()),
            outcome => outcome.explained(),
        }
    }
}

fn whole_number(value_type: nvmlValueType_t, value: nvmlValue_t) -> Option<u64> {
    // SAFETY: every member of the union is plain data, and `value_type` says which one is set.
    unsafe {
        match value_type {
            0 => (value.dVal >= 0.0).then_some(value.dVal as u64),
            1 => Some(value.uiVal.into()),
            2 | 3 => Some(value.ullVal),
            4 => value.sllVal.try_into().ok(),
            5 => value.siVal.try_into().ok(),
            6 => Some(value.usVal.into()),
            _ => None,
        }
    }
}

fn terminated(buffer: &[u8]) -> Option<&str> {
    std::ffi::CStr::from_bytes_until_nul(buffer).ok()?.to_str().ok().filter(|text| !text.is_empty())
}

/// Has the driver fill a list. The first call already passes a buffer, and is repeated with a
/// larger one if the driver needs more room.
fn fill<T: Copy>(
    blank: T,
    call: impl Fn(*mut T, *mut u32) -> nvmlReturn_t,
) -> Result<Vec<T>, NvmlError> {
    let mut room = FIRST_ROOM;
    loop {
        let mut items = vec![blank; room as usize];
        let mut count = room;
        match nvml_try(call(items.as_mut_ptr(), &raw mut count)) {
            Err(NvmlError::InsufficientSize(_)) if room < MAX_ROOM => {
                room = count.max(room).saturating_mul(2).min(MAX_ROOM);
            }
            outcome => {
                items.truncate(count as usize);
                return outcome.map(|()| items);
            }
        }
    }
}
