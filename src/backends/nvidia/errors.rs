//! Turns NVML's results into values or reasons.

use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::{
    nvmlReturn_enum_NVML_ERROR_ARGUMENT_VERSION_MISMATCH as VERSION_MISMATCH,
    nvmlReturn_enum_NVML_ERROR_DEPRECATED as DEPRECATED,
    nvmlReturn_enum_NVML_ERROR_GPU_NOT_FOUND as GPU_NOT_FOUND,
};

use crate::snapshot::fix::Command;
use crate::snapshot::possible::MAX_WATTS;
use crate::snapshot::reading::within;
use crate::snapshot::{Attempt, Fix, Reason, Why};

pub const TOO_OLD: Why = Why::new(Reason::Unsupported, "this driver version lacks the call");
pub const NEEDS_RESET: Why = Why::with_fix(
    Reason::Lost,
    "the GPU needs a reset; run `sudo nvidia-smi --gpu-reset`",
    Fix::ResetGpu,
);

/// Whether the driver lacks the call that failed, or this version of the call.
pub fn is_too_old(error: &NvmlError) -> bool {
    matches!(
        error,
        NvmlError::FailedToLoadSymbol(_)
            | NvmlError::FunctionNotFound
            | NvmlError::UnexpectedVariant(VERSION_MISMATCH | DEPRECATED)
    )
}

pub fn explain(error: NvmlError) -> Why {
    use NvmlError as E;
    match error {
        E::NotSupported => Why::new(Reason::Unsupported, "this GPU does not report it"),
        error if is_too_old(&error) => TOO_OLD,
        E::NoPermission | E::OperatingSystem => Why::with_fix(
            Reason::Permission,
            "NVML refused; run as root, or give this job or container access to the GPU",
            Fix::RunAsRoot,
        ),
        E::GpuLost | E::UnexpectedVariant(GPU_NOT_FOUND) => Why::new(
            Reason::Lost,
            "the GPU has fallen off the bus; see `dmesg | grep Xid`, then reset or reboot",
        ),
        E::ResetRequired => NEEDS_RESET,
        E::DriverNotLoaded | E::Uninitialized => Reason::Lost.fixed_by(Command::new(
            "the NVIDIA kernel driver is not loaded",
            "sudo modprobe nvidia",
        )),
        E::LibRmVersionMismatch => Reason::Lost.fixed_by(Command::new(
            "the NVIDIA library and kernel driver are different versions, as after an update",
            "sudo reboot",
        )),
        E::Timeout => Why::new(Reason::TimedOut, "NVML timed out"),
        E::LibloadingError(error) => {
            Reason::NoDriver.because(format!("NVML cannot be loaded: {error}"))
        }
        other => Reason::Failed.because(format!("NVML failed: {other}")),
    }
}

/// Turns the result of an NVML call into an [`Attempt`], so that `?` and `into` accept it.
pub trait Explain<T> {
    fn explained(self) -> Attempt<T>;
}

impl<T> Explain<T> for Result<T, NvmlError> {
    fn explained(self) -> Attempt<T> {
        self.map_err(explain)
    }
}

pub fn ranged(value: Result<u32, NvmlError>, low: u64, high: u64) -> Attempt<u64> {
    within(value.explained()?.into(), low, high)
}

pub fn watts(milliwatts: Result<u32, NvmlError>) -> Attempt<f64> {
    within(f64::from(milliwatts.explained()?) / 1e3, 0.0, MAX_WATTS)
}
