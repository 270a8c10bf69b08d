//! Field values, load samples, GPM and Xid events.

use std::time::{Duration, Instant};

use crate::code::*;
use crate::device::calls;
use crate::driven::{BUSY, Changes, DRAM};
use crate::library::{Device, gpu_of, microseconds, on_gpu, on_system, put, require};
use crate::scenario::Gpu;

const NVLINK_COUNT: u32 = 91;
const NVLINK_SENT: u32 = 138;
const NVLINK_RECEIVED: u32 = 139;
const UNSIGNED_INT: u32 = 1;
const UNSIGNED_LONG_LONG: u32 = 3;
const SAMPLE_MICROSECONDS: u64 = 200_000;
const SAMPLES_KEPT: u64 = 70;
const XID_EVENT: u64 = 8;
const GPM_VERSION: u32 = 1;
const MAX_METRICS: usize = 210;
const SHORTEST_GPM_WINDOW: Duration = Duration::from_millis(100);

#[repr(C)]
struct Field {
    id: u32,
    scope: u32,
    stamp: i64,
    latency: i64,
    value_type: u32,
    code: Code,
    value: [u8; 8],
}

impl Gpu {
    /// Returns the GPU's (0) or the memory's (1) load as a function of a sample's number, if the
    /// GPU has such samples.
    fn load_samples(&self, kind: usize) -> Option<Box<dyn Fn(u64) -> u64 + '_>> {
        let steps = self.load_steps.get(kind)?;
        if let Some(changes) = self.driven_by.as_deref().map(Changes::read) {
            let time =
                |number: u64| (number - 1) * SAMPLE_MICROSECONDS..number * SAMPLE_MICROSECONDS;
            return Some(Box::new(move |number| changes.mean([BUSY, DRAM][kind], &time(number))));
        }
        let looping = |number: u64| steps[number as usize % steps.len()].into();
        (!steps.is_empty()).then(|| Box::new(looping) as _)
    }

    fn field(&self, id: u32, scope: u32) -> Option<u64> {
        match id {
            NVLINK_COUNT => Some(self.nvlinks.len() as u64),
            NVLINK_SENT | NVLINK_RECEIVED if !self.nvlinks.is_empty() => {
                let in_scope =
                    |&(link, &up): &(u32, &bool)| up && [link, u32::MAX].contains(&scope);
                let links = (0..).zip(&self.nvlinks).filter(in_scope).count() as u128;
                let rate = u128::from(self.nvlink_kib_per_second[(id - NVLINK_SENT) as usize]);
                Some((links * rate * u128::from(microseconds()) / 1_000_000) as u64)
            }
            _ => self.fields.get(&id).copied(),
        }
    }

    fn fill(&self, field: &mut Field) {
        let value = self.field(field.id, field.scope);
        field.code = value.map_or(NOT_SUPPORTED, |_| SUCCESS);
        // The bytes of the union that a narrow value does not cover are undefined.
        field.value = [0xaa; 8];
        if let Some(value) = value {
            if let Ok(narrow) = u32::try_from(value) {
                field.value_type = UNSIGNED_INT;
                field.value[..4].copy_from_slice(&narrow.to_ne_bytes());
            } else {
                (field.value_type, field.value) = (UNSIGNED_LONG_LONG, value.to_ne_bytes());
            }
        }
    }
}

/// The GPU and the time of a GPM sample, once it has been taken.
type GpmSample = Option<(Device, Instant)>;

#[repr(C)]
struct Metric {
    id: u32,
    code: Code,
    value: f64,
    names: [usize; 3],
}

#[repr(C)]
struct MetricsRequest {
    version: u32,
    count: u32,
    earlier: *const GpmSample,
    later: *const GpmSample,
    metrics: [Metric; MAX_METRICS],
}

/// The GPU that an event set is subscribed to, and how many of that GPU's Xids are no longer new.
type EventSet = Option<(Device, usize)>;

#[repr(C)]
struct Event {
    device: Device,
    kind: u64,
    data: u64,
    instances: [u32; 2],
}

