//! CUPTI's parameter blocks, as its 12.9 headers lay them out.
//!
//! Every block begins with its size and a null pointer, which [`Params`] adds. Each function has
//! its own block type, so a block cannot be passed to the wrong function.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::mem::offset_of;

pub type Object = *mut c_void;
pub type Names = *const *const c_char;

pub const TYPE_PM_SAMPLING: u32 = 1;
pub const API_PM_SAMPLING: u32 = 3;
pub const LEVEL_UNSUPPORTED: u32 = 1;
pub const LEVEL_DISABLED: u32 = 2;
pub const TRIGGER_SYSCLK: u32 = 0;
pub const TRIGGER_TIME: u32 = 1;
pub const KEEP_OLDEST: u32 = 0;
pub const KEEP_LATEST: u32 = 1;
pub const STOPPED_FULL: u32 = 1;

#[repr(C)]
pub struct Params<T> {
    /// The block's size up to the end of its last field, without the padding after that.
    pub size: usize,
    pub private: Object,
    pub fields: T,
}

/// The fields of one function's parameter block.
///
/// # Safety
/// The type has the layout that `FUNCTION` expects, and `SIZE` is no more than its size.
pub unsafe trait Call: Sized {
    const FUNCTION: &'static str;
    const SIZE: usize = size_of::<Self>();
}

macro_rules! calls {
    ($($block:ty => $function:literal,)*) => {$(
        // SAFETY: the block is laid out as the headers have it for this function.
        unsafe impl Call for $block {
            const FUNCTION: &'static str = $function;
        }
    )*};
}

calls! {
    Initialize => "cuptiProfilerInitialize",
    Deinitialize => "cuptiProfilerDeInitialize",
    DeviceSupported => "cuptiProfilerDeviceSupported",
    ChipName => "cuptiDeviceGetChipName",
    SupportedChips => "cuptiProfilerHostGetSupportedChips",
    HostInitialize => "cuptiProfilerHostInitialize",
    HostDeinitialize => "cuptiProfilerHostDeinitialize",
    AddMetrics => "cuptiProfilerHostConfigAddMetrics",
    ConfigImageSize => "cuptiProfilerHostGetConfigImageSize",
    ConfigImage => "cuptiProfilerHostGetConfigImage",
    NumOfPasses => "cuptiProfilerHostGetNumOfPasses",
    Evaluate => "cuptiProfilerHostEvaluateToGpuValues",
    Availability => "cuptiPmSamplingGetCounterAvailability",
    Enable => "cuptiPmSamplingEnable",
    Disable => "cuptiPmSamplingDisable",
    SetConfig => "cuptiPmSamplingSetConfig",
    Start => "cuptiPmSamplingStart",
    Stop => "cuptiPmSamplingStop",
    CounterDataSize => "cuptiPmSamplingGetCounterDataSize",
    InitializeImage => "cuptiPmSamplingCounterDataImageInitialize",
    CounterDataInfo => "cuptiPmSamplingGetCounterDataInfo",
    SampleInfo => "cuptiPmSamplingCounterDataGetSampleInfo",
}

// SAFETY: the block is laid out as the headers have it for this function. It is the only block that
// ends in padding, which its size leaves out.
unsafe impl Call for Decode {
    const FUNCTION: &'static str = "cuptiPmSamplingDecodeData";
    const SIZE: usize = offset_of!(Self, overflow) + 1;
}

#[repr(C)]
pub struct Initialize;

#[repr(C)]
pub struct Deinitialize;

#[repr(C)]
pub struct HostDeinitialize {
    pub host: Object,
}

#[repr(C)]
pub struct Start {
    pub sampler: Object,
}

#[repr(C)]
pub struct Stop {
    pub sampler: Object,
}

#[repr(C)]
pub struct Disable {
    pub sampler: Object,
}

#[repr(C)]
#[derive(Default)]
pub struct DeviceSupported {
    pub device: c_int,
    pub overall: u32,
    /// The support levels for the architecture, SLI, vGPU, confidential computing, mining cards and
    /// WSL.
    pub features: [u32; 6],
    pub api: u32,
}

#[repr(C)]
pub struct ChipName {
    pub device: usize,
    pub name: *const c_char,
}

#[repr(C)]
pub struct SupportedChips {
    pub count: usize,
    pub names: Names,
}

#[repr(C)]
pub struct Availability {
    pub device: usize,
    pub size: usize,
    pub image: *mut u8,
}

#[repr(C)]
pub struct HostInitialize {
    pub profiler_type: u32,
    pub chip: *const c_char,
    pub availability: *const u8,
    pub host: Object,
}

#[repr(C)]
pub struct AddMetrics {
    pub host: Object,
    pub names: Names,
    pub count: usize,
}

#[repr(C)]
pub struct ConfigImageSize {
    pub host: Object,
    pub size: usize,
}

#[repr(C)]
pub struct InitializeImage {
    pub sampler: Object,
    pub size: usize,
    pub image: *mut u8,
}

#[repr(C)]
pub struct ConfigImage {
    pub host: Object,
    pub size: usize,
    pub image: *mut u8,
}

#[repr(C)]
pub struct NumOfPasses {
    pub size: usize,
    pub image: *mut u8,
    pub passes: usize,
}

#[repr(C)]
pub struct Evaluate {
    pub host: Object,
    pub image: *const u8,
    pub size: usize,
    pub index: usize,
    pub names: Names,
    pub count: usize,
    pub values: *mut f64,
}

#[repr(C)]
pub struct Enable {
    pub device: usize,
    pub sampler: Object,
}

#[repr(C)]
pub struct SetConfig {
    pub sampler: Object,
    pub size: usize,
    pub config: *const u8,
    pub hardware_buffer_bytes: usize,
    pub period: u64,
    pub trigger: u32,
    pub append: u32,
}

#[repr(C)]
pub struct CounterDataSize {
    pub sampler: Object,
    pub names: Names,
    pub count: usize,
    pub max_samples: u32,
    pub size: usize,
}

#[repr(C)]
pub struct Decode {
    pub sampler: Object,
    pub image: *mut u8,
    pub size: usize,
    pub stop_reason: u32,
    pub overflow: u8,
}

#[repr(C)]
pub struct CounterDataInfo {
    pub image: *const u8,
    pub size: usize,
    pub total: usize,
    pub populated: usize,
    pub completed: usize,
}

#[repr(C)]
pub struct SampleInfo {
    pub sampler: Object,
    pub image: *const u8,
    pub size: usize,
    pub index: usize,
    pub start: u64,
    pub end: u64,
}
