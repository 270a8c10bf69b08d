//! The state of a GPU's performance counters at one moment.

use nvml_wrapper_sys::bindings::{
    NVML_GPM_METRICS_GET_VERSION, nvmlGpmMetricsGet_t, nvmlGpmSample_t,
};

use super::{Handle, check, symbol};
use crate::backends::nvidia::errors::Explain;
use crate::snapshot::Attempt;

/// A GPM sample that owns its session. The wrapper's sample borrows the library, so it cannot be
/// stored beside the session.
pub struct GpmSample {
    handle: Handle,
    raw: nvmlGpmSample_t,
}

impl GpmSample {
    /// Samples the whole GPU, or one of its GPU instances under MIG.
    pub fn take(handle: &Handle, instance: Option<u32>) -> Attempt<Self> {
        symbol(&handle.lib().nvmlGpmSampleFree)?;
        let device = handle.device();
        let sample = instance.map_or_else(|| device.gpm_sample(), |id| device.gpm_mig_sample(id));
        Ok(Self { handle: handle.clone(), raw: sample.explained()?.into_handle() })
    }

    /// Returns the metrics over the time since `earlier`, in the order of `ids`. Each can fail
    /// alone.
    pub fn since<const N: usize>(
        &self,
        earlier: &Self,
        ids: [u32; N],
    ) -> Attempt<[Attempt<f64>; N]> {
        let get = symbol(&self.handle.lib().nvmlGpmMetricsGet)?;
        // SAFETY: the structure is plain data.
        let mut request: Box<nvmlGpmMetricsGet_t> = unsafe { Box::new_zeroed().assume_init() };
        request.version = NVML_GPM_METRICS_GET_VERSION;
        request.numMetrics = N as u32;
        request.sample1 = earlier.raw;
        request.sample2 = self.raw;
        request.metrics.iter_mut().zip(ids).for_each(|(metric, id)| metric.metricId = id);
        // SAFETY: both samples are live, and the call touches only the first `numMetrics` metrics.
        check(unsafe { get(&raw mut *request) })?;
        Ok(std::array::from_fn(|n| {
            check(request.metrics[n].nvmlReturn).map(|()| request.metrics[n].value)
        }))
    }
}

impl Drop for GpmSample {
    fn drop(&mut self) {
        if let Ok(free) = symbol(&self.handle.lib().nvmlGpmSampleFree) {
            // SAFETY: the sample is live, and never used again.
            unsafe { free(self.raw) };
        }
    }
}
