//! Read-only queries of a render node, and the fields of their replies.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use rustix::ioctl::opcode;

use crate::snapshot::{Attempt, Reason};

/// `DRM_IOCTL_BASE` and `DRM_COMMAND_BASE` in the kernel's `drm.h`.
const DRM: u8 = b'd';
const FIRST_DRIVER_COMMAND: u8 = 0x40;

/// A driver's command number and direction, as its header declares them. The bits of the ioctl
/// request are worked out from these, since they depend on the architecture.
#[derive(Clone, Copy)]
pub enum Command {
    Write(u8),
    ReadWrite(u8),
}

/// Makes one ioctl, whose argument is a structure of `N` 64-bit words.
///
/// # Safety
/// `command` must take such a structure, and every address in it must point to as much writable
/// memory as the structure says.
pub unsafe fn call<const N: usize>(
    node: &File,
    command: Command,
    argument: &mut [u64; N],
) -> Attempt<()> {
    let request = match command {
        Command::Write(number) => opcode::write::<[u64; N]>(DRM, FIRST_DRIVER_COMMAND + number),
        Command::ReadWrite(number) => {
            opcode::read_write::<[u64; N]>(DRM, FIRST_DRIVER_COMMAND + number)
        }
    };
    loop {
        // SAFETY: the caller vouches for the argument, and `node` is open.
        if unsafe { libc::ioctl(node.as_raw_fd(), request as _, argument.as_mut_ptr()) } == 0 {
            return Ok(());
        }
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(
                Reason::Unsupported.because(format!("the driver refused the query: {error}"))
            );
        }
    }
}

/// Returns the address of a buffer, in the form that DRM structures store.
pub fn address<T>(buffer: &mut [T]) -> u64 {
    buffer.as_mut_ptr().expose_provenance() as u64
}

/// Packs two 32-bit fields into one word, in the order of their declaration.
pub fn pair(first: u32, second: u32) -> u64 {
    let ([a, b, c, d], [e, f, g, h]) = (first.to_ne_bytes(), second.to_ne_bytes());
    u64::from_ne_bytes([a, b, c, d, e, f, g, h])
}

/// The unsigned field of `size` bytes at `offset`, in this machine's byte order.
pub fn uint_at(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    let uint_at = bytes.get(offset..offset.checked_add(size)?)?;
    let shift_in = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
    Some(if cfg!(target_endian = "little") {
        uint_at.iter().rev().fold(0, shift_in)
    } else {
        uint_at.iter().fold(0, shift_in)
    })
}
