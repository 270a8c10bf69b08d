//! Queries nouveau's VRAM, which the driver gives only through its render node. The layouts come
//! from the kernel's `nouveau_drm.h`.
#![allow(unsafe_code)]

use std::fs::File;

use crate::platform::linux::ioctl::{self, Command};
use crate::snapshot::gpu::Memory;
use crate::snapshot::{Attempt, Why};

const GETPARAM: Command = Command::ReadWrite(0x00);
const FB_SIZE: u64 = 8;
const VRAM_USED: u64 = 19;

pub fn read_memory(node: &Attempt<File>, memory: &mut Memory) {
    let get = |parameter| {
        let (node, mut argument) = (node.as_ref().map_err(Why::clone)?, [parameter, 0]);
        // SAFETY: `argument` is a `struct drm_nouveau_getparam`, which holds no address.
        unsafe { ioctl::call(node, GETPARAM, &mut argument) }.map(|()| argument[1])
    };
    memory.set_pool(get(FB_SIZE), get(VRAM_USED).into());
}
