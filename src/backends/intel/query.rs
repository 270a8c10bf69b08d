//! Queries the render node. The layouts come from the kernel's `i915_drm.h` and `xe_drm.h`.
#![allow(unsafe_code)]

use std::fs::File;

use super::Driver;
use crate::platform::linux::ioctl::{self, Command, address, pair, uint_at};
use crate::snapshot::{Attempt, Fix, Reason, Why};

const I915_QUERY: Command = Command::ReadWrite(0x39);
const I915_GETPARAM: Command = Command::ReadWrite(0x06);
const XE_DEVICE_QUERY: Command = Command::ReadWrite(0x00);
const MAX_REPLY: u64 = 1 << 20;
const REGION_SIZE: usize = 88;

const USE_HIDDEN: Why = Why::with_fix(
    Reason::Permission,
    "this kernel tells VRAM use only to root or with CAP_PERFMON",
    Fix::Perfmon,
);

#[derive(Debug, PartialEq)]
pub struct Regions {
    /// How much system memory the GPU may use.
    pub system_bytes: u64,
    /// The system memory in use, which only xe counts.
    pub system_used_bytes: Option<u64>,
    /// The size of the VRAM, which is zero on an integrated GPU.
    pub vram_bytes: u64,
    pub vram_used_bytes: Attempt<u64>,
}

pub struct Node {
    pub file: File,
    pub driver: Driver,
}

impl Node {
    pub fn regions(&self) -> Attempt<Regions> {
        const XE_MEM_REGIONS: u32 = 1;
        const I915_MEMORY_REGIONS: u32 = 4;
        let is_xe = self.driver == Driver::Xe;
        let reply = self.query(if is_xe { XE_MEM_REGIONS } else { I915_MEMORY_REGIONS })?;
        parse_regions(&reply, self.driver).ok_or(
            Reason::Failed.because("the driver's list of memory regions is empty or cut short"),
        )
    }

    /// Returns the number of execution units times their width.
    pub fn fp32_lanes(&self) -> Option<u64> {
        const EU_TOTAL: u32 = 34;
        const XE_GT_TOPOLOGY: u32 = 5;
        if self.driver == Driver::Xe {
            return parse_topology(&self.query(XE_GT_TOPOLOGY).ok()?);
        }
        let mut units = [0i32];
        let mut argument = [pair(EU_TOTAL, 0), address(&mut units)];
        // SAFETY: `argument` is a `struct drm_i915_getparam`, and points to one `int`.
        unsafe { ioctl::call(&self.file, I915_GETPARAM, &mut argument) }.ok()?;
        u64::try_from(units[0]).ok().filter(|&units| units > 0).map(|units| units * 8)
    }

    /// Asks for the reply's size, and then for the reply, which must start out zeroed.
    fn query(&self, id: u32) -> Attempt<Vec<u8>> {
        let size = self.ask(id, &mut [])?;
        if !(1..=MAX_REPLY).contains(&size) {
            return Err(Why::NOT_REPORTED);
        }
        let mut reply = vec![0; size as usize];
        if self.ask(id, &mut reply)? == size { Ok(reply) } else { Err(Why::NOT_REPORTED) }
    }

    /// Makes one query, and returns its size field, where i915 also puts its error codes.
    fn ask(&self, id: u32, reply: &mut [u8]) -> Attempt<u64> {
        let (size, data) = (reply.len() as u32, address(reply));
        let (word, offset) = if self.driver == Driver::Xe {
            let mut argument = [0, pair(id, size), data, 0, 0];
            // SAFETY: `argument` is a `struct drm_xe_device_query`, with the true size of `reply`.
            unsafe { ioctl::call(&self.file, XE_DEVICE_QUERY, &mut argument) }?;
            (argument[1], 4)
        } else {
            let mut item = [id.into(), pair(size, 0), data];
            let mut argument = [pair(1, 0), address(&mut item)];
            // SAFETY: `argument` is a `struct drm_i915_query` with one item, which has the true
            // size of `reply`.
            unsafe { ioctl::call(&self.file, I915_QUERY, &mut argument) }?;
            (item[1], 0)
        };
        uint_at(&word.to_ne_bytes(), offset, 4).ok_or(Why::NOT_REPORTED)
    }
}

