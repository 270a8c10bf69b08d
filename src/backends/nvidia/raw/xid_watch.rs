//! A subscription to one GPU's Xid errors.

use std::mem::zeroed;

use nvml_wrapper::error::nvml_try;
use nvml_wrapper_sys::bindings::{nvmlEventData_t, nvmlEventSet_t, nvmlEventTypeXidCriticalError};

use super::{Handle, check, symbol};
use crate::snapshot::Attempt;

/// An event set that owns its session. The wrapper's event set borrows the library, so it cannot be
/// stored beside the session.
pub struct XidWatch {
    handle: Handle,
    set: nvmlEventSet_t,
}

impl XidWatch {
    pub fn new(handle: &Handle) -> Attempt<Self> {
        let lib = handle.lib();
        let (create, register) =
            (symbol(&lib.nvmlEventSetCreate)?, symbol(&lib.nvmlDeviceRegisterEvents)?);
        symbol(&lib.nvmlEventSetWait_v2)?;
        let mut set = std::ptr::null_mut();
        // SAFETY: the call writes one pointer.
        check(unsafe { create(&raw mut set) })?;
        let watch = Self { handle: handle.clone(), set };
        // SAFETY: both the handle and the set are live.
        check(unsafe { register(handle.raw, nvmlEventTypeXidCriticalError.into(), set) })
            .map(|()| watch)
    }

    /// The next Xid that has happened, without waiting for one.
    pub fn next(&self) -> Option<u64> {
        let wait = symbol(&self.handle.lib().nvmlEventSetWait_v2).ok()?;
        // SAFETY: the set is live, and the structure is plain data of the type that the call fills.
        unsafe {
            let mut event: nvmlEventData_t = zeroed();
            nvml_try(wait(self.set, &raw mut event, 0)).ok().map(|()| event.eventData)
        }
    }
}

impl Drop for XidWatch {
    fn drop(&mut self) {
        if let Ok(free) = symbol(&self.handle.lib().nvmlEventSetFree) {
            // SAFETY: the set is live, and never used again.
            unsafe { free(self.set) };
        }
    }
}
