//! Loads CUPTI and CUDA, and calls them. Only the child process runs this code.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::path::Path;
use std::ptr::null_mut;

use libloading::Library;

use super::abi::{self, Call, Params};
use super::errors::CallError;
use crate::snapshot::Text;

const MAX_CHIPS: usize = 1024;

/// A library that is never unloaded, because CUPTI starts threads and hooks the driver.
#[derive(Clone, Copy)]
pub struct Loaded(&'static Library);

impl Loaded {
    pub fn open(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: this runs the initialisers of a library that the user chose or installed.
        let library = unsafe { Library::new(path) }?;
        Ok(Self(Box::leak(Box::new(library))))
    }

    /// # Safety
    /// `F` is the type of the function with this name.
    unsafe fn function<F: Copy>(self, name: &'static str) -> Result<F, CallError> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        let symbol = unsafe { self.0.get::<F>(name.as_bytes()) };
        symbol.map(|symbol| *symbol).map_err(|_| CallError::Lacks(name))
    }
}

#[derive(Clone, Copy)]
pub struct CuptiLibrary(pub Loaded);

impl CuptiLibrary {
    /// Calls the function that a block is for, and returns the block as it was left.
    ///
    /// # Safety
    /// Each object in the block is live, and each pointer is good for the size or count beside it.
    pub unsafe fn call<C: Call>(self, fields: C) -> Result<C, CallError> {
        let size = std::mem::offset_of!(Params<C>, fields) + C::SIZE;
        let mut params = Params { size, private: null_mut(), fields };
        // SAFETY: every profiler function takes a pointer to its block, and returns a CUptiResult.
        // `Call` vouches for the layout, and the caller for the contents.
        let code = unsafe {
            let function =
                self.0.function::<unsafe extern "C" fn(*mut Params<C>) -> c_uint>(C::FUNCTION)?;
            function(&mut params)
        };
        if code == 0 { Ok(params.fields) } else { Err(CallError::CuptiLibrary(C::FUNCTION, code)) }
    }

    pub fn chip_name(self, device: usize) -> Result<Text, CallError> {
        let asked = abi::ChipName { device, name: null_mut() };
        // SAFETY: the only pointer is one that the call sets.
        let name = unsafe { self.call(asked) }?.name;
        // SAFETY: CUPTI has put a string of its own there.
        Ok(unsafe { text(name) })
    }

    pub fn supported_chips(self) -> Result<Vec<Text>, CallError> {
        let asked = abi::SupportedChips { count: 0, names: null_mut() };
        // SAFETY: the only pointer is one that the call sets.
        let list = unsafe { self.call(asked) }?;
        let count = if list.names.is_null() { 0 } else { list.count.min(MAX_CHIPS) };
        // SAFETY: CUPTI has put an array of at least `count` strings there.
        Ok((0..count).map(|index| unsafe { text(*list.names.add(index)) }).collect())
    }
}

/// # Safety
/// The pointer is null, or points at a string that ends in NUL.
unsafe fn text(string: *const c_char) -> Text {
    if string.is_null() {
        return Text::default();
    }
    // SAFETY: the caller vouches for the string.
    Text::new(&unsafe { CStr::from_ptr(string) }.to_string_lossy())
}

/// Starts CUDA, and gives the handle and the UUID of each GPU in the order of their ordinals.
pub fn cuda_devices(cuda: Loaded) -> Result<Vec<(c_int, [u8; 16])>, CallError> {
    type Init = unsafe extern "C" fn(c_uint) -> c_uint;
    type Count = unsafe extern "C" fn(*mut c_int) -> c_uint;
    type Get = unsafe extern "C" fn(*mut c_int, c_int) -> c_uint;
    type Uuid = unsafe extern "C" fn(*mut [u8; 16], c_int) -> c_uint;
    let check = |code| if code == 0 { Ok(()) } else { Err(CallError::Cuda(code)) };
    let (mut count, mut devices) = (0, Vec::new());
    // SAFETY: the types are those of cuda.h, and every pointer is to a local of the right size.
    unsafe {
        check(cuda.function::<Init>("cuInit")?(0))?;
        check(cuda.function::<Count>("cuDeviceGetCount")?(&mut count))?;
        for ordinal in 0..count {
            let (mut device, mut uuid) = (0, [0; 16]);
            check(cuda.function::<Get>("cuDeviceGet")?(&mut device, ordinal))?;
            // Unlike `cuDeviceGetUuid_v2`, this call names the whole GPU under MIG, as NVML does.
            check(cuda.function::<Uuid>("cuDeviceGetUuid")?(&mut uuid, device))?;
            devices.push((device, uuid));
        }
    }
    Ok(devices)
}