fn parse_regions(reply: &[u8], driver: Driver) -> Option<Regions> {
    let header = if driver == Driver::Xe { 8 } else { 16 };
    // An xe card that only hands out virtual functions lists no regions, though it has VRAM.
    let count = uint_at(reply, 0, 4).filter(|&count| count > 0)? as usize;
    let (mut system_bytes, mut system_used, mut vram_bytes, mut vram_used) = (0, 0, 0u64, 0u64);
    for region in
        reply.get(header..)?.get(..count.checked_mul(REGION_SIZE)?)?.chunks_exact(REGION_SIZE)
    {
        let (total, third) = (uint_at(region, 8, 8)?, uint_at(region, 16, 8)?);
        // xe gives what is used, and i915 what is free.
        let used = if driver == Driver::Xe { third } else { total.saturating_sub(third) };
        match uint_at(region, 0, 2)? {
            0 => {
                system_bytes = total;
                system_used = used;
            }
            1 => {
                vram_bytes = vram_bytes.checked_add(total)?;
                vram_used = vram_used.checked_add(used)?;
            }
            _ => {}
        }
    }
    // The driver's own buffers always use some memory, so a use of zero means that the driver hides
    // it.
    Some(Regions {
        system_bytes,
        system_used_bytes: Some(system_used).filter(|&used| used > 0),
        vram_bytes,
        vram_used_bytes: if vram_used > 0 { Ok(vram_used) } else { Err(USE_HIDDEN) },
    })
}

/// Counts the FP32 lanes in xe's topology. Each record holds a GT, a type, a length and a mask of
/// that length.
fn parse_topology(mut reply: &[u8]) -> Option<u64> {
    let mut gts = std::collections::BTreeMap::<u64, (Vec<u8>, u64)>::new();
    let ones = |mask: &[u8]| mask.iter().map(|byte| u64::from(byte.count_ones())).sum::<u64>();
    while !reply.is_empty() {
        let (mask, rest) = reply.get(8..)?.split_at_checked(uint_at(reply, 4, 4)? as usize)?;
        let (subslices, lanes_each) = gts.entry(uint_at(reply, 0, 2)?).or_default();
        match uint_at(reply, 2, 2)? {
            // Types 1 and 2 are the masks of the subslices for geometry and for compute.
            1 | 2 => {
                subslices.resize(subslices.len().max(mask.len()), 0);
                subslices.iter_mut().zip(mask).for_each(|(known, more)| *known |= more);
            }
            4 => *lanes_each = ones(mask) * 8,
            5 => *lanes_each = ones(mask) * 16,
            _ => {}
        }
        reply = rest;
    }
    Some(gts.values().map(|(subslices, lanes_each)| ones(subslices) * lanes_each).sum())
        .filter(|&lanes| lanes > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(header: usize, regions: &[(u16, u64, u64)]) -> Vec<u8> {
        let mut bytes = (regions.len() as u32).to_ne_bytes().to_vec();
        bytes.resize(header, 0);
        for (class, total, third) in regions {
            bytes.extend(
                [
                    &class.to_ne_bytes()[..],
                    &[0; 6],
                    &total.to_ne_bytes(),
                    &third.to_ne_bytes(),
                    &[0; 64],
                ]
                .concat(),
            );
        }
        bytes
    }

    #[test]
    fn vram_use_is_summed_over_tiles_and_a_refusal_is_not_zero() {
        let used = |driver, header, third| {
            parse_regions(&reply(header, &[(0, 64, 64), (1, 16, third), (1, 16, third)]), driver)
                .unwrap()
                .vram_used_bytes
        };
        assert_eq!(used(Driver::I915, 16, 10), Ok(12));
        assert_eq!(used(Driver::I915, 16, 16), Err(USE_HIDDEN));
        assert_eq!(used(Driver::Xe, 8, 10), Ok(20));
        assert_eq!(used(Driver::Xe, 8, 0), Err(USE_HIDDEN));
        assert_eq!(parse_regions(&reply(8, &[(1, 16, 1)])[..50], Driver::Xe), None);
        assert_eq!(parse_regions(&reply(8, &[]), Driver::Xe), None);
    }

    #[test]
    fn a_b580_topology_gives_2560_lanes() {
        let record = |gt: u16, kind: u16, mask: u32| {
            [&gt.to_ne_bytes()[..], &kind.to_ne_bytes(), &4u32.to_ne_bytes(), &mask.to_le_bytes()]
                .concat()
        };
        let reply = [
            record(0, 1, 0x0_ffff),
            record(0, 2, 0xf_fff0),
            record(0, 3, 0xff),
            record(0, 5, 0xff),
            record(1, 1, 0),
        ]
        .concat();
        assert_eq!(parse_topology(&reply), Some(2560));
        assert_eq!(parse_topology(&reply[..10]), None);
    }

    #[test]
    fn fuzz() {
        // This topology has sixteen subslices in GT 0, with eight units each.
        let topology = vec![0, 0, 1, 0, 2, 0, 0, 0, 255, 255, 0, 0, 4, 0, 1, 0, 0, 0, 255];
        assert!(parse_topology(&topology).is_some());
        let regions = [(1, 1 << 33, 1 << 30); 2];
        let seeds = [reply(16, &regions), reply(8, &regions), topology];
        crate::testing::fuzz(&seeds.each_ref().map(Vec::as_slice), |bytes| {
            drop([Driver::I915, Driver::Xe].map(|driver| parse_regions(bytes, driver)));
            _ = parse_topology(bytes);
        });
    }
}