calls! {
    nvmlDeviceGetFieldValues(count: i32, fields: *mut Field) |gpu| {
        require(count > 0 && !fields.is_null(), INVALID_ARGUMENT)?;
        (0..count as usize).for_each(|n| gpu.fill(&mut *fields.add(n)));
        Ok(())
    };
    nvmlDeviceGetSamples(
        kind: u32, since: u64, value_type: *mut u32, count: *mut u32, out: *mut [u64; 2]
    ) |gpu| {
        let load = gpu.whole()?.load_samples((kind as usize).wrapping_sub(1)).ok_or(NOT_FOUND)?;
        let newest = microseconds() / SAMPLE_MICROSECONDS;
        let numbers = (newest - SAMPLES_KEPT).max(since / SAMPLE_MICROSECONDS) + 1..=newest;
        require(!numbers.is_empty(), NOT_FOUND)?;
        let mut written = 0;
        for number in numbers.take(*count as usize) {
            // The bytes of the union that a narrow value does not cover are undefined.
            let value = 0xaaaa_aaaa << 32 | load(number);
            put(out.add(written), [number * SAMPLE_MICROSECONDS, value])?;
            written += 1;
        }
        put(value_type, UNSIGNED_INT).and(put(count, written as u32))
    };
    nvmlGpmQueryDeviceSupport(support: *mut [u32; 2]) |gpu| {
        require((*support)[0] == GPM_VERSION, ARGUMENT_VERSION_MISMATCH)?;
        put(support, [GPM_VERSION, (!gpu.gpm.is_empty()).into()])
    };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlGpmSampleAlloc(out: *mut *mut GpmSample) -> Code {
    on_system("nvmlGpmSampleAlloc", |_| unsafe { put(out, Box::into_raw(Box::new(None))) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlGpmSampleFree(sample: *mut GpmSample) -> Code {
    drop(unsafe { Box::from_raw(sample) });
    on_system("nvmlGpmSampleFree", |_| Ok(()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlGpmSampleGet(device: Device, sample: *mut GpmSample) -> Code {
    on_gpu("nvmlGpmSampleGet", device, |gpu| {
        require(!gpu.gpm.is_empty(), NOT_SUPPORTED)?;
        unsafe { put(sample, Some((device, Instant::now()))) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlGpmMigSampleGet(device: Device, id: u32, sample: *mut GpmSample) -> Code {
    on_gpu("nvmlGpmMigSampleGet", device, |gpu| {
        require(!gpu.gpm.is_empty(), NOT_SUPPORTED)?;
        let has_id = |slot: &Option<_>| matches!(slot, Some(crate::Gpu { gpu_instance, .. }) if *gpu_instance == Some(id));
        let slot = gpu.mig.iter().position(has_id).ok_or(INVALID_ARGUMENT)?;
        unsafe { put(sample, Some((device.instance(slot as u32), Instant::now()))) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlGpmMetricsGet(request: *mut MetricsRequest) -> Code {
    let request = unsafe { &mut *request };
    let taken = |sample: *const GpmSample| unsafe { sample.as_ref().copied().flatten() };
    let (Some((_, earlier)), Some((device, later))) =
        (taken(request.earlier), taken(request.later))
    else {
        return INVALID_ARGUMENT;
    };
    on_gpu("nvmlGpmMetricsGet", device, |gpu| {
        require(request.version == GPM_VERSION, ARGUMENT_VERSION_MISMATCH)?;
        require(later - earlier > SHORTEST_GPM_WINDOW, INVALID_ARGUMENT)?;
        for metric in request.metrics.get_mut(..request.count as usize).ok_or(INVALID_ARGUMENT)? {
            (metric.code, metric.value) =
                gpu.gpm.get(&metric.id).map_or((NOT_SUPPORTED, 0.0), |&value| (SUCCESS, value));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlEventSetCreate(out: *mut *mut EventSet) -> Code {
    on_system("nvmlEventSetCreate", |_| unsafe { put(out, Box::into_raw(Box::new(None))) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlEventSetFree(set: *mut EventSet) -> Code {
    drop(unsafe { Box::from_raw(set) });
    on_system("nvmlEventSetFree", |_| Ok(()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceRegisterEvents(
    device: Device,
    kinds: u64,
    set: *mut EventSet,
) -> Code {
    on_gpu("nvmlDeviceRegisterEvents", device, |gpu| {
        require(kinds == XID_EVENT, NOT_SUPPORTED)?;
        unsafe { put(set, Some((device, gpu.xids.len()))) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlEventSetWait_v2(set: *mut EventSet, out: *mut Event, _ms: u32) -> Code {
    on_system("nvmlEventSetWait_v2", |_| {
        let (device, past) = unsafe { &mut *set }.as_mut().ok_or(TIMEOUT)?;
        let data = *gpu_of(*device)?.xids.get(*past).ok_or(TIMEOUT)?;
        *past += 1;
        let event = Event { device: *device, kind: XID_EVENT, data, instances: [u32::MAX; 2] };
        unsafe { put(out, event) }
    })
}
