//! Queries the values that the older radeon driver gives only through its render node. The layouts
//! come from the kernel's `radeon_drm.h`.
#![allow(unsafe_code)]

use std::fs::File;

use crate::platform::linux::ioctl::{self, Command, address, pair, uint_at};
use crate::platform::linux::node::open_render_node;
use crate::platform::{Device, Root};
use crate::snapshot::possible::MAX_MHZ;
use crate::snapshot::reading::within;
use crate::snapshot::{Attempt, Why};

const GEM_INFO: Command = Command::ReadWrite(0x1c);
const INFO: Command = Command::ReadWrite(0x27);
const MAX_SCLK: u32 = 0x1a;
const VRAM_USAGE: u32 = 0x1e;

pub struct Radeon {
    node: Attempt<File>,
    pub vram_bytes: Attempt<u64>,
}

impl Radeon {
    pub fn open(root: &Root, device: &Device) -> Self {
        let node = open_render_node(root, device);
        let vram_bytes = node.as_ref().map_err(Why::clone).and_then(|node| {
            let mut sizes = [0; 3];
            // SAFETY: `sizes` is a `struct drm_radeon_gem_info`, which holds the sizes of GTT, VRAM
            // and visible VRAM.
            unsafe { ioctl::call(node, GEM_INFO, &mut sizes) }.map(|()| sizes[1])
        });
        Self { node, vram_bytes }
    }

    pub fn vram_used_bytes(&self) -> Attempt<u64> {
        self.info(VRAM_USAGE, 8)
    }

    pub fn max_clock_mhz(&self) -> Attempt<u64> {
        within(self.info(MAX_SCLK, 4)? / 1000, 1, MAX_MHZ)
    }

    fn info(&self, request: u32, size: usize) -> Attempt<u64> {
        let (node, mut value) = (self.node.as_ref().map_err(Why::clone)?, [0u8; 8]);
        // SAFETY: the argument is a `struct drm_radeon_info`, and neither request writes more than
        // eight bytes.
        unsafe { ioctl::call(node, INFO, &mut [pair(request, 0), address(&mut value)]) }?;
        uint_at(&value, 0, size).ok_or(Why::NOT_REPORTED)
    }
}
