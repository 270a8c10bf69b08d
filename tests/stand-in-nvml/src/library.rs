//! What every call goes through, and the calls that start the library and hand out GPUs.

use std::ffi::{CStr, c_char};
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use crate::code::*;
use crate::scenario::Faults;
use crate::{Fault, Gpu, LOG_EXTENSION, SCENARIO_VARIABLE, Scenario};

pub type Outcome = Result<(), Code>;

/// `nvmlDevice_t`, which is opaque and as wide as a pointer.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Device(usize);

impl Device {
    fn at(index: usize) -> Self {
        Self(STATE.lock().unwrap().start << 24 | index << 8)
    }

    pub fn instance(self, slot: u32) -> Self {
        Self(self.0 | (slot as usize + 1))
    }
}

struct State {
    /// `nvmlInit` counts its callers.
    users: u32,
    /// The number of the present start, which tells its handles from those of earlier starts.
    start: usize,
    addresses: Vec<String>,
}

static STATE: Mutex<State> = Mutex::new(State { users: 0, start: 0, addresses: Vec::new() });

fn scenario_path() -> PathBuf {
    std::env::var_os(SCENARIO_VARIABLE).expect("no scenario is named").into()
}

pub fn scenario() -> Arc<Scenario> {
    static LAST: Mutex<Option<(Vec<u8>, Arc<Scenario>)>> = Mutex::new(None);
    let mut last = LAST.lock().unwrap();
    // The file goes when its test ends, which can be before the program does.
    if let Ok(json) = fs::read(scenario_path())
        && last.as_ref().is_none_or(|(known, _)| *known != json)
    {
        let scenario = serde_json::from_slice(&json).expect("the scenario is malformed");
        *last = Some((json, Arc::new(scenario)));
    }
    Arc::clone(&last.as_ref().expect("the scenario is unreadable").1)
}

fn log(call: &str, address: &str) {
    let path = scenario_path().with_extension(LOG_EXTENSION);
    if let Ok(mut file) = File::options().create(true).append(true).open(path) {
        _ = file.write_all(format!("{call} {address}\n").as_bytes());
    }
}

pub fn microseconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64
}

/// What `find` gives, once the call no longer hangs.
fn unless_faulty<T>(
    call: &str,
    find: impl Fn() -> Result<T, Code>,
    faults: fn(&T) -> &Faults,
) -> Result<T, Code> {
    loop {
        let found = find()?;
        match faults(&found).get(call).or(faults(&found).get("*")) {
            Some(Fault::Hang) => std::thread::sleep(Duration::from_millis(20)),
            Some(&Fault::Slow(milliseconds)) => {
                std::thread::sleep(Duration::from_millis(milliseconds));
                return find();
            }
            Some(Fault::Exit) => std::process::exit(9),
            Some(Fault::Crash) => std::process::abort(),
            None | Some(Fault::Code(SUCCESS)) => return Ok(found),
            Some(&Fault::Code(code)) => return Err(code),
        }
    }
}

pub fn require(condition: bool, otherwise: Code) -> Outcome {
    if condition { Ok(()) } else { Err(otherwise) }
}

fn initialized() -> Outcome {
    require(STATE.lock().unwrap().users > 0, UNINITIALIZED)
}

pub fn on_system(call: &str, answer: impl FnOnce(&Scenario) -> Outcome) -> Code {
    log(call, "");
    let found = unless_faulty(call, || initialized().map(|()| scenario()), |s| &s.faults);
    found.and_then(|scenario| answer(&scenario)).err().unwrap_or(SUCCESS)
}

fn address_of(device: Device) -> Result<String, Code> {
    initialized()?;
    let state = STATE.lock().unwrap();
    require(device.0 >> 24 == state.start, INVALID_ARGUMENT)?;
    state.addresses.get(device.0 >> 8 & 0xffff).cloned().ok_or(INVALID_ARGUMENT)
}

pub fn gpu_of(device: Device) -> Result<Gpu, Code> {
    let (address, scenario) = (address_of(device)?, scenario());
    let gpu = scenario.gpus.iter().find(|gpu| gpu.address == address).ok_or(GPU_IS_LOST)?;
    match (device.0 & 0xff).checked_sub(1) {
        Some(slot) => gpu.mig.get(slot).cloned().flatten().ok_or(INVALID_ARGUMENT),
        None => Ok(gpu.clone().following_its_process()),
    }
}

pub fn on_gpu(call: &str, device: Device, answer: impl FnOnce(&Gpu) -> Outcome) -> Code {
    log(call, &address_of(device).unwrap_or_default());
    let found = unless_faulty(call, || gpu_of(device), |gpu| &gpu.faults);
    found.and_then(|gpu| answer(&gpu)).err().unwrap_or(SUCCESS)
}

/// Writes a result where the caller asked for it.
pub unsafe fn put<T>(out: *mut T, value: T) -> Outcome {
    require(!out.is_null(), INVALID_ARGUMENT)?;
    unsafe { out.write(value) };
    Ok(())
}

pub unsafe fn put_text(out: *mut u8, room: u32, text: &[u8]) -> Outcome {
    require(!out.is_null(), INVALID_ARGUMENT)?;
    require(text.len() <= room as usize, INSUFFICIENT_SIZE)?;
    let ended = [text, b"\0"].concat();
    unsafe { out.copy_from(ended.as_ptr(), ended.len().min(room as usize)) };
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> Code {
    log("nvmlInit_v2", "");
    let started = unless_faulty("nvmlInit_v2", || Ok(scenario()), |s| &s.faults).map(|scenario| {
        let mut state = STATE.lock().unwrap();
        if state.users == 0 {
            state.start += 1;
            state.addresses = scenario.gpus.iter().map(|gpu| gpu.address.clone()).collect();
        }
        state.users += 1;
    });
    started.err().unwrap_or(SUCCESS)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlShutdown() -> Code {
    // A shutdown that fails still releases the library.
    let code = on_system("nvmlShutdown", |_| Ok(()));
    let mut state = STATE.lock().unwrap();
    state.users = state.users.saturating_sub(1);
    code
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlSystemGetDriverVersion(out: *mut u8, room: u32) -> Code {
    on_system("nvmlSystemGetDriverVersion", |scenario| unsafe {
        put_text(out, room, scenario.driver_version.as_bytes())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlSystemGetCudaDriverVersion_v2(out: *mut i32) -> Code {
    on_system("nvmlSystemGetCudaDriverVersion_v2", |s| unsafe { put(out, s.cuda_version) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetCount_v2(out: *mut u32) -> Code {
    on_system("nvmlDeviceGetCount_v2", |_| unsafe {
        put(out, STATE.lock().unwrap().addresses.len() as u32)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetHandleByIndex_v2(index: u32, out: *mut Device) -> Code {
    let device = Device::at(index.min(0xffff) as usize);
    on_gpu("nvmlDeviceGetHandleByIndex_v2", device, |_| unsafe { put(out, device) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetHandleByPciBusId_v2(id: *const c_char, out: *mut Device) -> Code {
    let call = "nvmlDeviceGetHandleByPciBusId_v2";
    let id = unsafe { CStr::from_ptr(id) }.to_string_lossy().to_lowercase();
    let index = STATE.lock().unwrap().addresses.iter().position(|address| id.ends_with(address));
    match index.map(Device::at) {
        Some(device) => on_gpu(call, device, |_| unsafe { put(out, device) }),
        None => on_system(call, |_| Err(NOT_FOUND)),
    }
}
