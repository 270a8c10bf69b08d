//! CUPTI's host half, which needs no GPU: it schedules metrics, and works out their values.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char};
use std::ptr::{null, null_mut};

use super::abi::{self, Call};
use super::errors::{CallError, INVALID_METRIC_NAME, INVALID_PARAMETER, NOT_SUPPORTED, TOO_OLD};
use super::ffi::CuptiLibrary;
use crate::snapshot::text::join;
use crate::snapshot::{Attempt, Reason, Text, Why};

const INITIALIZE: &str = abi::HostInitialize::FUNCTION;
const ADD_METRICS: &str = abi::AddMetrics::FUNCTION;

pub struct Chip {
    pub cupti: CuptiLibrary,
    pub name: Text,
    /// CUPTI's image of the counters that a real card has. It is empty when there is no card.
    pub availability: Vec<u8>,
}

impl Chip {
    /// Returns how many passes these metrics take together, or `None` if this chip cannot sample
    /// one of them.
    pub fn passes(&self, metrics: &[Text]) -> Attempt<Option<usize>> {
        match Host::new(self, metrics).and_then(|mut host| host.passes()) {
            Ok(passes) => Ok(Some(passes)),
            Err(CallError::CuptiLibrary(ADD_METRICS, INVALID_PARAMETER | INVALID_METRIC_NAME)) => {
                Ok(None)
            }
            Err(CallError::CuptiLibrary(INITIALIZE, NOT_SUPPORTED)) => Err(TOO_OLD),
            Err(CallError::CuptiLibrary(INITIALIZE, INVALID_PARAMETER)) => Err(self.unknown()),
            Err(error) => Err(error.into()),
        }
    }

    fn unknown(&self) -> Why {
        Reason::Unsupported.because(format!(
            "this CUPTI knows no chip named '{}', though a newer one may; it knows: {}",
            self.name,
            join(self.cupti.supported_chips().unwrap_or_default(), ", ")
        ))
    }
}

/// A set of metrics, scheduled for one chip. It owns all that CUPTI may keep a pointer to.
pub struct Host<'a> {
    chip: &'a Chip,
    object: abi::Object,
    _strings: (CString, Vec<CString>),
    pub names: Vec<*const c_char>,
    pub config: Vec<u8>,
}

impl<'a> Host<'a> {
    pub fn new(chip: &'a Chip, metrics: &[Text]) -> Result<Self, CallError> {
        // A `Text` holds no NUL.
        let c_string = |text: &Text| CString::new(text.as_bytes()).unwrap_or_default();
        let (cupti, chip_name) = (chip.cupti, c_string(&chip.name));
        let asked = abi::HostInitialize {
            profiler_type: abi::TYPE_PM_SAMPLING,
            chip: chip_name.as_ptr(),
            availability: if chip.availability.is_empty() {
                null()
            } else {
                chip.availability.as_ptr()
            },
            host: null_mut(),
        };
        // SAFETY: the name and the availability image live as long as the host.
        let object = unsafe { cupti.call(asked) }?.host;
        let strings: Vec<CString> = metrics.iter().map(c_string).collect();
        let names = strings.iter().map(|name| name.as_ptr()).collect();
        let mut host =
            Self { chip, object, _strings: (chip_name, strings), names, config: Vec::new() };

        let (names, count) = (host.names.as_ptr(), host.names.len());
        // SAFETY: the host is live, and owns the names.
        unsafe { cupti.call(abi::AddMetrics { host: object, names, count }) }?;
        let asked = abi::ConfigImageSize { host: object, size: 0 };
        // SAFETY: the host is live.
        let size = unsafe { cupti.call(asked) }?.size;
        host.config = vec![0; size];
        let image = host.config.as_mut_ptr();
        // SAFETY: the host is live, and the image has `size` bytes.
        unsafe { cupti.call(abi::ConfigImage { host: object, size, image }) }?;
        Ok(host)
    }

    fn passes(&mut self) -> Result<usize, CallError> {
        let asked = abi::NumOfPasses {
            size: self.config.len(),
            image: self.config.as_mut_ptr(),
            passes: 0,
        };
        // SAFETY: the image has `size` bytes.
        Ok(unsafe { self.chip.cupti.call(asked) }?.passes)
    }

    /// The value of each metric in one sample of a decoded image.
    pub fn evaluate(&self, image: &[u8], index: usize) -> Result<Vec<f64>, CallError> {
        let mut values = vec![f64::NAN; self.names.len()];
        let asked = abi::Evaluate {
            host: self.object,
            image: image.as_ptr(),
            size: image.len(),
            index,
            names: self.names.as_ptr(),
            count: self.names.len(),
            values: values.as_mut_ptr(),
        };
        // SAFETY: the host is live, and there are `count` names and values, and `size` bytes of
        // image.
        unsafe { self.chip.cupti.call(asked) }?;
        Ok(values)
    }
}

impl Drop for Host<'_> {
    fn drop(&mut self) {
        // SAFETY: the host is live, and is never used again.
        let _ = unsafe { self.chip.cupti.call(abi::HostDeinitialize { host: self.object }) };
    }
}
