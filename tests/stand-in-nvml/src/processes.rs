//! The process lists, in every version, and the load samples.

use crate::code::*;
use crate::device::calls;
use crate::library::{Device, Outcome, microseconds, on_gpu, put, require, scenario};
use crate::{Process, Sample};

#[repr(C)]
struct SampleRecord {
    pid: u32,
    stamp: u64,
    sm: u32,
    memory: u32,
    encoder: u32,
    decoder: u32,
}

/// Sets `count` to the number of records, and fails if the caller has room for fewer.
unsafe fn make_room<T>(count: *mut u32, out: *mut T, needed: usize) -> Outcome {
    require(!count.is_null(), INVALID_ARGUMENT)?;
    let room = unsafe { count.replace(needed as u32) } as usize;
    require(needed <= room, INSUFFICIENT_SIZE)?;
    require(needed == 0 || !out.is_null(), INVALID_ARGUMENT)
}

/// Each version of the record is the one before it with more at the end.
unsafe fn list(processes: &[Process], size: usize, count: *mut u32, out: *mut u8) -> Outcome {
    unsafe { make_room(count, out, processes.len()) }?;
    for (n, process) in processes.iter().enumerate() {
        let mut record = [0; 32];
        record[..4].copy_from_slice(&process.pid.to_ne_bytes());
        record[8..16].copy_from_slice(&process.bytes.to_ne_bytes());
        record[16..20].copy_from_slice(&process.instance.to_ne_bytes());
        record[20..24].fill(if process.instance == u32::MAX { 0xff } else { 0 });
        unsafe { out.add(n * size).copy_from(record.as_ptr(), size) };
    }
    Ok(())
}

calls! {
    nvmlDeviceGetComputeRunningProcesses(count: *mut u32, out: *mut u8) |gpu|
        list(&gpu.compute, 16, count, out);
    nvmlDeviceGetGraphicsRunningProcesses(count: *mut u32, out: *mut u8) |gpu|
        list(&gpu.graphics, 16, count, out);
    nvmlDeviceGetMPSComputeRunningProcesses(count: *mut u32, out: *mut u8) |gpu|
        list(&gpu.mps, 16, count, out);
    nvmlDeviceGetComputeRunningProcesses_v2(count: *mut u32, out: *mut u8) |gpu|
        list(&gpu.compute, 24, count, out);
    nvmlDeviceGetGraphicsRunningProcesses_v2(count: *mut u32, out: *mut u8) |gpu|
        list(&gpu.graphics, 24, count, out);
    nvmlDeviceGetMPSComputeRunningProcesses_v2(count: *mut u32, out: *mut u8) |gpu|
        list(&gpu.mps, 24, count, out);
    nvmlDeviceGetComputeRunningProcesses_v3(count: *mut u32, out: *mut u8) |gpu|
        list(&gpu.compute, scenario().process_record_bytes, count, out);
    nvmlDeviceGetGraphicsRunningProcesses_v3(count: *mut u32, out: *mut u8) |gpu|
        list(&gpu.graphics, scenario().process_record_bytes, count, out);
    nvmlDeviceGetMPSComputeRunningProcesses_v3(count: *mut u32, out: *mut u8) |gpu|
        list(&gpu.mps, scenario().process_record_bytes, count, out);

    nvmlDeviceGetProcessUtilization(out: *mut SampleRecord, count: *mut u32, _since: u64) |gpu| {
        require(!gpu.whole()?.samples.is_empty(), NOT_FOUND)?;
        make_room(count, out, gpu.samples.len())?;
        for (n, &Sample { pid, sm, encoder, decoder, stamp }) in gpu.samples.iter().enumerate() {
            let stamp = stamp.unwrap_or_else(microseconds);
            put(out.add(n), SampleRecord { pid, stamp, sm, memory: 0, encoder, decoder })?;
        }
        Ok(())
    };
}
