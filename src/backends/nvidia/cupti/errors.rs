//! CUPTI's and CUDA's error codes, as reasons.

use crate::snapshot::{Reason, Why};

pub const INVALID_PARAMETER: u32 = 1;
pub const OUT_OF_MEMORY: u32 = 8;
pub const INVALID_METRIC_NAME: u32 = 17;
pub const NOT_SUPPORTED: u32 = 27;

pub const NOT_VISIBLE: Why =
    Why::new(Reason::Unsupported, "CUDA does not list this GPU; check CUDA_VISIBLE_DEVICES");
pub const TOO_OLD: Why =
    Why::new(Reason::Unsupported, "CUPTI cannot sample this chip; that needs Turing or later");

#[derive(Clone, Copy, Debug)]
pub enum CallError {
    /// The library has no such function.
    Lacks(&'static str),
    /// The named CUPTI function failed with this `CUptiResult`.
    CuptiLibrary(&'static str, u32),
    /// A CUDA function failed with this `CUresult`.
    Cuda(u32),
}

impl From<CallError> for Why {
    fn from(error: CallError) -> Self {
        let (call, code) = match error {
            CallError::CuptiLibrary(call, code) => (call, code),
            CallError::Lacks(name) => {
                let detail =
                    format!("the library lacks {name}; sampling needs CUPTI 12.6 or later");
                return Reason::NoDriver.because(detail);
            }
            CallError::Cuda(100) => return NOT_VISIBLE,
            CallError::Cuda(code) => {
                let detail = format!("CUDA failed with error {code}; check that nvidia-smi works");
                return Reason::Failed.because(detail);
            }
        };
        let (reason, meaning) = match (call, code) {
            (_, 35) => (Reason::Permission, "CUPTI needs root or CAP_SYS_ADMIN; run it with sudo"),
            (_, 40) => (Reason::Permission, "the hypervisor forbids profiling; ask its admin"),
            (_, 26 | 39) | ("cuptiPmSamplingEnable", 7) => (
                Reason::Failed,
                "another profiler holds the counters; stop Nsight, DCGM or the like",
            ),
            (_, 15) => (
                Reason::Failed,
                "CUPTI could not start; it needs its libnvperf files beside it, and a driver as new",
            ),
            (_, NOT_SUPPORTED | 33 | 41..=45) => {
                (Reason::Unsupported, "CUPTI cannot sample this GPU as it is set up")
            }
            _ => (Reason::Failed, "CUPTI failed; try another version with --cupti-library"),
        };
        reason.because(format!("{meaning} ({call} gave error {code})"))
    }
}
