//! CUPTI's device half: finding a GPU, and taking samples from it.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr::null_mut;

use super::errors::{CallError, NOT_VISIBLE, OUT_OF_MEMORY, TOO_OLD};
use super::ffi::{CuptiLibrary, cuda_devices};
use super::host::{Chip, Host};
use super::tally::Tally;
use super::{abi, library};

use crate::snapshot::{Attempt, Reason, Text};

/// The sampling period, in nanoseconds, or on the oldest chips in cycles of a clock near 1 GHz.
const PERIOD: u64 = 10_000_000;
const HARDWARE_BUFFER_BYTES: usize = 64 << 20;
const SAMPLES_IN_AN_IMAGE: u32 = 64;

pub struct Device {
    pub chip: Chip,
    ordinal: usize,
    _profiler: Profiler,
}

/// Proof that `cuptiProfilerInitialize` ran, so that it is undone exactly once.
struct Profiler(CuptiLibrary);

impl Drop for Profiler {
    fn drop(&mut self) {
        // SAFETY: the block is empty, and every sampler, which borrows the device, has gone.
        let _ = unsafe { self.0.call(abi::Deinitialize) };
    }
}

impl Device {
    /// Opens the GPU with this UUID from NVML. An index would not do, as CUDA numbers GPUs in its
    /// own order.
    pub fn open(cupti: CuptiLibrary, uuid: &str) -> Attempt<Self> {
        let wanted = uuid.trim_start_matches("GPU-").replace('-', "");
        let mut devices = cuda_devices(library::cuda()?)?.into_iter().enumerate();
        let is_wanted =
            |uuid| wanted.eq_ignore_ascii_case(&format!("{:032x}", u128::from_be_bytes(uuid)));
        let (ordinal, (handle, _)) =
            devices.find(|(_, (_, uuid))| is_wanted(*uuid)).ok_or(NOT_VISIBLE)?;
        // SAFETY: the block is empty.
        unsafe { cupti.call(abi::Initialize) }?;
        let profiler = Profiler(cupti);
        require_support(cupti, handle)?;
        let name = cupti.chip_name(ordinal)?;
        let chip = Chip { cupti, name, availability: availability(cupti, ordinal)? };
        Ok(Self { chip, ordinal, _profiler: profiler })
    }
}

fn require_support(cupti: CuptiLibrary, device: c_int) -> Attempt<()> {
    let asked = abi::DeviceSupported { device, api: abi::API_PM_SAMPLING, ..Default::default() };
    // SAFETY: the block has no pointer.
    let answer = unsafe { cupti.call(asked) }?;
    let refused = |level| matches!(level, abi::LEVEL_UNSUPPORTED | abi::LEVEL_DISABLED);
    let [architecture, features @ ..] = answer.features;
    let names = ["SLI", "vGPU", "confidential computing", "a mining card", "WSL"];
    let obstacles = names.into_iter().zip(features).filter(|&(_, level)| refused(level));
    let obstacles: Vec<&str> = obstacles.map(|(name, _)| name).collect();
    if !refused(answer.overall) {
        Ok(())
    } else if refused(architecture) {
        Err(TOO_OLD)
    } else if obstacles.is_empty() {
        Err(Reason::Unsupported.because("CUPTI cannot sample this GPU, and gives no cause"))
    } else {
        Err(Reason::Unsupported
            .because(format!("CUPTI cannot sample with {}", obstacles.join(", "))))
    }
}

fn availability(cupti: CuptiLibrary, device: usize) -> Result<Vec<u8>, CallError> {
    let asked = abi::Availability { device, size: 0, image: null_mut() };
    // SAFETY: with no image, the call gives only its size.
    let size = unsafe { cupti.call(asked) }?.size;
    let mut image = vec![0; size];
    // SAFETY: the image has `size` bytes.
    unsafe { cupti.call(abi::Availability { device, size, image: image.as_mut_ptr() }) }?;
    Ok(image)
}

/// Holds a GPU's counters until it is dropped.
pub struct Sampler<'a> {
    cupti: CuptiLibrary,
    object: abi::Object,
    host: Host<'a>,
    image: Vec<u8>,
    started: bool,
    /// Whether the first sample has been skipped. That sample has no proper start time.
    past_first: bool,
}

