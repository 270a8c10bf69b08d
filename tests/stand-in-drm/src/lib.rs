//! Preloaded into a program, this library plays the kernel's side of a render node. The node is an
//! ordinary file that holds the name of one of the cards below.
//!
//! Request numbers and layouts are what a C compiler makes of the DRM headers of Linux 7.2 on
//! x86-64. The library refuses what the kernel refuses: a wrong size, and padding that is not zero.

use std::ffi::{c_int, c_ulong, c_void};
use std::mem::transmute;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// The C library's function, which this one replaces.
///
/// # Safety
/// `argument` must be what `request` takes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    unsafe {
        if request >> 8 & 0xff != b'd'.into() {
            return libc::syscall(libc::SYS_ioctl, fd, request, argument) as c_int;
        }
        let mut name = [0u8; 32];
        let length = libc::pread(fd, name.as_mut_ptr().cast(), name.len(), 0).max(0) as usize;
        let answered = match (name[..length].trim_ascii(), request) {
            (b"RX 7900 XTX", 0x4020_6445) => amdgpu_info(&*argument.cast()),
            (b"HD 7870", 0xc018_645c) => radeon_gem_info(&mut *argument.cast()),
            (b"HD 7870", 0xc010_6467) => radeon_info(&*argument.cast()),
            (b"GTX 1050", 0xc010_6440) => nouveau_getparam(&mut *argument.cast()),
            (b"A380", 0xc010_6446) => i915_getparam(&*argument.cast()),
            (b"A380", 0xc010_6479) => i915_query(&*argument.cast(), Some(6 * GIB)),
            (b"UHD 770", 0xc010_6479) => i915_query(&*argument.cast(), None),
            (b"B580", 0xc028_6440) => xe_query(&mut *argument.cast(), Some(12 * GIB)),
            (b"140V", 0xc028_6440) => xe_query(&mut *argument.cast(), None),
            _ => None,
        };
        if answered.is_none() {
            *libc::__errno_location() = libc::EINVAL;
        }
        answered.map_or(-1, |()| 0)
    }
}

#[repr(C)]
struct AmdgpuInfo {
    reply: *mut u8,
    size: u32,
    query: u32,
}

unsafe fn amdgpu_info(info: &AmdgpuInfo) -> Option<()> {
    let mut device = [0u8; 440];
    // Memory clock in kHz, compute units, GDDR6, bus width and infinity cache.
    for (offset, value) in [(40, 1_249_000u32), (48, 96), (176, 9), (180, 384), (408, 96 << 20)] {
        device[offset..offset + 4].copy_from_slice(&value.to_le_bytes());
    }
    let size = device.len().min(info.size as usize);
    (info.query == 0x16).then(|| unsafe { info.reply.copy_from(device.as_ptr(), size) })
}

#[repr(C)]
struct RadeonGemInfo {
    gart_size: u64,
    vram_size: u64,
    vram_visible: u64,
}

fn radeon_gem_info(info: &mut RadeonGemInfo) -> Option<()> {
    *info = RadeonGemInfo { gart_size: GIB, vram_size: 2 * GIB, vram_visible: 256 * MIB };
    Some(())
}

#[repr(C)]
struct RadeonInfo {
    request: u32,
    pad: u32,
    value: *mut c_void,
}

unsafe fn radeon_info(info: &RadeonInfo) -> Option<()> {
    match info.request {
        0x1a => unsafe { info.value.cast::<u32>().write_unaligned(1_000_000) },
        0x1e => unsafe { info.value.cast::<u64>().write_unaligned(300 * MIB) },
        _ => return None,
    }
    Some(())
}

#[repr(C)]
struct NouveauGetparam {
    param: u64,
    value: u64,
}

fn nouveau_getparam(get: &mut NouveauGetparam) -> Option<()> {
    get.value = match get.param {
        8 => 4 * GIB,
        19 => 500 * MIB,
        _ => return None,
    };
    Some(())
}

#[repr(C)]
struct I915Getparam {
    param: i32,
    value: *mut c_int,
}

unsafe fn i915_getparam(get: &I915Getparam) -> Option<()> {
    (get.param == 34).then(|| unsafe { get.value.write(128) })
}

#[repr(C)]
struct I915Query {
    count: u32,
    flags: u32,
    items: *mut I915QueryItem,
}

#[repr(C)]
struct I915QueryItem {
    id: u64,
    length: i32,
    flags: u32,
    data: *mut u8,
}

/// The first fields of `drm_i915_memory_region_info` and `drm_xe_mem_region`, which are the same in
/// both.
#[repr(C)]
struct Region {
    class: u16,
    instance_and_page_size: [u16; 3],
    total: u64,
    free_or_used: u64,
    rest: [u64; 8],
}

/// 32 GiB of system memory, and then any VRAM.
fn regions(header: usize, system: u64, vram: Option<(u64, u64)>) -> Vec<u8> {
    let mut reply = vec![0; header];
    for (class, (total, free_or_used)) in (0..).zip([(32 * GIB, system)].into_iter().chain(vram)) {
        let region =
            Region { class, instance_and_page_size: [0; 3], total, free_or_used, rest: [0; 8] };
        reply.extend(unsafe { transmute::<Region, [u8; 88]>(region) });
        reply[0] += 1;
    }
    reply
}

/// A gibibyte of VRAM is in use, which only root is told.
unsafe fn i915_query(query: &I915Query, vram: Option<u64>) -> Option<()> {
    let item = unsafe { query.items.as_mut() }.filter(|_| query.count == 1 && query.flags == 0)?;
    let used = if unsafe { libc::geteuid() } == 0 { GIB } else { 0 };
    let reply = regions(16, 32 * GIB, vram.map(|total| (total, total - used)));
    let length = reply.len() as i32;
    let is_zeroed = || unsafe { item.data.cast::<[u8; 16]>().read() } == [0; 16];
    item.length = match (item.id, item.flags, item.length) {
        (4, 0, 0) => length,
        (4, 0, room) if room >= length && is_zeroed() => {
            unsafe { item.data.copy_from(reply.as_ptr(), reply.len()) };
            length
        }
        _ => -libc::EINVAL,
    };
    Some(())
}

#[repr(C)]
struct XeQuery {
    extensions: u64,
    query: u32,
    size: u32,
    data: *mut u8,
    reserved: [u64; 2],
}

/// 3 GiB of system memory and 5 GiB of any VRAM are in use.
unsafe fn xe_query(query: &mut XeQuery, vram: Option<u64>) -> Option<()> {
    // GT 0 has twenty subslices, each with eight units of sixteen lanes.
    let topology =
        [[0, 0, 1, 0, 4, 0, 0, 0, 0xff, 0xff, 0x0f, 0], [0, 0, 5, 0, 4, 0, 0, 0, 0xff, 0, 0, 0]];
    let reply = match (query.query, query.extensions, query.reserved) {
        (1, 0, [0, 0]) => regions(8, 3 * GIB, vram.map(|total| (total, 5 * GIB))),
        (5, 0, [0, 0]) => topology.concat(),
        _ => return None,
    };
    match query.size as usize {
        0 => query.size = reply.len() as u32,
        size if size == reply.len() => unsafe { query.data.copy_from(reply.as_ptr(), size) },
        _ => return None,
    }
    Some(())
}