impl<'a> Sampler<'a> {
    pub fn start(device: &'a Device, metrics: &[Text]) -> Result<Self, CallError> {
        let Chip { cupti, name: chip, .. } = &device.chip;
        let host = Host::new(&device.chip, metrics)?;
        let asked = abi::Enable { device: device.ordinal, sampler: null_mut() };
        // SAFETY: the only pointer is one that the call sets.
        let object = unsafe { cupti.call(asked) }?.sampler;
        let mut sampler = Self {
            cupti: *cupti,
            object,
            host,
            image: Vec::new(),
            started: false,
            past_first: false,
        };

        let turing = chip.starts_with("TU");
        let config = abi::SetConfig {
            sampler: object,
            size: sampler.host.config.len(),
            config: sampler.host.config.as_ptr(),
            hardware_buffer_bytes: HARDWARE_BUFFER_BYTES,
            period: PERIOD,
            trigger: if turing || *chip == "GA100" {
                abi::TRIGGER_SYSCLK
            } else {
                abi::TRIGGER_TIME
            },
            append: if turing { abi::KEEP_OLDEST } else { abi::KEEP_LATEST },
        };
        // SAFETY: the sampler is live, and owns the config of `size` bytes.
        unsafe { cupti.call(config) }?;
        let asked = abi::CounterDataSize {
            sampler: object,
            names: sampler.host.names.as_ptr(),
            count: sampler.host.names.len(),
            max_samples: SAMPLES_IN_AN_IMAGE,
            size: 0,
        };
        // SAFETY: the sampler is live, and owns the names.
        sampler.image = vec![0; unsafe { cupti.call(asked) }?.size];
        sampler.clear_image()?;
        // SAFETY: the sampler is live.
        unsafe { cupti.call(abi::Start { sampler: object }) }?;
        sampler.started = true;
        Ok(sampler)
    }

    /// Moves every sample that the hardware holds into the tally.
    pub fn drain(&mut self, tally: &mut Tally) -> Result<(), CallError> {
        loop {
            let asked = abi::Decode {
                sampler: self.object,
                image: self.image.as_mut_ptr(),
                size: self.image.len(),
                stop_reason: 0,
                overflow: 0,
            };
            // SAFETY: the sampler is live, and the image has `size` bytes.
            let full = match unsafe { self.cupti.call(asked) } {
                Ok(decoded) => {
                    tally.overflowed |= decoded.overflow != 0;
                    self.read_image(tally)? > 0 && decoded.stop_reason == abi::STOPPED_FULL
                }
                Err(CallError::CuptiLibrary(_, OUT_OF_MEMORY)) => {
                    tally.overflowed = true;
                    false
                }
                Err(error) => return Err(error),
            };
            self.clear_image()?;
            if !full {
                return Ok(());
            }
        }
    }

    /// Adds the image's samples to the tally, and returns how many there were.
    fn read_image(&mut self, tally: &mut Tally) -> Result<usize, CallError> {
        let (image, size) = (self.image.as_ptr(), self.image.len());
        let asked = abi::CounterDataInfo { image, size, total: 0, populated: 0, completed: 0 };
        // SAFETY: the image has `size` bytes.
        let completed = unsafe { self.cupti.call(asked) }?.completed;
        for index in 0..completed {
            if std::mem::replace(&mut self.past_first, true) {
                let asked =
                    abi::SampleInfo { sampler: self.object, image, size, index, start: 0, end: 0 };
                // SAFETY: the sampler is live, and the image has `size` bytes and this sample.
                let span = unsafe { self.cupti.call(asked) }?;
                tally.add(
                    span.end.saturating_sub(span.start),
                    &self.host.evaluate(&self.image, index)?,
                );
            }
        }
        Ok(completed)
    }

    fn clear_image(&mut self) -> Result<(), CallError> {
        let (size, image) = (self.image.len(), self.image.as_mut_ptr());
        let asked = abi::InitializeImage { sampler: self.object, size, image };
        // SAFETY: the sampler is live, and the image has `size` bytes.
        unsafe { self.cupti.call(asked) }.map(drop)
    }
}

impl Drop for Sampler<'_> {
    fn drop(&mut self) {
        if self.started {
            // SAFETY: the sampler is live.
            let _ = unsafe { self.cupti.call(abi::Stop { sampler: self.object }) };
        }
        // SAFETY: the sampler is live, and is never used again.
        let _ = unsafe { self.cupti.call(abi::Disable { sampler: self.object }) };
    }
}
